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
    without_idle_needs,
)
from orchestrator.reporting.wording import listed, on_learning
from workloads.errors import InputError
from workloads.registry import Better
from workloads.text.annotators import PEOPLE


@dataclass(frozen=True)
class Rankings:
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
        heading = {"sweep": run.name, "profile": run.profile, "by": BY_METHOD}
        empty: dict[str, Any] = {"question": None, "controls": [], "choices": []}
        return heading | {"comparisons": self.records(), **empty, "notes": list(self.caveats())}

    def limits(self) -> list[str]:
        return Labels(self.summary.run).limits

    def caveats(self) -> Iterator[str]:
        if self.summary.run.all_given:
            yield NO_SEEDS
        yield from self.limits()
        yield from on_learning(self.summary)

    def sentences(self) -> Iterator[str]:
        return map(self._sentence, self.rankings)

    def tables(self) -> Iterator[Table]:
        for family in dict.fromkeys(each.family for each in self.rankings):
            yield self._table([each for each in self.rankings if each.family == family])

    def _sentence(self, ranking: Ranking) -> str:
        setting = Labels(self.summary.run).setting(ranking.cell.values)
        best, *rest = methods = [each for each in ranking.metrics if not each.is_control]
        opening = f"{_title(best)}{f' ({setting})' if setting else ''}"
        if all(each.verdict == Verdict.TOO_FEW for each in ranking.tests):
            return f"{opening}: too few seeds that have learnt to rank the methods."
        rest = [each for each in rest if ranking.test_of(best, each)]
        behind = [each for each in rest if ranking.beats(best, each)]
        close = [each for each in rest if each not in behind]
        clauses = [f"{best.method_label} is the {_superlative(best)}"]
        clauses += [f"clearly ahead of {_names(behind)}"] if behind else []
        clauses += [f"but not clearly ahead of {_names(close)}"] if close else []
        sentences = [", ".join(clauses)] if rest else []
        if close and (test := ranking.test_of(best, close[0])):
            sentences[0] += f" ({advice(test, self.summary, [ranking.cell])})"
        controls = [each for each in ranking.metrics if each.is_control and each.method != PEOPLE]
        tested = [m for m in methods if any(ranking.test_of(m, each) for each in controls)]
        poor = [
            method
            for method in tested
            if any(ranking.test_of(method, c) and not ranking.beats(method, c) for c in controls)
        ]
        if poor:
            sentences.append(
                f"{_names(poor)} {'are' if poor[1:] else 'is'} not clearly above chance"
            )
        elif tested:
            sentences.append(f"{'all are' if tested[1:] else f'{_names(tested)} is'} above chance")
        for people in (each for each in ranking.metrics if each.method == PEOPLE):
            if below := [method for method in methods if ranking.beats(people, method)]:
                sentences.append(f"people agree with each other more than with {_names(below)}")
        return f"{opening}: {'; '.join(sentences) or 'see the table'}."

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
        return without_idle_needs(table)


def _title(metric: Metric) -> str:
    where = ", ".join(filter(None, [metric.slice, metric.extra]))
    return f"{metric.kind.title} on {where}" if where else metric.kind.title


def _superlative(metric: Metric) -> str:
    if metric.kind.about == "rationales":
        return "most plausible"
    return "most faithful" if metric.family.removeprefix("naopc.") in OF_FAITHFULNESS else "best"


def _names(metrics: list[Metric]) -> str:
    return listed([str(each.method_label) for each in metrics])
