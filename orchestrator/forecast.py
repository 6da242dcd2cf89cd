"""What a plan will cost, from a rehearsal of each model that it trains."""

import heapq
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from orchestrator.plan import Plan
from orchestrator.resources import Node, Seats, allocate
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import TrialEntry
from workloads.devices import occupy
from workloads.models import load_classifier
from workloads.models.base import Classifier
from workloads.rehearsal import Rehearsal, rehearse
from workloads.spec import TrialSpec

_PROCESS_BYTES = 1.5e9  # a trial's and an analysis's interpreters, with their libraries
_THREAD_EFFICIENCY = 0.85


@dataclass(frozen=True)
class Forecast:
    seats: Seats
    seconds: float | None
    """Rough, and known only on CPUs."""
    notes: tuple[str, ...]


class Rehearsals:
    """Making one also proves that every model loads, before any trial depends on it."""

    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self._plan = plan
        self._by_shape: dict[Hashable, Rehearsal] = {}
        with occupy(threads=1, gpu=False):
            for entry in plan.run.trials if plan.pending else ():
                spec = plan.specs.get(entry.key or "")
                if spec and _shape(spec) not in self._by_shape:
                    dataset = plan.datasets[spec.data]
                    model = self._model(entry, workspace)
                    self._by_shape[_shape(spec)] = rehearse(spec, model, dataset)

    def _model(self, entry: TrialEntry, workspace: Workspace) -> Classifier:
        assert entry.key
        assert entry.pretrained
        spec = self._plan.specs[entry.key]
        if pretrained := self._plan.pretrained.get(entry.pretrained.digest):
            return spec.model.build(self._plan.datasets[spec.data], pretrained)
        return load_classifier(workspace.trial(entry).folder.model)

    def forecast(self, nodes: Sequence[Node]) -> Forecast:
        plan = self._plan
        memory = max((each.memory_bytes for each in self._by_shape.values()), default=0)
        seats = allocate(nodes, plan.sweep.resources, len(plan.run.trials), _PROCESS_BYTES + memory)
        notes = tuple(note for each in self._by_shape.values() for note in each.notes)
        if seats.gpus or not plan.pending:
            return Forecast(seats, None, notes)
        costs = [
            state.passes_left * self._by_shape[_shape(plan.specs[state.trial.key])].seconds_per_pass
            for state in plan.pending
        ]
        speedup = 1 + (seats.threads - 1) * _THREAD_EFFICIENCY
        return Forecast(seats, makespan(costs, seats.count) / speedup, notes)


def makespan(costs: Sequence[float], seats: int) -> float:
    """When the last job ends, if each in turn takes the first seat to fall free."""
    free_at = [0.0] * seats
    for cost in costs:
        heapq.heapreplace(free_at, free_at[0] + cost)
    return max(free_at)


def _shape(spec: TrialSpec) -> Hashable:
    return spec.model.footprint(), spec.data.whole()
