"""The runs that MLflow should hold for a sweep. Nothing here calls MLflow."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from orchestrator import __version__
from orchestrator.comparison.metrics import TEST_F1, slice_of
from orchestrator.comparison.summary import Spread, Summary
from orchestrator.keys import key_of
from orchestrator.reporting.short_paths import ShortPaths
from orchestrator.storage import Location, OnDisk
from orchestrator.tracking.looks import Looks
from orchestrator.tracking.snapshot import Snapshot, TrialSnapshot, grid_tag, sweep_tags
from orchestrator.workspace import Workspace, studies
from orchestrator.workspace.records import Cell, SweepRun
from orchestrator.workspace.trials import TRAINING, TrialState
from workloads.errors import headline

_CURVES_TAG = "xstance.curves"  # a hash of a setting's curves
_LONGEST_NOTE = 4000  # leaves room for the link, within MLflow's limit on a tag
_MOST_IN_AN_IMAGE_GRID = 50

_Grids = defaultdict[str, dict[str, TrialSnapshot]]  # `DesiredRun.grids`, by trial or setting key


class Tag:
    # Each run is identified by one of the first four, which also says what kind of run it is.
    KEY, MEAN = "xstance.key", "xstance.mean_of"
    SUMMARY, STUDY = "xstance.summary_of", "xstance.study"
    CONTENT = "xstance.content"  # a hash of what a run, or a whole experiment, was made from
    FILES = "xstance.files"  # how many files a summary's report has
    COLOUR = "xstance.colour"  # the one that we gave a run, which its user may have changed since
    NOTE = "mlflow.note.content"


class Artifact(NamedTuple):
    folder: str | None  # in the run
    file: Location
    size: int


@dataclass(frozen=True)
class RunData:
    """What one run should hold. Times are in seconds, and default to when it is written."""

    name: str
    status: str = "FINISHED"
    started: float | None = None
    ended: float | None = None
    tags: dict[str, str] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    metrics_if_held: dict[str, float] = field(default_factory=dict)  # updated, but never added
    table: Sequence[Mapping[str, Any]] = ()  # a row for every metric, also those with no chart
    epochs: Sequence[Mapping[str, Any]] = ()  # the curves, in the form of a trial's history
    artifacts: Sequence[Artifact] = ()
    images: dict[str, str] = field(default_factory=dict)  # a digest, by the name of an artifact
    fixed_tags: dict[str, str] = field(default_factory=dict)
    """A run that has another value of one of these must be replaced."""
    metrics_under: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """If one of these tags changes, a run with a surplus metric of its prefixes is replaced."""


@dataclass(frozen=True)
class DesiredRun:
    """A run that should exist. Its data is built on demand, since most runs are up to date."""

    identity: tuple[str, str]  # a tag and its value
    content: str
    build: Callable[[], RunData]
    grids: Mapping[str, TrialSnapshot] = field(default_factory=dict)  # its trial, by grid tag
    optional: bool = False  # whether it is only updated, and never created
    has_report: bool = False


def desired_runs(
    workspace: Workspace,
    snapshots: Sequence[Snapshot],
    side_by_side: Callable[[SweepRun], str],
    *,
    summaries: bool,
    reports: bool,
) -> Iterator[DesiredRun]:
    """Yield the settings, then the trials that nest under them, then any studies and summaries.

    `snapshots` has the latest run of the sweep first. Each run follows the latest that has it,
    and is in the grid of all that do. `side_by_side` links to the settings, once they exist.
    """
    grids = _grids(snapshots)
    yield from _setting_runs(snapshots, grids)
    yield from _trial_runs(snapshots, grids)
    for snapshot in latest_of_each_grid(snapshots) if summaries else ():
        sweep, rated = snapshot.sweep, studies.rated_in(workspace, snapshot.sweep)
        for each in rated:
            yield DesiredRun((Tag.STUDY, each.study.id), each.content, partial(_study, each))
        if sweep.cells:
            link, ratings = side_by_side(sweep), [each.content for each in rated]
            content = key_of({"is": [snapshot.content, __version__, link, *ratings]})
            with TemporaryDirectory(prefix="xstance-") as scratch:
                folder = Path(scratch) if reports else None
                build = partial(_summary, workspace, sweep, content, link, folder)
                yield DesiredRun((Tag.SUMMARY, sweep.grid), content, build, has_report=reports)


def _grids(snapshots: Sequence[Snapshot]) -> _Grids:
    grids: _Grids = defaultdict(dict)
    for snapshot in snapshots:
        tag = grid_tag(snapshot.sweep)
        for key, trial in snapshot.begun.items():
            grids[key].setdefault(tag, trial)
        for key, _, seeds in _begun_settings(snapshot):
            grids[key].setdefault(tag, seeds[0])
    return grids


def _begun_settings(snapshot: Snapshot) -> Iterator[tuple[str, Cell, list[TrialSnapshot]]]:
    """Yield the key and the cell of each setting that has begun, with its trials that have."""
    for cell in snapshot.sweep.distinct_cells:
        seeds = [snapshot.begun[key] for key in cell.keys if key in snapshot.begun]
        if seeds and seeds[0].setting:
            yield seeds[0].setting, cell, seeds


def _setting_runs(snapshots: Sequence[Snapshot], grids: _Grids) -> Iterator[DesiredRun]:
    seen = set()
    for snapshot in snapshots:
        sweep, looks = snapshot.sweep, Looks(snapshot.sweep)
        for key, cell, seeds in _begun_settings(snapshot):
            if key in seen:
                continue
            seen.add(key)
            status = _setting_status(seeds, len(cell.keys), over=snapshot.over)
            shown = [sweep_tags(sweep), has_image_grid(sweep), looks.colour(seeds[0])]
            scored = [each.content for each in seeds if each.analyses]
            content = key_of({"is": [status, len(cell.keys), shown, scored]})
            build = partial(_setting, sweep, seeds, status, looks)
            yield DesiredRun((Tag.MEAN, key), content, build, grids[key])


def _trial_runs(snapshots: Sequence[Snapshot], grids: _Grids) -> Iterator[DesiredRun]:
    seen = set()
    for snapshot in snapshots:
        looks = Looks(snapshot.sweep)
        for key, trial in snapshot.trials.items():
            if key in seen:
                continue
            seen.add(key)
            content, build = f"{trial.content}{looks.colour(trial)}", partial(_trial, trial, looks)
            optional = trial.state.untouched
            yield DesiredRun((Tag.KEY, key), content, build, grids[key], optional=optional)


def _trial(trial: TrialSnapshot, looks: Looks) -> RunData:
    state, results, running = trial.state, trial.state.results, trial.status == "RUNNING"
    return RunData(
        name=looks.trial_name(trial),
        status=trial.status,
        started=results.get(TRAINING, {}).get("started"),
        ended=results.get(TRAINING, {}).get("ended"),  # of training: analyses may come much later
        tags=trial.tags | {Tag.COLOUR: looks.colour(trial)},
        params=state.config,
        metrics=trial.metrics,
        table=[] if running else [_row(name, value=v) for name, v in state.metrics.items()],
        epochs=state.history,
        artifacts=[] if running else list(_artifacts(state)),
        metrics_under={
            f"xstance.analysis.{name}": tuple(
                f"{metric.partition('.')[0]}." for metric in results[name]["metrics"]
            )
            for name in trial.analyses
        },
    )


def _artifacts(state: TrialState) -> Iterator[Artifact]:
    """Yield all files but the weights. Figures go in no folder, or MLflow cannot compare them."""
    results, errors = state.results, state.errors
    for name, task in state.trial.tasks.items():
        names = ["result.json", *results[name]["files"]] if name in results else []
        if name == TRAINING or name in errors:
            names.append(task.log.name)
        for file in (task.folder / each for each in names):
            if (size := file.size()) is not None:
                yield Artifact(None if file.name.endswith(".png") else name, file, size)


def _setting_status(begun: list[TrialSnapshot], planned: int, *, over: bool) -> str:
    statuses, all_begun = {each.status for each in begun}, len(begun) == planned
    if "RUNNING" in statuses or not (all_begun or over):
        return "RUNNING"
    if statuses == {"FINISHED"} and all_begun:
        return "FINISHED"
    return "FAILED" if "FAILED" in statuses else "KILLED"


def _setting(sweep: SweepRun, seeds: list[TrialSnapshot], status: str, looks: Looks) -> RunData:
    """Describe a setting by the means over its seeds, and by the first seed's figures."""
    first, ended = seeds[0].state, status != "RUNNING"
    means = _mean_curves(seeds) if status == "FINISHED" else {}  # a logged point cannot be changed
    names = {metric for each in means.values() for metric in each}
    curves = key_of({f"epoch.{k}": [m[k] for m in means.values() if k in m] for k in names})

    table = _means(seeds)
    metrics, usual_counts = _charted_means(seeds, table)
    tags = sweep_tags(sweep) | {Tag.COLOUR: looks.colour(seeds[0])}
    figures = [each for each in _artifacts(first) if each.folder is None] if ended else []
    images = {file.name: f"{first.trial.key[:8]}-{size}" for _, file, size in figures}
    return RunData(
        name=looks.setting_name(seeds[0]),
        status=status,
        tags=tags | ({_CURVES_TAG: curves} if names else {}),
        params={key: value for key, value in first.config.items() if key != "seed"},
        metrics=metrics | seeds[0].swept_numbers,
        metrics_if_held=usual_counts,
        table=table if ended else [],
        epochs=[{"number": number, "metrics": each} for number, each in means.items()],
        artifacts=figures,
        images=images if has_image_grid(sweep) else {},
        fixed_tags={_CURVES_TAG: curves} if ended else {},
        metrics_under={Tag.CONTENT: ("",)} if ended else {},
    )


