"""Addresses in MLflow's UI, for commands that do not load MLflow."""

from contextlib import suppress
from urllib.parse import urlencode, urlsplit

from orchestrator.storage import OnDisk
from orchestrator.tracking import HOST, PORT, local_uri
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun

FOR_TRAINING = {"workflowType": "machine_learning"}
"""Left to itself, MLflow opens on its pages for LLM traces."""
OWN_SERVER = f"http://{HOST}:{PORT}"


def view_name(run: SweepRun) -> str:
    return f"xstance-{run.grid}"


def comparison(server: str, experiment: str, run: SweepRun) -> str:
    query = {"viewStateShareKey": view_name(run), "compareRunsMode": "CHART"} | FOR_TRAINING
    return f"{server}/#/experiments/{experiment}/runs?{urlencode(query)}"


def remember(workspace: Workspace, uri: str, sweep: str, experiment: str) -> None:
    server = OWN_SERVER if uri == local_uri(workspace) else None
    if uri.startswith(("http:", "https:")):
        parts = urlsplit(uri)
        server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    with suppress(OSError):
        _file(workspace, sweep).write_json({"server": server, "experiment": experiment})


def last_known(workspace: Workspace, run: SweepRun) -> str | None:
    """The comparison, in whichever MLflow this machine last wrote the sweep to."""
    known = _file(workspace, run.name).read_json() or {}
    return comparison(known["server"], known["experiment"], run) if known.get("server") else None


def _file(workspace: Workspace, sweep: str) -> OnDisk:
    return OnDisk(workspace.local_folder / "logs" / f".{sweep}.mlflow.json")
