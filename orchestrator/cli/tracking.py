"""`xstance ui` and `xstance sync`: serve MLflow's UI, and update MLflow from the workspace."""

import os
import sqlite3
import sys
import webbrowser
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.terminal import fail, stderr, stdout
from orchestrator.conventions import DEFAULT_WORKSPACE, UI_PORT
from workloads.errors import InputError

if TYPE_CHECKING:
    from orchestrator.workspace import Workspace


def ui(
    sweep: options.LatestSweep = None,
    profile: options.RecordedProfile = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = UI_PORT,
    browser: Annotated[bool, typer.Option(help="Open a browser, if there is a desktop.")] = True,
    root: options.Workspace = DEFAULT_WORKSPACE,
    tracking_uri: options.TrackingUri = None,
) -> None:
    """Serve MLflow's UI for the workspace, to this machine only, until Ctrl-C."""
    from orchestrator.tracking import local_database, local_uri
    from orchestrator.tracking.address import check_tracking_uri
    from orchestrator.tracking.database import follow_move
    from orchestrator.tracking.server import ServerError, runs_page, serving
    from orchestrator.workspace import Workspace

    workspace = Workspace.open(root)
    if tracking_uri and tracking_uri.startswith(("http:", "https:", "databricks")):
        raise InputError("the tracking URI names an MLflow server: open that address in a browser")
    check_tracking_uri(tracking_uri)
    run = workspace.latest_run(sweep, profile) if sweep else None
    if not run and (names := workspace.sweep_names()):
        run = workspace.latest_of(names[-1], profile)
    if not (tracking_uri or workspace.is_local):  # each machine keeps its own database
        update_mlflow(Workspace.open_used(root), None)
    if not tracking_uri:
        if not local_database(workspace).exists():
            advice = "run a sweep first, or xstance sync"
            raise InputError(f"{workspace.root / 'mlflow.db'} does not exist; {advice}")
        with suppress(sqlite3.Error):  # the server will refuse a damaged file
            follow_move(workspace)
    stderr().print("Starting MLflow…")
    uri = tracking_uri or local_uri(workspace)
    try:
        with ExitStack() as server:
            try:
                wait = server.enter_context(serving(workspace, uri, port))
            except ServerError:
                if tracking_uri or not run:
                    raise
                update_mlflow(workspace, None)  # repairs or migrates the database
                wait = server.enter_context(serving(workspace, uri, port))
            url = runs_page(port, run)
            stdout().print(f"MLflow's UI is at {url} (Ctrl-C stops it)")
            # Without a desktop, Python would open a text browser in this terminal.
            desktop = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
            if browser and desktop and stdout().is_terminal:
                webbrowser.open(url)
            wait()
    except ServerError as error:
        fail(str(error))


def sync(
    root: options.Workspace = DEFAULT_WORKSPACE, tracking_uri: options.TrackingUri = None
) -> None:
    """Bring MLflow up to date from the workspace, or rebuild it, artifacts included.

    It needs no data folder, encoder or weights, so it works on a workspace that was moved or
    copied. Your own tags and notes stay, except a summary's description. Runs and experiments that
    you deleted come back. It exits with 1 if MLflow cannot be reached.
    """
    from orchestrator.tracking.address import check_tracking_uri
    from orchestrator.workspace import Workspace

    check_tracking_uri(tracking_uri)
    workspace = Workspace.open_used(root)
    update_mlflow(workspace, tracking_uri)
    stdout().print(f"MLflow is up to date with: {', '.join(sorted(workspace.sweep_names()))}")


def update_mlflow(workspace: "Workspace", tracking_uri: str | None) -> None:
    from orchestrator import tracking

    if workspace.is_local:  # a workspace in a bucket is only read
        workspace.create()
    with stderr().status("Updating MLflow…"):
        log = tracking.sync(workspace, tracking_uri)
    if log:
        reason = tracking.failure(log.path)
        fail(f"MLflow could not be updated: {reason} (log: {log})")
