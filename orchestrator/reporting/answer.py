"""The conclusions of a sweep: the verdicts along one axis, and the chosen λ."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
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
from orchestrator.reporting.table import Column, Entry, NumberFormat, Table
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
    comparisons: Comparisons
    choices: list[Choice]
    controls: list[Comparisons]  # gold rationales against each control, unless `by` is given
    has_own_metrics: bool = False  # which the user named, and who then wants nothing else shown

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
        unasked = by is baseline is None
        design = Design.by_default(run, axis) if unasked else Design.of(run, axis, baseline)
        compare = partial(Comparisons.of, summary, reader, metrics=metrics or main_metrics(summary))
        over_lambda = axis == LAMBDA or (run.searches and LAMBDA in design.varied)
        chosen = list(choose_lambda(summary, reader)) if over_lambda else []
        controls = () if by or axis == ORACLE else Design.gold_against_controls(run)
        groups = design.only(only or {}).groups
        chosen = [c for c in chosen if any(c.group.others == g.others for g in groups)]
        # The chosen λ is never left out, or one that was picked on test would answer the question.
        picked = [each.group.own(each.chosen) for each in chosen]
        only = {k: [*v, *(e[k] for e in picked if k in e)] for k, v in (only or {}).items()}
        design, *others = (each.only(only) for each in (design, *controls))
        if only and not any(group.candidates for group in design.groups):
            raise InputError(f"--only leaves no value of {axis} to compare with the baseline")
        against_controls = [compare(each) for each in others if each.groups]
        return cls(compare(design), chosen, against_controls, bool(metrics))

    @property
    def everything(self) -> list[Comparisons]:
        return [self.comparisons, *self.controls]

    def tables(self) -> Iterator[Table]:
        yield from (table for each in self.everything for table in Verdicts(each).tables())
        if self.choices and not self.has_own_metrics:
            summary = self.comparisons.summary
            yield choice_table(self.choices, summary, Labels(summary.run))

    def sentences(self) -> Iterator[str]:
        """Yield every verdict, and end with the question's."""
        asked = self.on_the_question()
        explored = Verdicts(self.comparisons).sentences()
        yield from (f"Explored: {each}" if asked else each for each in explored)
        yield from self.on_controls()
        yield from () if self.has_own_metrics else self.on_choices()
        yield from asked

    def limits(self) -> list[str]:
        """Return what limits every verdict, and so stands beside each of them."""
        labels = Labels(self.comparisons.summary.run)
        limits = list(labels.limits)
        for edge in ("largest", "smallest"):
            if at := [each.group for each in self.choices if each.edge == edge]:
                where = f" in {len(at)} cells" if len(at) > 1 else labels.within(at[0])
                limits.append(
                    f"The chosen λ is the {edge} that was tried{where}, "
                    "so a better one may lie beyond it."
                )
        return limits

    def caveats(self) -> Iterator[str]:
        yield from self.limits()
        yield from Verdicts(self.comparisons).caveats()

    def on_choices(self) -> Iterator[str]:
        labels = Labels(self.comparisons.summary.run)
        return (choice_sentence(choice, labels) for choice in self.choices)

    def on_controls(self) -> Iterator[str]:
        return (sentence for each in self.controls for sentence in Verdicts(each).sentences())

    def on_the_question(self) -> list[str]:
        """Return the question and its answers. Where dev chose a λ, only that λ answers it."""
        verdicts = Verdicts(self.comparisons)
        if not (
            answers := list(filter(None, (verdicts.answer(cell) for _, cell in self.leading())))
        ):
            return []
        return [question_in_words(self.comparisons.summary.run), *answers]

    def in_brief(self) -> Iterator[str]:
        """Yield each chosen λ, then the verdicts of those or, with no λ, of every setting."""
        yield from self.on_choices()
        yield from self.on_the_question()
        yield from self.explored()

    def explored(self) -> Iterator[str]:
        """Yield the leading settings' verdicts that the question, if there is one, leaves out."""
        verdicts, asked = Verdicts(self.comparisons), self.on_the_question()
        sentences = filter(None, (verdicts.sentence(cell) for _, cell in self.leading()))
        yield from (f"Explored: {each}" if asked else each for each in sentences)
        yield from self.on_controls()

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


def choice_sentence(choice: Choice, labels: Labels) -> str:
    group = choice.group
    chosen = labels.setting(group.own(choice.chosen))
    opening = f"Chosen on dev{'' if choice.is_final else ' so far'}{labels.within(group)}: {chosen}"
    if not choice.on_rationales:
        return (
            f"{opening}, on F1 alone, as no rationales were held out. To choose on them, "
            "set data.rationale_holdout."
        )
    opening += ", for the lowest held-out rationale loss"
    if group.baseline and any(each.verdict != Verdict.TOO_FEW for each in choice.on_f1):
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


def choice_table(choices: Sequence[Choice], summary: Summary, labels: Labels) -> Table:
    losses = list(dict.fromkeys(each.criterion for each in choices if each.on_rationales))
    dev_f1 = Metric.of(summary.run, DEV_F1)
    metrics = [dev_f1, *losses]
    formats = {metric: format_for(summary, [metric]) for metric in metrics}
    blocks = []
    for choice in choices:
        rows = []
        for cell in choice.group.cells:
            chosen, f1 = cell is choice.chosen, summary.values(cell, dev_f1.name)
            verdict = choice.verdict(cell) or Verdict.UNCLEAR
            marks = {dev_f1: marks_of(summary, cell, MARKS.get(verdict, ""))}
            row = labels.entries(choice.group.others | choice.group.own(cell))
            row.append(Entry.seeds(len(f1), cell.seeds))
            for each, fmt in formats.items():
                row.append(fmt.spread(summary.values(cell, each.name), marks.get(each, ""), chosen))
            rows.append([*row, Entry("chosen" * chosen, {"": chosen}, strong=True)])
        blocks.append(rows)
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
