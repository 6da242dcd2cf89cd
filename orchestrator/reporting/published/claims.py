"""A paper's claims about the LSTM variants, each put to the test on our trials."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from orchestrator.comparison.design import Design, values_of
from orchestrator.comparison.evidence import Evidence
from orchestrator.comparison.metrics import Metric
from orchestrator.comparison.summary import Summary
from orchestrator.comparison.verdicts import Comparison, Verdict, against_baseline, corrected
from orchestrator.reporting.caveats import SOME_NOT_LEARNT
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.published.differences import Footnotes, differences
from orchestrator.reporting.published.papers import Case, Claim, Paper
from orchestrator.reporting.table import Column, Entry, Scale, Table
from orchestrator.reporting.verdicts import TEST_COLUMNS, entries_of_a_test
from orchestrator.workspace.records import Cell

_VARIANT = "model.variant"
_OUTCOMES = {
    Verdict.BETTER: "supported",
    Verdict.WORSE: "contradicted",
    Verdict.UNCLEAR: "not shown",
    Verdict.TOO_FEW: "too few seeds",
}


class _Test(NamedTuple):
    number: int  # of its claim
    data: str
    case: Case
    comparison: Comparison


def tables(paper: Paper, summary: Summary, evidence: Evidence) -> Iterator[Table]:
    run = summary.run
    if _VARIANT not in run.axes or "vanilla" not in values_of(run, _VARIANT):
        return
    design = Design.of(run, _VARIANT, "vanilla")
    tests = [
        _Test(number, *found)
        for number, claim in enumerate(paper.claims, 1)
        for found in _tests(paper, claim, design, summary, evidence)
    ]
    if tests:
        comparisons = corrected([test.comparison for test in tests])
        tests = [t._replace(comparison=c) for t, c in zip(tests, comparisons, strict=True)]
        in_full = _in_full(paper, tests, summary)
        yield _by_claim(paper, tests, is_as_published=not in_full.notes)
        yield in_full


def _tests(
    paper: Paper, claim: Claim, design: Design, summary: Summary, evidence: Evidence
) -> Iterator[tuple[str, Case, Comparison]]:
    def case_of(cell: Cell) -> tuple[str, Case] | None:
        data = claim.data or [n for n, each in paper.cases.items() if "data.name" in each.where]
        cases = ((name, paper.case([name, each])) for name in data for each in claim.variants)
        return next((c for c in cases if c[1].covers(summary.trials(cell)[0].config)), None)

    for group in design.groups:
        cells = [cell for cell in group.cells if cell is group.baseline or case_of(cell)]
        for name, better in claim.expects.items():
            metric, covered = Metric.of(summary.run, name, better), group._replace(cells=cells)
            for cell, found in against_baseline(summary, evidence, covered, metric, claim.than):
                if found and found.by_seed and (known := case_of(cell)):
                    yield *known, found


def _by_claim(paper: Paper, tests: list[_Test], *, is_as_published: bool) -> Table:
    rows = []
    for number, claim in enumerate(paper.claims, 1):
        own = [test.comparison for test in tests if test.number == number]
        counts = Counter(_OUTCOMES[each.verdict] for each in own)
        words = "; ".join(f"{outcome} in {n} of {len(own)}" for outcome, n in counts.most_common())
        trials = dict.fromkeys(key for each in own for pair in each.by_seed for key in pair[::-1])
        ours = Entry(words.capitalize() or "Not tested", trials=trials)
        rows.append([Entry(str(number)), Entry(claim.text), Entry(claim.rerun), ours])
    columns = [
        Column("number", ""),
        Column("claim", "Claim, against Vanilla", numeric=False, prose=True),
        Column("rerun", "Held in the rerun", numeric=False),
        Column("ours", "Our tests", numeric=False, prose=True),
    ]
    caption = f"The claims in Table 4 of {paper.citation}, put to the test."
    notes = {} if is_as_published else {"": "Our setting differs, as the table of the tests says."}
    return Table(f"{paper.name} table 4", caption, columns, [rows], notes=notes)


def _in_full(paper: Paper, tests: list[_Test], summary: Summary) -> Table:
    labels, footnotes = Labels(summary.run), Footnotes()
    blocks: dict[int, list[list[Entry]]] = {}
    for number, data, case, test in tests:
        state = summary.states[next(iter(test.by_seed))[1]]
        rest = {key: value for key, value in test.candidate.values.items() if key != "data.name"}
        *figures, verdict = entries_of_a_test(test, Scale())
        setting, metric = f"{data}, {labels.setting(rest)}", test.metric
        row = [Entry(str(number)), Entry(setting), Entry(metric.title, {"": metric.name}), *figures]
        row.append(replace(verdict, text=_OUTCOMES[test.verdict]))
        found = differences(case, state, state.step_of(metric.name))
        remarks = [SOME_NOT_LEARNT] * bool(test.not_learnt)
        blocks.setdefault(number, []).append(footnotes.add(row, 1, found, remarks))
    columns = [
        Column("claim", "Claim"),
        Column("setting", "Setting", numeric=False),
        Column("metric", "Metric", numeric=False),
        *TEST_COLUMNS,
    ]
    caption = (
        "The tests of those claims: differences from Vanilla, with p Holm-corrected over the "
        "whole table, which is stricter than the verdicts' correction for one metric. Claim 1 is "
        "tested against its margin, and the others against 0."
    )
    notes = footnotes.mark_rows("")
    return Table(f"{paper.name} table 4 tests", caption, columns, list(blocks.values()), 1, notes)
