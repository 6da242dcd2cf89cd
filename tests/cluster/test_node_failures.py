"""A submitted sweep outlives a worker, and a head: on S3, the team's MLflow and declared GPUs."""

import os
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest

from orchestrator.storage import locate
from tests.support import network, services
from tests.support.commands import Command, write_sweep, xstance
from tests.support.lab import figures
from workloads.datasets.named import sample

pytestmark = pytest.mark.cluster

EPOCHS = 12


@pytest.fixture(scope="module")
def team(s3, tmp_path_factory):
    with (
        services.postgres() as database,
        services.team_mlflow(
            tmp_path_factory.mktemp("team"), s3 | database, network.LAPTOP
        ) as login,
        patch.dict(os.environ, login),
    ):
        yield login, database


@pytest.fixture(scope="module")
def laptop(tmp_path_factory, encoder):
    """It alone has the sweep's data and encoder."""
    folder = tmp_path_factory.mktemp("laptop")
    shutil.copytree(encoder, folder / "my encoder")
    for split in ("train", "dev", "test"):
        shutil.copy(Path(sample.__file__).with_name(f"{split}.jsonl"), folder)
    for name in ("worker", "head"):
        write_sweep(
            folder / f"{name}.yaml",
            None,
            defaults={
                "data": {split: f"{split}.jsonl" for split in ("train", "dev", "test")},
                "model.encoder": "my encoder",
                "train": {"epochs": EPOCHS, "learning_rate": 3e-3},
            },
            grid={"prior.lambda": [0, 4096]},
            seeds=[0, 1],
            analyses=["rationale-loss"],
            resources={"cpus": 1, "checkpoint_seconds": 1},
        )
    return folder


@pytest.fixture(scope="module")
def undisturbed(laptop):
    return figures(xstance(laptop, "sweep", "head.yaml", "--json").trials)


@pytest.fixture
def cluster(s3, team, tmp_path):
    cluster = network.Cluster(tmp_path, s3 | team[0])
    with cluster.machines:
        yield cluster


def start(cluster):
    return cluster.start_head(), *(cluster.start_worker(gpus=1, seconds_an_epoch=2) for _ in "12")


def submit(laptop, cluster, name):
    arguments = ["submit", f"{name}.yaml", "--address", cluster.dashboard]
    variables = {"RAY_AUTH_TOKEN": cluster.token, "XSTANCE_WORKSPACE": f"s3://lab/{name}"}
    return Command(laptop, arguments, variables | {"PYTHONPATH": ""})


def halfway(name):
    """Two trials are done, and two are under way."""
    trials = locate(f"s3://lab/{name}/trials")
    epochs = sorted(
        len((trials / f"{key}/history.json").read_json() or ()) for key in trials.names()
    )
    return len(epochs) == 4 and epochs[0] >= 2


@pytest.fixture
def nothing_was_lost(laptop, cluster, team, undisturbed, mlflow_runs):
    def check(name, *commands):
        workspace = locate(f"s3://lab/{name}")
        trials = xstance(laptop, "status", "--workspace", workspace.address, "--json").trials
        assert figures(trials) == undisturbed
        client, runs = mlflow_runs(team[0]["MLFLOW_TRACKING_URI"], name)
        assert runs.keys() == undisturbed.keys()
        logs = [(workspace / f"trials/{key}/log.txt").read_bytes().decode() for key in runs]
        assert all(log.count("Z epoch ") <= EPOCHS + 1 for log in logs)
        for run in runs.values():
            assert (run.info.status, run.data.tags["xstance.device.visible_gpus"]) == (
                "FINISHED",
                "0",
            )
            curve = client.get_metric_history(run.info.run_id, "epoch.train.loss")
            assert sorted(point.step for point in curve) == list(range(1, EPOCHS + 1))
        kept = services.everything_stored(workspace, team[1])
        kept += "".join(each.stdout + each.stderr for each in commands).encode()
        secrets = [
            cluster.token,
            os.environ["AWS_SECRET_ACCESS_KEY"],
            team[0]["MLFLOW_TRACKING_PASSWORD"],
        ]
        assert not [secret for secret in secrets if secret.encode() in kept]

    return check


def test_a_worker_node_is_lost(laptop, cluster, nothing_was_lost):
    _, doomed, survivor = start(cluster)
    command = submit(laptop, cluster, "worker")
    command.watch_until(lambda: halfway("worker"))
    doomed.pull_the_plug()
    nothing_was_lost("worker", command.finish())
    assert "2 trials at a time, each with 1 GPU" in command.stdout
    assert b"resumed after epoch" in services.everything_stored(locate("s3://lab/worker/trials"))
    copies = (survivor.home / ".cache/xstance/copies").glob("*/*/model.safetensors")
    assert len(list(copies)) == 1, "the encoder is fetched once"


def test_the_head_is_lost(laptop, cluster, nothing_was_lost):
    head, *_ = start(cluster)
    first = submit(laptop, cluster, "head")
    first.watch_until(lambda: halfway("head"))
    head.pull_the_plug()  # its workers go on for a while, with their leases
    start(cluster)
    second = submit(laptop, cluster, "head").finish()
    assert "4: 2 already done" in second.stdout
    assert "submit again" in first.finish(1).stderr
    nothing_was_lost("head", first, second)
