"""The workspace's own SQLite store: making it whole or not at all, and mending it."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from orchestrator.tracking import local_artifacts, local_database, sqlite_uri
from orchestrator.workspace import Workspace
from workloads.files import replacing

_FOLDER = "/mlflow-artifacts"


def prepare(workspace: Workspace) -> None:
    """Call it while holding the workspace's MLflow lock."""
    path = local_database(workspace)
    if path.exists() and not _is_sound(path):
        path.rename(path.with_name(f"mlflow.damaged-{int(time.time())}.db"))
    if not path.exists():
        _create(path)
    follow_move(workspace)


def follow_move(workspace: Workspace) -> None:
    """MLflow stores where artifacts are as absolute paths, and has no call that changes them."""
    values = {"here": local_artifacts(workspace), "folder": _FOLDER}
    with closing(sqlite3.connect(local_database(workspace), timeout=30)) as database, database:
        database.execute(
            "UPDATE runs SET artifact_uri = :here || '/' || run_uuid || '/artifacts' "
            "WHERE experiment_id IN (SELECT experiment_id FROM experiments "
            "WHERE artifact_location LIKE 'file:%' || :folder AND artifact_location != :here)",
            values,
        )
        database.execute(
            "UPDATE experiments SET artifact_location = :here "
            "WHERE artifact_location LIKE 'file:%' || :folder AND artifact_location != :here",
            values,
        )


def _is_sound(path: Path) -> bool:
    """SQLite notices on opening a file that is cut short. An empty one has no tables."""
    try:
        with closing(sqlite3.connect(path, timeout=30)) as database:
            return bool(database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0])
    except sqlite3.OperationalError:  # it is locked or unreadable, which is not damage
        raise
    except sqlite3.DatabaseError:
        return False


def _create(path: Path) -> None:
    """A store whose making was cut short would be refused by MLflow for ever after."""
    from mlflow import MlflowClient

    path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
    with replacing(path) as temporary:
        MlflowClient(sqlite_uri(temporary)).search_experiments()
