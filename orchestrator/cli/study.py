"""`xstance study`: export a rating study, import the raters' files, and show the results."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from orchestrator.cli import options
from orchestrator.cli.terminal import print_json, stderr, stdout, warn
from orchestrator.cli.tracking import update_mlflow
from orchestrator.conventions import DEFAULT_WORKSPACE
from workloads.errors import InputError, unknown
from workloads.humans.questions import FORMS, Kind

if TYPE_CHECKING:
    from orchestrator.workspace.studies import RatedStudy


MOST_EXAMPLES = 1000


def export(
    trials: Annotated[
        list[str], typer.Argument(metavar="TRIAL [TRIAL]", help="Keys; the baseline's first.")
    ],
    out: Annotated[Path, typer.Option(help="The page to write.")],
    kind: Annotated[Kind, typer.Option(help="What the raters are asked.")] = "quality",
    size: Annotated[
        int | None,
        typer.Option(
            min=1, max=MOST_EXAMPLES, help="Examples for each model. Default: 40, or 50 errors."
        ),
    ] = None,
    seed: options.Seed = 0,
    method: Annotated[str, typer.Option(help="The method that shades the words.")] = "maw",
    overwrite: options.Overwrite = False,
    trust_remote_code: options.TrustRemoteCode = False,
    root: options.Workspace = DEFAULT_WORKSPACE,
) -> None:
    """Write a blinded page on which people rate explanations, offline."""
    if len(trials) > 2:
        raise InputError("a study is of two trials at most")
    options.check_page_path("--out", out)
    if not overwrite:
        options.refuse_to_overwrite([out])
    with stderr().status("Explaining the examples…"):
        from orchestrator.humans import rating_page
        from orchestrator.workspace import Workspace, studies
        from orchestrator.workspace.trained import Trained
        from workloads.files import written

        workspace = Workspace.open_used(root)
        models = [Trained.find(each, root, trust_remote_code=trust_remote_code) for each in trials]
        chosen = models[0].method(method)
        study, shown, notes = rating_page.draw(
            models, kind, chosen, size or FORMS[kind].examples, seed
        )
        workspace.create()
        studies.save(workspace, study)
        with written(out) as file:
            file.write(rating_page.render(study.id, FORMS[kind], shown))
    warn(notes)
    stdout().print(
        f"Wrote {out}: study {study.id}, with {len(shown):,} items. Send raters that file alone.\n"
        "Read what they save with: xstance study import FILE..."
    )


def import_(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="The files that raters saved.")
    ],
    raters: Annotated[
        Literal["same", "different"] | None,
        typer.Option(help="Whether two doubtful files are from the same rater."),
    ] = None,
    as_json: options.Json = False,
    root: options.Workspace = DEFAULT_WORKSPACE,
    tracking_uri: options.TrackingUri = None,
) -> None:
    """Add raters' files to their studies, and the results to reports and MLflow.

    A half-finished file counts as far as its answers form pairs. If one rater saved twice, the
    later answer to each question counts, and one session that was saved under two names counts
    once. Files with the same answers under two names, or other answers under one name, are refused
    until `--raters` decides. If any file is damaged, empty or of an unknown study, none is added.
    """
    from orchestrator.humans.ratings import receive
    from orchestrator.tracking.address import check_tracking_uri
    from orchestrator.workspace import Workspace

    check_tracking_uri(tracking_uri)
    workspace = Workspace.open_used(root)
    workspace.create()
    rated, warnings = receive(workspace, files, raters)
    warn(warnings)
    _print_results(rated, as_json=as_json)
    update_mlflow(workspace, tracking_uri)


def show(
    study: Annotated[str | None, typer.Argument(help="A study's id. Default: all.")] = None,
    as_json: options.Json = False,
    root: options.Workspace = DEFAULT_WORKSPACE,
) -> None:
    """Show what the ratings so far come to."""
    from orchestrator.workspace import Workspace, studies

    workspace = Workspace.open_used(root)
    if not (ids := studies.ids(workspace)):
        raise InputError(f"no study has been exported from the workspace {workspace.root}")
    if study and study not in ids:
        raise InputError(unknown("study", study, ids))
    chosen = [study] if study else ids
    _print_results([studies.read(workspace, id_) for id_ in chosen], as_json=as_json)


def _print_results(studies: Sequence["RatedStudy"], *, as_json: bool) -> None:
    from orchestrator.cli.display import summaries
    from orchestrator.comparison.ratings import Results
    from orchestrator.reporting import ratings

    everything = [Results.of(each) for each in studies]
    if as_json:
        print_json({"studies": [results.document() for results in everything]})
        return
    for results in everything:
        if not results.raters:
            stdout().print(f"Study {results.study.id} ({results.study.kind}) has no ratings yet.\n")
            continue
        for table in ratings.tables(results):
            stdout().print(summaries.for_the_terminal(table))
            stdout().print(table.notes[""] + "\n", style="dim")
