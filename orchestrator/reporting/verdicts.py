"""Comparisons in sentences and in tables."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from orchestrator.comparison.bootstrap import ALPHA, DRAWS, FEWEST_SEEDS
from orchestrator.comparison.design import Group
from orchestrator.comparison.metrics import Metric, main_metrics
from orchestrator.comparison.summary import Summary
from orchestrator.comparison.verdicts import Comparison, Comparisons, Verdict
from orchestrator.reporting.caveats import general_notes, marks_of, on_learning
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.table import (
    ABSENT,
    Column,
    Entry,
    Row,
    Scale,
    Table,
    interval,
    p_value,
    seeds_done,
)
from orchestrator.reporting.wording import counted, listed
from orchestrator.workspace.records import Cell
from orchestrator.workspace.trials import TRAINING

METHOD = (
    f"Intervals and p come from {DRAWS:,} draws of seeds and of test texts together, widened for "
    f"few seeds. Only p is Holm-corrected, within each metric; a verdict needs p < {ALPHA}."
)
MARKS = {Verdict.BETTER: "*", Verdict.WORSE: "†"}
TEST_COLUMNS = [
    Column("difference", "Difference"),
    Column("interval", "95% interval"),
    Column("p", "p"),
    Column("verdict", "Verdict", numeric=False),
]
_MOST_CANDIDATES = 6


@dataclass(frozen=True)
class Verdicts:
    comparisons: Comparisons

    @cached_property
    def _labels(self) -> Labels:
        return Labels(self.comparisons.summary.run)

    def sentences(self) -> Iterator[str]:
        for group in self.comparisons.design.groups:
            yield from filter(None, map(self.sentence, group.candidates))

    def sentence(self, candidate: Cell) -> str | None:
        if not (found := self.comparisons.about(candidate)):
            return None
        pair = f"{self._own(candidate)} against {self._own(found[0].baseline)}"
        subject = f"{pair}{self._labels.within(found[0].group)}"
        by_verdict = {v: [each.metric for each in found if each.verdict == v] for v in Verdict}
        if all(each.is_void or each.verdict == Verdict.TOO_FEW for each in found) and any(
            each.is_void and each.by_seed for each in found
        ):
            return f"{subject}: no verdict, as no trial of either has learnt."
        if len(by_verdict[Verdict.TOO_FEW]) == len(found):
            seeds = max(len(each.by_seed) for each in found)
            return f"{subject}: too few seeds for a verdict ({seeds}, and it takes {FEWEST_SEEDS})."
        clauses = [
            f"{verdict} on {_all(metrics) if verdict in MARKS else _first(metrics)}"
            for verdict, metrics in by_verdict.items()
            if metrics
        ]
        count = found[0].not_learnt
        marked = f" ({counted(count, 'trial')} of the two did not learn)" if count else ""
        return f"{subject}{marked}: {'; '.join(clauses)}."

    def caveats(self) -> Iterator[str]:
        """What was left out, and what is no evidence."""
        design, unlike = self.comparisons.design, defaultdict(list)
        if not self.comparisons.summary.headlines():
            yield "No trial has been scored yet."
        for metric, cell in self.comparisons.unlike:
            unlike[self._labels.setting(cell.values)].append(metric)
        for setting, metrics in unlike.items():
            yield (
                f"Not compared, as it was scored on other examples or tokens than its baseline: "
                f"{setting}, on {_first(metrics)}."
            )
        for group in design.groups:
            if not group.baseline:
                baseline = self._labels.setting({design.by: design.baseline})
                yield f"Not compared{self._labels.within(group)}, as there is no {baseline}."
        yield from self._labels.leaks
        yield from on_learning(self.comparisons.summary)
        yield from self._on_precision()
        yield from self._on_priors()

    def _on_precision(self) -> Iterator[str]:
        """A workspace may hold one model's trials from a CPU and from a GPU."""
        by_model: defaultdict[object, Counter[str]] = defaultdict(Counter)
        for state in self.comparisons.summary.states.values():
            if training := state.results.get(TRAINING):
                model = state.config["model.kind"], state.config.get("model.encoder")
                by_model[model][training["provenance"]["device.precision"]] += 1
        for counts in by_model.values():
            if len(counts) > 1:
                each = (f"{count:,} in {precision}" for precision, count in sorted(counts.items()))
                yield (
                    f"Trials of one model were trained in different precisions, {listed([*each])}, "
                    "so rounding is part of any difference between them."
                )

    def _on_priors(self) -> Iterator[str]:
        summary = self.comparisons.summary
        configs = (trial.config for trial in summary.run.trials)
        trained = {each["prior.attribution"] for each in configs if each.get("prior.lambda")}
        scoring = dict.fromkeys(
            str(metric.method)
            for metric in main_metrics(summary)
            if metric.kind.about == "rationales"
        )
        if trained and not scoring and summary.headlines():
            yield (
                "Nothing here scores the prior against the test set's rationales, as "
                f"xstance analyze {summary.run.name} rationale-loss would by several methods."
            )
        for name in sorted(trained.intersection(scoring)):
            own, *entries = map(summary.run.catalog.method, (name, *scoring))
            others = [each.abbreviation for each in entries if each.family != own.family]
            yield (
                f"A prior on {own.abbreviation} trains that method towards the rationales. "
                f"Whether the model itself has changed is told by {listed(others)}."
            )

    def overview(self) -> Iterator[Table]:
        """For each group: a row for each metric, and a column for each candidate."""
        for group in self.comparisons.design.groups:
            found = [each for each in self.comparisons if each.group is group]
            if not found or len(group.candidates) > _MOST_CANDIDATES:
                continue
            rows = []
            for metric in dict.fromkeys(each.metric for each in found):
                scale, own = self._scale(metric, group), self.comparisons.tables[metric]
                tests = (next((e for e in own if e.candidate is c), None) for c in group.candidates)
                name = Entry(f"{metric.title}{metric.arrow}{scale.unit}", {"": metric.name})
                rows.append([name, *(_in_brief(each, scale) for each in tests)])
            columns = [Column(self._own(cell), self._own(cell)) for cell in group.candidates]
            yield Table(
                f"verdicts {self._labels.setting(group.others)}",
                f"Differences from {self._own(found[0].baseline)}{self._labels.on_the_data}"
                f"{self._labels.within(group)}, as means over seeds.",
                [Column("metric", "Metric", numeric=False), *columns],
                [rows],
                notes=notes_on_marks(found, self._labels)
                | general_notes(self.comparisons.summary, self._labels, group.cells, []),
            )

    def tables(self) -> Iterator[Table]:
        return map(self._table, self.comparisons.tables)

    def _table(self, metric: Metric) -> Table:
        design, scale = self.comparisons.design, self._scale(metric)
        blocks = []
        for group in design.groups:
            if tests := [each for each in self.comparisons.tables[metric] if each.group is group]:
                blank = [Entry("", {})] * 3 + [Entry("baseline")]
                first = self._row(metric, group, tests[0].baseline, scale) + blank
                rest = (
                    self._row(metric, group, each.candidate, scale, len(each.by_seed))
                    + entries_of_a_test(each, scale)
                    for each in tests
                )
                blocks.append([first, *rest])
        others = design.groups[0].others
        columns = [
            *self._labels.columns((*others, *design.varied)),
            Column("seeds", "Seeds"),
            Column(metric.name, "Mean ± SD"),
            *TEST_COLUMNS,
        ]
        caption = (
            f"{metric.title}{scale.unit}{self._labels.on_the_data}; {metric.kind.better} is better."
        )
        tested = [cell for each in self.comparisons.tables[metric] for cell in each.group.cells]
        notes = general_notes(self.comparisons.summary, self._labels, tested, [metric])
        return Table(f"test {metric.name}", caption, columns, blocks, len(others), notes)

    def _row(
        self, metric: Metric, group: Group, cell: Cell, scale: Scale, pairs: int | None = None
    ) -> Row:
        values = self.comparisons.summary.values(cell, metric.name)
        setting = self._labels.entries(group.others | group.own(cell))
        seeds = seeds_done(len(values), len(cell.keys))
        if pairs not in (None, len(values)):
            seeds = Entry(
                f"{seeds.text}, {pairs} paired", {**(seeds.fields or {}), "paired": pairs}
            )
        return [*setting, seeds, scale.spread(values, marks_of(self.comparisons.summary, cell))]

    def _scale(self, metric: Metric, group: Group | None = None) -> Scale:
        summary = self.comparisons.summary
        return scale_of(summary, [metric], group.cells if group else summary.run.cells)

    def _own(self, cell: Cell) -> str:
        return self._labels.setting(
            {key: cell.values[key] for key in self.comparisons.design.varied}
        )


