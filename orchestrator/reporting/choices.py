"""The choice of λ in a sentence, and as a table."""

from collections.abc import Sequence

from orchestrator.comparison.choice import Choice
from orchestrator.comparison.metrics import DEV_F1, Metric
from orchestrator.comparison.summary import Summary
from orchestrator.comparison.verdicts import Verdict
from orchestrator.reporting.caveats import general_notes, marks_of
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.table import Column, Entry, Scale, Table, seeds_done
from orchestrator.reporting.verdicts import MARKS, notes_on_marks, scale_of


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
        change, low, high = map(Scale().signed, (test.difference, *test.interval))
        return f"{opening} Its dev F1 differs by {change} [{low}, {high}]."
    reason = "there are too few seeds" if group.baseline else "there is no baseline"
    return f"{opening}. None could be ruled out by its F1, as {reason}."


def table(choices: Sequence[Choice], summary: Summary, labels: Labels) -> Table:
    losses = list(dict.fromkeys(each.criterion for each in choices if each.on_rationales))
    dev_f1 = Metric.of(summary.run, DEV_F1)
    metrics = [dev_f1, *losses]
    scales = {metric: scale_of(summary, [metric], summary.run.cells) for metric in metrics}
    blocks = []
    for choice in choices:
        rows = []
        for cell in choice.group.cells:
            chosen, f1 = cell is choice.chosen, summary.values(cell, dev_f1.name)
            marks = {dev_f1: MARKS.get(choice.verdict(cell) or Verdict.UNCLEAR, "")}
            marks[dev_f1] = marks_of(summary, cell, marks[dev_f1])
            row = [
                *labels.entries(choice.group.others | choice.group.own(cell)),
                seeds_done(len(f1), len(cell.keys)),
                *(
                    scale.spread(summary.values(cell, each.name), marks.get(each, ""), chosen)
                    for each, scale in scales.items()
                ),
                Entry("chosen" * chosen, {"": chosen}, strong=True),
            ]
            rows.append(row)
        blocks.append(rows)
    group, titles = choices[0].group, {dev_f1: "Dev macro-F1"}
    titles |= {
        each: f"Held-out Ω{f' ({each.method_label})' * (len(losses) > 1)}" for each in losses
    }
    columns = [
        *labels.columns(group.others | group.own(group.cells[0])),
        Column("seeds", "Seeds"),
        *(Column(m.name, f"{titles[m]}{m.arrow}{scale.unit}") for m, scale in scales.items()),
        Column("chosen", "", numeric=False),
    ]
    notes = notes_on_marks([each for choice in choices for each in choice.on_f1], labels)
    notes |= general_notes(
        summary, labels, [c for each in choices for c in each.group.cells], [dev_f1]
    )
    caption = f"Choosing λ{labels.on_the_data} without the test set: mean ± SD over seeds."
    return Table("choice", caption, columns, blocks, len(group.others), notes)
