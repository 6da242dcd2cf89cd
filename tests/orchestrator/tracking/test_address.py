"""Tracking URIs that are mistyped or refused, and databases of other versions of MLflow."""

import os
import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import create_engine

from orchestrator import tracking
from orchestrator.credentials import redacted
from orchestrator.engine.submission import refuse_credentials
from orchestrator.tracking import database
from orchestrator.tracking.address import FOLDER_VARIABLE, check_tracking_uri, experiment_name
from orchestrator.workspace import Workspace
from tests.support.commands import Command, free_port, xstance
from tests.support.made_up import MadeUp
from workloads.errors import InputError

MISTYPED = [
    "htps://me:hunter2@127.0.0.1",
    "https:/me:hunter2@127.0.0.1",
    "https//me:hunter2@127.0.0.1",
    "https:me:hunter2@127.0.0.1",
    "me:hunter2@127.0.0.1:5000",
    " https://me:hunter2@127.0.0.1",
    "https://me:hunter2127.0.0.1",
    "https://me:hunter2/x@127.0.0.1",
    "https://me:12#hunter2@127.0.0.1",
    "https://me:hunter2@",
    "postgres://me:hunter2@127.0.0.1/mlflow",
    "postgresql:/me:hunter2@127.0.0.1/mlflow",
    "postgresql://me:hunter2/mlflow",
    "postgresql://me:x@hunter2@127.0.0.1/mlflow",
    "postgresql://me:hunter2@127.0.0.1:port/mlflow",
]


@pytest.mark.parametrize("uri", MISTYPED)
def test_a_mistyped_address_is_refused_without_its_password(uri, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    for check in (check_tracking_uri, refuse_credentials):
        with pytest.raises(InputError, match="the tracking URI") as caught:
            check(uri)
        assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "uri",
    [
        "http://127.0.0.1:5000",
        "https://me:a@b@[::1]/mlflow",
        "postgresql+psycopg2://me:a/b#c?d@127.0.0.1:5432/mlflow?sslmode=require",
        "postgresql+psycopg2://me@/mlflow",
        "sqlite:////home/me@lab/my work/mlflow.db",
    ],
)
def test_an_address_that_mlflow_can_read_passes(uri):
    assert check_tracking_uri(uri) is None


@pytest.mark.parametrize("uri", ["file:./mlruns", "file:///srv/mlruns", "mlruns", "/srv/mlruns"])
def test_a_folder_is_refused_as_mlflow_refuses_it(uri, monkeypatch):
    monkeypatch.delenv("MLFLOW_ALLOW_FILE_STORE", raising=False)
    with pytest.raises(InputError, match=r"MLFLOW_ALLOW_FILE_STORE=true .* sqlite:///FILE"):
        check_tracking_uri(uri)
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    assert check_tracking_uri(uri) is None


@pytest.mark.parametrize("uri", ["databricks", "databricks://profile"])
def test_databricks_gets_a_path_in_the_folder_that_the_user_chose(uri, monkeypatch):
    monkeypatch.delenv(FOLDER_VARIABLE, raising=False)
    with pytest.raises(InputError, match=FOLDER_VARIABLE):
        check_tracking_uri(uri)
    monkeypatch.setenv(FOLDER_VARIABLE, "/Users/me/")
    check_tracking_uri(uri)
    assert experiment_name(uri, "s") == "/Users/me/s"
    assert experiment_name("http://127.0.0.1", "s") == "s"


def test_a_password_is_hidden_in_every_spelling_and_apart_from_its_address():
    uri = "postgresql://me:two words%21@127.0.0.1/mlflow"
    said = f"{uri}; two words! and two%20words%21; 'you:another@host'"
    assert redacted(said, uri) == "postgresql://***@127.0.0.1/mlflow; *** and ***; '***@host'"


def test_a_refused_address_stops_a_command_before_it_writes(tmp_path):
    refused = xstance(tmp_path, "sync", "--tracking-uri", MISTYPED[1], expected=2)
    assert "lacks the ://" in refused.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_failure_is_explained_at_the_terminal_and_no_file_has_the_password(tmp_path):
    MadeUp(tmp_path, {}, lambda _: {"test": 0.8}, seeds=[0])
    uri = f"http://me:two words@127.0.0.1:{free_port()}"
    said = xstance(tmp_path, "sync", expected=1, MLFLOW_TRACKING_URI=uri).stderr
    assert re.search("could not be updated: .*API request to .* failed", said)
    assert "words" not in said + (tmp_path / "runs/logs/sync.log").read_text()


@pytest.mark.parametrize("folder", ["my work", "é", "100%", "a%20b", "a#b"])
def test_sqlalchemy_opens_the_database_where_it_is(tmp_path, folder):
    (tmp_path / folder).mkdir()
    with create_engine(tracking.sqlite_uri(tmp_path / folder / "mlflow.db")).begin() as connection:
        connection.exec_driver_sql("CREATE TABLE made (here)")
    assert os.listdir(tmp_path / folder) == ["mlflow.db"]  # noqa: PTH208


def of_a_newer_mlflow(path):
    with closing(sqlite3.connect(path)) as newer, newer:
        newer.execute("UPDATE alembic_version SET version_num = 'fromthefuture'")


def test_a_newer_mlflows_database_is_kept_and_a_new_one_made(swept, tmp_path, mlflow_runs):
    from mlflow import MlflowClient

    path = shutil.copy(swept.folder / "runs/mlflow.db", tmp_path / "mlflow.db")
    of_a_newer_mlflow(path)
    before = path.read_bytes()
    database.prepare(Workspace.open(tmp_path))
    assert [each.read_bytes() for each in tmp_path.glob("mlflow.newer-*.db")] == [before]
    experiments = MlflowClient(tracking.sqlite_uri(path)).search_experiments()
    assert [each.name for each in experiments] == ["Default"]


@pytest.mark.slow
def test_an_older_mlflows_database_keeps_what_users_wrote(tmp_path, mlflow_runs):
    from alembic import command
    from mlflow import MlflowClient
    from mlflow.store.db.utils import InitialBase, _get_alembic_config

    uri = tracking.sqlite_uri(tmp_path / "mlflow.db")
    InitialBase.metadata.create_all(create_engine(uri))
    command.upgrade(_get_alembic_config(uri), "+20")
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as older, older:
        older.execute("INSERT INTO experiments (name, lifecycle_stage) VALUES ('mine', 'active')")
    made = MadeUp(tmp_path, {}, lambda _: {"test": 0.8}, seeds=[0])
    path = (tmp_path / "mlflow.db").rename(tracking.local_database(made.workspace))
    xstance(tmp_path, "sync")
    names = {each.name for each in MlflowClient(tracking.sqlite_uri(path)).search_experiments()}
    assert names >= {"mine", "s"}


@pytest.mark.slow
def test_ui_rebuilds_a_newer_mlflows_database(swept, tmp_path, mlflow_runs):
    shutil.copytree(swept.folder / "runs", tmp_path / "runs")
    of_a_newer_mlflow(tmp_path / "runs/mlflow.db")
    server = Command(tmp_path, ["ui", "--port", port := free_port()])
    try:
        server.watch_until(lambda: str(port) in server.stdout)
        assert len(mlflow_runs(f"http://127.0.0.1:{port}", "first")[1]) == len(swept.trials)
    finally:
        server.process.terminate()
        server.finish(143)
