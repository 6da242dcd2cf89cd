"""Describe comparisons in sentences and tables."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestrator.comparison.bootstrap import DRAWS
from orchestrator.comparison.design import LAMBDA, Group, main_axis
from orchestrator.comparison.metrics import Metric, main_metrics, values_by_seed
from orchestrator.comparison.significance import ALPHA, Verdict
from orchestrator.comparison.summary import Spread, Summary
from orchestrator.comparison.verdicts import Comparison, Comparisons, Outcome
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.question import advice, needs_entry
from orchestrator.reporting.table import ABSENT, Column, Entry, NumberFormat, Row, Table
from orchestrator.reporting.wording import (
    NOT_LEARNT,
    SOME_NOT_LEARNT,
    counted,
    listed,
    more_digits,
    on_learning,
)
from orchestrator.workspace.records import Cell
from orchestrator.workspace.trials import TRAINING

METHOD = (
    f"Intervals cover the noise of the seeds (Student's t) and of the test texts ({DRAWS:,} "
    "draws). They and p allow for the other candidates of a block and, unless the seeds were fixed "
    f"beforehand, for a look after every seed. Better and worse need p < {ALPHA}. Equivalent, and "
    "any verdict on a guard, compare the 90% interval with the margin, and show that one."
)
NO_SEEDS = (
    "A model that is given has no seeds, so the intervals are over the test examples alone. They "
    "leave out how much the same training would differ if it were run again."
)
MARKS = {Verdict.BETTER: "*", Verdict.WORSE: "†"}
TEST_COLUMNS = [
    Column("difference", "Difference"),
    Column("interval", "95% interval"),
    Column("p", "p"),
    Column("verdict", "Verdict", numeric=False),
    Column("needs", "Needs", numeric=False),
]
_BASELINE_ENTRIES = [Entry("", {})] * 3 + [Entry("baseline"), Entry("", {})]
_MOST_CANDIDATES = 6


class Verdicts:
    """The sentences, caveats and tables of one design's comparisons."""

    def __init__(self, comparisons: Comparisons) -> None:
        self._comparisons = comparisons
        self._summary, self._design = comparisons.summary, comparisons.design
        self._labels = Labels(self._summary.run)

    def sentences(self) -> Iterator[str]:
        for group in self._design.groups:
            yield from filter(None, map(self.sentence, group.candidates))

    def answer(self, candidate: Cell) -> str | None:
        """Return the verdicts on the question's metric and its guards, with their figures."""
        if not (found := self._tests(candidate, explored=False)):
            return None
        if untested := self._untested(found):
            return untested
        clauses = []
        for each in found:
            fmt = format_for(self._summary, [each.metric], each.group)
            clause = f"{each.verdict} on {each.metric.title}{_figures(each, fmt)}"
            if each.verdict in MARKS and _is_within_its_margin(each):
                clause += ", but by less than the margin"
            clauses.append(", and ".join(filter(None, [clause, self._advice(each)])))
        return f"{self._opening(found)}: {'; '.join(clauses)}."

    def sentence(self, candidate: Cell) -> str | None:
        """Return the verdicts on the metrics that the question, if there is one, leaves out."""
        if not (found := self._tests(candidate, explored=True)):
            return None
        asked = self._tests(candidate, explored=False)
        if untested := self._untested(found):
            return None if asked and self._untested(asked) else untested
        by_verdict = {v: [each.metric for each in found if each.verdict == v] for v in Verdict}
        clauses = [
            f"{verdict} on {_metric_list(metrics) if verdict in MARKS else _short_list(metrics)}"
            for verdict, metrics in by_verdict.items()
            if metrics
        ]
        first = None if asked else next((each for each in found if each.needs), None)
        next_step = f" For {first.metric.title}, {self._advice(first)}." if first else ""
        return f"{self._opening(found)}: {'; '.join(clauses)}.{next_step}"

    def _tests(self, candidate: Cell, *, explored: bool) -> list[Comparison]:
        own = (each for each in self._comparisons if each.candidate is candidate)
        return [each for each in own if self._is_explored(each) == explored]

    def _is_explored(self, test: Comparison) -> bool:
        return self._comparisons.role_of(test) == "explored"

    def _advice(self, test: Comparison) -> str | None:
        return advice(test, self._summary, [test.baseline, test.candidate])

    def _pair(self, test: Comparison) -> str:
        baseline = self._labels.as_baseline(test.group.own(test.baseline))
        within = self._labels.within(test.group)
        if baseline.endswith(")") and within:  # merge two brackets into one
            baseline, within = f"{baseline[:-1]};", within.replace("(", "", 1)
        return f"{self._name(test.candidate)} against {baseline}{within}"

    def _opening(self, tests: list[Comparison]) -> str:
        count = tests[0].not_learnt
        marked = f" ({counted(count, 'trial')} of the two did not learn)" if count else ""
        return f"{self._pair(tests[0])}{marked}"

    def _untested(self, tests: list[Comparison]) -> str | None:
        """Return the sentence for tests none of which could give a verdict."""
        if not all(each.none_learnt or each.verdict == Verdict.TOO_FEW for each in tests):
            return None
        if any(each.none_learnt and each.by_seed for each in tests):
            return f"{self._pair(tests[0])}: no verdict, as no trial of either has learnt."
        seeds, needed = max(len(each.by_seed) for each in tests), tests[0].planned
        return (
            f"{self._pair(tests[0])}: too few seeds for a verdict ({seeds}, and it takes {needed})."
        )

    def caveats(self) -> Iterator[str]:
        """Yield notes on what was not compared, and on what weakens the verdicts."""
        if not self._summary.headlines():
            yield "No trial has been scored yet."
        elif question := self._summary.run.question:
            for name in question.metrics:
                if name not in self._summary.recorded_metrics():
                    yield f"No trial has {name}, which the question asks about."
        if self._summary.run.all_given:
            yield NO_SEEDS
        incomparable = defaultdict(list)
        for metric, cell in self._comparisons.incomparable:
            incomparable[self._labels.setting(cell.values)].append(metric)
        for setting, metrics in incomparable.items():
            yield (
                f"Not compared, as it was scored on other examples or tokens than its baseline: "
                f"{setting}, on {_short_list(metrics)}."
            )
        for group in self._design.groups:
            if not group.baseline:
                baseline = self._labels.setting({self._design.by: self._design.baseline})
                yield f"Not compared{self._labels.within(group)}, as there is no {baseline}."
        if any(metric.less for metric in self._comparisons.tables):
            yield (
                "A weaker model looks more faithful under any masking, so these verdicts on "
                "faithfulness are on each method's gap to random scores in the same trial."
            )
        yield from on_learning(self._summary, self._design.cells)
        yield from self._on_precision()
        yield from self._on_priors()

    def _on_precision(self) -> Iterator[str]:
        """Warn if one model was trained in several precisions, such as on a CPU and a GPU."""
        by_model: defaultdict[object, Counter[str]] = defaultdict(Counter)
        for state in self._summary.states.values():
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
        summary = self._summary
        configs = (trial.config for trial in summary.run.trials)
        trained = {each["prior.attribution"] for each in configs if each.get(LAMBDA)}
        on_rationales = (m for m in main_metrics(summary) if m.kind.about == "rationales")
        scoring = dict.fromkeys(str(metric.method) for metric in on_rationales)
        if trained and not scoring and summary.headlines():
            yield (
                "Nothing here scores the prior against the test set's rationales, as "
                f"xstance analyze {summary.run.name} rationale-loss would by several methods."
            )
        for name in sorted(trained.intersection(scoring)):
            own, *entries = map(summary.run.catalog.method, (name, *scoring))
            others = [each.abbreviation for each in entries if each.family != own.family]
            judges = listed(others) or "other methods, and none was measured"
            yield (
                f"A prior on {own.abbreviation} trains that method towards the rationales. "
                f"Whether the model itself has changed is told by {judges}."
            )

    def overview(self) -> Iterator[Table]:
        """Yield a table for each group, with a row per metric and a column per candidate."""
        for group in self._design.groups:
            found = [each for each in self._comparisons if each.group is group]
            if not found or len(group.candidates) > _MOST_CANDIDATES:
                continue
            rows = []
            for metric in dict.fromkeys(each.metric for each in found):
                fmt = format_for(self._summary, [metric], group)
                own = self._comparisons.tables[metric]
                tests = (next((e for e in own if e.candidate is c), None) for c in group.candidates)
                name = Entry(f"{metric.title}{metric.arrow}{fmt.unit}", {"": metric.name})
                rows.append([name, *(_overview_entry(each, fmt) for each in tests)])
            columns = [Column(self._name(cell), self._name(cell)) for cell in group.candidates]
            yield Table(
                f"differences {self._what_is_compared(found)}{self._labels.within(group)}",
                f"Differences from {self._name(found[0].baseline)}{self._labels.on_the_data}"
                f"{self._labels.within(group)}, as means over seeds.",
                [Column("metric", "Metric", numeric=False), *columns],
                [rows],
                notes=notes_on_marks(found, self._labels)
                | general_notes(self._summary, group.cells, []),
            )

    def tables(self, *, explored: bool | None = None) -> Iterator[Table]:
        """Yield a table for each metric: all of them, the question's, or the others."""
        for metric, tests in self._comparisons.tables.items():
            if explored is None or explored == self._is_explored(tests[0]):
                yield self._table(metric)

    def _table(self, metric: Metric) -> Table:
        summary, labels, tests = self._summary, self._labels, self._comparisons.tables[metric]
        fmt = format_for(summary, [metric])

        def row(group: Group, cell: Cell, test: Comparison | None = None) -> Row:
            values = values_by_seed(summary, cell, metric)
            seeds = Entry.seeds(len(values), cell.seeds)
            if test and (pairs := len(test.by_seed)) != len(values):
                fields = {**(seeds.fields or {}), "paired": pairs}
                seeds = Entry(f"{seeds.text}, {pairs} paired", fields)
            setting = labels.entries(group.others | group.own(cell))
            outcome = comparison_entries(test, fmt) if test else _BASELINE_ENTRIES
            return [*setting, seeds, fmt.spread(values, marks_of(summary, cell)), *outcome]

        blocks = []
        for group in self._design.groups:
            if own := [each for each in tests if each.group is group]:
                candidates = (row(group, each.candidate, each) for each in own)
                blocks.append([row(group, own[0].baseline), *candidates])
        others = self._design.groups[0].others
        columns = labels.columns((*others, *self._design.varied))
        columns += [Column("seeds", "Seeds"), Column(metric.name, "Mean ± SD"), *TEST_COLUMNS]
        caption = f"{metric.title}{fmt.unit}{labels.on_the_data}; {metric.kind.better} is better."
        if (margin := tests[0].rule.margin) is not None:
            caption += f" The margin is {margin:g}."
        tested = [cell for each in tests for cell in each.group.cells]
        notes = general_notes(summary, tested, [metric])
        if tests[0].rule.is_a_guard:
            columns = [
                c._replace(title="90% interval") if c.name == "interval" else c for c in columns
            ]
        name = f"test {metric.name}"
        if self._design.by != main_axis(summary.run):
            name += f" {self._what_is_compared(tests)}"
        return without_empty_needs(Table(name, caption, columns, blocks, len(others), notes))

    def _what_is_compared(self, tests: Sequence[Comparison]) -> str:
        """Return the words for a file's name, such as `Gold oracle against Shuffled oracle`."""
        candidates = {self._name(each.candidate) for each in tests}
        only = candidates.pop() if len(candidates) == 1 else ""
        return f"{only} against {self._name(tests[0].baseline)}"

    def _name(self, cell: Cell) -> str:
        return self._labels.setting({key: cell.values[key] for key in self._design.varied})


