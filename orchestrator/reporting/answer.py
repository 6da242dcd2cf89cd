"""The conclusions of a sweep: the verdicts along one axis, and the chosen λ."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

from orchestrator.comparison.choice import Choice, choose_lambda
from orchestrator.comparison.design import LAMBDA, ORACLE, Design, Filters, Group, main_axis
from orchestrator.comparison.metrics import DEV_F1, Metric, main_metrics
from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.significance import Verdict
from orchestrator.comparison.summary import Summary
from orchestrator.comparison.verdicts import Comparisons
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.question import question_in_words
from orchestrator.reporting.table import Column, Entry, NumberFormat, Row, Table
from orchestrator.reporting.verdicts import (
    MARKS,
    Verdicts,
    format_for,
    general_notes,
    marks_of,
    notes_on_marks,
)
from orchestrator.workspace.records import Cell
from workloads.errors import InputError


@dataclass(frozen=True)
class Answer:
    """What a sweep found, and the sentences and tables that say so."""

    comparisons: Comparisons
    choices: list[Choice]
    controls: list[Comparisons]  # gold rationales against each control, unless `by` is given
    has_own_metrics: bool = False  # whether the user named the metrics, and so wants no others

    @classmethod
    def of(
        cls,
        summary: Summary,
        reader: TableReader,
        by: str | None = None,
        baseline: str | None = None,
        metrics: list[Metric] | None = None,
        only: Filters | None = None,
    ) -> Self | None:
        """Run the comparisons, or return None if the sweep has no axis to compare."""
        run = summary.run
        if not (axis := by or main_axis(run)):
            return None
        is_default = by is None and baseline is None
        design = Design.by_default(run, axis) if is_default else Design.of(run, axis, baseline)
        controls = [] if by or axis == ORACLE else list(Design.gold_against_controls(run))
        over_lambda = axis == LAMBDA or (run.searches and LAMBDA in design.varied)
        choices = list(choose_lambda(summary, reader)) if over_lambda else []

        shown = [group.others for group in design.only(only or {}).groups]
        choices = [each for each in choices if each.group.others in shown]
        only = _with_the_chosen(only or {}, choices)
        design, controls = design.only(only), [each.only(only) for each in controls]
        if only and not any(group.candidates for group in design.groups):
            raise InputError(f"--only leaves no value of {axis} to compare with the baseline")

        compare = partial(Comparisons.of, summary, reader, metrics=metrics or main_metrics(summary))
        against_controls = [compare(each) for each in controls if each.groups]
        return cls(compare(design), choices, against_controls, bool(metrics))

    @cached_property
    def labels(self) -> Labels:
        return Labels(self.comparisons.summary.run)

    @cached_property
    def verdicts(self) -> Verdicts:
        """The description of the comparisons along the axis, without the controls'."""
        return Verdicts(self.comparisons)

    @property
    def everything(self) -> list[Comparisons]:
        return [self.comparisons, *self.controls]

    def tables(self) -> Iterator[Table]:
        yield from (table for each in self.everything for table in Verdicts(each).tables())
        if not self.has_own_metrics:
            yield from self.choice_tables()

    def choice_tables(self) -> Iterator[Table]:
        """Yield the one table of how λ was chosen, if it was."""
        if self.choices:
            yield _choice_table(self.choices, self.comparisons.summary, self.labels)

    def sentences(self) -> Iterator[str]:
        """Yield every verdict, and end with the question's."""
        yield from self._marked_as_explored(self.verdicts.sentences())
        yield from self.on_controls()
        if not self.has_own_metrics:
            yield from self.on_choices()
        yield from self.on_the_question()

    def limits(self) -> list[str]:
        """Return what limits every verdict, and so stands beside each of them."""
        limits = list(self.labels.limits)
        for edge in ("largest", "smallest"):
            if at := [each.group for each in self.choices if each.edge == edge]:
                where = f" in {len(at)} cells" if len(at) > 1 else self.labels.within(at[0])
                limits.append(
                    f"The chosen λ is the {edge} that was tried{where}, "
                    "so a better one may lie beyond it."
                )
        return limits

    def caveats(self) -> Iterator[str]:
        yield from self.limits()
        yield from self.verdicts.caveats()

    def on_choices(self) -> Iterator[str]:
        return (_choice_sentence(choice, self.labels) for choice in self.choices)

    def on_controls(self) -> Iterator[str]:
        return (sentence for each in self.controls for sentence in Verdicts(each).sentences())

    def on_the_question(self) -> list[str]:
        """Return the question and its answers. Where dev chose a λ, only that λ answers it."""
        answers = list(filter(None, (self.verdicts.answer(cell) for _, cell in self.leading())))
        return [question_in_words(self.comparisons.summary.run), *answers] if answers else []

    def in_brief(self) -> Iterator[str]:
        """Yield each chosen λ, then the verdicts of those or, with no λ, of every setting."""
        yield from self.on_choices()
        yield from self.on_the_question()
        yield from self.explored()

    def explored(self) -> Iterator[str]:
        """Yield the leading settings' verdicts that the question, if there is one, leaves out."""
        sentences = (self.verdicts.sentence(cell) for _, cell in self.leading())
        yield from self._marked_as_explored(filter(None, sentences))
        yield from self.on_controls()

    def _marked_as_explored(self, sentences: Iterable[str]) -> Iterator[str]:
        prefix = "Explored: " if self.on_the_question() else ""
        return (prefix + each for each in sentences)

    def leading(self) -> Iterator[tuple[Group, Cell]]:
        """Yield each group's chosen λ or, where none was chosen, all its candidates."""
        for group in self.comparisons.design.groups:
            chosen = [c.chosen for c in self.choices if c.group.others == group.others]
            for cell in [cell for cell in group.candidates if cell in chosen] or group.candidates:
                yield group, cell

    def document(self) -> dict[str, Any]:
        run = self.comparisons.summary.run
        return {
            "sweep": run.name,
            "profile": run.profile,
            "by": self.comparisons.design.by,
            "question": run.question and run.question.model_dump(mode="json"),
            "comparisons": self.comparisons.records(),
            "controls": [record for each in self.controls for record in each.records()],
            "choices": [choice.record() for choice in self.choices],
            "notes": list(self.caveats()),
        }


