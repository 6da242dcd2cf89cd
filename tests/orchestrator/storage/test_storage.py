from types import SimpleNamespace

import psutil
import pytest

from orchestrator import tracking
from orchestrator.credentials import has_credentials, redacted
from orchestrator.engine.node_checks import workspace_problem
from orchestrator.storage import locate
from orchestrator.workspace import Workspace
from tests.support.storage_contract import StorageContract
from workloads.errors import InputError


class TestOnDisk(StorageContract):
    @pytest.fixture
    def root(self, tmp_path):
        return locate(tmp_path)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("s3://", "s3://BUCKET/FOLDER"),
        ("s3://bucket/../other", "s3://BUCKET/FOLDER"),
        ("s3://key:hunter2@bucket/runs", "holds no credentials"),
        ("s3://key:hunter2/more@bucket/runs", "holds no credentials"),
        ("s3://bucket/runs?endpoint_override=key:hunter2%40store", "holds no credentials"),
        ("s3://bucket/runs?secret_key=hunter2", "unknown option 'secret_key'"),
        ("s3://bucket/runs?scheme=ftp", "http or https"),
        ("gs://key:hunter2@bucket/runs", "neither a path nor an s3:// address"),
    ],
)
def test_a_bad_address_is_refused_without_its_secret(address, message):
    with pytest.raises(InputError, match=message) as caught:
        locate(address)
    assert "hunter2" not in str(caught.value)


def test_an_address_keeps_its_server():
    root = locate("s3://bucket//runs/?scheme=http&endpoint_override=store:9000")
    assert (root / "a").address == "s3://bucket/runs/a?endpoint_override=store:9000&scheme=http"
    assert locate(root.address).server.endpoint == "http://store:9000"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgresql://me:p@ss/w@db/mlflow", "postgresql://***@db/mlflow"),
        ("https://token@mlflow.example.org", "https://***@mlflow.example.org"),
        (
            "postgresql://db/x?sslmode=require&password=a",
            "postgresql://db/x?sslmode=require&password=***",
        ),
        ("http://mlflow.example.org:5000/a?b=c", None),
        ("sqlite:////home/me@lab/mlflow.db", None),
    ],
)
def test_credentials_in_addresses_are_found_and_hidden(text, expected):
    assert redacted(f"cannot reach {text} now") == f"cannot reach {expected or text} now"
    assert has_credentials(text) == bool(expected)


def test_sqlite_is_kept_off_a_file_server(tmp_path, monkeypatch):
    mounts = [SimpleNamespace(mountpoint=str(tmp_path / "nfs"), fstype="nfs4")]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def database(workspace, cache):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / cache))
        return tracking.local_database(Workspace.open(tmp_path / workspace)).relative_to(tmp_path)

    assert str(database("runs", "cache")) == "runs/mlflow.db"
    assert database("nfs/runs", "cache").parts[0] == "cache"
    assert database("nfs/runs", "nfs/cache").parts[0].startswith("xstance-")


def test_a_node_says_what_it_lacks(tmp_path):
    assert "mount it there" in workspace_problem(str(tmp_path), "probe")
    with (locate(tmp_path) / "probe/lock").lock():
        assert workspace_problem(str(tmp_path), "probe") is None
    assert "flock" in workspace_problem(str(tmp_path), "probe")
