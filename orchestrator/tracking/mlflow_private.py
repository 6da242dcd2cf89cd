"""Every use of what MLflow does not document: its database's schema, and its UI's internals.

MLflow has no public call for any of it. Each use has a test that fails when a release moves it.
"""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from importlib.resources import files
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import urlencode

from orchestrator.workspace.records import EXTRA, SweepRun

# Without these two, MLflow opens on its pages for LLM traces.
TRAINING_EXPERIMENT = {"mlflow.experimentKind": "custom_model_development"}
_TRAINING_PAGES = {"workflowType": "machine_learning"}

COLOUR_TAG = "mlflow.runColor"
TABLE = "metrics.json"
TABLE_TAG = {"mlflow.loggedArtifacts": json.dumps([{"path": TABLE, "type": "table"}])}


class _Section(NamedTuple):
    title: str
    charts: Sequence[dict[str, Any]] = ()
    columns: int = 2
    height: int = 360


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


def table_file(rows: Sequence[Mapping[str, Any]]) -> str:
    """Return what `log_table` would write. That needs pandas, and appends to an older table."""
    return json.dumps({"columns": list(rows[0]), "data": [list(row.values()) for row in rows]})


def saved_view(
    sweep: SweepRun,
    tag: str,
    *,
    metrics: dict[str, list[str]],
    with_sd: bool,
    numeric_axes: list[str],
    main_axis: str | None,
    images: list[str],
) -> dict[str, str]:
    """Return the experiment's tag that saves a view, with charts of the runs that have `tag`.

    `metrics` has the title and metrics of each section. MLflow draws no error bars, so an SD has
    a chart of its own.
    """

    def against_the_setting(name: str) -> dict[str, Any]:
        if main_axis not in numeric_axes:
            return {"type": "BAR", "metricKey": name}
        x, y = ({"key": key, "type": "METRIC"} for key in (f"setting.{main_axis}", name))
        return {"type": "SCATTER", "xaxis": x, "yaxis": y}

    names, endings = [*chain(*metrics.values())], ("", ".sd") if with_sd else ("",)
    line = {"type": "LINE", "xAxisKey": "step", "lineSmoothness": 0}
    curves = [line | {"metricKey": name} for name in ("epoch.dev.macro_f1", "epoch.train.loss")]
    grid = {"type": "IMAGE", "imageKeys": images, "step": 0, "showRunParams": False}
    # Parallel coordinates drop a run that lacks an axis, as one may lack an extra test set.
    of_all = [name for name in names if not name.startswith(f"{EXTRA}.")]
    parallel = {
        "type": "PARALLEL",
        "selectedParams": [axis for axis in sweep.axes if axis not in numeric_axes],
        "selectedMetrics": [*(f"setting.{axis}" for axis in numeric_axes), *of_all],
    }
    sections = []
    for title, own in metrics.items():
        charts = [against_the_setting(name + ending) for name in own for ending in endings]
        sections.append(_Section(f"{title} (mean and SD)" if with_sd else title, charts))
    sections += [_Section("Curves", curves), _Section("All at once", [parallel], columns=1)]
    if images:
        sections.append(_Section("The first seed's figures", [grid], columns=1, height=800))
    sections += [_Section("Model metrics"), _Section("System metrics")]
    common = {"isGenerated": False, "deleted": False, "runsCountToCompare": 100}
    state = {
        "searchFilter": f"tags.`{tag}` = 'yes'",
        "selectedColumns": [f"metrics.`{name}`" for name in ("n", *names)],
        "runsHiddenMode": "SHOW_ALL",
        "compareRunCharts": [
            chart | common | {"uuid": f"xstance-{at}-{number}", "metricSectionId": f"xstance-{at}"}
            for at, section in enumerate(sections)
            for number, chart in enumerate(section.charts)
        ],
        "compareRunSections": [
            {"uuid": f"xstance-{at}", "name": title, "isReordered": True, "display": bool(charts)}
            | {"columns": columns, "cardHeight": height}
            for at, (title, charts, columns, height) in enumerate(sections)
        ],
        "isAccordionReordered": True,
    }
    created = int(sweep.started.timestamp() * 1000)
    view = {"name": sweep.long_title, "createdAt": created, "state": json.dumps(state)}
    return {f"mlflow.sharedViewState.xstance-{sweep.grid}": json.dumps(view)}
