"""Carrying out a plan: record it, let Ray do what is missing, and keep MLflow in step."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from rich.console import Console

from orchestrator import engine, tracking
from orchestrator.jobs import Job
from orchestrator.logs import output_to
from orchestrator.plan import Plan
from orchestrator.reporting.progress import Progress
from orchestrator.resources import Node, Seats, this_machine
from orchestrator.workspace import Workspace, data, shown


@dataclass
class Runner:
    """Use it in a `with` block: Ray is started when it is first needed, and stopped at the end."""

    plan: Plan
    workspace: Workspace
    console: Console
    address: str | None = None
    tracking_uri: str | None = None
    _ray: ExitStack = field(default_factory=ExitStack)

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        self._ray.close()

    def nodes(self) -> list[Node]:
        return self._cluster.nodes() if self.address and self.plan.pending else [this_machine()]

    def run(self, seats: Seats) -> None:
        """Also when it is interrupted, this ends with Ray stopped and MLflow up to date."""
        record = self._prepare()
        uri = self.tracking_uri or tracking.local_uri(self.workspace)
        with tracking.feeding(self.workspace, record, uri, self._logs / "mlflow.log") as feed:
            try:
                if self.plan.pending:
                    self._execute(seats)
            finally:
                with self.console.status("Updating MLflow…"):
                    tracked = feed.finish()
                if not tracked:
                    self.console.print(
                        f"MLflow could not be updated (log: {shown(feed.log)}). No result is "
                        "lost: the same command will bring it up to date.",
                        style="yellow",
                    )

    def _prepare(self) -> Path:
        self.workspace.create()
        data.store(self.workspace, self.plan.datasets.values(), self.plan.pretrained.values())
        for state in self.plan.pending:
            for step in state.errors:
                state.trial.steps[step].forget_failure()
            if state.trained:  # its worker may have died before tidying up
                state.trial.folder.drop_checkpoint()
        return self.workspace.record(self.plan.run)

    def _execute(self, seats: Seats) -> None:
        states = [state.trial.state() for state in self.plan.pending]
        jobs = [
            Job(
                root=self.workspace.root,
                entry=state.trial.entry,
                threads=seats.threads,
                gpus=seats.gpus,
            )
            for state in states
        ]
        with Progress(self.console, states, seats.count) as progress, self._ray:
            self._cluster.run(jobs, seats.count, lambda job: progress.started(job.trial.key))

    @cached_property
    def _logs(self) -> Path:
        self.workspace.create()
        return self.workspace.log_folder(self.plan.run)

    @cached_property
    def _cluster(self) -> engine.Cluster:
        self._ray.enter_context(output_to(self._logs / "driver.log"))
        return self._ray.enter_context(engine.connect(self.address, self._logs))
