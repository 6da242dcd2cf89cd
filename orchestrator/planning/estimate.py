"""Estimate a plan's time, memory and disk space from a dry run of each model that it trains."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.planning.plan import Plan
from orchestrator.planning.slots import Needs, Node, Slots, allocate
from orchestrator.workspace import Workspace, data
from orchestrator.workspace.trials import TrialState, Work
from workloads.hardware.devices import occupy
from workloads.models import load_classifier
from workloads.plugins.check import check_components
from workloads.training.dry_run import DryRun, dry_run
from workloads.training.spec import TrialSpec

_PROCESS_BYTES = 1.5e9  # a trial's and an analysis's interpreters, with their libraries
_PROCESS_BYTES_BESIDE_A_GPU = 3e9  # the same, with CUDA's
_THREAD_EFFICIENCY = 0.85
_START_UP_SECONDS = 20  # for Ray and its workers
_CHECKPOINTS_AT_ONCE = 3  # two are kept while the next is written


class TotalCost(NamedTuple):
    """Rough totals. A dry run uses the CPU, so there is no estimate of time on a GPU."""

    seconds: float | None = None
    trial_memory_bytes: float | None = None
    weight_bytes: int = 0  # kept in the workspace
    checkpoint_bytes: int = 0  # the peak


@dataclass(frozen=True)
class Estimate:
    slots: Slots
    total: TotalCost
    notes: tuple[str, ...]
    cost: Callable[[TrialSpec, Work], float]
    """Gives seconds on one core, to weigh one trial's progress against another's."""

    def longest_first(self, plan: Plan) -> list[TrialState]:
        """Sort pending trials, stably, so that no long one is left to run alone at the end."""

        def seconds(state: TrialState) -> float:
            return self.cost(plan.specs[state.trial.key], state.work_left)

        return sorted(plan.pending, key=seconds, reverse=True)


class Estimator:
    """Dry-runs each model when created, which also checks that they all load."""

    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self._plan = plan
        alike: defaultdict[Hashable, dict[str, TrialSpec]] = defaultdict(dict)
        if plan.has_work:
            for key, spec in plan.specs.items():
                alike[_shape(spec)][key] = spec
        with occupy(threads=1, gpu=False):
            self._by_shape = {shape: self._dry_run(own, workspace) for shape, own in alike.items()}

    def estimate(self, nodes: Sequence[Node]) -> Estimate:
        plan, search = self._plan, self._plan.sweep.search
        trials = search.most_at_once if search else len(plan.run.trials)
        may_grow = search or plan.sweep.adds_seeds
        pending = None if may_grow else len(plan.pending)
        needs = self._needs()
        slots = allocate(nodes, plan.sweep.resources, trials, needs, pending)
        total = self._total(slots, needs) if plan.has_work else TotalCost()
        notes = [note for each in self._by_shape.values() for note in each.notes]
        notes += [f"{node.host}: {note}" for node in nodes for note in node.gpu_report.notes]
        return Estimate(slots, total, tuple(dict.fromkeys(notes)), self._cost)

    def _needs(self) -> Needs:
        """Return the memory that the largest trial needs."""
        plan, search = self._plan, self._plan.sweep.search
        if not (plan.has_work and plan.specs):
            return Needs(_PROCESS_BYTES)
        runs = [(self._dry_run_of(s), s, plan.datasets[s.data]) for s in plan.specs.values()]
        # A search may draw a larger model than any that has had a dry run.
        unknown = search and any(key.startswith("model.") for key in search.ranges)
        on_a_gpu = (dry.gpu_memory_bytes(spec, rows) for dry, spec, rows in runs)
        checkpoint_bytes = max(dry.checkpoint_bytes for dry, _, _ in runs)
        return Needs(
            on_cpus=_PROCESS_BYTES + max(dry.memory_bytes(spec, rows) for dry, spec, rows in runs),
            beside_a_gpu=_PROCESS_BYTES_BESIDE_A_GPU + checkpoint_bytes,
            on_a_gpu=math.inf if unknown else max(on_a_gpu),
        )

    def _total(self, slots: Slots, needs: Needs) -> TotalCost:
        plan = self._plan
        left = [*((state.trial.key, state.work_left) for state in plan.pending), *plan.expected]
        trained = [self._dry_run_of(plan.specs[key]) for key, work in left if work.epochs]
        weights = sum(each.saved_bytes for each in trained)
        largest = heapq.nlargest(slots.count, (each.checkpoint_bytes for each in trained))
        checkpoints = _CHECKPOINTS_AT_ONCE * sum(largest)
        if slots.gpus:
            return TotalCost(None, None, weights, checkpoints)
        costs = [*(self._cost(plan.specs[key], work) for key, work in left), *self._preparations()]
        seconds = makespan(costs, slots.count) / (1 + (slots.threads - 1) * _THREAD_EFFICIENCY)
        return TotalCost(_START_UP_SECONDS + seconds, needs.on_cpus, weights, checkpoints)

    def _dry_run(self, specs: dict[str, TrialSpec], workspace: Workspace) -> DryRun:
        """Load the model that these specs share, check their components on it, and time it."""
        key, spec = next(iter(specs.items()))
        dataset = self._plan.datasets[spec.data]
        start = self._plan.pretrained.get(spec.footprint())  # `xstance analyze` plans with none
        if not start and spec.model.keeps_base:
            entry = next(each for each in self._plan.run.trials if each.key == key)
            start = data.load_pretrained(workspace, entry.pretrained) if entry.pretrained else None
        if start:
            model = spec.model.build_for_planning(dataset, start)
        else:
            with workspace.trial_folder(key).kept_model().reading() as saved:
                model = load_classifier(saved, trust_remote_code=spec.model.runs_remote_code)
        sweep = self._plan.sweep
        analyses = [a for a in sweep.analyses if not a.why_not_applicable(spec.model, dataset)]
        for analysis in analyses:
            analysis.check(model)
        if sweep.plugins.functions:
            penalties = (p for each in specs.values() for p in each.active_penalties.values())
            check_components([*penalties, *analyses], model, dataset)
        return dry_run(list(specs.values()), model, dataset)

    def _cost(self, spec: TrialSpec, work: Work) -> float:
        dry, dataset = self._dry_run_of(spec), self._plan.datasets[spec.data]
        return work.epochs * dry.epoch_seconds(spec, dataset) + work.passes * dry.forward

    def _preparations(self) -> Iterator[float]:
        """Yield the seconds of preparation that trials with one model and data set share."""
        specs = (self._plan.specs[s.trial.key] for s in self._plan.pending if not s.trained)
        for spec in {spec.footprint(): spec for spec in specs}.values():
            dataset = self._plan.datasets[spec.data]
            yield (len(dataset.train) + len(dataset.dev)) * self._dry_run_of(spec).preparing

    def _dry_run_of(self, spec: TrialSpec) -> DryRun:
        """Return the spec's dry run, or any other if a search drew a model that had none."""
        return self._by_shape.get(_shape(spec)) or next(iter(self._by_shape.values()))


def makespan(costs: Sequence[float], slots: int) -> float:
    """Return when the last task ends if each, longest first, takes the next free slot."""
    free_at = [0.0] * slots
    for cost in sorted(costs, reverse=True):
        heapq.heapreplace(free_at, free_at[0] + cost)
    return max(free_at)


def _shape(spec: TrialSpec) -> Hashable:
    return spec.model.kind, spec.model.footprint(), spec.data.whole().unfolded()
