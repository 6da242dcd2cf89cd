import pytest

from orchestrator.tracking import sqlite_uri


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory, mlflow_runs):
    """Creating a database takes seconds, so the tests copy this one."""
    from mlflow import MlflowClient

    path = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    MlflowClient(sqlite_uri(path)).search_experiments()
    return path
