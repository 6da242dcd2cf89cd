"""The team's server, from its own script, on real PostgreSQL and S3."""

import secrets
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests

from orchestrator.storage import locate
from tests.support import services
from tests.support.commands import xstance
from tests.support.tracking import logged

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def database():
    with services.postgres() as variables:
        yield variables


@pytest.fixture(scope="module")
def team(tmp_path_factory, s3_server, database):
    folder = tmp_path_factory.mktemp("team")
    with services.team_mlflow(folder, s3_server[0] | database) as administrator:
        yield administrator, folder


@pytest.fixture
def workspace(swept, tmp_path):
    return locate(shutil.copytree(swept.folder / "runs", tmp_path / "runs"))


@pytest.mark.parametrize("login", [None, ("admin", "password1234")])
def test_strangers_get_nothing(team, login):
    uri = team[0]["MLFLOW_TRACKING_URI"]
    for path in (
        "",
        "signup",
        "api/2.0/mlflow/experiments/search",
        "api/2.0/mlflow-artifacts/artifacts",
    ):
        assert requests.get(f"{uri}/{path}", auth=login).status_code == 401
    account = {"username": "stranger", "password": secrets.token_hex(8)}
    assert requests.post(f"{uri}/api/2.0/mlflow/users/create", json=account).status_code == 401


def test_a_member_fills_it_and_no_password_is_kept(
    team, s3_server, database, workspace, swept, tmp_path, mlflow_runs, monkeypatch
):
    (uri, *administrator), folder = team[0].values(), team[1]
    password = secrets.token_hex(8)
    account = {"username": "member", "password": password}
    create = f"{uri}/api/2.0/mlflow/users/create"
    requests.post(create, json=account, auth=tuple(administrator)).raise_for_status()
    host = urlsplit(uri).netloc

    refused = xstance(
        tmp_path, "sync", f"--tracking-uri=http://member:wrong-word@{host}", expected=1
    )
    assert "could not be updated" in refused.stderr
    xstance(tmp_path, "sync", f"--tracking-uri=http://member:{password}@{host}")

    for name, value in team[0].items():
        monkeypatch.setenv(name, value)
    client, runs = mlflow_runs(uri, "first")
    for trial in swept.trials:
        run = runs[trial["key"]]
        assert logged(client, run) == pytest.approx(trial["metrics"])
        figure = client.download_artifacts(run.info.run_id, "deletion.png", tmp_path)
        assert Path(figure).read_bytes().startswith(b"\x89PNG")
    assert any(name.endswith("deletion.png") for name in locate("s3://mlflow").files())

    kept = services.everything_stored(workspace, database) + services.everything_stored(
        locate(folder)
    )
    stores = database["PGPASSWORD"], s3_server[0]["AWS_SECRET_ACCESS_KEY"]
    assert not [
        each
        for each in (password, "wrong-word", administrator[1], *stores)
        if each.encode() in kept
    ]


def test_the_database_alone_serves_a_workspace_in_a_bucket(root, workspace, tmp_path, mlflow_runs):
    for name in workspace.files():
        if not name.startswith("mlflow") and not name.endswith(".lock"):
            (root / name).copy_from(workspace.path / name)
    with services.postgres() as database:
        uri = "postgresql+psycopg2://mlflow:{PGPASSWORD}@{PGHOST}:{PGPORT}/mlflow".format(
            **database
        )
        xstance(tmp_path, "sync", "--workspace", root.address, MLFLOW_TRACKING_URI=uri)
        _, runs = mlflow_runs(uri, "first")
        assert database["PGPASSWORD"].encode() not in services.everything_stored(root, database)
    stored = (root / "mlflow-artifacts").files()
    assert all(f"{run.info.run_id}/artifacts/scores/result.json" in stored for run in runs.values())
