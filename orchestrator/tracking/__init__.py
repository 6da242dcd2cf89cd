"""Keep MLflow as a view of the workspace. This package is the only code that imports MLflow.

`snapshot` reads the workspace, `desired` turns that into the runs that should exist, and
`reconciler` makes MLflow match them. `feed` repeats the three in a process of its own, which this
module starts, so that MLflow can be slow, down or broken and no trial waits.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from orchestrator.credentials import NO_METADATA_SERVICE
from orchestrator.storage import Location, OnDisk
from orchestrator.workspace import Workspace

_NO_OUTSIDE_CALLS = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
# The feed tries again by itself. MLflow's own retries could create a run twice.
_NO_RETRIES = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "15"}


def local_database(workspace: Workspace) -> Path:
    return workspace.local_folder / "mlflow.db"


def local_artifacts(workspace: Workspace) -> str:
    return (workspace.local_folder / "mlflow-artifacts").as_uri()


def artifact_location(workspace: Workspace, uri: str) -> str | None:
    """Choose where artifacts go: a server decides, and a team's database uses the workspace."""
    if uri.startswith(("http:", "https:", "databricks")):
        return None
    if uri.startswith("sqlite:"):
        return local_artifacts(workspace)
    folder = workspace.root / "mlflow-artifacts"
    return folder.path.as_uri() if isinstance(folder, OnDisk) else folder.address.partition("?")[0]


def local_uri(workspace: Workspace) -> str:
    return sqlite_uri(local_database(workspace))


def sqlite_uri(database: Path) -> str:
    """Let SQLAlchemy quote the path, because 2.1 decodes its %XX and 2.0 does not."""
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(database)).render_as_string()


def environment(uri: str) -> dict[str, str]:
    """Return an MLflow process's variables. As an argument, `uri` would show its password."""
    defaults = _NO_RETRIES | NO_METADATA_SERVICE
    return defaults | os.environ | _NO_OUTSIDE_CALLS | {"MLFLOW_TRACKING_URI": uri}


@dataclass(frozen=True)
class Feed:
    process: subprocess.Popen[bytes]

    def finish(self) -> bool:
        """Wait for a last update, and say whether MLflow now matches the workspace."""
        self.process.communicate()
        return self.process.returncode == 0


@contextmanager
def feeding(
    workspace: Workspace, uri: str, log: Path, record: Location | None = None
) -> Iterator[Feed]:
    """Keep MLflow up to date with the sweep run in `record`; with none, check every sweep's."""
    addresses = workspace.root.address, record.address if record else ""
    with log.open("ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "orchestrator.tracking.feed", *addresses],
            env=environment(uri) | workspace.root.variables(),
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C must leave it time to mark the runs as stopped
        )
    with process:  # after a second Ctrl-C it makes its last update alone
        yield Feed(process)


def sync(workspace: Workspace, uri: str | None) -> OnDisk | None:
    """Bring MLflow up to date with every sweep. If that fails, return the log."""
    log = OnDisk(workspace.local_folder / "logs" / "sync.log")
    log.path.parent.mkdir(exist_ok=True)
    with feeding(workspace, uri or local_uri(workspace), log.path) as feed:
        return None if feed.finish() else log


def failure(log: Path) -> str:
    """Return why a feed failed, which is the last line that it logs."""
    try:
        return log.read_text(errors="replace").strip().rpartition("\n")[2][:500].rstrip(".")
    except OSError as error:
        return f"its log cannot be read: {error.strerror}"
