"""`xstance ui`."""

import os
import sqlite3
import sys
import webbrowser
from contextlib import ExitStack, suppress
from typing import Annotated

import typer

from orchestrator.cli.gc import update_mlflow
from orchestrator.cli.options import (
    LatestSweepArgument,
    RecordedProfileOption,
    TrackingUriOption,
    WorkspaceOption,
)
from orchestrator.cli.terminal import stderr, stdout
from orchestrator.conventions import DEFAULT_WORKSPACE, FAILED, UI_PORT
from workloads.errors import InputError


def ui(
    sweep: LatestSweepArgument = None,
    profile: RecordedProfileOption = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = UI_PORT,
    browser: Annotated[bool, typer.Option(help="Open a browser, if there is a desktop.")] = True,
    root: WorkspaceOption = DEFAULT_WORKSPACE,
    tracking_uri: TrackingUriOption = None,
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
    if not (tracking_uri or workspace.is_local):  # each machine has its own view of it
        update_mlflow(Workspace.open_used(root), None)
    if not tracking_uri and not local_database(workspace).exists():
        raise InputError(
            f"{workspace.root / 'mlflow.db'} does not exist; run a sweep first, or xstance sync"
        )
    if not tracking_uri:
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
                update_mlflow(workspace, None)  # it mends a damaged database, or another version's
                wait = server.enter_context(serving(workspace, uri, port))
            url = runs_page(port, run)
            stdout().print(f"MLflow's UI is at {url} (Ctrl-C stops it)")
            if browser and _has_desktop():
                webbrowser.open(url)
            wait()
    except ServerError as error:
        stderr().print(f"Error: {error}", style="red")
        raise typer.Exit(FAILED) from None


def _has_desktop() -> bool:
    """Without one, Python would open a text browser in this very terminal."""
    graphical = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    return bool(graphical) and stdout().is_terminal
