"""`xstance sweep`."""

import shlex
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.options import (
    DEFAULT_DATA_DIR,
    AddressOption,
    DataDirOption,
    DryRunOption,
    JsonOption,
    OverridesOption,
    ProfileOption,
    SweepArgument,
    TrackingUriOption,
    WorkspaceOption,
)
from orchestrator.cli.terminal import print_json, stderr, stdout
from orchestrator.conventions import DEFAULT_WORKSPACE, FAILED

if TYPE_CHECKING:
    from orchestrator.planning.estimate import Estimate
    from orchestrator.planning.plan import Plan
    from orchestrator.running.driver import Runner
    from orchestrator.workspace import Workspace


def sweep(
    name: SweepArgument,
    profile: ProfileOption = None,
    overrides: OverridesOption = None,
    address: AddressOption = None,
    dry_run: DryRunOption = False,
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
        from orchestrator.cli.display import plans
        from orchestrator.cli.downloads import data_store
        from orchestrator.engine.joining import check_before_planning
        from orchestrator.planning.plan import Planner
        from orchestrator.running.driver import Runner
        from orchestrator.running.search import Exploration
        from orchestrator.sweeps import load_sweep
        from orchestrator.tracking.address import check_tracking_uri
        from orchestrator.workspace import Workspace
        from orchestrator.workspace.outages import patiently
        from workloads.cache import Cache

        chosen = load_sweep(name, profile, overrides or [])
        workspace, address = Workspace.open(root), None if dry_run else address
        check_before_planning(address, workspace.root)
        check_tracking_uri(tracking_uri)
        assert chosen.origin
        chosen = replace(chosen, name=workspace.origins.name_for(chosen.origin))
    cache = Cache(workspace.cache_folder, defer=True)
    with (
        console.status("Reading the data…"),
        data_store(data_dir, download=not dry_run, cache=cache) as store,
    ):
        planner = Planner(chosen, workspace, store)
        exploration = Exploration(planner, chosen.search) if chosen.search else None
        plan = exploration.plan() if exploration else planner.plan(chosen.specs)

    with Runner(plan, workspace, console, address, tracking_uri, exploration) as runner:
        estimate = runner.estimate()
        for line in plans.describe(plan, estimate, shlex.quote(name)):
            console.print(line)
        if not dry_run:
            if plans.is_very_long(estimate) and not yes and _declined():
                raise typer.Abort
            workspace.create()
            patiently(workspace, chosen.resources.storage_wait_seconds, cache.flush)
            carry_out(runner, estimate)
    conclude(runner.plan, workspace, dry_run=dry_run, as_json=as_json)


def carry_out(runner: "Runner", estimate: "Estimate") -> None:
    from orchestrator.cli.display.progress import Progress

    try:
        runner.run(estimate, Progress(runner.console, runner.workspace, estimate))
    except KeyboardInterrupt:
        stderr().print("Interrupted. The same command goes on from where it was last saved.")
        raise


def conclude(plan: "Plan", workspace: "Workspace", *, dry_run: bool, as_json: bool) -> None:
    """Show the results, and exit with 1 if any of the plan's work is still not done."""
    from orchestrator.cli import closing
    from orchestrator.cli.display import summaries
    from orchestrator.comparison.summary import Summary

    summary = Summary.read(workspace, plan.run)
    if not dry_run:
        output = stderr() if as_json else stdout()
        for part in [*summaries.report(summary), *closing.words(workspace, summary)]:
            output.print(part)
    if as_json:
        print_json(summary.document())
    asked_for = () if dry_run else (state.trial for state in plan.pending)
    if plan.left_out or not all(state.complete for state in workspace.states(asked_for)):
        raise typer.Exit(FAILED)


def _declined() -> bool:
    """Only a person at a terminal is asked: a script has already decided."""
    if not (sys.stdin.isatty() and stderr().is_terminal):
        return False
    return stderr().input("Start anyway? [y/N] ", markup=False).strip().lower() not in ("y", "yes")
