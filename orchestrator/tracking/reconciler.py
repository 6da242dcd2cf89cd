"""Make an MLflow experiment match the desired runs. Repeating any part of that is harmless."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import PurePath

from mlflow import MlflowClient
from mlflow.entities import LifecycleStage, Metric, Param, Run, RunTag
from PIL import Image

from orchestrator.tracking import artifact_location, mlflow_private
from orchestrator.tracking.address import experiment_name
from orchestrator.tracking.desired import DesiredRun, RunData, Tag
from orchestrator.tracking.mlflow_private import COLOUR_TAG, TABLE, TABLE_TAG, table_file
from orchestrator.tracking.snapshot import GRID_PREFIX, grid_tag
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun

_PARENT_TAG = "mlflow.parentRunId"
_SETTING_TAG = "xstance.setting"  # of a trial: its parent's Tag.MEAN
_ADOPTED_TAG = "xstance.adopted"  # of a setting: the trials that it found have been nested under it
_IMAGES_TAG = "xstance.images"
_OUR_NOTE_TAG = "xstance.note"  # of an experiment: the description, until a user changes it
_TRANSIENT_TAGS = frozenset({"xstance.error", "xstance.stopped_after"})  # a trial may lose these
_CHANGING = "changing"  # the content of a run or an experiment that is being written
_PAGE = 200
_LONGEST_NAME = 250
_MOST_SIDE_BY_SIDE = 16

_Index = dict[tuple[str, str], tuple[str, dict[str, str]]]  # each run's id and marks, by identity


class Reconciler:
    """The one writer of a sweep's experiment.

    Commands that share a workspace each have one. Every call to MLflow is made inside `lock`,
    so that no trial gets two runs, and long loops call `on_progress`.
    """

    def __init__(
        self,
        uri: str,
        workspace: Workspace,
        sweep: SweepRun,
        lock: Callable[[], AbstractContextManager[None]],
        on_progress: Callable[[], None],
    ) -> None:
        self._workspace, self._lock, self._on_progress = workspace, lock, on_progress
        self._first_note = sweep.description
        self._tags: dict[str, str] = {}  # the experiment's, as last read or written
        self._overtaken = False  # whether another command has changed its content since `begin`
        self._index: _Index | None = None
        with lock():
            self._client, name = MlflowClient(uri), experiment_name(uri, sweep.name)
            if not (experiment := self._client.get_experiment_by_name(name)):
                tags = {Tag.NOTE: sweep.description} | mlflow_private.TRAINING_EXPERIMENT
                location = artifact_location(workspace, uri)
                self.id = self._client.create_experiment(name, location, tags)
                return
            self.id = experiment.experiment_id
            if experiment.lifecycle_stage == LifecycleStage.DELETED:
                self._client.restore_experiment(self.id)
                self._set_tag(Tag.CONTENT, _CHANGING)  # superseded runs came back too

    def begin(self) -> str | None:
        """Start an update. Return the content that `finish` recorded, or "changing" since."""
        with self._lock():
            self._read_tags()
        self._overtaken = False
        return self._tags.get(Tag.CONTENT)

    def reconcile(self, tags: dict[str, str], runs: Iterable[DesiredRun], *, verify: bool) -> None:
        """Write the experiment's tags and runs that differ. `verify` checks artifacts too."""
        with self._lock():
            for key, value in tags.items():
                if key != Tag.NOTE:
                    self._set_tag(key, value)
                elif not self._note_is_a_users():
                    self._set_tag(key, value)
                    self._set_tag(_OUR_NOTE_TAG, value)
            index = self._index = self._read_index() if self._index is None else self._index
        for desired in runs:
            run_id, held = index.get(desired.identity, ("", {}))
            marks = {Tag.CONTENT: desired.content} | dict.fromkeys(desired.grids, "yes")
            current = marks.items() <= held.items()
            if current and desired.has_report:  # too slow to build just to compare its files
                count = int(held[Tag.FILES])
                if count and (not verify or len(self._stored(run_id)) >= count):
                    continue
            elif (current and not verify) or (desired.optional and not run_id):
                continue
            data = desired.build()
            sizes = {str(PurePath(at or "", file.name)): size for at, file, size in data.artifacts}
            if data.table:
                sizes[TABLE] = len(table_file(data.table))
            lost = bool(verify and run_id) and not sizes.items() <= self._stored(run_id).items()
            if lost or desired.has_report or not current:
                with self._lock():
                    run_id = self._write(desired, data, lost_artifacts=lost)
                index[desired.identity] = run_id, held | marks | _marks(data.tags)

    def finish(self, content: str) -> bool:
        """End the runs that a killed command left running, and record the experiment's content.

        The record lets the next command skip an unchanged sweep, and makes running ones check their
        runs. If another command has finished since `begin`, this update may have overwritten newer
        results: return False, so that it is repeated.
        """
        with self._lock():
            running = list(self._search("attributes.status = 'RUNNING'"))
            at_work = set()
            for run in running:
                if key := run.data.tags.get(Tag.KEY):
                    folder = self._workspace.trial_folder(key)
                    if folder.busy or not folder.location.exists():
                        at_work |= {run.info.run_id, run.data.tags.get(_PARENT_TAG)}
            for run in running:
                if _identity(run) and run.info.run_id not in at_work:
                    self._client.set_tag(run.info.run_id, Tag.CONTENT, "abandoned")
                    self._client.set_terminated(run.info.run_id, "KILLED")
            self._read_tags()
            if not self._overtaken:
                self._set_tag(Tag.CONTENT, content)
        return not self._overtaken

    def side_by_side(self, sweep: SweepRun) -> str:
        """Return a Markdown link that compares the grid's settings, if they fit on a page."""
        with self._lock():
            runs = self._search(f"tags.`{Tag.MEAN}` LIKE '%' AND tags.`{grid_tag(sweep)}` = 'yes'")
            ids = [run.info.run_id for run in islice(runs, _MOST_SIDE_BY_SIDE + 1)][::-1]
        link = f"[The settings side by side]({mlflow_private.compare_page(self.id, ids)}). "
        return link if 2 <= len(ids) <= _MOST_SIDE_BY_SIDE else ""

    def _write(self, desired: DesiredRun, data: RunData, *, lost_artifacts: bool) -> str:
        """Add whatever the run lacks. Its content comes last, so a write cut short is repeated."""
        self._read_tags()
        self._set_tag(Tag.CONTENT, _CHANGING)
        client = self._client
        run, losses = self._open(desired, data)
        run_id, held = run.info.run_id, run.data
        tags = dict.fromkeys(desired.grids, "yes") | data.tags
        if Tag.COLOUR in tags and held.tags.get(COLOUR_TAG) in (None, held.tags.get(Tag.COLOUR)):
            tags[COLOUR_TAG] = tags[Tag.COLOUR]
        if data.table:
            client.log_text(run_id, table_file(data.table), TABLE)
            tags |= {key: value for key, value in TABLE_TAG.items() if key not in held.tags}
        tags |= self._nest(run, desired, data)

        points = _points(run, losses, desired, data)
        params = [Param(k, str(v)) for k, v in data.params.items() if k not in held.params]
        new_tags = [RunTag(*each) for each in tags.items() - held.tags.items()]
        client.log_batch(run_id, points, params, new_tags)
        for tag in _TRANSIENT_TAGS & held.tags.keys() - tags.keys():
            client.delete_tag(run_id, tag)

        images = {} if lost_artifacts else json.loads(held.tags.get(_IMAGES_TAG, "{}"))
        self._log_artifacts(run_id, data, images)
        if data.status == "RUNNING":
            client.update_run(run_id, data.status)
        else:
            client.set_terminated(run_id, data.status, _ms(data.ended))
        client.set_tag(run_id, Tag.CONTENT, desired.content)
        return run_id

    def _nest(self, run: Run, desired: DesiredRun, data: RunData) -> dict[str, str]:
        """Nest a trial under its setting, or a setting's trials under it. Return its new tags."""
        held, (kind, key) = run.data.tags, desired.identity
        if kind == Tag.MEAN and _ADOPTED_TAG not in held:
            for trial in list(self._search(f"tags.`{_SETTING_TAG}` = '{key}'")):
                self._client.set_tag(trial.info.run_id, _PARENT_TAG, run.info.run_id)
                self._on_progress()
            return {_ADOPTED_TAG: "yes"}
        setting, nested_in = data.tags.get(_SETTING_TAG), held.get(_SETTING_TAG)
        if setting and setting != nested_in and (parent := self._find(Tag.MEAN, setting)):
            return {_PARENT_TAG: parent.info.run_id}
        return {}

    def _log_artifacts(self, run_id: str, data: RunData, images: dict[str, str]) -> None:
        """Upload the run's files. `images` are those that it already has."""
        new_images = data.images.keys() - images.keys()
        for folder, file, _ in data.artifacts:
            with file.reading() as path:
                self._client.log_artifact(run_id, str(path), folder)
                if file.name in new_images:
                    with Image.open(path) as image:  # a chart shows images, but not artifacts
                        self._client.log_image(run_id, image, key=path.stem, synchronous=True)
            self._on_progress()
        if new_images:
            self._client.set_tag(run_id, _IMAGES_TAG, json.dumps(images | data.images))

    def _open(self, desired: DesiredRun, data: RunData) -> tuple[Run, dict[int, Metric]]:
        """Find or create the run, and return it with its logged training losses by epoch.

        MLflow cannot take back a metric or an artifact, so a run that has a wrong one is replaced.
        The new run stays in its grids, and keeps the name, tags and notes that users gave it.
        """
        tags = dict([desired.identity, (Tag.CONTENT, _CHANGING)])
        if run := self._find(*desired.identity):
            losses = self._client.get_metric_history(run.info.run_id, "epoch.train.loss")
            logged = {point.step: point for point in losses}
            if not _contradicts(run, logged, desired.content, data):
                return run, logged
            self._client.delete_run(run.info.run_id)
            for key, value in run.data.tags.items():
                if key.startswith((GRID_PREFIX, Tag.COLOUR)) or not key.startswith("xstance."):
                    tags[key] = value
        name = tags.get("mlflow.runName", data.name)[:_LONGEST_NAME]
        return self._client.create_run(self.id, _ms(data.started), tags, name), {}

    def _read_index(self) -> _Index:
        """List the experiment's runs. Of two with one identity, delete the older.

        Restoring an experiment restores all its deleted runs, also those that were replaced.
        """
        index: _Index = {}
        superseded = []
        for run in self._search(""):
            if identity := _identity(run):
                found = run.info.run_id, _marks(run.data.tags)
                if other := index.get(identity):
                    older, found = sorted([other, found], key=lambda each: self._created(each[0]))
                    superseded.append(older[0])
                index[identity] = found
        for run_id in superseded:  # not while searching, which would shift the pages
            self._client.delete_run(run_id)
            self._on_progress()
        return index

    def _created(self, run_id: str) -> int:
        """Return when a run was made. A trial's start is its training's, so its seed dates it."""
        seeds = self._client.get_metric_history(run_id, "setting.seed")
        return seeds[0].timestamp if seeds else self._client.get_run(run_id).info.start_time

    def _read_tags(self) -> None:
        """Read the experiment's tags, and drop the index if another command has been writing."""
        known, self._tags = self._tags, self._client.get_experiment(self.id).tags
        if self._tags.get(Tag.CONTENT) != known.get(Tag.CONTENT):
            self._index, self._overtaken = None, True

    def _note_is_a_users(self) -> bool:
        """Return whether someone has edited the experiment's description, which must then stay."""
        ours = self._tags.get(_OUR_NOTE_TAG, self._first_note)
        return self._tags.get(Tag.NOTE, "") not in ("", ours)

    def _set_tag(self, key: str, value: str) -> None:
        if self._tags.get(key) != value:
            self._client.set_experiment_tag(self.id, key, value)
            self._tags[key] = value

    def _stored(self, run_id: str) -> dict[str, int | None]:
        """Return the size of each of a run's artifacts, by its path."""
        with self._lock():
            found = self._client.list_artifacts(run_id)
            for folder in [each.path for each in found if each.is_dir]:
                found += self._client.list_artifacts(run_id, folder)
        return {each.path: each.file_size for each in found if not each.is_dir}

    def _find(self, tag: str, value: str) -> Run | None:
        return next(self._search(f"tags.`{tag}` = '{value}'"), None)

    def _search(self, condition: str) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs(
                [self.id], condition, max_results=_PAGE, page_token=token
            )
            self._on_progress()
            yield from page
            if not (token := page.token):
                return


