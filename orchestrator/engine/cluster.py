"""Connect to the Ray that a command runs on: one of its own, or a cluster."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from orchestrator.engine import joining, local
from orchestrator.engine.environment import DRIVER, environment
from orchestrator.engine.scratch import scratch_folder
from orchestrator.planning.slots import Node, Slots
from orchestrator.storage import Location
from orchestrator.worker.tasks import Schedule, TrialTask


@dataclass(frozen=True)
class Cluster:
    """A connected Ray. Its methods import their modules late, because those import Ray."""

    scratch: Path

    def nodes(self, examine: Literal["none", "workers", "all"]) -> list[Node]:
        """Return the nodes, with any that an autoscaler would add."""
        from orchestrator.engine import nodes

        return nodes.available(examine)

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
        """Train each task of the schedule, and analyse it as soon as it is trained."""
        from orchestrator.engine.trials import run_trials

        run_trials(schedule, slots, on_start, self.scratch / "tune")


@contextmanager
def connect(address: str | None, logs: Path) -> Iterator[Cluster]:
    """Join the cluster at `address`. With none, start a local Ray and keep its logs in `logs`."""
    joins = joining.is_cluster(address)
    with (
        scratch_folder() as scratch,
        environment(DRIVER | (joining.token_mode() if joins else local.variables(scratch))),
    ):
        import ray

        try:
            handler = signal.getsignal(signal.SIGTERM)
            try:
                joining.join(str(address), scratch) if joins else local.start(scratch)
            finally:  # Ray has replaced it with one that exits at once
                signal.signal(signal.SIGTERM, handler)
            yield Cluster(scratch)
        finally:
            ray.shutdown()
            if not joins:
                with suppress(OSError):
                    local.keep_logs(scratch, logs / "ray")