def _with_the_chosen(only: Filters, choices: Sequence[Choice]) -> Filters:
    """Let each chosen λ pass the filters, or one picked on test could answer the question."""
    chosen = [each.group.own(each.chosen) for each in choices]
    return {
        axis: [*wanted, *(values[axis] for values in chosen if axis in values)]
        for axis, wanted in only.items()
    }


def _choice_sentence(choice: Choice, labels: Labels) -> str:
    group = choice.group
    chosen = labels.setting(group.own(choice.chosen))
    opening = f"Chosen on dev{'' if choice.is_final else ' so far'}{labels.within(group)}: {chosen}"
    if not choice.on_rationales:
        return (
            f"{opening}, on F1 alone, as no rationales were held out. To choose on them, "
            "set data.rationale_holdout."
        )
    opening += ", for the lowest held-out rationale loss"
    if group.baseline and choice.f1_was_tested:
        baseline = labels.setting(group.own(group.baseline))
        opening += f" among those whose F1 is not clearly worse than with {baseline}."
        test = choice.test_of(choice.chosen)
        if not (test and test.interval and test.difference is not None):
            return opening
        fmt = NumberFormat()
        change = f"{fmt.signed(test.difference)} {fmt.interval(test.interval).text}"
        return f"{opening} Its dev F1 differs by {change}."
    reason = "there are too few seeds" if group.baseline else "there is no baseline"
    return f"{opening}. None could be ruled out by its F1, as {reason}."


def _choice_table(choices: Sequence[Choice], summary: Summary, labels: Labels) -> Table:
    losses = list(dict.fromkeys(each.criterion for each in choices if each.on_rationales))
    dev_f1 = Metric.of(summary.run, DEV_F1)
    formats = {metric: format_for(summary, [metric]) for metric in (dev_f1, *losses)}

    def row(choice: Choice, cell: Cell) -> Row:
        is_chosen, f1 = cell is choice.chosen, summary.values(cell, DEV_F1)
        marks = marks_of(summary, cell, MARKS.get(choice.verdict(cell) or Verdict.UNCLEAR, ""))
        return [
            *labels.entries(choice.group.others | choice.group.own(cell)),
            Entry.seeds(len(f1), cell.seeds),
            formats[dev_f1].spread(f1, marks, is_chosen),
            *(formats[m].spread(summary.values(cell, m.name), strong=is_chosen) for m in losses),
            Entry("chosen" if is_chosen else "", {"": is_chosen}, strong=True),
        ]

    blocks = [[row(choice, cell) for cell in choice.group.cells] for choice in choices]
    group, titles = choices[0].group, {dev_f1: "Dev macro-F1"}
    for loss in losses:
        titles[loss] = f"Held-out Ω ({loss.method_label})" if len(losses) > 1 else "Held-out Ω"
    columns = [
        *labels.columns(group.others | group.own(group.cells[0])),
        Column("seeds", "Seeds"),
        *(Column(m.name, f"{titles[m]}{m.arrow}{fmt.unit}") for m, fmt in formats.items()),
        Column("chosen", "", numeric=False),
    ]
    notes = notes_on_marks([each for choice in choices for each in choice.on_f1], labels)
    cells = [cell for choice in choices for cell in choice.group.cells]
    notes |= general_notes(summary, cells, [dev_f1])
    caption = f"Choosing λ{labels.on_the_data} without the test set: mean ± SD over seeds."
    return Table("choice of lambda", caption, columns, blocks, len(group.others), notes)
