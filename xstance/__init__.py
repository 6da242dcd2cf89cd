"""xstance from Python. This module is public: what works with it will work in later releases."""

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

_OF_A_COMPARISON = (
    "metric",
    "baseline",
    "candidate",
    "seeds",
    "difference",
    "interval",
    "p",
    "verdict",
)
_OF_A_TRIAL = ("key", "name", "status", "path", "error")


class SweepError(Exception):
    """Some of a sweep's work failed, or was stopped. `results` has what there is."""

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
    """Do what `xstance sweep` does, and give its results.

    It runs in a process of its own, so the caller's Ray, signals and environment are left alone.
    """
    options = {"profile": profile, "workspace": workspace, "data-dir": data_dir, "address": address}
    arguments = [f"--{name}={value}" for name, value in options.items() if value is not None]
    arguments += [f"--set={key}={_as_yaml(value)}" for key, value in (settings or {}).items()]
    command = [sys.executable, "-P", "-m", "orchestrator", "sweep", "--json", *arguments]
    variables = {"MLFLOW_TRACKING_URI": tracking_uri} if tracking_uri else {}  # it may be secret
    status, output, said = _run([*command, "--", os.fspath(sweep)], variables, quiet)
    reason = re.split("^Error: ", said, flags=re.MULTILINE)[-1].strip()
    if status == BAD_INPUT:
        raise InputError(reason)
    trials = json.loads(output)["trials"] if output else []
    if status:
        errors = "; ".join(f"{each['name']}: {each['error']}" for each in trials if each["error"])
        raise SweepError(errors or reason[-2000:], _as_table(trials))
    return _as_table(trials)


def results(
    sweep: Place, *, profile: str | None = None, workspace: Place | None = None
) -> pa.Table:
    """A row for each trial of the sweep's latest run, and a column for each setting and metric."""
    return _as_table(_read(sweep, profile, workspace)[1].document()["trials"])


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
    """A row for each of the comparisons that `xstance compare --json` gives."""
    typed = baseline if isinstance(baseline, str | None) else _as_yaml(baseline)
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    answer = Answer.asked_for(*_read(sweep, profile, workspace), by, typed, names, better)
    records = json.loads(json.dumps(answer.comparisons.records()))
    return _table([each.pop("cell") | each for each in records], always=_OF_A_COMPARISON)


def explain(
    trial: Place,
    texts: str | Sequence[str],
    topics: str | Sequence[str] | None = None,
    *,
    method: str = "maw",
    workspace: Place | None = None,
    trust_remote_code: bool = False,
) -> pa.Table:
    """A row for each text, as `xstance explain --json` gives it. One topic serves every text."""
    from orchestrator.workspace.trained import Trained  # torch, which nothing else here loads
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
    """Progress goes through `sys.stderr`, which is where a notebook sees it."""
    said = []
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
            process_group=0,  # or Ctrl-C would reach it twice, and cut its tidying up short
        ) as process,
    ):
        try:
            for line in process.stderr or ():
                said.append(line)
                if not quiet:
                    sys.stderr.write(line)
        except BaseException:
            process.terminate()
            process.communicate()
            raise
        process.wait()
        output.seek(0)
        return process.returncode, output.read(), "".join(said[-50:])


def _as_yaml(value: Any) -> str:
    def plain(other: Any) -> Any:
        if isinstance(other, os.PathLike):
            return os.fspath(other)
        return other.tolist() if hasattr(other, "tolist") else list(other)

    return json.dumps(value, default=plain, ensure_ascii=False)


def _as_table(trials: list[dict[str, Any]]) -> pa.Table:
    return _table(
        [{k: t[k] for k in _OF_A_TRIAL} | t["config"] | t["metrics"] for t in trials], _OF_A_TRIAL
    )


def _table(rows: list[dict[str, Any]], always: Sequence[str]) -> pa.Table:
    names = dict.fromkeys(name for row in [*rows, always] for name in row)
    return pa.table({name: _column([row.get(name) for row in rows]) for name in names})


def _column(values: list[Any]) -> pa.Array:
    """Values of several types, as in `prior.layers: [last, 1]`, become text."""
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.array(each if isinstance(each, str | None) else _as_yaml(each) for each in values)
