"""Describe the choice of λ in a sentence and in a table."""

from collections.abc import Sequence

from orchestrator.comparison.choice import Choice
from orchestrator.comparison.metrics import DEV_F1, Metric
from orchestrator.comparison.summary import Summary
from orchestrator.comparison.verdicts import Verdict
from orchestrator.reporting.caveats import general_notes, marks_of
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.table import Column, Entry, NumberFormat, Table, seeds_done
from orchestrator.reporting.verdicts import MARKS, format_for, notes_on_marks


def sentence(choice: Choice, labels: Labels) -> str:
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


def table(choices: Sequence[Choice], summary: Summary, labels: Labels) -> Table:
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
            row = [
                *labels.entries(choice.group.others | choice.group.own(cell)),
                seeds_done(len(f1), len(cell.keys)),
                *(
                    fmt.spread(summary.values(cell, each.name), marks.get(each, ""), chosen)
                    for each, fmt in formats.items()
                ),
                Entry("chosen" * chosen, {"": chosen}, strong=True),
            ]
            rows.append(row)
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
    notes |= general_notes(summary, labels, cells, [dev_f1])
    caption = f"Choosing λ{labels.on_the_data} without the test set: mean ± SD over seeds."
    return Table("choice", caption, columns, blocks, len(group.others), notes)
