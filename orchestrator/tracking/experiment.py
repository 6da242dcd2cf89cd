"""A sweep's experiment in MLflow, and the calls that every kind of run needs."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import LifecycleStage, Metric, Param, Run, RunTag

from orchestrator.tracking import artifact_location
from orchestrator.tracking.address import experiment_name
from orchestrator.tracking.view import GRID_TAGS, Artifact
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun

CONTENT_TAG = "xstance.content"  # of a run; and of an experiment, for a whole run of its sweep
PARENT_TAG = "mlflow.parentRunId"
_PAGE = 200
_LONGEST_NAME = 250


class Experiment:
    def __init__(
        self, uri: str, workspace: Workspace, sweep: SweepRun, on_progress: Callable[[], None]
    ) -> None:
        self.client = MlflowClient(uri)
        self.on_progress = on_progress  # for loops of many calls
        self.id = self._open(
            experiment_name(uri, sweep.name), sweep, artifact_location(workspace, uri)
        )

    @property
    def tags(self) -> dict[str, str]:
        return self.client.get_experiment(self.id).tags

    @property
    def content(self) -> str | None:
        """It spares reading thousands of runs to find that none has changed."""
        return self.tags.get(CONTENT_TAG)

    @content.setter
    def content(self, content: str) -> None:
        self.client.set_experiment_tag(self.id, CONTENT_TAG, content)

    def search(self, condition: str) -> Iterator[Run]:
        token = None
        while True:
            page = self.client.search_runs(
                [self.id], condition, max_results=_PAGE, page_token=token
            )
            self.on_progress()
            yield from page
            if not (token := page.token):
                return

    def find(self, tag: str, value: str) -> Run | None:
        return next(self.search(f"tags.`{tag}` = '{value}'"), None)

    def contents(self, tag: str) -> dict[str, tuple[str, str | None]]:
        """The id and content of each run that has the tag, by its value."""
        return {
            run.data.tags[tag]: (run.info.run_id, run.data.tags.get(CONTENT_TAG))
            for run in self.search(f"tags.`{tag}` LIKE '%'")
        }

    def create(self, name: str, tags: dict[str, str], started: float, outdated: Run | None) -> Run:
        """MLflow can take back no metric or artifact, so an outdated run makes way for a new one.

        That stays in its grids, and keeps the name, tags and notes that users gave it.
        """
        if outdated:
            self.client.delete_run(outdated.info.run_id)
            kept = {
                key: value
                for key, value in outdated.data.tags.items()
                if key.startswith(GRID_TAGS) or not key.startswith("xstance.")
            }
            name, tags = kept.get("mlflow.runName", name), kept | tags
        return self.client.create_run(self.id, milliseconds(started), tags, name[:_LONGEST_NAME])

    def add(
        self,
        run: Run,
        params: Mapping[str, Any],
        metrics: Mapping[str, float],
        tags: Mapping[str, str],
        curves: Sequence[Metric] = (),
    ) -> None:
        """Whatever the run lacks. MLflow cannot change a parameter."""
        held, now = run.data, milliseconds(time.time())
        changed = (Metric(k, v, now, 0) for k, v in metrics.items() if held.metrics.get(k) != v)
        self.client.log_batch(
            run.info.run_id,
            metrics=[*curves, *changed],
            params=[
                Param(key, str(value)) for key, value in params.items() if key not in held.params
            ],
            tags=[RunTag(key, value) for key, value in tags.items() if held.tags.get(key) != value],
        )

    def upload(self, run_id: str, artifacts: Iterable[Artifact]) -> None:
        for folder, file, _ in artifacts:
            with file.reading() as path:
                self.client.log_artifact(run_id, str(path), folder)

    def lacks(self, run_id: str, artifacts: Iterable[Artifact]) -> bool:
        wanted = {(folder, file.name): size for folder, file, size in artifacts}
        held = {
            (folder, each.path.rpartition("/")[2]): each.file_size
            for folder in {folder for folder, _ in wanted}
            for each in self.client.list_artifacts(run_id, folder)
        }
        return not wanted.items() <= held.items()

    def abandon(self, run: Run) -> None:
        self.client.set_tag(run.info.run_id, CONTENT_TAG, "abandoned")
        self.client.set_terminated(run.info.run_id, "KILLED")

    def _open(self, name: str, sweep: SweepRun, artifacts: str | None) -> str:
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            tags = {
                "mlflow.note.content": sweep.description,
                "mlflow.experimentKind": "custom_model_development",  # open on runs, not traces
            }
            return self.client.create_experiment(name, artifacts, tags)
        if experiment.lifecycle_stage == LifecycleStage.DELETED:
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id


def milliseconds(seconds: float) -> int:
    return int(seconds * 1000)