def format_for(summary: Summary, metrics: list[Metric], group: Group | None = None) -> NumberFormat:
    """Return a format that suits the metrics' values in the group, or in the whole sweep."""
    cells = (group or summary.run).cells
    columns = [[values_by_seed(summary, cell, each).values() for cell in cells] for each in metrics]
    fmt = NumberFormat.of(value for column in columns for each in column for value in each)
    more = (more_digits(map(Spread.of, column), fmt.unit_of_last_digit) for column in columns)
    return fmt._replace(digits=fmt.digits + max(more))


def notes_on_marks(tests: Sequence[Comparison], labels: Labels) -> dict[str, str]:
    baselines = {labels.setting(each.group.own(each.baseline)) for each in tests}
    baseline = baselines.pop() if len(baselines) == 1 else "the first of its block"
    rest = f"than {baseline} (corrected p < {ALPHA}, over seeds and test texts)."
    verdicts = {each.verdict for each in tests}
    return {mark: f"{v.capitalize()} {rest}" for v, mark in MARKS.items() if v in verdicts}


def without_empty_needs(table: Table) -> Table:
    """Drop the last column, Needs, if every test is decided."""
    if any(row[-1].text for row in table.rows):
        return table
    blocks = [[row[:-1] for row in block] for block in table.blocks]
    return replace(table, columns=table.columns[:-1], blocks=blocks)