def scale_of(summary: Summary, metrics: Sequence[Metric], cells: Sequence[Cell]) -> Scale:
    samples = (summary.values(cell, metric.name) for cell in cells for metric in metrics)
    return Scale.of(value for each in samples for value in each.values())


def notes_on_marks(tests: Sequence[Comparison], labels: Labels) -> dict[str, str]:
    baselines = {labels.setting(each.group.own(each.baseline)) for each in tests}
    baseline = baselines.pop() if len(baselines) == 1 else "the first of its block"
    rest = f"than {baseline} (multi-bootstrap, Holm-corrected p < {ALPHA})."
    verdicts = {each.verdict for each in tests}
    return {mark: f"{v.capitalize()} {rest}" for v, mark in MARKS.items() if v in verdicts}


def entries_of_a_test(test: Comparison, scale: Scale) -> Row:
    """Under `TEST_COLUMNS`."""
    why = " that have learnt" if test.not_learnt and test.verdict == Verdict.TOO_FEW else ""
    verdict = Entry(test.verdict + why, strong=test.verdict in MARKS)
    return [_difference(test, scale), interval(test.interval, scale), p_value(test.p), verdict]


def _difference(test: Comparison, scale: Scale) -> Entry:
    if test.difference is None:
        return Entry(ABSENT, {})
    trials = dict.fromkeys(key for old, new in test.by_seed for key in (new, old))
    return Entry(scale.signed(test.difference), {"": test.difference}, trials)


def _in_brief(test: Comparison | None, scale: Scale) -> Entry:
    if test is None:
        return Entry(ABSENT, {})
    fields = {"difference": test.difference, "p": test.p, "verdict": test.verdict}
    mark = MARKS.get(test.verdict, "")
    return replace(_difference(test, scale), fields=fields, marks=mark, strong=bool(mark))


def _all(metrics: Sequence[Metric]) -> str:
    """Such as `Conicity and Pearson correlation (IG, LIME)`."""
    by_kind = defaultdict(list)
    for metric in metrics:
        by_kind[metric.kind.title].append(metric.qualifier or "plain")
    return listed(
        [
            kind if each == ["plain"] else f"{kind} ({', '.join(each)})"
            for kind, each in by_kind.items()
        ]
    )


def _first(metrics: Sequence[Metric]) -> str:
    first, *rest = metrics
    return (
        f"{first.title} and {counted(len(rest), 'other metric')}"
        if len(rest) > 1
        else _all(metrics)
    )
