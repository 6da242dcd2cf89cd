"""`xstance list`, `xstance schema` and `xstance status`."""

from typing import Annotated

import typer

from orchestrator.cli.options import (
    JsonOption,
    LatestSweepArgument,
    RecordedProfileOption,
    WorkspaceOption,
)
from orchestrator.cli.terminal import print_json, stdout
from orchestrator.conventions import DEFAULT_WORKSPACE
from search_spaces import shipped_sweeps


def list_sweeps() -> None:
    """Show the shipped sweeps, their profiles and their sizes."""
    from orchestrator.cli.display.summaries import new_table
    from orchestrator.sweeps import load_sweep

    for name in shipped_sweeps():
        whole = load_sweep(name)
        table = new_table("profile", "trials", "epochs", "data", "model")
        for sweep in (whole, *(load_sweep(name, profile) for profile in whole.profiles)):
            facts = [(spec.train.epochs, spec.data.title, spec.model.title) for spec in sweep.specs]
            columns = (
                ", ".join(map(str, dict.fromkeys(each))) for each in zip(*facts, strict=True)
            )
            trials = f"up to {sweep.search.most_trials}" if sweep.search else str(len(sweep.specs))
            table.add_row(sweep.profile or "(none)", trials, *columns)
        stdout().print(name, style="bold", end="")
        stdout().print(f": {whole.description}")
        stdout().print(table)
        stdout().print()


def schema() -> None:
    """Print the JSON Schema of sweep files, for an editor."""
    from orchestrator.sweeps.schema import sweep_schema

    print_json(sweep_schema())


def status(
    sweep: LatestSweepArgument = None,
    profile: RecordedProfileOption = None,
    trials: Annotated[bool, typer.Option("--trials", help="List each trial's key too.")] = False,
    as_json: JsonOption = False,
    root: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Show what is done, running, failed or waiting, and the results so far."""
    from orchestrator.cli.display import summaries
    from orchestrator.comparison.summary import Summary
    from orchestrator.workspace import Workspace

    workspace = Workspace.open_used(root)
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
    for other in [] if sweep else reversed(names[:-1]):
        earlier = Summary.read(workspace, workspace.latest_of(other))
        stdout().print(f"Earlier: {earlier.run.title}, {summaries.tally(earlier)}")
