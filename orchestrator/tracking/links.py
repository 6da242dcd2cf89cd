"""Addresses in MLflow's UI, for commands that do not load MLflow."""

from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from orchestrator.conventions import UI_HOST, UI_PORT
from orchestrator.storage import OnDisk
from orchestrator.tracking import local_uri
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun

FOR_TRAINING = {"workflowType": "machine_learning"}
"""Left to itself, MLflow opens on its pages for LLM traces."""


def view_name(run: SweepRun) -> str:
    return f"xstance-{run.grid}"


def comparison(server: str, experiment: str, run: SweepRun) -> str:
    query = {"viewStateShareKey": view_name(run), "compareRunsMode": "CHART"} | FOR_TRAINING
    return f"{server}/#/experiments/{experiment}/runs?{urlencode(query)}"


class Link(NamedTuple):
    address: str
    is_served: bool  # or else `xstance ui` serves it
    is_own_database: bool


def remember(workspace: Workspace, uri: str, sweep: str, experiment: str) -> None:
    """Without any password that the address has."""
    parts, server = urlsplit(uri), None
    if parts.scheme in ("http", "https"):
        server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    known = {"server": server, "own": uri == local_uri(workspace), "experiment": experiment}
    with suppress(OSError):
        _file(workspace, sweep).write_json(known)


def last_known(workspace: Workspace, run: SweepRun) -> Link | None:
    """The comparison, in whichever MLflow this machine last wrote the sweep to."""
    if not (known := _file(workspace, run.name).read_json()):
        return None
    address = comparison(known["server"] or f"http://{UI_HOST}:{UI_PORT}", known["experiment"], run)
    return Link(address, bool(known["server"]), known["own"])


def _file(workspace: Workspace, sweep: str) -> OnDisk:
    return OnDisk(workspace.local_folder / "logs" / f".{sweep}.mlflow.json")
