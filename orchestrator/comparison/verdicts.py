"""Test each setting against its baseline on each metric, and give a verdict."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from statistics import fmean
from typing import Any, NamedTuple, Self

from orchestrator.comparison.bootstrap import Resampled
from orchestrator.comparison.design import Design, Group
from orchestrator.comparison.metrics import Metric, usable_values, values_by_seed
from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.significance import Difference, Needs, Rule, Verdict
from orchestrator.comparison.summary import Spread, Summary
from orchestrator.workspace.records import FEWEST_SEEDS, Cell
from workloads.registry import Better


class Seed(NamedTuple):
    """One seed's metric: a trial's, or the mean over its folds."""

    trial: str  # the key, of the first fold if there are several
    draws: Resampled
    examples: Hashable  # two seeds can be compared only if this is equal


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The result of one test, whether between two settings or between two methods."""

    metric: Metric
    by_seed: dict[tuple[str, str], float]  # the difference, by the keys of each pair of trials
    rule: Rule
    test: Difference | None  # None if there are too few seeds
    planned: int  # how many seeds it takes at least
    not_learnt: int = 0  # how many of its trials have not learnt
    none_learnt: bool = False  # if so, neither side's predictions count as better

    @classmethod
    def of(
        cls,
        summary: Summary,
        metric: Metric,
        rule: Rule,
        cells: Sequence[Cell],
        old: dict[int, Seed],
        new: dict[int, Seed],
        **own_fields: Any,
    ) -> Self:
        """Test the seeds that both sides have. `own_fields` are those that a subclass adds."""
        pairs = [(old[seed], new[seed]) for seed in sorted(old.keys() & new.keys())]
        keys = [key for cell in cells for key in cell.keys]
        question = summary.run.question
        planned, is_enough = FEWEST_SEEDS, len(pairs) >= FEWEST_SEEDS
        if all(summary.states[key].trial.entry.given for key in keys):
            pairs = pairs[:1]  # every seed is the same model
            planned, is_enough = 1, bool(pairs)
            rule = rule._replace(one_look=True)
        elif question and question.seeds and question.in_advance:
            all_done = all(len(summary.values(c, metric.name)) == question.seeds for c in cells)
            planned, is_enough = question.seeds, is_enough and all_done
            rule = rule._replace(one_look=True)

        by_seed = {(a.trial, b.trial): b.draws.value - a.draws.value for a, b in pairs}
        sides = [a.draws for a, _ in pairs], [b.draws for _, b in pairs]
        not_learnt = set(summary.not_learnt(keys))
        none_learnt = bool(not_learnt) and not_learnt.issuperset(chain(*by_seed))
        return cls(
            metric=metric,
            by_seed=by_seed,
            rule=rule,
            test=Difference.of(*sides) if is_enough else None,
            planned=planned,
            not_learnt=len(not_learnt),
            none_learnt=none_learnt and metric.kind.about == "predictions",
            **own_fields,
        )

    @property
    def difference(self) -> float | None:
        return fmean(self.by_seed.values()) if self.by_seed else None

    @property
    def has_seeds(self) -> bool:
        """Whether its models were trained, so that other seeds would give others."""
        return self.planned > 1

    @cached_property
    def p(self) -> float | None:
        return self.test.p(self.rule) if self.test else None

    @property
    def verdict(self) -> Verdict:
        return Verdict.UNCLEAR if self.test and self.none_learnt else self._judged[0]

    @property
    def interval(self) -> tuple[float, float] | None:
        return self._judged[1]

    @cached_property
    def needs(self) -> Needs | None:
        if self.verdict.is_decided:
            return None
        if self.none_learnt or (self.not_learnt and not self.by_seed):
            return Needs(None, None)
        if not self.test:
            return Needs(max(self.planned - len(self.by_seed), 1), None)
        return self.test.needs(self.rule, has_seeds=self.has_seeds)

    @cached_property
    def _judged(self) -> tuple[Verdict, tuple[float, float] | None]:
        return self.test.judged(self.rule) if self.test else (Verdict.TOO_FEW, None)

    def record(self) -> dict[str, Any]:
        return {
            "seeds": len(self.by_seed),
            "difference": self.difference,
            "interval": self.interval,
            "p": self.p,
            "verdict": self.verdict,
            "margin": self.rule.margin,
            "needs": self.needs and self.needs._asdict(),
            "not_learnt": self.not_learnt,
        }


@dataclass(frozen=True, kw_only=True)
class Comparison(Outcome):
    """A test of one setting against its group's baseline."""

    group: Group
    baseline: Cell
    candidate: Cell


