"""`xstance analyze`."""

from typing import Annotated

import typer

from orchestrator.cli.options import (
    DEFAULT_DATA_DIR,
    AddressOption,
    DataDirOption,
    DryRunOption,
    JsonOption,
    RecordedProfileOption,
    RecordedSweepArgument,
    TrackingUriOption,
    TrustOption,
    WorkspaceOption,
)
from orchestrator.cli.sweep import carry_out, conclude
from orchestrator.cli.terminal import stderr
from orchestrator.conventions import DEFAULT_WORKSPACE
from workloads.errors import InputError


def analyze(
    name: RecordedSweepArgument,
    analyses: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ANALYSIS]...", help="Or 'all'. Default: the sweep's own."),
    ] = None,
    profile: RecordedProfileOption = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A setting of an analysis, an extra test set or a resource.",
        ),
    ] = None,
    address: AddressOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    trust_remote_code: TrustOption = False,
    root: WorkspaceOption = DEFAULT_WORKSPACE,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Run analyses or extra test sets on a sweep's trained trials. Nothing is trained."""
    console = stderr()
    with console.status("Planning…"):
        from orchestrator.cli.display import plans
        from orchestrator.cli.downloads import data_store
        from orchestrator.engine.joining import check_before_planning
        from orchestrator.planning.reanalysis import plan_analyses, remember_added
        from orchestrator.running.driver import Runner
        from orchestrator.sweeps.recorded import recorded_sweep
        from orchestrator.tracking.address import check_tracking_uri
        from orchestrator.workspace import Workspace
        from workloads.cache import Cache
        from workloads.models import UNTRUSTED

        workspace, address = Workspace.open(root), None if dry_run else address
        check_before_planning(address, workspace.root)
        check_tracking_uri(tracking_uri)
        run = workspace.latest_run(name, profile)
        sweep = recorded_sweep(name, run, analyses or [], overrides or [])
        if not trust_remote_code and any(spec.model.runs_remote_code for spec in sweep.specs):
            raise InputError(UNTRUSTED)  # the workspace may be somebody else's
    cache = Cache(workspace.cache_folder, defer=dry_run)
    with (
        console.status("Reading the data…"),
        data_store(data_dir, download=not dry_run, cache=cache) as store,
    ):
        plan, left_out = plan_analyses(sweep, run, workspace, store)

    with Runner(plan, workspace, console, address, tracking_uri) as runner:
        estimate = runner.estimate()
        for line in plans.describe_analyses(plan, estimate, left_out):
            console.print(line)
        if not dry_run:
            remember_added(plan, workspace)
            carry_out(runner, estimate)
    conclude(runner.plan, workspace, dry_run=dry_run, as_json=as_json)
