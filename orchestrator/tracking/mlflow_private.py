"""Every use of what MLflow does not document: its database's schema, and its UI's internals.

MLflow has no public call for any of it. Each use has a test that fails when a release moves it.
"""

import json
import sqlite3
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from orchestrator.workspace.records import SweepRun

# Without these two, MLflow opens on its pages for LLM traces.
TRAINING_EXPERIMENT = {"mlflow.experimentKind": "custom_model_development"}
_TRAINING_PAGES = {"workflowType": "machine_learning"}

_SECTIONS: dict[str, dict[str, Any]] = {
    "Overview": {"columns": 1, "display": True},
    "Against the setting": {"columns": 2, "display": True},
    "Curves": {"columns": 2, "display": True},
    "The first seed's figures": {"columns": 1, "cardHeight": 800, "display": True},
    "Model metrics": {"display": False},
    "System metrics": {"display": False},
}


def known_revisions() -> list[str]:
    """Return the revisions of the schema that this MLflow can migrate from, its own first."""
    from alembic.script import ScriptDirectory

    migrations = ScriptDirectory(str(files("mlflow.store") / "db_migrations"))
    return [each.revision for each in migrations.walk_revisions()]


def schema_revision(database: sqlite3.Connection) -> str | None:
    if ("alembic_version",) not in database.execute("SELECT name FROM sqlite_master"):
        return None
    return database.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]


def move_artifacts(database: sqlite3.Connection, location: str) -> None:
    """Point at `location` every experiment whose artifacts are in another folder of that name."""
    values = {"here": location, "folder": location.rpartition("/")[2]}
    moved = "artifact_location LIKE 'file:%/' || :folder AND artifact_location != :here"
    database.execute(
        "UPDATE runs SET artifact_uri = :here || '/' || run_uuid || '/artifacts' "
        f"WHERE experiment_id IN (SELECT experiment_id FROM experiments WHERE {moved})",
        values,
    )
    database.execute(f"UPDATE experiments SET artifact_location = :here WHERE {moved}", values)


def experiments_page() -> str:
    return f"#/experiments?{urlencode(_TRAINING_PAGES)}"


def compare_page(experiment: str, run_ids: list[str]) -> str:
    query = {"runs": json.dumps(run_ids), "experiments": json.dumps([experiment])}
    return f"#/compare-runs?{urlencode(query | _TRAINING_PAGES)}"


def saved_view_page(experiment: str, sweep: SweepRun) -> str:
    query = {"viewStateShareKey": f"xstance-{sweep.grid}", "compareRunsMode": "CHART"}
    return f"#/experiments/{experiment}/runs?{urlencode(query | _TRAINING_PAGES)}"


def saved_view(
    sweep: SweepRun,
    tag: str,
    *,
    metrics: list[str],
    numeric_axes: list[str],
    main_axis: str | None,
    images: list[str],
) -> dict[str, str]:
    """Return the experiment's tag that saves a view, with charts of the runs that have `tag`."""
    overview, by_setting, curves, figures, *_ = _SECTIONS
    params = [axis for axis in sweep.axes if axis not in numeric_axes]
    axes = [*(f"setting.{axis}" for axis in numeric_axes), *metrics]
    charts: list[tuple[str, dict[str, Any]]] = [
        (overview, {"type": "PARALLEL", "selectedParams": params, "selectedMetrics": axes})
    ]
    for name in metrics:
        x, y = ({"key": key, "type": "METRIC"} for key in (f"setting.{main_axis}", name))
        scatter = {"type": "SCATTER", "xaxis": x, "yaxis": y}
        bars = {"type": "BAR", "metricKey": name}
        charts.append((by_setting, scatter if main_axis in numeric_axes else bars))
    for name in ("epoch.dev.macro_f1", "epoch.train.loss"):
        line = {"type": "LINE", "metricKey": name, "xAxisKey": "step", "lineSmoothness": 0}
        charts.append((curves, line))
    if images:
        grid = {"type": "IMAGE", "imageKeys": images, "step": 0, "showRunParams": False}
        charts.append((figures, grid))
    common = {"isGenerated": False, "deleted": False, "runsCountToCompare": 100}
    state = {
        "searchFilter": f"tags.`{tag}` = 'yes'",
        "selectedColumns": [f"metrics.`{name}`" for name in ("n", *metrics)],
        "runsHiddenMode": "SHOW_ALL",
        "compareRunCharts": [
            chart | common | {"uuid": f"xstance-{number}", "metricSectionId": section}
            for number, (section, chart) in enumerate(charts)
        ],
        "compareRunSections": [
            section | {"uuid": name, "name": name, "isReordered": True}
            for name, section in _SECTIONS.items()
        ],
        "isAccordionReordered": True,
    }
    created = int(sweep.started.timestamp() * 1000)
    view = {"name": sweep.long_title, "createdAt": created, "state": json.dumps(state)}
    return {f"mlflow.sharedViewState.xstance-{sweep.grid}": json.dumps(view)}
