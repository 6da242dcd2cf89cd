"""A sweep's comparison as a saved view of MLflow's UI, so that nobody has to set up its charts.

MLflow keeps such views in an experiment's tags. Their form is undocumented, so a test opens one.
"""

import json
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from orchestrator.comparison.design import is_numeric, main_axis
from orchestrator.comparison.metrics import TEST_F1, first_of_each_kind, main_metrics
from orchestrator.comparison.summary import Summary
from orchestrator.tracking.experiment import Experiment, milliseconds
from orchestrator.tracking.links import view_name
from orchestrator.tracking.view import grid_tag
from orchestrator.workspace.records import SweepRun

_SECTIONS = {
    "Overview": {"columns": 1},
    "Against the setting": {"columns": 2},
    "Curves": {"columns": 2},
    "The first seed's figures": {"columns": 1, "cardHeight": 800},
}
_CURVES = ("epoch.dev.macro_f1", "epoch.train.loss")
_MOST_METRICS = 6
_MOST_IN_AN_IMAGE_GRID = 50


def save(experiment: Experiment, summary: Summary) -> None:
    run, tag = summary.run, f"mlflow.sharedViewState.{view_name(summary.run)}"
    names = [each.name for each in first_of_each_kind(main_metrics(summary))]
    metrics = names[:_MOST_METRICS] or [TEST_F1]
    common = {"isGenerated": False, "deleted": False, "runsCountToCompare": 100}
    sections = {name: look | {"display": True} for name, look in _SECTIONS.items()}
    sections |= {name: {"display": False} for name in ("Model metrics", "System metrics")}
    state = {
        "searchFilter": f"tags.`{grid_tag(run)}` = 'yes'",
        "selectedColumns": [f"metrics.`{name}`" for name in ("n", *metrics)],
        "runsHiddenMode": "SHOW_ALL",
        "compareRunCharts": [
            chart | common | {"uuid": f"xstance-{number}", "metricSectionId": section}
            for number, (section, chart) in enumerate(_charts(summary, metrics))
        ],
        "compareRunSections": [
            section | {"uuid": name, "name": name, "isReordered": True}
            for name, section in sections.items()
        ],
        "isAccordionReordered": True,
    }
    view = {"name": run.long_title, "createdAt": milliseconds(run.started.timestamp())}
    if experiment.tags.get(tag) != (text := json.dumps(view | {"state": json.dumps(state)})):
        experiment.client.set_experiment_tag(experiment.id, tag, text)


def has_image_grid(run: SweepRun) -> bool:
    return 2 <= len(run.cells) <= _MOST_IN_AN_IMAGE_GRID


def _charts(summary: Summary, metrics: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each with its section."""
    run, (overview, by_setting, curves, figures) = summary.run, _SECTIONS
    numbers = [axis for axis in run.axes if is_numeric(run, axis)]
    params = [axis for axis in run.axes if axis not in numbers]
    axes = [*(f"setting.{axis}" for axis in numbers), *metrics]
    yield overview, {"type": "PARALLEL", "selectedParams": params, "selectedMetrics": axes}
    for name in metrics:
        if (axis := main_axis(run)) in numbers:
            x, y = ({"key": key, "type": "METRIC"} for key in (f"setting.{axis}", name))
            yield by_setting, {"type": "SCATTER", "xaxis": x, "yaxis": y}
        else:
            yield by_setting, {"type": "BAR", "metricKey": name}
    for name in _CURVES:
        yield curves, {"type": "LINE", "metricKey": name, "xAxisKey": "step", "lineSmoothness": 0}
    results = (result for state in summary.states.values() for result in state.results.values())
    files = {name for result in results for name in result["files"]} if has_image_grid(run) else ()
    if names := sorted({PurePath(name).stem for name in files if name.endswith(".png")}):
        yield figures, {"type": "IMAGE", "imageKeys": names, "step": 0, "showRunParams": False}