def _is_within_its_margin(test: Outcome) -> bool:
    if not (test.interval and test.rule.margin):
        return False
    return all(abs(bound) < test.rule.margin for bound in test.interval)


def _figures(test: Outcome, fmt: NumberFormat) -> str:
    if test.interval is None or test.difference is None:
        return ""
    return f", {fmt.signed(test.difference)} {fmt.interval(test.interval).text}{fmt.unit}"


def comparison_entries(test: Outcome, fmt: NumberFormat) -> Row:
    """Return a comparison's entries for `TEST_COLUMNS`."""
    why = " that have learnt" if test.not_learnt and test.verdict == Verdict.TOO_FEW else ""
    verdict = Entry(test.verdict + why, strong=test.verdict.is_decided)
    figures = _difference(test, fmt), fmt.interval(test.interval), Entry.p_value(test.p)
    return [*figures, verdict, needs_entry(test)]


def _difference(test: Outcome, fmt: NumberFormat) -> Entry:
    if test.difference is None:
        return ABSENT
    trials = dict.fromkeys(key for old, new in test.by_seed for key in (new, old))
    return Entry(fmt.signed(test.difference), {"": test.difference}, trials)


def _overview_entry(test: Comparison | None, fmt: NumberFormat) -> Entry:
    if test is None:
        return ABSENT
    fields = {"difference": test.difference, "p": test.p, "verdict": test.verdict}
    mark = MARKS.get(test.verdict, "")
    return replace(_difference(test, fmt), fields=fields, marks=mark, strong=bool(mark))


