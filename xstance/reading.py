"""Read a sweep's results from its workspace, as Arrow tables. No plug-in is run."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pyarrow as pa

from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.summary import Summary
from orchestrator.conventions import DEFAULT_WORKSPACE, WORKSPACE_VARIABLE
from orchestrator.reporting.request import Request
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SCORES
from orchestrator.workspace.trials import TRAINING, TrialState
from workloads.errors import InputError, unknown

Place = str | os.PathLike[str]

_COMPARISON_COLUMNS = (
    "metric",
    "baseline",
    "candidate",
    "seeds",
    "difference",
    "interval",
    "p",
    "verdict",
)
_TRIAL_COLUMNS = ("key", "name", "status", "path", "error")


def results(
    sweep: Place, *, profile: str | None = None, workspace: Place | None = None
) -> pa.Table:
    """Return a row for each trial of the sweep's latest run.

    The columns are `key`, `name`, `status`, `path` and `error`, and then each setting and each
    metric, which is null where a trial lacks it. A column whose values differ in type is text.
    """
    _, summary = _read(sweep, profile, workspace)
    return trials_table(summary.document()["trials"])


def compare(
    sweep: Place,
    *,
    by: str | None = None,
    baseline: Any = None,
    metrics: str | Sequence[str] = (),
    better: Literal["higher", "lower"] | None = None,
    only: Mapping[str, Any] | None = None,
    profile: str | None = None,
    workspace: Place | None = None,
) -> pa.Table:
    """Return a row for each comparison that `xstance compare --json` prints.

    Each of the other axes is a column, in place of `cell`. For a baseline whose value is null, pass
    "null".
    """
    request = Request(
        by=by,
        baseline=None if baseline is None else _as_text(baseline),
        metrics=[metrics] if isinstance(metrics, str) else list(metrics),
        better=better,
        only=[
            f"{key}={_as_text(value)}"
            for key, values in (only or {}).items()
            for value in (values if isinstance(values, list | tuple) else [values])
        ],
    )
    opened, summary = _read(sweep, profile, workspace)
    document = request.compared(summary, TableReader(opened)).document()
    records = json.loads(json.dumps(document["comparisons"]))  # without enums or tuples
    return _table([each.pop("cell") | each for each in records], always=_COMPARISON_COLUMNS)


def examples(
    sweep: Place, analysis: str, *, profile: str | None = None, workspace: Place | None = None
) -> pa.Table:
    """Return an analysis's row for each trial, example and metric.

    Each row also has the trial's axes and the example's text. For the analysis "scores", the rows
    are the predictions on dev and test.
    """
    opened, summary = _read(sweep, profile, workspace)
    reader = TableReader(opened)
    columns = ("label", "topic", "text") if opened.has_texts else ("label",)
    trials, tables = [], []
    for state in summary.states.values():
        if rows := _example_rows(reader, state, analysis, columns):
            settings = {key: state.config.get(key) for key in (*summary.run.axes, "seed")}
            trials.append({"key": state.trial.key, "name": state.trial.entry.name, **settings})
            tables.append(rows)
    if not tables:
        done = {task for state in summary.states.values() for task in state.results} - {TRAINING}
        raise InputError(f"in {summary.run.title}: {unknown('finished analysis', analysis, done)}")
    repeats = [number for number, rows in enumerate(tables) for _ in range(len(rows))]
    left, right = _table(trials, always=()).take(repeats), pa.concat_tables(tables)
    return pa.table([*left.columns, *right.columns], [*left.column_names, *right.column_names])


def _example_rows(
    reader: TableReader, state: TrialState, analysis: str, columns: Sequence[str]
) -> pa.Table | None:
    """Return one trial's rows of an analysis, with these columns of the examples added."""
    data, are_predictions = state.trial.entry.data, analysis.startswith(SCORES)
    entry = next((each for each in state.trial.entry.analyses if each.name == analysis), None)
    name = "predictions" if are_predictions else "examples"
    if not (entry and data and (rows := reader.table(state, analysis, name))):
        return None
    digests = data.digests | ({"test": entry.extra.digest} if entry.extra else {})
    sides = rows["split"].to_pylist() if are_predictions else ["test"] * len(rows)
    known = {(side, each.id): each for side in set(sides) for each in reader.split(digests[side])}
    found = [known[each] for each in zip(sides, rows["id"].to_pylist(), strict=True)]
    for column in columns:
        if column not in rows.column_names:
            values = pa.array([getattr(each, column) for each in found], pa.string())
            rows = rows.append_column(column, values)
    return rows


def workspace_root(workspace: Place | None) -> str:
    return os.fspath(workspace or os.environ.get(WORKSPACE_VARIABLE) or DEFAULT_WORKSPACE)


def _read(sweep: Place, profile: str | None, place: Place | None) -> tuple[Workspace, Summary]:
    workspace = Workspace.open_to_read(workspace_root(place))
    return workspace, Summary.read(workspace, workspace.latest_run(os.fspath(sweep), profile))


def _as_text(value: Any) -> str:
    """Return a value as it would be typed on the command line."""
    return value if isinstance(value, str) else as_yaml(value)


def as_yaml(value: Any) -> str:
    """Write a value as JSON, which is also YAML. It may hold paths, arrays and sets."""

    def plain(other: Any) -> Any:
        if isinstance(other, os.PathLike):
            return os.fspath(other)
        return other.tolist() if hasattr(other, "tolist") else list(other)

    return json.dumps(value, default=plain, ensure_ascii=False)


def trials_table(trials: list[dict[str, Any]]) -> pa.Table:
    rows = [{k: t[k] for k in _TRIAL_COLUMNS} | t["config"] | t["metrics"] for t in trials]
    return _table(rows, always=_TRIAL_COLUMNS)


def _table(rows: list[dict[str, Any]], always: Sequence[str]) -> pa.Table:
    names = dict.fromkeys(name for row in [*rows, always] for name in row)
    return pa.table({name: _column([row.get(name) for row in rows]) for name in names})


def _column(values: list[Any]) -> pa.Array:
    """Build a column. Values of mixed types, as in `prior.layers: [last, 1]`, become text."""
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.array(None if each is None else _as_text(each) for each in values)
