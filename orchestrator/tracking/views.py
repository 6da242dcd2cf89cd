"""What MLflow first shows of a sweep: its verdicts, what chose λ, and then the test set."""

import logging
from collections.abc import Sequence
from pathlib import PurePath

from orchestrator.comparison.choice import held_out_loss
from orchestrator.comparison.design import LAMBDA, is_numeric, main_axis
from orchestrator.comparison.metrics import DEV_F1, TEST_F1, first_of_each_kind, main_metrics
from orchestrator.comparison.summary import Summary
from orchestrator.reporting.short_paths import ShortPaths
from orchestrator.reporting.wording import counted
from orchestrator.tracking import mlflow_private
from orchestrator.tracking.desired import Tag, has_image_grid, latest_of_each_grid
from orchestrator.tracking.snapshot import Snapshot, grid_tag
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun

_MOST_METRICS = 6
_MOST_VERDICTS = 6
_LONGEST_DESCRIPTION = 5000


def desired_views(
    workspace: Workspace, snapshots: Sequence[Snapshot], *, verdicts: bool
) -> dict[str, str]:
    """Return the experiment's tags: a saved view of each grid, and the latest one's verdicts."""
    latest = snapshots[0].sweep
    tags = {Tag.NOTE: _description(workspace, latest) if verdicts else latest.description}
    for snapshot in latest_of_each_grid(snapshots):
        sweep = snapshot.sweep
        tags |= mlflow_private.saved_view(
            sweep,
            grid_tag(sweep),
            metrics=_charts(snapshot),
            with_sd=any(len(cell.keys) > 1 for cell in sweep.cells),
            numeric_axes=[each for each in sweep.axes if is_numeric(sweep, each)],
            main_axis=main_axis(sweep),
            images=_figures(snapshot) if has_image_grid(sweep) else [],
        )
    return tags


def _charts(snapshot: Snapshot) -> dict[str, list[str]]:
    """Return the metrics to chart, by the title of their section."""
    sweep, sections = snapshot.sweep, {}
    if main_axis(sweep) == LAMBDA:
        measured = {name for each in snapshot.begun.values() for name in each.charted}
        losses = dict.fromkeys(held_out_loss(each.config) for each in sweep.trials)
        if on_dev := [name for name in (DEV_F1, *losses) if name in measured]:
            sections["On dev, which chooses λ"] = on_dev
    summary = Summary(sweep, {key: each.state for key, each in snapshot.begun.items()}, majority={})
    on_test = [each.name for each in first_of_each_kind(main_metrics(summary))]
    return sections | {"On the test set": on_test[:_MOST_METRICS] or [TEST_F1]}


def _figures(snapshot: Snapshot) -> list[str]:
    results = (each for trial in snapshot.begun.values() for each in trial.state.results.values())
    files = {name for result in results for name in result["files"]}
    return sorted({PurePath(name).stem for name in files if name.endswith(".png")})


def _description(workspace: Workspace, sweep: SweepRun) -> str:
    """Return the verdicts and their limits in Markdown. MLflow shows only the first line folded."""
    from orchestrator.comparison.samples import TableReader  # SciPy takes a while to import
    from orchestrator.reporting.answer import Answer
    from orchestrator.reporting.report.plain import escaped
    from orchestrator.reporting.terms import Glossary

    try:
        run = ShortPaths.of_run(sweep).in_run(sweep)
        if not (answer := Answer.of(Summary.read(workspace, run), TableReader(workspace))):
            return sweep.description
        verdicts = answer.on_the_question()[1:] or list(answer.explored())
        chosen, limits = list(answer.on_choices()), answer.limits()
    except OSError:
        raise
    except Exception:  # the summary's run says why
        logging.exception("The verdicts could not be found")
        return sweep.description
    if len(verdicts) > _MOST_VERDICTS:
        verdicts[_MOST_VERDICTS:] = ["The other verdicts are in the summary's run."]
        chosen = []
    title = run.long_title + (f", with {counted(len(limits), 'limit')}" if limits else "")
    lines = [" ".join([*verdicts[:1], *limits]), *verdicts[1:], *chosen, sweep.description]
    text = "\n\n".join(map(escaped, map(Glossary().spelt_out, lines)))
    return f"**{escaped(title)}:** {text}"[:_LONGEST_DESCRIPTION]
