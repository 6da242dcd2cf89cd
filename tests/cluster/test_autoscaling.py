import pytest
import yaml

from tests.support import network, services
from tests.support.commands import Command
from tests.support.lab import SWEEP

pytestmark = pytest.mark.cluster


def test_trials_ask_for_the_workers_that_an_autoscaler_would_add(s3, tmp_path):
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(SWEEP | {"resources": {}}))
    cluster = network.Cluster(tmp_path, s3)
    with cluster.machines:
        head = cluster.start_head(XSTANCE_AUTOSCALER="nodes=2,cpus=1,gpus=1")
        arguments = ["submit", "s.yaml", "--set=train.epochs=2", "--workspace=s3://lab/scaled"]
        variables = {"RAY_ADDRESS": cluster.dashboard, "RAY_AUTH_TOKEN": cluster.token}
        command = Command(tmp_path, arguments, variables | {"PYTHONPATH": ""})
        command.watch_until(lambda: "2 trials at a time, each with 1 GPU" in command.stdout)
        services.wait_for(
            lambda: (
                "2+ pending placement groups" in head.run(services.BIN / "ray", "status").stdout
            ),
            "the demand that an autoscaler acts on",
        )
        cluster.start_worker(gpus=1)  # and the second never comes
        assert "2 finished" in command.finish().stdout


def test_a_worker_that_comes_without_its_gpu_stops_the_sweep(s3, tmp_path):
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(SWEEP | {"resources": {}}))
    cluster = network.Cluster(tmp_path, s3)
    with cluster.machines:
        cluster.start_head(XSTANCE_AUTOSCALER="nodes=1,cpus=1,gpus=1")
        arguments = ["submit", "s.yaml", "--workspace=s3://lab/blind"]
        variables = {"RAY_ADDRESS": cluster.dashboard, "RAY_AUTH_TOKEN": cluster.token}
        command = Command(tmp_path, arguments, variables | {"PYTHONPATH": ""})
        command.watch_until(lambda: "with 1 GPU" in command.stdout)
        worker = cluster.start_worker(gpus=1, pretend=False)
        said = command.finish(2).stdout
        assert f"on {worker.name}, torch finds no GPU" in said
        assert "epoch 1" not in said
