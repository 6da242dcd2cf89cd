"""`xstance sync` and `xstance gc`."""

from typing import Annotated

import typer

from orchestrator.cli.options import (
    DEFAULT_WORKSPACE,
    JsonOption,
    TrackingUriOption,
    WorkspaceOption,
)
from orchestrator.cli.terminal import FAILED, print_json, stderr, stdout


def sync(root: WorkspaceOption = DEFAULT_WORKSPACE, tracking_uri: TrackingUriOption = None) -> None:
    """Bring MLflow up to date from the workspace, or rebuild it, artifacts included."""
    from orchestrator import tracking
    from orchestrator.workspace import Workspace, shown

    workspace = Workspace.open_used(root)
    workspace.create()
    uri, log = tracking_uri or tracking.local_uri(workspace), workspace.root / "logs" / "sync.log"
    with stderr().status("Updating MLflow…"), tracking.feeding(workspace, uri, log) as feed:
        if not feed.finish():
            stderr().print(f"Error: MLflow could not be updated (log: {shown(log)})", style="red")
            raise typer.Exit(FAILED)
    stdout().print(f"MLflow is up to date with: {', '.join(sorted(workspace.sweep_names()))}")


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
    cache: Annotated[bool, typer.Option("--cache", help="Free the tokenised data.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be freed.")] = False,
    as_json: JsonOption = False,
    root: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """List what takes space, and free only what is named. Results are never deleted."""
    from orchestrator.reporting import disk
    from orchestrator.workspace import Workspace
    from orchestrator.workspace.upkeep import Inventory

    inventory = Inventory(Workspace.open_used(root))
    clearance = inventory.clearance(weights or [], checkpoints or [], profile, cache=cache)
    if not dry_run:
        clearance.carry_out()
    usage = inventory.usage()
    if as_json:
        print_json({**usage._asdict(), "freed": clearance.bytes, "kept": clearance.kept})
        return
    for table in disk.usage_tables(usage):
        stdout().print(table)
        stdout().print()
    if weights or checkpoints or cache:
        stdout().print(disk.outcome(clearance, dry_run=dry_run))
    else:
        stdout().print("Nothing was freed. Name what to free, as in: xstance gc --weights SWEEP")
