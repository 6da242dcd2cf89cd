"""`xstance compare` and `xstance report`: a sweep's verdicts, in the terminal or as files."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from orchestrator.cli import options
from orchestrator.cli.terminal import print_json, stderr, stdout
from orchestrator.conventions import DEFAULT_WORKSPACE

AxisOption = Annotated[
    str | None,
    typer.Option("--by", metavar="KEY", help="The axis to compare. Default: λ, or the last."),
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
    from orchestrator.comparison.summary import Summary
    from orchestrator.reporting.answer import Answer, choice_table
    from orchestrator.reporting.labels import Labels
    from orchestrator.reporting.verdicts import METHOD, Verdicts
    from orchestrator.workspace import Workspace

    workspace = Workspace.open_used(root)
    summary = Summary.read(workspace, workspace.latest_run(name, profile))
    answer = Answer.asked_for(workspace, summary, by, baseline, metrics or [], better)
    if as_json:
        print_json(answer.document())
        return
    verdicts, console = Verdicts(answer.comparisons), stdout()
    tables = [table for each in answer.everything for table in Verdicts(each).tables()]
    if answer.choices and not metrics:
        tables.append(choice_table(answer.choices, summary, Labels(summary.run)))
    for table in tables:
        console.print(summaries.for_the_terminal(table))
        for mark, note in table.notes.items():
            console.print(f"{mark} {note}".strip(), style="dim")
        console.print()
    on_choices = () if metrics else answer.on_choices()
    for line in [*verdicts.sentences(), *answer.on_controls(), *on_choices]:
        console.print(line)
    for line in verdicts.caveats():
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
    with stderr().status("Writing the report…"):
        from orchestrator.comparison.summary import Summary
        from orchestrator.reporting.report import Report
        from orchestrator.reporting.report.folder import ReportFolder
        from orchestrator.reporting.short_paths import ShortPaths
        from orchestrator.workspace import Workspace

        workspace = Workspace.open_used(root)
        run = workspace.latest_run(name, profile)
        folder = ReportFolder.at(out, workspace, run, overwrite=overwrite)
        paths = ShortPaths.of_run(run)
        summary = Summary.read(workspace, paths.in_run(run))
        made = Report.of(workspace, summary, by, paths.in_settings(baseline), examples)
        page = folder.write(made.files())
    for line in made.missing:
        stderr().print(f"Missing: {line}", style="yellow")
    stdout().print(f"The report is {page.absolute().as_uri()}")
    stdout().print(f"Its tables (CSV, Markdown, LaTeX) and figures (PDF) are in {page.parent}")