def _points(
    run: Run, losses: dict[int, Metric], desired: DesiredRun, data: RunData
) -> list[Metric]:
    """Return the metrics that the run lacks, and the epochs that its `losses` show it to lack."""
    held = run.data.metrics
    metrics = {k: v for each in desired.grids.values() for k, v in each.swept_numbers.items()}
    metrics |= {k: v for k, v in data.metrics_if_held.items() if k in held}
    metrics |= data.metrics
    points = [Metric(k, v, _ms(), 0) for k, v in metrics.items() if held.get(k) != v]
    last = max(losses, default=0)  # which may have been logged only in part
    for epoch in data.epochs:
        if (step := epoch["number"]) not in losses:
            at = _ms(epoch["ended"]) if "ended" in epoch else run.info.start_time
        elif step == last:
            at = losses[step].timestamp  # sent with its first timestamp, it is not stored twice
        else:
            continue
        points += [Metric(f"epoch.{k}", v, at, step) for k, v in epoch["metrics"].items()]
    return points


def _contradicts(run: Run, losses: dict[int, Metric], content: str, data: RunData) -> bool:
    """Return whether the run has a fixed tag, an image, a loss or a metric that it should not."""
    held, tags = run.data.tags, data.tags | {Tag.CONTENT: content}
    images = json.loads(held.get(_IMAGES_TAG, "{}"))
    changed = [tag for tag in data.metrics_under if held.get(tag, tags[tag]) != tags[tag]]
    prefixes = tuple(prefix for tag in changed for prefix in data.metrics_under[tag])
    surplus = run.data.metrics.keys() - data.metrics.keys() - data.metrics_if_held.keys()
    logged = (epoch for epoch in data.epochs if epoch["number"] in losses)
    return (
        any(held.get(tag, value) != value for tag, value in data.fixed_tags.items())
        or any(images.get(name, digest) != digest for name, digest in data.images.items())
        or any(losses[each["number"]].value != each["metrics"]["train.loss"] for each in logged)
        or any(
            f"{name}.".startswith(prefixes) and not name.startswith(("epoch.", "setting."))
            for name in surplus
        )
    )


def _identity(run: Run) -> tuple[str, str] | None:
    """Return the tag and value that identify a run, or None if a user made it."""
    kinds = (Tag.KEY, Tag.MEAN, Tag.SUMMARY, Tag.STUDY)
    return next(((tag, run.data.tags[tag]) for tag in kinds if tag in run.data.tags), None)


def _marks(tags: dict[str, str]) -> dict[str, str]:
    """Select the tags that show whether a run is up to date."""
    return {k: v for k, v in tags.items() if k.startswith((Tag.CONTENT, Tag.FILES, GRID_PREFIX))}


def _ms(seconds: float | None = None) -> int:
    """Convert a time, by default the present, to milliseconds."""
    return int((seconds or time.time()) * 1000)