def _mean_curves(seeds: list[TrialSnapshot]) -> dict[int, dict[str, float]]:
    """Return each epoch's metrics, as means over the seeds that reached it."""
    points: defaultdict[int, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for seed in seeds:
        for epoch in seed.state.history:
            for metric, value in epoch["metrics"].items():
                points[epoch["number"]][metric].append(value)
    return {n: {k: float(np.mean(v)) for k, v in each.items()} for n, each in points.items()}


def _means(seeds: list[TrialSnapshot]) -> list[dict[str, Any]]:
    samples = defaultdict(list)
    for name, value in (each for seed in seeds for each in seed.state.metrics.items()):
        samples[name].append(value)
    spreads = ((name, Spread.of(values)) for name, values in samples.items())
    return [_row(name, mean=each.mean, sd=each.sd, n=each.n) for name, each in spreads if each]


def _charted_means(
    seeds: list[TrialSnapshot], table: list[dict[str, Any]]
) -> tuple[dict[str, float], dict[str, float]]:
    """Return the mean, SD and n of each metric that has a chart, and the usual counts.

    Those are not worth a column: a metric's n that equals the setting's, and a `not_learnt` of 0.
    """
    n = sum(TEST_F1 in seed.state.metrics for seed in seeds)
    metrics: dict[str, float] = {"n": n}
    usual: dict[str, float] = {}
    not_learnt = sum(seed.tags.get("xstance.learnt") == "no" for seed in seeds)
    (metrics if not_learnt else usual)["not_learnt"] = not_learnt
    charted = {name for seed in seeds for name in seed.charted}
    for row in table:
        if (name := row["metric"]) in charted:
            metrics[name] = row["mean"]
            if row["sd"] is not None:
                metrics[f"{name}.sd"] = row["sd"]
            (usual if row["n"] == n else metrics)[f"{name}.n"] = row["n"]
    return metrics, usual


def _row(metric: str, **figures: float | None) -> dict[str, Any]:
    return {"metric": metric, "slice": slice_of(metric) or "", **figures}


def _study(rated: studies.RatedStudy) -> RunData:
    from orchestrator.comparison.ratings import Results  # SciPy takes a while to import

    study = rated.study
    trials = {f"study.trial_{n}": key for n, key in enumerate(study.keys, start=1)}
    return RunData(
        name=f"{study.kind} ratings of {' and '.join(study.names)}",
        params={"study.kind": study.kind, "study.method": study.method} | trials,
        metrics=Results.of(rated).metrics(),
        fixed_tags={Tag.CONTENT: rated.content},
    )


def _summary(
    workspace: Workspace, sweep: SweepRun, content: str, link: str, folder: Path | None
) -> RunData:
    """Describe the sweep by its verdicts, and by a report that is written to `folder`."""
    note, artifacts = "The sweep is large, so its report is made only by `xstance sync`.", []
    if folder:
        note, files = _report(workspace, sweep)
        for name, data in sorted(files.items()):
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(data)
            subfolder = name.rpartition("/")[0] or None
            artifacts.append(Artifact(subfolder, OnDisk(folder / name), len(data)))
    return RunData(
        name=f"summary of {sweep.long_title}",
        tags=sweep_tags(sweep) | {Tag.FILES: str(len(artifacts)), Tag.NOTE: link + note},
        artifacts=artifacts,
        fixed_tags={Tag.CONTENT: content, Tag.FILES: str(len(artifacts))},
    )


def _report(workspace: Workspace, sweep: SweepRun) -> tuple[str, dict[str, bytes]]:
    """Return the verdicts in Markdown, and the report's files by their paths."""
    from orchestrator.reporting.report import PAGE, Report, plain

    try:
        run = ShortPaths.of_run(sweep).in_run(sweep)
        report = Report.of(workspace, Summary.read(workspace, run))
        files = report.files()
    except OSError:
        raise
    except Exception as error:  # the other runs must not depend on the report
        logging.exception("The report could not be made")
        return f"There is no report: {plain.escaped(headline(error))}", {}
    note = f"The report is {PAGE}, under Artifacts.\n"
    for statement in (*report.sections[0].caveats, *report.sections[0].statements):
        if len(note) + len(line := f"\n- {plain.escaped(statement)}") <= _LONGEST_NOTE:
            note += line
    return note, files


def latest_of_each_grid(snapshots: Sequence[Snapshot]) -> list[Snapshot]:
    latest = {each.sweep.grid: each for each in reversed(snapshots)}
    return [each for each in snapshots if latest[each.sweep.grid] is each]


def has_image_grid(sweep: SweepRun) -> bool:
    return 2 <= len(sweep.cells) <= _MOST_IN_AN_IMAGE_GRID
