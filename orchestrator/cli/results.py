"""`compare`, `report` and `bundle`: a sweep's verdicts, in the terminal or as files."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from orchestrator.cli import options
from orchestrator.cli.terminal import print_json, stderr, stdout
from orchestrator.conventions import DEFAULT_WORKSPACE
from workloads.errors import InputError

if TYPE_CHECKING:
    from orchestrator.reporting.request import Request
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
    str | None,
    typer.Option(
        metavar="VALUE", help="The value to compare with. Default: the first, or the smallest λ."
    ),
]
MetricsOption = Annotated[
    list[str] | None,
    typer.Option("--metric", help="A metric to test. Default: the question's and the headlines."),
]
BetterOption = Annotated[
    Literal["higher", "lower"] | None,
    typer.Option(help="Which way is better, where xstance does not know."),
]
OnlyOption = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Show only the settings with this value."),
]


def compare(
    name: options.RecordedSweep,
    by: AxisOption = None,
    baseline: BaselineOption = None,
    metrics: MetricsOption = None,
    better: BetterOption = None,
    only: OnlyOption = None,
    everything: Annotated[bool, typer.Option("--all", help="Print every test in full.")] = False,
    profile: options.RecordedProfile = None,
    as_json: options.Json = False,
    root: options.Workspace = DEFAULT_WORKSPACE,
) -> None:
    """Test each value of an axis against a baseline, across seeds and test examples.

    It compares within each cell of the other axes, and reads only the workspace. Without `--by`,
    the axis is the question's, or else `prior.lambda`, or else the last one, preferring those that
    are not under `data`. The ranged settings of a search change together. It exits with 2 if
    nothing can be compared.

    `--by method` tests the attribution methods of each setting against one another and against
    chance. `--metric` is then a family, such as `auc_tp`, and `--baseline` keeps the tests against
    one method.

    `--only` also keeps the baselines and any λ that dev chose, and several values of one key are
    alternatives. It changes no verdict, because the correction still counts the candidates that it
    hides.
    """
    from orchestrator.cli.display import closing, verdicts
    from orchestrator.comparison.samples import TableReader
    from orchestrator.comparison.summary import Summary
    from orchestrator.reporting.request import Request
    from orchestrator.workspace import Workspace

    workspace, console = Workspace.open_to_read(root), stdout()
    summary = Summary.read(workspace, workspace.latest_run(name, profile))
    request = Request(by, baseline, metrics or (), better, only or ())
    found = request.compared(summary, TableReader(workspace))
    if as_json:
        print_json(found.document())
        return
    in_full = everything or metrics
    for part in verdicts.in_full(found) if in_full else verdicts.one_screen(found, console):
        console.print(part)
    if not workspace.bundle:
        console.print(closing.mlflow_link(workspace, summary.run))


def report(
    name: options.RecordedSweep,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The folder. Default: reports/SWEEP-PROFILE in the workspace."
        ),
    ] = None,
    by: AxisOption = None,
    baseline: BaselineOption = None,
    metrics: MetricsOption = None,
    better: BetterOption = None,
    only: OnlyOption = None,
    examples: Annotated[
        int,
        typer.Option(min=0, max=20, help="How many examples of each kind get heatmaps, up to 20."),
    ] = 3,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace another sweep's report in the folder.")
    ] = False,
    profile: options.RecordedProfile = None,
    root: options.Workspace = DEFAULT_WORKSPACE,
) -> None:
    """Write one HTML page, and its tables and figures in formats for a paper.

    Writing again replaces the earlier report of the same sweep and profile, and never a file that
    no report wrote. For a bundle or a workspace in a bucket, the default folder is under the
    current one.
    """
    from orchestrator.reporting.request import Request
    from orchestrator.workspace import Workspace

    workspace = Workspace.open_to_read(root)
    run = workspace.latest_run(name, profile)
    request = Request(by, baseline, metrics or (), better, only or ())
    page = write_report(workspace, run, out, request, examples, overwrite=overwrite)
    stdout().print(f"The report is {page.absolute().as_uri()}")
    stdout().print(f"Its tables (CSV, Markdown, LaTeX) and figures (PDF) are in {page.parent}")


def bundle(
    name: options.RecordedSweep,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The archive. Default: SWEEP.zip in this folder."),
    ] = None,
    texts: Annotated[
        bool, typer.Option("--texts", help="Include the dev and test texts, and their heatmaps.")
    ] = False,
    overwrite: options.Overwrite = False,
    profile: options.RecordedProfile = None,
    root: options.Workspace = DEFAULT_WORKSPACE,
) -> None:
    """Write one small archive for a co-author or a reviewer, with no weights and no texts."""
    with stderr().status("Writing the bundle…"):
        from orchestrator.reporting.bundle import write_bundle
        from orchestrator.workspace import Workspace

        workspace = Workspace.open_used(root)
        run = workspace.latest_run(name, profile)
        out = (out or Path(f"{run.name}.zip")).expanduser()
        if out.is_dir() or not out.parent.is_dir():
            raise InputError(f"--out {out} should name a file in a folder that exists")
        if not overwrite:
            options.refuse_to_overwrite([out])
        notes = write_bundle(workspace, run, out, texts=texts)
    for note in notes:
        stderr().print(note, style="yellow")
    stdout().print(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB).")
    command = shlex.join(["xstance", "compare", run.name, "--workspace", str(out)])
    stdout().print(f"Its reader can check the verdicts with: {command}")


def write_report(
    workspace: "Workspace",
    run: "SweepRun",
    out: Path | None = None,
    request: "Request | None" = None,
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
        if request:  # the summary's paths are shortened, so those that select from it must be too
            only = (each.partition("=") for each in request.only)
            short = [f"{key}{sign}{paths.in_settings(value)}" for key, sign, value in only]
            request = replace(request, baseline=paths.in_settings(request.baseline), only=short)
        made = Report.of(workspace, summary, request, examples, with_models=True)
        page = folder.write(made.files())
    for line in made.missing:
        stderr().print(f"Missing: {line}", style="yellow")
    return page
