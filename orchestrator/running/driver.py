"""Carry out a plan: record it, have Ray run what is missing, and keep MLflow up to date."""

from collections.abc import Hashable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol

from rich.console import Console

from orchestrator import tracking
from orchestrator.engine.cluster import Cluster, connect
from orchestrator.engine.joining import is_cluster
from orchestrator.planning.estimate import Estimate, Estimator
from orchestrator.planning.plan import Plan
from orchestrator.planning.slots import Slots, this_machine, this_machine_with_gpus, usable
from orchestrator.process import output_to
from orchestrator.running.schedules import Queue, SearchSchedule, SeedSchedule
from orchestrator.running.search import SweepSearch
from orchestrator.running.seeds import AutoSeeds
from orchestrator.storage import Location
from orchestrator.worker.tasks import TrialTask
from orchestrator.workspace import Workspace, data, plugins
from orchestrator.workspace.outages import retry_on_outage
from orchestrator.workspace.records import TrialEntry
from workloads.files import is_address


class ProgressDisplay(Protocol):
    def follow(self, plan: Plan) -> None: ...

    def started(self, task: TrialTask) -> None: ...


@dataclass
class Runner:
    """Use it in a `with` block: Ray is started when it is first needed, and stopped at the end."""

    plan: Plan  # a search, or `seeds: auto`, replaces it as it goes
    workspace: Workspace
    console: Console
    address: str | None = None
    tracking_uri: str | None = None
    replanner: SweepSearch | AutoSeeds | None = None
    _ray: ExitStack = field(default_factory=ExitStack)
    _stored: set[Hashable] = field(default_factory=set)  # splits' digests, and specs' footprints
    _logging: ExitStack = field(default_factory=ExitStack)

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        with self._logging:
            self._ray.close()

    def estimate(self) -> Estimate:
        """Check that the plan can run on the nodes, and estimate what it will cost."""
        nodes, wanted = [this_machine()], self.plan.sweep.resources
        if is_cluster(self.address) and self.plan.has_work:
            with self.console.status("Asking the cluster…"):
                nodes = self._cluster.nodes(examine="none" if wanted.gpus == 0 else "workers")
                self._cluster.check_nodes(self.workspace.root, usable(nodes, wanted))
        elif wanted.gpus != 0 and (self.plan.has_work or not self.plan.specs):
            with self.console.status("Looking for GPUs…"):
                nodes = usable([this_machine_with_gpus()], wanted)
        with self.console.status("Trying the model…"):
            return Estimator(self.plan, self.workspace).estimate(nodes)

    def run(self, estimate: Estimate, display: AbstractContextManager[ProgressDisplay]) -> None:
        """Run the plan. Ray ends up stopped and MLflow up to date, even after an interruption."""
        self.workspace.create()
        record = self._record(self.plan)
        uri = self.tracking_uri or tracking.local_uri(self.workspace)
        with tracking.feeding(self.workspace, uri, self._logs / "mlflow.log", record) as feed:
            try:
                if self.plan.has_work:
                    self._execute(estimate, display)
                # The results are read next, so wait for the workspace if it has just gone away.
                retry_on_outage(self.workspace, self._storage_wait, lambda: None)
            finally:
                with self.console.status("Updating MLflow…"):
                    tracked = feed.finish()
                if not tracked:
                    log = self._log_folder / "mlflow.log"
                    reason = tracking.failure(self._logs / "mlflow.log")
                    self.console.print(
                        f"MLflow could not be updated: {reason} (log: {log}). "
                        "No result is lost: xstance sync will bring it up to date.",
                        style="yellow",
                    )

    def _record(self, plan: Plan) -> Location:
        """Write the plan, and the data that its workers need, to the workspace."""
        self.plan = plan = replace(plan, run=plan.run.model_copy(update={"name": self._name}))

        def write() -> Location:
            self._store_inputs(plan)
            return self.workspace.record(plan.run)

        return retry_on_outage(self.workspace, self._storage_wait, write)

    def _store_inputs(self, plan: Plan) -> None:
        """Store the data, encoders and plug-ins that no earlier plan of this command has."""
        splits = {each.digest: each for each in plan.splits if each.digest not in self._stored}
        starts = {key: each for key, each in plan.pretrained.items() if key not in self._stored}
        data.store(self.workspace, splits.values(), starts.values())

        adapted = {spec.footprint() for spec in plan.specs.values() if spec.model.keeps_base}
        bases = (each for key, each in starts.items() if key in adapted and not each.revision)
        data.store_encoders(self.workspace, bases, data.BASES)
        encoders = (str(entry.config.get("model.encoder")) for entry in plan.run.trials)
        workers_lack_encoders = is_cluster(self.address) or any(map(is_address, encoders))
        if plan.has_work and workers_lack_encoders:
            data.store_encoders(self.workspace, starts.values())

        if plan.sweep.plugins.functions and not self._stored:
            plugins.store(self.workspace.root, plan.sweep.plugins)
        self._stored |= {*splits, *starts}

    @cached_property
    def _name(self) -> str:
        """Claim the sweep's name, which another file of the same stem may have taken meanwhile."""
        if not (origin := self.plan.sweep.origin):
            return self.plan.run.name
        claim = partial(self.workspace.origins.claim, origin)
        return retry_on_outage(self.workspace, self._storage_wait, claim)

    def _execute(
        self, estimate: Estimate, display: AbstractContextManager[ProgressDisplay]
    ) -> None:
        for state in self.plan.pending:
            state.forget_failures()
            if state.trained:  # its worker may have died before deleting them
                state.trial.folder.checkpoints.drop()
        slots, task_for = estimate.slots, partial(self._task, estimate.slots)
        with display as progress, self._ray:
            progress.follow(self.plan)

            def on_change(plan: Plan) -> None:
                self._record(plan)
                progress.follow(plan)

            if isinstance(self.replanner, AutoSeeds):
                seeds = SeedSchedule(self.replanner, self.plan, task_for, on_change, estimate)
                self._cluster.train(seeds, slots, progress.started)
                return
            if self.replanner and not self.replanner.over:
                draws = SearchSchedule(
                    self.replanner, task_for, on_change, estimate, self._storage_wait
                )
                self._cluster.train(draws, slots, progress.started)
                return
            pending = estimate.longest_first(self.plan)
            if trained := [task_for(state.trial.entry) for state in pending if state.trained]:
                self._cluster.analyse(trained, slots, progress.started)
            if untrained := [task_for(state.trial.entry) for state in pending if not state.trained]:
                self._cluster.train(Queue(untrained, slots.count), slots, progress.started)

    def _task(self, slots: Slots, entry: TrialEntry) -> TrialTask:
        return TrialTask(
            root=self.workspace.root.address,
            entry=entry,
            plugins=plugins.describe(self.plan.sweep.plugins),
            threads=slots.threads,
            gpus=slots.gpus,
            gpu_bytes=slots.gpu_bytes,
            fast_paths=self.plan.sweep.resources.fast_paths,
            checkpoint_seconds=self.plan.sweep.resources.checkpoint_seconds,
            storage_wait_seconds=self._storage_wait,
        )

    @property
    def _storage_wait(self) -> float:
        return self.plan.sweep.resources.storage_wait_seconds

    @cached_property
    def _log_folder(self) -> Location:
        return self.workspace.log_folder(self.plan.run)

    @cached_property
    def _logs(self) -> Path:
        self.workspace.create()
        folder = self._logging.enter_context(self._log_folder.logging())
        folder.mkdir(exist_ok=True)
        return folder

    @cached_property
    def _cluster(self) -> Cluster:
        self._ray.enter_context(output_to(self._logs / "driver.log"))
        return self._ray.enter_context(connect(self.address, self._logs))
