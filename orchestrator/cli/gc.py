"""`xstance sync` and `xstance gc`."""

from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.options import JsonOption, TrackingUriOption, WorkspaceOption
from orchestrator.cli.terminal import print_json, stderr, stdout
from orchestrator.conventions import DEFAULT_WORKSPACE, FAILED

if TYPE_CHECKING:
    from orchestrator.workspace import Workspace


def sync(root: WorkspaceOption = DEFAULT_WORKSPACE, tracking_uri: TrackingUriOption = None) -> None:
    """Bring MLflow up to date from the workspace, or rebuild it, artifacts included."""
    from orchestrator.tracking.address import check_tracking_uri
    from orchestrator.workspace import Workspace

    check_tracking_uri(tracking_uri)
    workspace = Workspace.open_used(root)
    update_mlflow(workspace, tracking_uri)
    stdout().print(f"MLflow is up to date with: {', '.join(sorted(workspace.sweep_names()))}")


def update_mlflow(workspace: "Workspace", tracking_uri: str | None) -> None:
    from orchestrator import tracking

    if workspace.is_local:  # another needs only to be read
        workspace.create()
    with stderr().status("Updating MLflow…"):
        log = tracking.sync(workspace, tracking_uri)
    if log:
        reason = tracking.failure(log.path)
        stderr().print(f"Error: MLflow could not be updated: {reason} (log: {log})", style="red")
        raise typer.Exit(FAILED)


def gc(
    weights: Annotated[
        list[str] | None,
        typer.Option(metavar="SWEEP|TRIAL", help="Free these finished trials' weights."),
    ] = None,
    checkpoints: Annotated[
        list[str] | None,
        typer.Option(metavar="SWEEP|TRIAL", help="Free these unfinished trials' checkpoints."),
    ] = None,
    profile: Annotated[
        str | None, typer.Option(help="Of a sweep, only the trials of this profile.")
    ] = None,
    cache: Annotated[
        bool,
        typer.Option("--cache", help="Free tokenised data, and the copies made for a cluster."),
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be freed.")] = False,
    as_json: JsonOption = False,
    root: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """List what takes space, and free only what is named. Results are never deleted."""
    from orchestrator.cli.display import summaries
    from orchestrator.workspace import Workspace
    from orchestrator.workspace.gc import Inventory

    inventory = Inventory(Workspace.open_used(root))
    clearance = inventory.clearance(weights or [], checkpoints or [], profile, cache=cache)
    if not dry_run:
        clearance.carry_out()
    usage = inventory.usage()
    if as_json:
        print_json({**usage._asdict(), "freed": clearance.bytes, "kept": clearance.kept})
        return
    for table in summaries.usage_tables(usage):
        stdout().print(table)
        stdout().print()
    if weights or checkpoints or cache:
        stdout().print(summaries.outcome(clearance, dry_run=dry_run))
    else:
        stdout().print("Nothing was freed. Name what to free, as in: xstance gc --weights SWEEP")
