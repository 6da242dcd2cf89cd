"""`xstance sweep`, `audit` and `analyze`: plan the missing work, run it, and show the results."""

import json
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from orchestrator.cli import options
from orchestrator.cli.options import DEFAULT_DATA_DIR
from orchestrator.cli.results import write_report
from orchestrator.cli.terminal import data_store, print_json, stderr, stdout
from orchestrator.conventions import DEFAULT_WORKSPACE, FAILED
from workloads.errors import InputError

if TYPE_CHECKING:
    from orchestrator.planning.estimate import Estimate
    from orchestrator.planning.plan import Plan
    from orchestrator.running.driver import Runner
    from orchestrator.workspace import Workspace


def sweep(
    name: options.Sweep,
    profile: options.Profile = None,
    overrides: options.Overrides = None,
    address: options.Address = None,
    dry_run: options.DryRun = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask before over 12 hours on CPUs.")
    ] = False,
    debug: Annotated[
        bool,
        typer.Option("--debug", help="Run one trial in this process, where breakpoint() works."),
    ] = False,
    as_json: options.Json = False,
    root: options.Workspace = DEFAULT_WORKSPACE,
    data_dir: options.DataDir = DEFAULT_DATA_DIR,
    tracking_uri: options.TrackingUri = None,
) -> None:
    """Train and analyse whichever of a sweep's trials the workspace still lacks.

    It shows the plan, then progress, then the mean ± SD of each setting over its seeds, and last
    the verdicts, unless there are over 300 trials. Run it again to resume or to widen a sweep.

    The plan estimates time, memory and disk from a small training step on this machine's CPU, and
    for GPUs the disk alone. It does not count data, encoders or the analyses' files.
    """
    if debug:
        _debug(name, profile, overrides or [], root, data_dir, as_json=as_json)
        return
    where = _Where(root, data_dir, None if dry_run else address, tracking_uri)
    plan, workspace = _plan_and_run(name, profile, overrides or [], where, dry_run=dry_run, yes=yes)
    _conclude(plan, workspace, dry_run=dry_run, as_json=as_json)


def audit(
    models: Annotated[
        list[str],
        typer.Argument(metavar="MODEL...", help="A classifier's name on the Hub, or its folder."),
    ],
    data: Annotated[
        str, typer.Option(metavar="FILE|NAME", help="Labelled rows, or a data set's name.")
    ],
    overrides: options.Overrides = None,
    address: options.Address = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    root: options.Workspace = DEFAULT_WORKSPACE,
    data_dir: options.DataDir = DEFAULT_DATA_DIR,
    tracking_uri: options.TrackingUri = None,
) -> None:
    """Score finished classifiers, and find the attribution method that explains each best.

    It trains nothing, and ends by writing a report. Later commands know it as the sweep `audit`.
    """
    from workloads.datasets import DATASETS

    is_a_name = data in DATASETS or not (set(data) & set("./") or Path(data).exists())
    given = {"model.encoder": models, "data.name" if is_a_name else "data.test": data}
    implied = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in given.items()]
    overrides = [*implied, *(overrides or [])]
    where = _Where(root, data_dir, None if dry_run else address, tracking_uri)
    plan, workspace = _plan_and_run("audit", None, overrides, where, dry_run=dry_run)
    _conclude(plan, workspace, dry_run=dry_run, as_json=as_json, with_report=True)


class _Where(NamedTuple):
    """The options that say where a command stores, reads, runs and tracks."""

    root: str
    data_dir: Path
    address: str | None
    tracking_uri: str | None

    def checked_workspace(self) -> "Workspace":
        """Open the workspace, and refuse a bad address now rather than after planning."""
        from orchestrator.engine.joining import check_before_planning
        from orchestrator.tracking.address import check_tracking_uri
        from orchestrator.workspace import Workspace

        workspace = Workspace.open(self.root)
        check_before_planning(self.address, workspace.root)
        check_tracking_uri(self.tracking_uri)
        return workspace


def _plan_and_run(
    name: str,
    profile: str | None,
    overrides: list[str],
    where: _Where,
    *,
    dry_run: bool,
    yes: bool = False,
) -> tuple["Plan", "Workspace"]:
    console = stderr()
    with console.status("Planning…"):
        from orchestrator.cli.display import plans
        from orchestrator.planning.plan import Planner
        from orchestrator.running.driver import Runner
        from orchestrator.running.search import SweepSearch
        from orchestrator.running.seeds import AutoSeeds
        from orchestrator.sweeps import load_sweep
        from orchestrator.workspace.outages import retry_on_outage
        from workloads.cache import Cache

        chosen = load_sweep(name, profile, overrides)
        workspace = where.checked_workspace()
        assert chosen.origin
        chosen = replace(chosen, name=workspace.origins.name_for(chosen.origin))
    cache = Cache(workspace.cache_folder, defer=True)
    with (
        console.status("Reading the data…"),
        data_store(where.data_dir, download=not dry_run, cache=cache) as store,
    ):
        planner = Planner(chosen, workspace, store)
        search = SweepSearch(planner, chosen.search) if chosen.search else None
        replanner = AutoSeeds(planner) if chosen.adds_seeds else search
        plan = replanner.plan() if replanner else planner.plan(chosen.specs)

    with Runner(plan, workspace, console, where.address, where.tracking_uri, replanner) as runner:
        estimate = runner.estimate()
        for line in plans.describe(plan, estimate, shlex.quote(name)):
            console.print(line)
        if not dry_run:
            if plans.is_very_long(estimate) and not yes and _declined():
                raise typer.Abort
            workspace.create()
            retry_on_outage(workspace, chosen.resources.storage_wait_seconds, cache.flush)
            _run(runner, estimate)
    return runner.plan, workspace


