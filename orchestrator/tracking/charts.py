"""A sweep's comparison as a saved view of MLflow's UI, so that nobody has to set up its charts.

MLflow keeps such views in an experiment's tags. Their form is undocumented, so a test opens one.
"""

import json
from collections.abc import Iterator
from typing import Any

from orchestrator.comparison.design import is_numeric, main_axis
from orchestrator.comparison.metrics import TEST_F1, first_of_each_kind, main_metrics
from orchestrator.summary import Summary
from orchestrator.tracking.experiment import Experiment, milliseconds
from orchestrator.tracking.links import view_name
from orchestrator.tracking.view import grid_tag
from orchestrator.workspace.records import SweepRun

_SECTION = "Comparison"
_CURVES = ("epoch.dev.macro_f1", "epoch.train.loss")
_MOST_METRICS = 6


def save(experiment: Experiment, summary: Summary) -> None:
    run, tag = summary.run, f"mlflow.sharedViewState.{view_name(summary.run)}"
    names = [each.name for each in first_of_each_kind(main_metrics(summary))]
    metrics = names[:_MOST_METRICS] or [TEST_F1]
    common = {"isGenerated": False, "deleted": False, "metricSectionId": _SECTION}
    state = {
        "searchFilter": f"tags.`{grid_tag(run)}` = 'yes'",
        "selectedColumns": [f"metrics.`{name}`" for name in ("n", *metrics)],
        "runsHiddenMode": "SHOW_ALL",
        "compareRunCharts": [
            chart | common | {"uuid": f"xstance-{number}", "runsCountToCompare": 100}
            for number, chart in enumerate(_charts(run, metrics))
        ],
        "compareRunSections": [
            {"uuid": name, "name": name, "display": name == _SECTION, "isReordered": True}
            for name in (_SECTION, "Model metrics", "System metrics")
        ],
        "isAccordionReordered": True,
    }
    name = " ".join([run.title, *run.overrides])[:200]
    view = {"name": name, "createdAt": milliseconds(run.started.timestamp())}
    if experiment.tags.get(tag) != (text := json.dumps(view | {"state": json.dumps(state)})):
        experiment.client.set_experiment_tag(experiment.id, tag, text)


def _charts(run: SweepRun, metrics: list[str]) -> Iterator[dict[str, Any]]:
    numbers = [axis for axis in run.axes if is_numeric(run, axis)]
    if run.axes:
        yield {
            "type": "PARALLEL",
            "selectedParams": [axis for axis in run.axes if axis not in numbers],
            "selectedMetrics": [*(f"setting.{axis}" for axis in numbers), *metrics],
        }
    for name in _CURVES:
        yield {"type": "LINE", "metricKey": name, "xAxisKey": "step", "scaleType": "linear"}
    for name in metrics:
        if (axis := main_axis(run)) in numbers:
            x, y = ({"key": key, "type": "METRIC"} for key in (f"setting.{axis}", name))
            yield {"type": "SCATTER", "xaxis": x, "yaxis": y}
        else:
            yield {"type": "BAR", "metricKey": name}
