"""`xstance status` and `xstance gc`: show what a workspace holds, and free space in it."""

from typing import Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.terminal import print_json, stdout
from orchestrator.conventions import DEFAULT_WORKSPACE


def status(
    sweep: options.LatestSweep = None,
    profile: options.RecordedProfile = None,
    trials: Annotated[bool, typer.Option("--trials", help="List each trial's key too.")] = False,
    as_json: options.Json = False,
    root: options.Workspace = DEFAULT_WORKSPACE,
) -> None:
    """Show what is done, running, failed or waiting, and the results so far."""
    from orchestrator.cli.display import summaries
    from orchestrator.comparison.summary import Summary
    from orchestrator.reporting.wording import tally
    from orchestrator.workspace import Workspace

    workspace = Workspace.open_to_read(root)
    names = workspace.sweep_names()
    run = workspace.latest_run(sweep, profile) if sweep else workspace.latest_of(names[-1], profile)
    summary = Summary.read(workspace, run)
    if as_json:
        print_json(summary.document())
        return
    if trials:
        stdout().print(summaries.trials(summary))
    for part in summaries.report(summary):
        stdout().print(part)
    if not sweep:
        for other in reversed(names[:-1]):
            earlier = Summary.read(workspace, workspace.latest_of(other))
            stdout().print(f"Earlier: {earlier.run.title}, {tally(earlier)}")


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
        str | None, typer.Option(help="Free only a sweep's trials of this profile.")
    ] = None,
    cache: Annotated[
        bool,
        typer.Option("--cache", help="Free tokenised data, and the copies made for a cluster."),
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be freed.")] = False,
    as_json: options.Json = False,
    root: options.Workspace = DEFAULT_WORKSPACE,
) -> None:
    """List what takes space, and free only what is named. Results are never deleted.

    A sweep's weights are those of every finished trial that it ever had, except trials that are
    running, that still lack an analysis, or that a sweep which you did not name has too. A trial is
    named by at least four characters of its key. One that loses its checkpoints starts again. The
    cache is made again when needed, and cannot be freed while a trial is running.
    """
    from orchestrator.cli.display import summaries
    from orchestrator.workspace import Workspace
    from orchestrator.workspace.gc import Inventory

    inventory = Inventory(Workspace.open_used(root))
    cleanup = inventory.cleanup(weights or [], checkpoints or [], profile, cache=cache)
    if not dry_run:
        cleanup.carry_out()
    usage = inventory.usage()
    if as_json:
        print_json({**usage._asdict(), "freed": cleanup.bytes, "kept": cleanup.kept})
        return
    for table in summaries.usage_tables(usage):
        stdout().print(table)
        stdout().print()
    if weights or checkpoints or cache:
        stdout().print(summaries.outcome(cleanup, dry_run=dry_run))
    else:
        stdout().print("Nothing was freed. Name what to free, as in: xstance gc --weights SWEEP")
