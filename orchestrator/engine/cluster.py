"""The Ray that a command works on: one of its own, or a cluster."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from orchestrator.engine import joining, private
from orchestrator.engine.environment import DRIVER, environment, token_mode
from orchestrator.engine.scratch import scratch_folder
from orchestrator.planning.resources import Node, Slots
from orchestrator.storage import Location
from orchestrator.worker.tasks import Schedule, TrialTask


@dataclass(frozen=True)
class Cluster:
    scratch: Path

    def nodes(self, survey: Literal["none", "workers", "all"]) -> list[Node]:
        """With those that an autoscaler would add. `survey` says which nodes are examined."""
        from orchestrator.engine import nodes

        return nodes.obtainable(survey)

    def check_nodes(self, workspace: Location, in_slots: Sequence[Node]) -> None:
        from orchestrator.engine import nodes

        nodes.check(workspace, in_slots)

    def analyse(
        self, tasks: Sequence[TrialTask], slots: Slots, on_start: Callable[[TrialTask], None]
    ) -> None:
        """Run the missing analyses of trained trials. The outcomes are in the workspace."""
        from orchestrator.engine.analyses import run_backlog

        run_backlog(tasks, slots.count, on_start)

    def train(
        self, schedule: Schedule, slots: Slots, on_start: Callable[[TrialTask], None]
    ) -> None:
        """Train each job of the schedule, and analyse it as soon as that is done."""
        from orchestrator.engine.trials import run_trials

        run_trials(schedule, slots, on_start, self.scratch / "tune")


@contextmanager
def connect(address: str | None, logs: Path) -> Iterator[Cluster]:
    """Join the cluster at `address`; with none, start a private Ray whose logs end up in `logs`."""
    joins = joining.is_cluster(address)
    variables = DRIVER | (token_mode() if joins else private.variables())
    with scratch_folder() as scratch, environment(variables):
        import ray

        try:
            with _keeping_signal_handlers():
                joining.join(str(address), scratch) if joins else private.start(scratch)
            yield Cluster(scratch)
        finally:
            ray.shutdown()
            if not joins:
                with suppress(OSError):
                    private.keep_logs(scratch, logs / "ray")


@contextmanager
def _keeping_signal_handlers() -> Iterator[None]:
    """Ray replaces the SIGTERM handler with one that exits on the spot."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)
