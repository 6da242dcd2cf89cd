"""`seeds: auto`: add seeds to each comparison until the question is decided for it.

A comparison is judged only when its first n seeds are all complete, and by those alone. So neither
the order in which trials finish nor an interruption changes which trials a sweep ends with.
"""

from collections.abc import Iterator
from dataclasses import replace

from orchestrator.comparison.design import Design, Group
from orchestrator.comparison.metrics import Metric
from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.significance import seeds_to_add
from orchestrator.comparison.summary import Summary
from orchestrator.comparison.verdicts import against_baseline
from orchestrator.planning.plan import Plan, Planner
from orchestrator.workspace.records import FEWEST_SEEDS, Cell
from workloads.training.spec import TrialSpec


class AutoSeeds:
    """Keeps no journal: a new command finds its place again from the finished trials."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._reader = TableReader(planner.workspace)
        first = (spec for spec in planner.sweep.specs if spec.seed == 0)
        self._first = [(spec, str(planner.entry(spec).key)) for spec in first]
        self._seeds: dict[str, int] = {}  # by the key of a setting's trial with seed 0
        # By comparison: the number of seeds at which it is judged next, or None once it has ended.
        self._next_look: dict[tuple[str, str], int | None] = {}

    def plan(self) -> Plan:
        """Return the plan of the trials that the results so far ask for."""
        while True:
            plan = self._planner.plan(list(self._specs()))
            if not self._advance(plan):
                return plan

    def _specs(self) -> Iterator[TrialSpec]:
        for seed in range(max(self._seeds.values(), default=FEWEST_SEEDS)):
            for spec, key in self._first:
                if seed < self._seeds.get(key, FEWEST_SEEDS):
                    yield replace(spec, seed=seed)

    def _advance(self, plan: Plan) -> bool:
        """Judge the comparisons whose seeds are in. Return whether any of them goes on."""
        question = plan.run.question
        assert question
        assert question.max_seeds
        summary, advanced = Summary.read(self._planner.workspace, plan.run), False
        complete = {key for key, state in summary.states.items() if state.complete}
        for group in Design.by_default(plan.run, question.by).groups:
            if not group.baseline:
                continue
            for cell in group.candidates:
                pair = group.baseline.keys[0], cell.keys[0]
                seeds = self._next_look.get(pair, FEWEST_SEEDS)
                if pair[0] == pair[1] or seeds is None:
                    continue
                old, new = group.baseline.first(seeds), cell.first(seeds)
                if min(old.seeds, new.seeds) < seeds or not complete >= {*old.keys, *new.keys}:
                    continue
                more = self._more(summary, group._replace(baseline=old), new)
                total = min(seeds + more, question.max_seeds)
                self._next_look[pair] = total if total > seeds else None
                advanced |= total > seeds
                for key in (*old.first(1).keys, *new.first(1).keys):
                    self._seeds[key] = max(self._seeds.get(key, 0), total)
        return advanced

    def _more(self, summary: Summary, group: Group, cell: Cell) -> int:
        """Return the most seeds that the question's metric or any guard asks for."""
        assert summary.run.question
        tests = [
            test
            for name in summary.run.question.metrics
            for _, test in against_baseline(
                summary, self._reader, group, Metric.of(summary.run, name), only=cell
            )
            if test
        ]
        return max(
            (seeds_to_add(cell.seeds, test.needs) for test in tests if test.needs), default=0
        )
