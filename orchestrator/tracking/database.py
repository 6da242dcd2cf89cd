"""Create, migrate and repair the workspace's own SQLite database for MLflow."""

import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from orchestrator.tracking import local_artifacts, local_database, mlflow_private, sqlite_uri
from orchestrator.workspace import Workspace
from workloads.errors import InputError
from workloads.files import replacing


def prepare(workspace: Workspace) -> None:
    """Make the database usable by this MLflow. Call it while holding the MLflow lock."""
    from mlflow import MlflowClient
    from sqlalchemy import make_url

    path = local_database(workspace)
    if make_url(sqlite_uri(path)).database != str(path):  # SQLAlchemy 2.0 ends a path at a "?"
        raise InputError(f"SQLAlchemy cannot open {path}; upgrade it, or move the workspace")
    if path.exists():
        revision, known = _schema_revision(path), mlflow_private.known_revisions()
        if revision not in known:
            why = "newer" if revision else "damaged"
            path.rename(path.with_name(f"mlflow.{why}-{int(time.time())}.db"))
        elif revision != known[0]:
            with replacing(path) as copy:  # a migration that is cut short cannot be undone
                shutil.copyfile(path, copy)
                command = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", sqlite_uri(copy)]
                subprocess.run(command, stdin=subprocess.DEVNULL, check=True)
    if not path.exists():
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
        with replacing(path) as temporary:  # MLflow would refuse a half-made one for ever
            MlflowClient(sqlite_uri(temporary)).search_experiments()
    follow_move(workspace)


def follow_move(workspace: Workspace) -> None:
    """Update the artifacts' paths, which MLflow stores as absolute, if the workspace has moved."""
    with closing(sqlite3.connect(local_database(workspace), timeout=30)) as database, database:
        mlflow_private.move_artifacts(database, local_artifacts(workspace))


def _schema_revision(path: Path) -> str | None:
    """Return None if the file is damaged. SQLite notices on opening one that is cut short."""
    try:
        with closing(sqlite3.connect(path, timeout=30)) as database:
            return mlflow_private.schema_revision(database)
    except sqlite3.OperationalError:  # it is locked or unreadable, which is not damage
        raise
    except sqlite3.DatabaseError:
        return None
