"""Remember where a sweep is in MLflow, so that commands can link to it without loading MLflow."""

from contextlib import suppress
from urllib.parse import urlsplit

from orchestrator.conventions import UI_HOST, UI_PORT
from orchestrator.storage import OnDisk
from orchestrator.tracking import local_uri, mlflow_private
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun


def remember(workspace: Workspace, uri: str, sweep: str, experiment: str) -> None:
    """Record the sweep's server and experiment, without any password that the address has."""
    parts, server = urlsplit(uri), None
    if parts.scheme in ("http", "https"):
        server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    known = {"server": server, "own": uri == local_uri(workspace), "experiment": experiment}
    with suppress(OSError):
        _file(workspace, sweep).write_json(known)


def directions(workspace: Workspace, run: SweepRun, ui_command: str) -> str:
    """Say how to reach the comparison, in the MLflow that this machine last wrote it to."""
    if not (known := _file(workspace, run.name).read_json()):
        return ui_command
    page = mlflow_private.saved_view_page(known["experiment"], run)
    if known["server"]:
        return f"{known['server']}/{page}"
    if not workspace.is_local:  # another machine's database has other run ids
        return ui_command
    database = "" if known["own"] else " with the same tracking URI"
    return f"{ui_command}{database}, which serves http://{UI_HOST}:{UI_PORT}/{page}"


def _file(workspace: Workspace, sweep: str) -> OnDisk:
    return OnDisk(workspace.local_folder / "logs" / f".{sweep}.mlflow.json")