def analyze(
    name: options.RecordedSweep,
    analyses: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ANALYSIS]...", help="Or 'all'. Default: the sweep's own."),
    ] = None,
    profile: options.RecordedProfile = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A setting of an analysis, an extra test set or a resource.",
        ),
    ] = None,
    address: options.Address = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    trust_remote_code: options.TrustRemoteCode = False,
    root: options.Workspace = DEFAULT_WORKSPACE,
    data_dir: options.DataDir = DEFAULT_DATA_DIR,
    tracking_uri: options.TrackingUri = None,
) -> None:
    """Run analyses or extra test sets on a sweep's trained trials. Nothing is trained.

    It needs only the workspace, and leaves out trials that have no weights. What it adds stays in
    the sweep's summary and in MLflow when the sweep is run again. Running an analysis with other
    settings replaces its result there, though the earlier files stay, and running the sweep goes
    back to the settings in its file.
    """
    console = stderr()
    where = _Where(root, data_dir, None if dry_run else address, tracking_uri)
    with console.status("Planning…"):
        from orchestrator.cli.display import plans
        from orchestrator.planning.reanalysis import plan_analyses, remember_added
        from orchestrator.running.driver import Runner
        from orchestrator.sweeps.recorded import recorded_sweep
        from workloads.cache import Cache
        from workloads.models import UNTRUSTED

        workspace = where.checked_workspace()
        run = workspace.latest_run(name, profile)
        sweep = recorded_sweep(
            name,
            run,
            analyses or [],
            overrides or [],
            workspace.root,
            trust_remote_code=trust_remote_code,
        )
        if not trust_remote_code and any(spec.model.runs_remote_code for spec in sweep.specs):
            raise InputError(UNTRUSTED)  # the workspace may come from somebody else
    cache = Cache(workspace.cache_folder, defer=dry_run)
    with (
        console.status("Reading the data…"),
        data_store(data_dir, download=not dry_run, cache=cache) as store,
    ):
        plan, left_out = plan_analyses(sweep, run, workspace, store)

    with Runner(plan, workspace, console, where.address, where.tracking_uri) as runner:
        estimate = runner.estimate()
        for line in plans.describe_analyses(plan, estimate, left_out):
            console.print(line)
        if not dry_run:
            remember_added(plan, workspace)
            _run(runner, estimate)
    _conclude(runner.plan, workspace, dry_run=dry_run, as_json=as_json)


def _debug(
    name: str,
    profile: str | None,
    overrides: list[str],
    root: str,
    data_dir: Path,
    *,
    as_json: bool,
) -> None:
    """Run one trial in this process, with no spinner to write over the debugger's prompt."""
    from orchestrator.planning.plan import Planner
    from orchestrator.running.debug import debug_trial
    from orchestrator.sweeps import load_sweep
    from orchestrator.workspace import Workspace

    sys.breakpointhook = sys.__breakpointhook__
    chosen = load_sweep(name, profile, overrides)
    with data_store(data_dir) as store:
        plan = Planner(chosen, Workspace.open(root), store).plan(chosen.specs)
    trial = debug_trial(plan, stderr().print)
    if as_json:
        print_json({"sweep": chosen.name, "profile": profile, "trials": [trial]})


def _run(runner: "Runner", estimate: "Estimate") -> None:
    from orchestrator.cli.display.progress import Progress

    try:
        runner.run(estimate, Progress(runner.console, runner.workspace, estimate))
    except KeyboardInterrupt:
        stderr().print("Interrupted. The same command goes on from where it was last saved.")
        raise


def _conclude(
    plan: "Plan", workspace: "Workspace", *, dry_run: bool, as_json: bool, with_report: bool = False
) -> None:
    """Show the results, and exit with 1 if any of the plan's work is still not done."""
    from orchestrator.cli.display import closing, summaries
    from orchestrator.comparison.summary import Summary

    summary = Summary.read(workspace, plan.run)
    if not dry_run:
        output = stderr() if as_json else stdout()
        for part in [*summaries.report(summary), *closing.describe(workspace, summary)]:
            output.print(part)
        if with_report and summary.headlines():
            output.print(f"The report is {write_report(workspace, plan.run).absolute().as_uri()}")
    if as_json:
        print_json(summary.document())
    asked_for = () if dry_run else (state.trial for state in plan.pending)
    if plan.left_out or not all(state.complete for state in workspace.states(asked_for)):
        raise typer.Exit(FAILED)


def _declined() -> bool:
    """Ask whether to start, if a person is at the terminal. A script is never asked."""
    if not (sys.stdin.isatty() and stderr().is_terminal):
        return False
    return stderr().input("Start anyway? [y/N] ", markup=False).strip().lower() not in ("y", "yes")
