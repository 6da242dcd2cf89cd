"""`make bench-cluster`: one submitted sweep of trials that mostly wait, on one node and on four."""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from tests.support import network, services
from tests.support.commands import Command
from tests.support.lab import SWEEP

TRIALS, EPOCHS, SECONDS_AN_EPOCH = 12, 3, 35


def seconds_on(nodes, folder, s3):
    cluster = network.Cluster(folder, s3)
    with cluster.machines:
        cluster.start_head()
        for _ in range(nodes):
            cluster.start_worker(gpus=1, seconds_an_epoch=SECONDS_AN_EPOCH)
        sweep = SWEEP | {"seeds": list(range(TRIALS)), "resources": {}}
        (folder / "s.yaml").write_text(yaml.safe_dump(sweep))
        arguments = [
            "submit",
            "s.yaml",
            f"--set=train.epochs={EPOCHS}",
            "--address",
            cluster.dashboard,
        ]
        variables = {"RAY_AUTH_TOKEN": cluster.token, "XSTANCE_WORKSPACE": f"s3://lab/{nodes}"}
        started = time.perf_counter()
        command = Command(folder, arguments, variables | {"PYTHONPATH": ""})
        assert command.process.wait() == 0, command.stdout
        return time.perf_counter() - started


def main():
    with (
        tempfile.TemporaryDirectory() as name,
        network.bridge(),
        services.s3_server(Path(name), network.LAPTOP) as (s3, _),
    ):
        os.environ.update(s3)
        with ThreadPoolExecutor() as pool:  # the four run while the one waits
            alone = pool.submit(seconds_on, 1, Path(name, "one"), s3)
            time.sleep(90)
            four, one = seconds_on(4, Path(name, "four"), s3), alone.result()
    print(f"{TRIALS} trials that wait {EPOCHS * SECONDS_AN_EPOCH} s each")
    print(f"One node: {one:.0f} s. Four: {four:.0f} s, which is {one / four:.2f} times as fast.")


if __name__ == "__main__":
    main()