def _metric_list(metrics: Sequence[Metric]) -> str:
    """List metrics by kind, as in `Conicity and Pearson correlation (IG, LIME)`."""
    by_kind = defaultdict(list)
    for metric in metrics:
        by_kind[metric.kind.title].append(metric.qualifier or "plain")
    return listed([k if v == ["plain"] else f"{k} ({', '.join(v)})" for k, v in by_kind.items()])


def _short_list(metrics: Sequence[Metric]) -> str:
    if len(metrics) > 2:
        return f"{metrics[0].title} and {counted(len(metrics) - 1, 'other metric')}"
    return _metric_list(metrics)


def marks_of(summary: Summary, cell: Cell, others: str = "") -> str:
    """Return a setting's footnote marks: `others`, and ‡ if any of its trials has not learnt."""
    return ",".join(filter(None, [others, NOT_LEARNT if summary.not_learnt(cell.keys) else ""]))


def majority_baselines(summary: Summary, cells: Sequence[Cell], metric: Metric) -> list[float]:
    """Return the majority baseline's distinct scores on these settings' data, in rising order."""
    return sorted(filter(None, {summary.majority_of(cell, metric.name) for cell in cells}))


def general_notes(
    summary: Summary, cells: Sequence[Cell], metrics: Sequence[Metric]
) -> dict[str, str]:
    """Return the footnotes, by mark, for a table of these settings and metrics."""
    baselines = []
    for metric in metrics:
        if shown := list(map(NumberFormat().number, majority_baselines(summary, cells, metric))):
            baselines.append(f"{metric.title} {' or '.join(dict.fromkeys(shown))}")
    notes = {"": f"Majority baseline: {'; '.join(baselines)}."} if baselines else {}
    if metrics and any(summary.not_learnt(cell.keys) for cell in cells):
        notes[NOT_LEARNT] = f"{SOME_NOT_LEARNT}."
    return notes
