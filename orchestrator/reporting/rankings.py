"""Describe how attribution methods rank within the same trials, in sentences and tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from orchestrator.comparison.design import Filters
from orchestrator.comparison.methods import BY_METHOD, Ranking, rank_methods
from orchestrator.comparison.metrics import OF_FAITHFULNESS, Metric
from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.significance import Verdict
from orchestrator.comparison.summary import Summary
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.question import advice
from orchestrator.reporting.table import Column, Entry, Table
from orchestrator.reporting.verdicts import (
    NO_SEEDS,
    TEST_COLUMNS,
    comparison_entries,
    format_for,
    without_empty_needs,
)
from orchestrator.reporting.wording import listed, on_learning
from workloads.errors import InputError
from workloads.registry import Better
from workloads.text.annotators import PEOPLE


@dataclass(frozen=True)
class Rankings:
    """A sweep's rankings of methods. It is shown and stored in the same ways as an `Answer`."""

    summary: Summary
    rankings: list[Ranking]

    @classmethod
    def asked_for(
        cls,
        summary: Summary,
        reader: TableReader,
        families: list[str],
        baseline: str | None,
        better: Better | None = None,
        only: Filters | None = None,
    ) -> Self:
        if not (rankings := rank_methods(summary, reader, families, baseline, better, only)):
            raise InputError(
                f"{summary.run.title} has no metric for two attribution methods yet; "
                f"xstance analyze {summary.run.name} faithfulness gives some"
            )
        return cls(summary, rankings)

    @classmethod
    def of_given_models(
        cls, summary: Summary, reader: TableReader, only: Filters | None = None
    ) -> Self | None:
        """Rank the methods unasked if nothing was trained, since that is what an audit is for."""
        found = rank_methods(summary, reader, only=only) if summary.run.all_given else []
        return cls(summary, found) if found else None

    def records(self) -> list[dict[str, Any]]:
        return [record for each in self.rankings for record in each.records(self.summary)]

    def document(self) -> dict[str, Any]:
        run = self.summary.run
        return {
            "sweep": run.name,
            "profile": run.profile,
            "by": BY_METHOD,
            "comparisons": self.records(),
            "question": None,
            "controls": [],
            "choices": [],
            "notes": list(self.caveats()),
        }

    def limits(self) -> list[str]:
        return Labels(self.summary.run).limits

    def caveats(self) -> Iterator[str]:
        if self.summary.run.all_given:
            yield NO_SEEDS
        yield from self.limits()
        yield from on_learning(self.summary, (each.cell for each in self.rankings))

    def sentences(self) -> Iterator[str]:
        return map(self._sentence, self.rankings)

    def tables(self) -> Iterator[Table]:
        for family in dict.fromkeys(each.family for each in self.rankings):
            yield self._table([each for each in self.rankings if each.family == family])

    def _sentence(self, ranking: Ranking) -> str:
        methods = [each for each in ranking.metrics if not each.is_control]
        opening = _title(methods[0]) + Labels(self.summary.run).in_brackets(ranking.cell.values)
        if all(each.verdict == Verdict.TOO_FEW for each in ranking.tests):
            return f"{opening}: too few seeds that have learnt to rank the methods."
        if len(methods) > 1 and _not_above_chance(ranking, methods) == methods:
            best = self._on_the_best(ranking, methods, "scores best")
            clauses: list[str | None] = ["no method is clearly above chance", best]
        else:
            best = self._on_the_best(ranking, methods, f"is the {_superlative(methods[0])}")
            clauses = [best, _on_chance(ranking, methods)]
        clauses.append(_on_people(ranking, methods))
        return f"{opening}: {'; '.join(filter(None, clauses)) or 'see the table'}."

    def _on_the_best(self, ranking: Ranking, methods: list[Metric], praise: str) -> str | None:
        best, *rest = methods
        if not (tests := {each: test for each in rest if (test := ranking.test_of(best, each))}):
            return None
        clause = f"{best.method_label} {praise}"
        if behind := [each for each in tests if ranking.beats(best, each)]:
            clause += f", clearly ahead of {_names(behind)}"
        if close := [each for each in tests if each not in behind]:
            clause += f", but not clearly ahead of {_names(close)}"
            if next_step := advice(tests[close[0]], self.summary, [ranking.cell]):
                clause += f" ({next_step})"
        return clause

    def _table(self, rankings: list[Ranking]) -> Table:
        summary, labels, first = self.summary, Labels(self.summary.run), rankings[0].metrics[0]
        fmt, blocks = format_for(summary, rankings[0].metrics), []
        for ranking in rankings:
            rows = []
            for test in ranking.tests:
                row = labels.entries(ranking.cell.values)
                for metric in (test.metric, test.baseline):
                    name = Entry(str(metric.method_label), {"": metric.method})
                    row += [name, fmt.spread(summary.values(ranking.cell, metric.name))]
                rows.append([*row, *comparison_entries(test, fmt)])
            blocks.append(rows)
        axes = labels.columns(rankings[0].cell.values)
        columns = [
            *axes,
            *(Column("candidate", "Method", numeric=False), Column("candidate score", "Score")),
            *(Column("baseline", "Against", numeric=False), Column("baseline score", "Its score")),
            *TEST_COLUMNS,
        ]
        caption = (
            f"{_title(first)}{fmt.unit}{labels.on_the_data}, method against method; "
            f"{first.kind.better} is better."
        )
        table = Table(f"methods {rankings[0].family}", caption, columns, blocks, len(axes))
        return without_empty_needs(table)


def _controls_of(ranking: Ranking, method: Metric) -> list[Metric]:
    """Return the controls that the method was tested against."""
    controls = (each for each in ranking.metrics if each.is_control and each.method != PEOPLE)
    return [each for each in controls if ranking.test_of(method, each)]


def _not_above_chance(ranking: Ranking, methods: list[Metric]) -> list[Metric]:
    return [m for m in methods if not all(ranking.beats(m, c) for c in _controls_of(ranking, m))]


def _on_chance(ranking: Ranking, methods: list[Metric]) -> str | None:
    if poor := _not_above_chance(ranking, methods):
        return f"{_names(poor)} {'are' if len(poor) > 1 else 'is'} not clearly above chance"
    if tested := [method for method in methods if _controls_of(ranking, method)]:
        return "all are above chance" if len(tested) > 1 else f"{_names(tested)} is above chance"
    return None


def _on_people(ranking: Ranking, methods: list[Metric]) -> str | None:
    people = next((each for each in ranking.metrics if each.method == PEOPLE), None)
    below = [method for method in methods if people and ranking.beats(people, method)]
    return f"people agree with each other more than with {_names(below)}" if below else None


def _title(metric: Metric) -> str:
    where = ", ".join(filter(None, [metric.slice, metric.extra]))
    return f"{metric.kind.title} on {where}" if where else metric.kind.title


def _superlative(metric: Metric) -> str:
    if metric.kind.about == "rationales":
        return "most plausible"
    return "most faithful" if metric.family.removeprefix("naopc.") in OF_FAITHFULNESS else "best"


def _names(metrics: list[Metric]) -> str:
    return listed([str(each.method_label) for each in metrics])
