import os

import pytest

from tests.support.commands import write_sweep, xstance


@pytest.fixture(scope="session")
def swept(tmp_path_factory, encoder):
    """A whole sweep, run once with real Ray and real MLflow. Its folder's name is awkward."""
    folder = tmp_path_factory.mktemp("swept") / "my work é"
    folder.mkdir()
    write_sweep(
        folder / "first.yaml",
        encoder,
        description="Two settings, two seeds.",
        grid={"prior.lambda": [0, 4096]},
        seeds=[0, 1],
        analyses=["rationale-loss", "faithfulness"],
        resources={"cpus": 1},
    )
    return xstance(folder, "sweep", "first.yaml", "--json")


@pytest.fixture(scope="session")
def mlflow_runs():
    """Reads an experiment of a workspace or an address: the client, and the runs by trial key."""
    os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
    from mlflow import MlflowClient

    def read(where, sweep):
        client = MlflowClient(where if isinstance(where, str) else f"sqlite:///{where}/mlflow.db")
        runs = client.search_runs([client.get_experiment_by_name(sweep).experiment_id])
        by_key = {run.data.tags["xstance.key"]: run for run in runs}
        assert len(by_key) == len(runs), "a trial has two runs"
        return client, by_key

    return read
