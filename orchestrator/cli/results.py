"""`xstance compare` and `xstance report`: a sweep's verdicts, in the terminal or as files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from orchestrator.cli import options
from orchestrator.cli.terminal import print_json, stderr, stdout
from orchestrator.conventions import DEFAULT_WORKSPACE

if TYPE_CHECKING:
    from orchestrator.workspace import Workspace
    from orchestrator.workspace.records import SweepRun

AxisOption = Annotated[
    str | None,
    typer.Option(
        "--by",
        metavar="KEY",
        help="The axis to compare, or 'method'. Default: the question's, λ, or the last.",
    ),
]
BaselineOption = Annotated[
    str | None, typer.Option(metavar="VALUE", help="Of that axis. Default: its first.")
]


def compare(
    name: options.RecordedSweep,
    by: AxisOption = None,
    baseline: BaselineOption = None,
    metrics: Annotated[
        list[str] | None,
        typer.Option("--metric", help="May be repeated. Default: the headline test metrics."),
    ] = None,
    better: Annotated[
        Literal["higher", "lower"] | None,
        typer.Option(help="Which way is better, where xstance does not know."),
    ] = None,
    profile: options.RecordedProfile = None,
    as_json: options.Json = False,
    root: options.Workspace = DEFAULT_WORKSPACE,
) -> None:
    """Test each value of an axis against a baseline, across seeds and test examples."""
    from orchestrator.cli.display import closing, summaries
    from orchestrator.comparison.methods import BY_METHOD
    from orchestrator.comparison.samples import TableReader
    from orchestrator.comparison.summary import Summary
    from orchestrator.reporting.answer import Answer, direction
    from orchestrator.reporting.rankings import Rankings
    from orchestrator.reporting.verdicts import METHOD
    from orchestrator.workspace import Workspace

    workspace, metrics = Workspace.open_used(root), metrics or []
    summary = Summary.read(workspace, workspace.latest_run(name, profile))
    found: Answer | Rankings
    if by == BY_METHOD:
        reader = TableReader(workspace)
        found = Rankings.asked_for(summary, reader, metrics, baseline, direction(better))
    else:
        found = Answer.asked_for(workspace, summary, by, baseline, metrics, better)
    if as_json:
        print_json(found.document())
        return
    console = stdout()
    for table in found.tables():
        console.print(summaries.for_the_terminal(table))
        for mark, note in table.notes.items():
            console.print(f"{mark} {note}".strip(), style="dim")
        console.print()
    for line in found.sentences():
        console.print(line)
    for line in found.caveats():
        console.print(line, style="yellow")
    console.print(METHOD, style="dim")
    console.print(closing.mlflow_link(workspace, summary.run))


def report(
    name: options.RecordedSweep,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Default: reports/SWEEP-PROFILE in the workspace."),
    ] = None,
    by: AxisOption = None,
    baseline: BaselineOption = None,
    examples: Annotated[
        int, typer.Option(min=0, max=20, help="How many of each test set get heatmaps.")
    ] = 3,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace another sweep's report in the folder.")
    ] = False,
    profile: options.RecordedProfile = None,
    root: options.Workspace = DEFAULT_WORKSPACE,
) -> None:
    """Write one HTML page, and its tables and figures in formats for a paper."""
    from orchestrator.workspace import Workspace

    workspace = Workspace.open_used(root)
    run = workspace.latest_run(name, profile)
    page = write_report(workspace, run, out, by, baseline, examples, overwrite=overwrite)
    stdout().print(f"The report is {page.absolute().as_uri()}")
    stdout().print(f"Its tables (CSV, Markdown, LaTeX) and figures (PDF) are in {page.parent}")


def write_report(
    workspace: "Workspace",
    run: "SweepRun",
    out: Path | None = None,
    by: str | None = None,
    baseline: str | None = None,
    examples: int = 3,
    *,
    overwrite: bool = False,
) -> Path:
    with stderr().status("Writing the report…"):
        from orchestrator.comparison.summary import Summary
        from orchestrator.reporting.report import Report
        from orchestrator.reporting.report.folder import ReportFolder
        from orchestrator.reporting.short_paths import ShortPaths

        folder = ReportFolder.at(out, workspace, run, overwrite=overwrite)
        paths = ShortPaths.of_run(run)
        summary = Summary.read(workspace, paths.in_run(run))
        made = Report.of(workspace, summary, by, paths.in_settings(baseline), examples)
        page = folder.write(made.files())
    for line in made.missing:
        stderr().print(f"Missing: {line}", style="yellow")
    return page