@dataclass(frozen=True)
class Comparisons:
    """Every test of one design, by metric."""

    summary: Summary
    design: Design
    tables: dict[Metric, list[Comparison]]
    incomparable: list[tuple[Metric, Cell]]  # measured on other examples than their baseline

    @classmethod
    def of(
        cls, summary: Summary, reader: TableReader, design: Design, metrics: Sequence[Metric]
    ) -> Self:
        metrics = [each.across_models for each in metrics]
        tables: dict[Metric, list[Comparison]] = {metric: [] for metric in metrics}
        incomparable = []
        for group in design.groups:  # outermost, so that each trial's files are read once
            for metric in metrics:
                for cell, found in against_baseline(summary, reader, group, metric):
                    if found:
                        tables[metric].append(found)
                    else:
                        incomparable.append((metric, cell))
        tables = {metric: table for metric, table in tables.items() if table}
        return cls(summary, design, tables, incomparable)

    def __iter__(self) -> Iterator[Comparison]:
        return (each for table in self.tables.values() for each in table)

    def role_of(self, comparison: Comparison) -> str:
        """Return `question`, `guard` or `explored`."""
        question, name = self.summary.run.question, comparison.metric.name
        if not (question and self._is_as_asked):
            return "explored"
        if name == question.metric:
            return "question"
        return "guard" if name in question.guard else "explored"

    @cached_property
    def _is_as_asked(self) -> bool:
        """Whether the axis and its baseline are the question's."""
        run, design = self.summary.run, self.design
        if not run.question or run.question.by != design.by:
            return False
        return design.baseline == Design.by_default(run, design.by).baseline

    def records(self) -> list[dict[str, Any]]:
        return [self._record(each) for each in self]

    def _record(self, each: Comparison) -> dict[str, Any]:
        sides = {"baseline": each.baseline, "candidate": each.candidate}
        record = {
            "metric": each.metric.name,
            "less": each.metric.less,
            "better": each.metric.kind.better,
            "cell": each.group.others,
            **{side: cell.values[self.design.by] for side, cell in sides.items()},
            **each.record(),
            "seeds_planned": each.candidate.seeds,
            "role": self.role_of(each),
            "majority": self.summary.majority_of(each.baseline, each.metric.name),
        }
        for side, cell in sides.items():
            record |= side_record(side, values_by_seed(self.summary, cell, each.metric))
            record[f"{side}_settings"] = each.group.own(cell)
        return record


def side_record(side: str, values: dict[str, float]) -> dict[str, Any]:
    """Return the fields that describe the `baseline` or the `candidate` in a test's record."""
    mean, sd, _ = Spread.of(values.values()) or (None, None, 0)
    return {f"{side}_mean": mean, f"{side}_sd": sd, f"{side}_trials": list(values)}


def against_baseline(
    summary: Summary,
    reader: TableReader,
    group: Group,
    metric: Metric,
    null: float | None = None,
    only: Cell | None = None,
) -> Iterator[tuple[Cell, Comparison | None]]:
    """Yield each candidate's test, or None if it was measured on other examples.

    A `null` replaces the question's margins. `only` is tested in place of the group's candidates.
    """
    metric = metric.across_models
    if not (baseline := group.baseline) or _will_never_have(summary, baseline, metric):
        return
    others = [cell for cell in group.cells if cell.keys[0] != baseline.keys[0]]
    rule = rule_for(metric, len({cell.keys[0] for cell in others}) + group.omitted)
    if null is not None:
        rule = rule._replace(null=null)
    elif (question := summary.run.question) and question.by not in group.others:
        if metric.name in question.guard:
            rule = rule._replace(margin=question.guard[metric.name], is_a_guard=True)
        elif metric.name == question.metric:
            rule = rule._replace(margin=question.margin)
    old = seeds_of(summary, reader, baseline, metric)
    for cell in [only] if only else others:
        if _will_never_have(summary, cell, metric):
            continue
        new = seeds_of(summary, reader, cell, metric)
        if len({each.examples for each in [*old.values(), *new.values()]}) > 1:
            yield cell, None
            continue
        own = {"group": group, "baseline": baseline, "candidate": cell}
        yield cell, Comparison.of(summary, metric, rule, (baseline, cell), old, new, **own)


def rule_for(metric: Metric, candidates: int) -> Rule:
    return Rule(
        higher_is_better=metric.kind.better == Better.HIGHER,
        candidates=max(candidates, 1),
        counts_mistakes=metric.kind.about == "predictions",
    )


def seeds_of(
    summary: Summary, reader: TableReader, cell: Cell, metric: Metric, *, learnt_only: bool = True
) -> dict[int, Seed]:
    """Resample a setting's metric for each seed that has it."""
    found = {}
    for key in (usable_values if learnt_only else values_by_seed)(summary, cell, metric):
        folds = [reader.resample(summary.states[each], metric) for each in cell.folds_of(key)]
        draws, examples = zip(*folds, strict=True)
        found[summary.states[key].config["seed"]] = Seed(key, Resampled.mean(draws), examples)
    return found


def _will_never_have(summary: Summary, cell: Cell, metric: Metric) -> bool:
    """Return whether complete trials lack the metric, such as zero-shot F1 without such topics.

    With cross-validation, one fold that lacks it is enough.
    """
    by_fold = (summary.trials(cell)[fold :: cell.folds] for fold in range(cell.folds))
    return any(
        any(s.complete for s in states) and not any(metric.name in s.metrics for s in states)
        for states in by_fold
    )
