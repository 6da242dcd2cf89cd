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
    return trials_table(_read(sweep, profile, workspace)[1].document()["trials"])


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
    typed = baseline if isinstance(baseline, str | None) else as_yaml(baseline)
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    opened, summary = _read(sweep, profile, workspace)
    wanted = [
        f"{key}={value if isinstance(value, str) else as_yaml(value)}"
        for key, values in (only or {}).items()
        for value in (values if isinstance(values, list | tuple) else [values])
    ]
    found = Request(by, typed, names, better, wanted).compared(summary, TableReader(opened))
    records = found.document()["comparisons"]
    records = json.loads(json.dumps(records))
    return _table([each.pop("cell") | each for each in records], always=_COMPARISON_COLUMNS)


def examples(
    sweep: Place, analysis: str, *, profile: str | None = None, workspace: Place | None = None
) -> pa.Table:
    """Return an analysis's row for each trial, example and metric.

    Each row also has the trial's axes and the example's text. For the analysis "scores", the rows
    are the predictions on dev and test.
    """
    opened, summary = _read(sweep, profile, workspace)
    reader, name = TableReader(opened), "predictions" if analysis.startswith(SCORES) else "examples"
    trials, tables = [], []
    for state in summary.states.values():
        entry = next((e for e in state.trial.entry.analyses if e.name == analysis), None)
        if entry and state.trial.entry.data and (rows := reader.table(state, analysis, name)):
            digests = state.trial.entry.data.digests | (
                {"test": entry.extra.digest} if entry.extra else {}
            )
            sides = rows["split"].to_pylist() if name == "predictions" else ["test"] * len(rows)
            known = {(side, e.id): e for side in set(sides) for e in reader.split(digests[side])}
            found = [known[each] for each in zip(sides, rows["id"].to_pylist(), strict=True)]
            for column in ("label", "topic", "text") if opened.has_texts else ("label",):
                if column not in rows.column_names:
                    rows = rows.append_column(
                        column, pa.array([getattr(e, column) for e in found], pa.string())
                    )
            settings = {key: state.config.get(key) for key in (*summary.run.axes, "seed")}
            trials.append({"key": state.trial.key, "name": state.trial.entry.name, **settings})
            tables.append(rows)
    if not tables:
        done = {task for state in summary.states.values() for task in state.results} - {"training"}
        raise InputError(f"in {summary.run.title}: {unknown('finished analysis', analysis, done)}")
    repeats = [number for number, rows in enumerate(tables) for _ in range(len(rows))]
    of_trials, rows = _table(trials, ()).take(repeats), pa.concat_tables(tables)
    return pa.table(
        [*of_trials.columns, *rows.columns], [*of_trials.column_names, *rows.column_names]
    )


def workspace_root(workspace: Place | None) -> str:
    return os.fspath(workspace or os.environ.get(WORKSPACE_VARIABLE) or DEFAULT_WORKSPACE)


def _read(sweep: Place, profile: str | None, place: Place | None) -> tuple[Workspace, Summary]:
    workspace = Workspace.open_to_read(workspace_root(place))
    return workspace, Summary.read(workspace, workspace.latest_run(os.fspath(sweep), profile))


def as_yaml(value: Any) -> str:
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
        return pa.array(each if isinstance(each, str | None) else as_yaml(each) for each in values)
