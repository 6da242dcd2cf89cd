"""The workspace's own SQLite store: making it whole or not at all, and mending it."""

import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from importlib.resources import files
from pathlib import Path

from orchestrator.tracking import local_artifacts, local_database, sqlite_uri
from orchestrator.workspace import Workspace
from workloads.errors import InputError
from workloads.files import replacing

_FOLDER = "/mlflow-artifacts"


def prepare(workspace: Workspace) -> None:
    """Call it while holding the workspace's MLflow lock."""
    path = local_database(workspace)
    _require_addressable(path)
    if path.exists():
        _fit_to_this_mlflow(path)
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


def _require_addressable(path: Path) -> None:
    """SQLAlchemy 2.0 ends a path at a question mark, and would make the database elsewhere."""
    from sqlalchemy import make_url

    if make_url(sqlite_uri(path)).database != str(path):
        raise InputError(f"SQLAlchemy cannot open {path}; upgrade it, or move the workspace")


def _fit_to_this_mlflow(path: Path) -> None:
    """Migrate an older MLflow's database. Set aside a newer one's, or a damaged one."""
    from alembic.script import ScriptDirectory

    migrations = ScriptDirectory(str(files("mlflow.store") / "db_migrations"))
    revision = _schema_revision(path)
    if revision not in {each.revision for each in migrations.walk_revisions()}:
        why = "newer" if revision else "damaged"
        path.rename(path.with_name(f"mlflow.{why}-{int(time.time())}.db"))
    elif revision != migrations.get_current_head():
        with replacing(path) as copy:  # a migration that is cut short cannot be undone
            shutil.copyfile(path, copy)
            command = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", sqlite_uri(copy)]
            subprocess.run(command, stdin=subprocess.DEVNULL, check=True)


def _schema_revision(path: Path) -> str | None:
    """None if it is damaged. SQLite notices on opening a file that is cut short."""
    try:
        with closing(sqlite3.connect(path, timeout=30)) as database:
            if ("alembic_version",) not in database.execute("SELECT name FROM sqlite_master"):
                return None
            return database.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]
    except sqlite3.OperationalError:  # it is locked or unreadable, which is not damage
        raise
    except sqlite3.DatabaseError:
        return None


def _create(path: Path) -> None:
    """A store whose making was cut short would be refused by MLflow for ever after."""
    from mlflow import MlflowClient

    path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
    with replacing(path) as temporary:
        MlflowClient(sqlite_uri(temporary)).search_experiments()
