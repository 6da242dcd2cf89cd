"""`xstance sweep`."""

import shlex
import sys
from typing import Annotated

import typer

from orchestrator.cli.options import (
    DEFAULT_DATA_DIR,
    DEFAULT_WORKSPACE,
    DataDirOption,
    JsonOption,
    TrackingUriOption,
    WorkspaceOption,
)
from orchestrator.cli.terminal import FAILED, print_json, stderr, stdout


def sweep(
    name: Annotated[str, typer.Argument(metavar="SWEEP", help="A shipped name, or a YAML file.")],
    profile: Annotated[str | None, typer.Option(help="One of the sweep's profiles.")] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Fix a setting; a list makes it an axis."),
    ] = None,
    address: Annotated[
        str | None, typer.Option(envvar="RAY_ADDRESS", help="A Ray cluster, not a private Ray.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the plan; train and download nothing.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Start a very long CPU sweep without asking.")
    ] = False,
    as_json: JsonOption = False,
    root: WorkspaceOption = DEFAULT_WORKSPACE,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Train and analyse whichever of a sweep's trials the workspace still lacks."""
    console = stderr()
    with console.status("Planning…"):
        from orchestrator.cli.downloads import download_bars
        from orchestrator.forecast import Rehearsals
        from orchestrator.plan import make_plan
        from orchestrator.reporting import plans, tables
        from orchestrator.reporting.summary import Summary
        from orchestrator.runner import Runner
        from orchestrator.space import load_sweep
        from orchestrator.workspace import Workspace, shown
        from workloads.cache import Cache
        from workloads.datasets.store import DataStore

        chosen = load_sweep(name, profile, overrides or [])
        workspace = Workspace.open(root)
    cache = Cache(workspace.cache_folder, defer=True)
    with console.status("Reading the data…"), download_bars() as observer:
        store = DataStore(
            data_dir.expanduser(), download=not dry_run, observer=observer, cache=cache
        )
        plan = make_plan(chosen, workspace, store)
    with console.status("Trying the model…"):
        rehearsals = Rehearsals(plan)

    with Runner(plan, workspace, console, None if dry_run else address, tracking_uri) as runner:
        forecast = rehearsals.forecast(runner.nodes())
        for line in plans.describe(plan, forecast, shlex.quote(name)):
            console.print(line)
        if not dry_run:
            if plans.is_very_long(forecast) and not yes and _declined():
                raise typer.Abort
            workspace.create()
            cache.flush()
            try:
                runner.run(forecast.seats)
            except KeyboardInterrupt:
                console.print("Interrupted. The same command goes on from the last whole epoch.")
                raise

    summary = Summary.read(workspace, plan.run)
    if not dry_run:
        output = console if as_json else stdout()
        for part in tables.report(summary):
            output.print(part)
        elsewhere = "" if root == DEFAULT_WORKSPACE else f" --workspace {shlex.quote(str(root))}"
        output.print(f"Results are in {shown(workspace.root)}. To compare: xstance ui{elsewhere}")
    if as_json:
        print_json(summary.document())
    if not (dry_run or summary.complete):
        raise typer.Exit(FAILED)


def _declined() -> bool:
    """Only a person at a terminal is asked: a script has already decided."""
    if not (sys.stdin.isatty() and stderr().is_terminal):
        return False
    return stderr().input("Start anyway? [y/N] ", markup=False).strip().lower() not in ("y", "yes")
