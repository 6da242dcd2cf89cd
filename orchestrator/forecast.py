"""What a plan will cost, from a rehearsal of each model that it trains."""

import heapq
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from orchestrator.plan import Plan
from orchestrator.resources import Node, Seats, allocate
from orchestrator.workspace import Workspace
from orchestrator.workspace.trials import TrialState
from workloads.devices import occupy
from workloads.models import load_classifier
from workloads.models.base import Classifier
from workloads.rehearsal import Rehearsal, rehearse
from workloads.spec import TrialSpec

_PROCESS_BYTES = 1.5e9  # a trial's and an analysis's interpreters, with their libraries
_THREAD_EFFICIENCY = 0.85
_START_UP_SECONDS = 20  # of Ray and its workers


@dataclass(frozen=True)
class Forecast:
    seats: Seats
    seconds: float | None
    """Rough, and known only on CPUs."""
    notes: tuple[str, ...]
    cost_of_a_pass: Callable[[TrialSpec], float]
    """In seconds on one core. It weighs one trial's progress against another's."""

    def longest_first(self, plan: Plan) -> list[TrialState]:
        """So that no long trial is left to run alone at the end. Equals keep their order."""

        def seconds(state: TrialState) -> float:
            return state.passes_left * self.cost_of_a_pass(plan.specs[state.trial.key])

        return sorted(plan.pending, key=seconds, reverse=True)


class Rehearsals:
    """Making one also proves that every model loads, before any trial depends on it."""

    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self._plan = plan
        self._by_shape: dict[Hashable, Rehearsal] = {}
        with occupy(threads=1, gpu=False):
            for key, spec in plan.specs.items() if plan.has_work else ():
                if _shape(spec) not in self._by_shape:
                    dataset, pretrained = (
                        plan.datasets[spec.data],
                        plan.pretrained.get(spec.footprint()),
                    )
                    model = (
                        spec.model.build(dataset, pretrained)
                        if pretrained
                        else _trained(workspace, key, spec)
                    )
                    self._by_shape[_shape(spec)] = rehearse(spec, model, dataset)

    def forecast(self, nodes: Sequence[Node]) -> Forecast:
        plan, search = self._plan, self._plan.sweep.search
        memory = max((each.memory_bytes for each in self._by_shape.values()), default=0)
        trials = search.most_at_once if search else len(plan.run.trials)
        sharing = min(spec.model.most_on_a_gpu() for spec in plan.sweep.specs)
        seats = allocate(nodes, plan.sweep.resources, trials, _PROCESS_BYTES + memory, sharing)
        notes = tuple(dict.fromkeys(n for each in self._by_shape.values() for n in each.notes))
        if seats.gpus or not plan.has_work:
            return Forecast(seats, None, notes, self._cost_of_a_pass)
        work = [*((state.trial.key, state.passes_left) for state in plan.pending), *plan.foreseen]
        costs = [passes * self._cost_of_a_pass(plan.specs[key]) for key, passes in work]
        seconds = makespan(costs, seats.count) / (1 + (seats.threads - 1) * _THREAD_EFFICIENCY)
        return Forecast(seats, _START_UP_SECONDS + seconds, notes, self._cost_of_a_pass)

    def _cost_of_a_pass(self, spec: TrialSpec) -> float:
        """A search may draw a model that was not rehearsed, and then any other stands in."""
        rehearsal = self._by_shape.get(_shape(spec)) or next(iter(self._by_shape.values()))
        return rehearsal.seconds_per_pass


def makespan(costs: Sequence[float], seats: int) -> float:
    """When the last job ends, if each, the longest first, takes the first seat to fall free."""
    free_at = [0.0] * seats
    for cost in sorted(costs, reverse=True):
        heapq.heapreplace(free_at, free_at[0] + cost)
    return max(free_at)


def _trained(workspace: Workspace, key: str, spec: TrialSpec) -> Classifier:
    with workspace.trial_folder(key).kept_model().reading() as saved:
        return load_classifier(saved, trust_remote_code=spec.model.runs_remote_code)


def _shape(spec: TrialSpec) -> Hashable:
    return spec.model.footprint(), spec.data.whole()
