"""Remembers where a sweep is in MLflow, so that commands can link to it without loading MLflow."""

from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from orchestrator.conventions import UI_HOST, UI_PORT
from orchestrator.storage import OnDisk
from orchestrator.tracking import local_uri, mlflow_private
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun


class Link(NamedTuple):
    address: str
    is_served: bool  # by a team's server, so that `xstance ui` is not needed
    is_own_database: bool


def remember(workspace: Workspace, uri: str, sweep: str, experiment: str) -> None:
    """Record the sweep's server and experiment, without any password that the address has."""
    parts, server = urlsplit(uri), None
    if parts.scheme in ("http", "https"):
        server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    known = {"server": server, "own": uri == local_uri(workspace), "experiment": experiment}
    with suppress(OSError):
        _file(workspace, sweep).write_json(known)


def last_known(workspace: Workspace, run: SweepRun) -> Link | None:
    """Return the link to the comparison, in the MLflow that this machine last wrote it to."""
    if not (known := _file(workspace, run.name).read_json()):
        return None
    server = known["server"] or f"http://{UI_HOST}:{UI_PORT}"
    address = f"{server}/{mlflow_private.saved_view_page(known['experiment'], run)}"
    return Link(address, bool(known["server"]), known["own"])


def _file(workspace: Workspace, sweep: str) -> OnDisk:
    return OnDisk(workspace.local_folder / "logs" / f".{sweep}.mlflow.json")
