"""Carrying out a plan: record it, let Ray do what is missing, and keep MLflow in step."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from rich.console import Console

from orchestrator import engine, tracking
from orchestrator.forecast import Forecast
from orchestrator.jobs import Job, Queue
from orchestrator.logs import output_to
from orchestrator.plan import Plan
from orchestrator.reporting.progress import Progress
from orchestrator.resources import Node, Seats, this_machine
from orchestrator.search import Exploration, SearchSchedule
from orchestrator.workspace import Workspace, data, shown
from orchestrator.workspace.outages import patiently
from orchestrator.workspace.records import TrialEntry


@dataclass
class Runner:
    """Use it in a `with` block: Ray is started when it is first needed, and stopped at the end."""

    plan: Plan  # a search replaces it as it goes
    workspace: Workspace
    console: Console
    address: str | None = None
    tracking_uri: str | None = None
    exploration: Exploration | None = None
    _ray: ExitStack = field(default_factory=ExitStack)

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        self._ray.close()

    def nodes(self) -> list[Node]:
        return self._cluster.nodes() if self.address and self.plan.has_work else [this_machine()]

    def run(self, forecast: Forecast) -> None:
        """Also when it is interrupted, this ends with Ray stopped and MLflow up to date."""
        self.workspace.create()
        record = self._adopt(self.plan)
        uri = self.tracking_uri or tracking.local_uri(self.workspace)
        with tracking.feeding(self.workspace, uri, self._logs / "mlflow.log", record) as feed:
            try:
                if self.plan.has_work:
                    self._execute(forecast)
                patiently(self.workspace, self._storage_wait, lambda: None)
            finally:
                with self.console.status("Updating MLflow…"):
                    tracked = feed.finish()
                if not tracked:
                    self.console.print(
                        f"MLflow could not be updated (log: {shown(feed.log)}). No result is "
                        "lost: xstance sync will bring it up to date.",
                        style="yellow",
                    )

    def _adopt(self, plan: Plan) -> Path:
        """Put the plan, and the data that its workers need, in the workspace."""

        def write() -> Path:
            data.store(self.workspace, plan.datasets.values(), plan.pretrained.values())
            return self.workspace.record(plan.run)

        self.plan = plan
        return patiently(self.workspace, self._storage_wait, write)

    def _execute(self, forecast: Forecast) -> None:
        for state in self.plan.pending:
            for step in state.errors:
                state.trial.steps[step].forget_failure()
            if state.trained:  # its worker may have died before tidying up
                state.trial.folder.checkpoints.drop()
        seats, job_for = forecast.seats, partial(self._job, forecast.seats)
        with Progress(self.console, self.workspace, forecast) as progress, self._ray:
            progress.follow(self.plan)
            if self.exploration and not self.exploration.over:

                def on_change(plan: Plan) -> None:
                    self._adopt(plan)
                    progress.follow(plan)

                schedule = SearchSchedule(self.exploration, job_for, on_change, self._storage_wait)
                self._cluster.train(schedule, seats, progress.started)
                return
            pending = self.plan.pending
            if trained := [job_for(state.trial.entry) for state in pending if state.trained]:
                self._cluster.analyse(trained, seats, progress.started)
            if untrained := [job_for(state.trial.entry) for state in pending if not state.trained]:
                self._cluster.train(Queue(untrained), seats, progress.started)

    def _job(self, seats: Seats, entry: TrialEntry) -> Job:
        return Job(
            root=self.workspace.root,
            entry=entry,
            threads=seats.threads,
            gpus=seats.gpus,
            checkpoint_seconds=self.plan.sweep.resources.checkpoint_seconds,
            storage_wait_seconds=self._storage_wait,
        )

    @property
    def _storage_wait(self) -> float:
        return self.plan.sweep.resources.storage_wait_seconds

    @cached_property
    def _logs(self) -> Path:
        self.workspace.create()
        return self.workspace.log_folder(self.plan.run)

    @cached_property
    def _cluster(self) -> engine.Cluster:
        self._ray.enter_context(output_to(self._logs / "driver.log"))
        return self._ray.enter_context(engine.connect(self.address, self._logs))
