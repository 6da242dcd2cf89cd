"""`make bench-cluster`: one submitted sweep of trials that mostly wait, on four nodes."""

import os
import tempfile
import time
from pathlib import Path

import yaml

from tests.support import network, services
from tests.support.commands import Command
from tests.support.lab import SWEEP

NODES, TRIALS, EPOCHS, SECONDS_AN_EPOCH = 4, 12, 3, 35


def seconds_of_the_sweep(folder, s3):
    cluster = network.Cluster(folder, s3)
    with cluster.machines:
        cluster.start_head()
        for _ in range(NODES):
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
        variables = {"RAY_AUTH_TOKEN": cluster.token, "XSTANCE_WORKSPACE": "s3://lab/scaling"}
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
        seconds = seconds_of_the_sweep(Path(name, "cluster"), s3)
    wait = EPOCHS * SECONDS_AN_EPOCH
    print(f"{TRIALS} trials that wait {wait} s each took {seconds:.0f} s on {NODES} nodes.")
    print(f"That is {TRIALS * wait / seconds:.2f} times as fast as one node could be.")


if __name__ == "__main__":
    main()
