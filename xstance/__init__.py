"""The public Python API of xstance. Code that uses it will keep working in later releases."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from tempfile import TemporaryFile
from typing import Any, Literal

import pyarrow as pa

from orchestrator import __version__
from orchestrator.comparison.summary import Summary
from orchestrator.conventions import BAD_INPUT, DEFAULT_WORKSPACE, WORKSPACE_VARIABLE
from orchestrator.reporting.answer import Answer
from orchestrator.workspace import Workspace
from workloads.errors import InputError

__all__ = ["InputError", "SweepError", "__version__", "compare", "explain", "results", "sweep"]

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


class SweepError(Exception):
    """Some of a sweep's work failed or was stopped. `results` holds the results so far."""

    def __init__(self, message: str, results: pa.Table) -> None:
        super().__init__(message)
        self.results = results


def sweep(
    sweep: Place,
    *,
    profile: str | None = None,
    settings: Mapping[str, Any] | None = None,
    workspace: Place | None = None,
    data_dir: Place | None = None,
    tracking_uri: str | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> pa.Table:
    """Run a sweep as `xstance sweep` does, and return its results.

    It runs in a process of its own, so the caller's Ray, signals and environment are left alone.
    """
    options = {"profile": profile, "workspace": workspace, "data-dir": data_dir, "address": address}
    arguments = [f"--{name}={value}" for name, value in options.items() if value is not None]
    arguments += [f"--set={key}={_as_yaml(value)}" for key, value in (settings or {}).items()]
    command = [sys.executable, "-P", "-m", "orchestrator", "sweep", "--json", *arguments]
    variables = {"MLFLOW_TRACKING_URI": tracking_uri} if tracking_uri else {}  # it may be secret
    status, output, stderr = _run([*command, "--", os.fspath(sweep)], variables, quiet)
    reason = re.split("^Error: ", stderr, flags=re.MULTILINE)[-1].strip()
    if status == BAD_INPUT:
        raise InputError(reason)
    trials = json.loads(output)["trials"] if output else []
    if status:
        errors = "; ".join(f"{each['name']}: {each['error']}" for each in trials if each["error"])
        raise SweepError(errors or reason[-2000:], _trials_table(trials))
    return _trials_table(trials)


def results(
    sweep: Place, *, profile: str | None = None, workspace: Place | None = None
) -> pa.Table:
    """Return the latest run's trials as rows, with a column for each setting and metric."""
    return _trials_table(_read(sweep, profile, workspace)[1].document()["trials"])


def compare(
    sweep: Place,
    *,
    by: str | None = None,
    baseline: Any = None,
    metrics: str | Sequence[str] = (),
    better: Literal["higher", "lower"] | None = None,
    profile: str | None = None,
    workspace: Place | None = None,
) -> pa.Table:
    """Return a row for each comparison that `xstance compare --json` prints."""
    typed = baseline if isinstance(baseline, str | None) else _as_yaml(baseline)
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    answer = Answer.asked_for(*_read(sweep, profile, workspace), by, typed, names, better)
    records = json.loads(json.dumps(answer.comparisons.records()))
    return _table([each.pop("cell") | each for each in records], always=_COMPARISON_COLUMNS)


def explain(
    trial: Place,
    texts: str | Sequence[str],
    topics: str | Sequence[str] | None = None,
    *,
    method: str = "maw",
    workspace: Place | None = None,
    trust_remote_code: bool = False,
) -> pa.Table:
    """Return a row for each text, like `xstance explain --json`. One topic may serve all texts."""
    from orchestrator.workspace.trained import Trained  # imported late, as it loads torch
    from workloads.attributions import method_named
    from workloads.datasets.files.table import unlabelled

    texts = [texts] if isinstance(texts, str) else list(texts)
    each = [topics] * len(texts) if topics is None or isinstance(topics, str) else list(topics)
    if not texts or len(each) != len(texts):
        raise InputError(f"there are {len(texts):,} texts and {len(each):,} topics")
    examples, chosen = unlabelled(zip(texts, each, strict=True)), method_named(method)
    trained = Trained.find(os.fspath(trial), _root(workspace), trust_remote_code=trust_remote_code)
    return pa.Table.from_pylist([found.document() for found in trained.explain(examples, chosen)])


def _root(workspace: Place | None) -> str:
    return os.fspath(workspace or os.environ.get(WORKSPACE_VARIABLE) or DEFAULT_WORKSPACE)


def _read(sweep: Place, profile: str | None, place: Place | None) -> tuple[Workspace, Summary]:
    workspace = Workspace.open_used(_root(place))
    return workspace, Summary.read(workspace, workspace.latest_run(os.fspath(sweep), profile))


def _run(command: list[str], variables: dict[str, str], quiet: bool) -> tuple[int, str, str]:
    """Run the command, and return its exit status, its stdout and the end of its stderr.

    Progress is copied to `sys.stderr`, so that a notebook shows it.
    """
    stderr = []
    with (
        TemporaryFile("w+", encoding="utf-8") as output,
        subprocess.Popen(
            command,
            env=os.environ | variables | {"PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            process_group=0,  # otherwise Ctrl-C reaches it twice, and interrupts its clean-up
        ) as process,
    ):
        try:
            for line in process.stderr or ():
                stderr.append(line)
                if not quiet:
                    sys.stderr.write(line)
        except BaseException:
            process.terminate()
            process.communicate()
            raise
        process.wait()
        output.seek(0)
        return process.returncode, output.read(), "".join(stderr[-50:])


def _as_yaml(value: Any) -> str:
    def plain(other: Any) -> Any:
        if isinstance(other, os.PathLike):
            return os.fspath(other)
        return other.tolist() if hasattr(other, "tolist") else list(other)

    return json.dumps(value, default=plain, ensure_ascii=False)


def _trials_table(trials: list[dict[str, Any]]) -> pa.Table:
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
        return pa.array(each if isinstance(each, str | None) else _as_yaml(each) for each in values)
