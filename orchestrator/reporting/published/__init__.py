"""Tables of the papers' figures and claims beside ours, wherever a sweep covers them."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from statistics import fmean, variance
from typing import NamedTuple

import pyarrow.compute as pc

from orchestrator.comparison.design import Design, values_of
from orchestrator.comparison.metrics import Metric, slice_of
from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.significance import Verdict
from orchestrator.comparison.summary import Summary
from orchestrator.comparison.verdicts import Comparison, against_baseline
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.published.papers import Case, Claim, Paper, PaperTable, papers
from orchestrator.reporting.table import ABSENT, Column, Entry, Footnotes, NumberFormat, Row, Table
from orchestrator.reporting.verdicts import TEST_COLUMNS, comparison_entries
from orchestrator.reporting.wording import SOME_NOT_LEARNT
from orchestrator.workspace.records import Cell
from orchestrator.workspace.tasks import Status
from orchestrator.workspace.trials import TRAINING, TrialState
from workloads.text.words import count_words

_VARIANCE_UNIT = 1e-5
_ROOT_LOSS_FACTOR = 1638.4  # the paper says 16384, but its figures fit this
_VARIANT = "model.variant"
_OUTCOMES = {
    Verdict.BETTER: "supported",
    Verdict.WORSE: "contradicted",
    Verdict.UNCLEAR: "not shown",
    Verdict.TOO_FEW: "too few seeds",
}


class _ClaimTest(NamedTuple):
    number: int  # the claim's number
    data: str
    differences: list[str]  # of our setting from the paper's
    comparison: Comparison


def tables(summary: Summary, reader: TableReader) -> Iterator[Table]:
    for paper in papers():
        yield from _claim_tables(paper, summary, reader)
        yield from filter(None, (_table(paper, each, summary, reader) for each in paper.tables))


def _table(
    paper: Paper, printed: PaperTable, summary: Summary, reader: TableReader
) -> Table | None:
    footnotes, blocks, covered = Footnotes(), [], set()
    for name in printed.rows:
        cases, rows = name.split(", "), []
        case = paper.case(cases)
        if not (trials := _nearest(case, summary)):
            continue
        for title, figures in printed.figures(name).items():
            quantity = printed.columns[title]
            if not (ours := _ours(printed, quantity, figures[-1], trials, reader)):
                continue
            state, metric = summary.states[next(iter(ours[0].trials))], quantity.rstrip("%")
            task = state.task_of(metric) if metric in state.metrics else None
            found = [d for d in case.differences(state, task) if d.startswith(printed.concerns)]
            remarks = [printed.remarks[name]] if name in printed.remarks else []
            if task and summary.not_learnt(ours[0].trials):
                remarks.append(SOME_NOT_LEARNT)
            theirs = [ABSENT] * (len(paper.sources) - len(figures))
            for figure in figures:
                fmt = NumberFormat(digits=len(figure.partition(".")[2]))
                theirs.append(Entry(fmt.number(float(figure)), {"": float(figure)}))
            seeds = Entry(str(len(ours[0].trials)) if task else "")
            row = [Entry(name), Entry(title), *theirs, seeds, *ours]
            rows.append(footnotes.add(row, -2, found, remarks))
        if rows:
            blocks.append(rows)
            covered.update(cases)
    if not blocks or (printed.about and covered.isdisjoint(printed.about)):
        return None
    columns = [
        Column("setting", "Setting", numeric=False),
        Column("measure", "Measure", numeric=False),
        *(Column(source.lower(), source) for source in paper.sources),
        Column("seeds", "Seeds"),
        Column("ours", "Ours"),
        Column("difference", f"Ours − {paper.sources[-1].lower()}"),
    ]
    caption = f"{printed.caption}: Table {printed.number} of {paper.citation}, beside ours."
    if any(row[-3].text for rows in blocks for row in rows) and not printed.variance:
        caption += " Ours is the mean ± SD over seeds."
    name, notes = f"{paper.name} table {printed.number}", footnotes.mark_rows(printed.note)
    return Table(name, caption, columns, blocks, 1, notes).without_empty_columns()


def _nearest(case: Case, summary: Summary) -> list[TrialState]:
    """Return the finished trials of the setting that is closest to the paper's."""
    settings = (
        [state for state in summary.trials(cell) if state.status == Status.FINISHED]
        for cell in summary.run.cells
    )
    covering = (trials for trials in settings if trials and case.covers(trials[0].config))
    return min(covering, key=lambda trials: (case.distance(trials[0]), -len(trials)), default=[])


def _ours(
    printed: PaperTable, name: str, theirs: str, trials: list[TrialState], reader: TableReader
) -> Row | None:
    """Return entries for our figure and for its difference from the published one."""
    each_seed = {s.trial.key: _in_papers_units(s, name, printed.quantity) for s in trials}
    values = {key: value for key, value in each_seed.items() if value is not None}
    is_share = "." in theirs and not (printed.variance or name.endswith("%"))
    fmt = NumberFormat(digits=3 if values and is_share else len(theirs.partition(".")[2]))
    if values and not printed.variance:
        ours, value = fmt.spread(values), sum(values.values()) / len(values)
    elif len(values) > 1:
        value = variance(values.values()) / _VARIANCE_UNIT
        ours = Entry(fmt.number(value), {"": value}, values)
    elif (fact := _statistic(reader, trials[0], name)) is not None:
        ours, value = Entry(fmt.number(fact), {"": fact}, {trials[0].trial.key: fact}), fact
    else:
        return None
    gap = value - float(theirs)
    text = fmt.signed(round(gap, fmt.digits))
    return [ours, Entry(text, {"": gap}, dict.fromkeys(ours.trials))]


def _in_papers_units(state: TrialState, name: str, quantity: str) -> float | None:
    """Return a trial's metric as the paper gives it. A name that ends in % is a percentage."""
    if (value := state.metrics.get(name.rstrip("%"))) is None:
        return None
    if quantity == "root_loss":
        if slice_of(name) is None:  # the paper's unannotated rows add 0 to the mean
            assert state.trial.entry.data
            annotated = state.metrics["rationale_loss.examples"]
            value *= annotated / state.trial.entry.data.sizes["test"]
        return math.sqrt(_ROOT_LOSS_FACTOR * value)
    return 100 * value if name.endswith("%") else value


def _statistic(reader: TableReader, state: TrialState, name: str) -> float | None:
    """Return a statistic of the model or the data, which is the same for every seed."""
    data, vectors = state.trial.entry.data, state.trial.entry.pretrained
    counts = state.results.get(TRAINING, {}).get("parameters")
    if not reader.has_all_data:
        data = vectors = None
    match name.split("."):
        case ["parameters", *parts] if counts:
            return sum(counts.get(part, 0) for part in parts or counts)
        case ["vocabulary"] if vectors:
            with reader.opened(vectors.digest) as file:
                return file.metadata.num_rows
        case ["rows", split] if data:
            return data.sizes[split]
        case ["annotated", split] if data:
            return 100 * len(reader.split(data.digests[split]).annotated) / data.sizes[split]
        case ["topics", split, *tags] if data:
            examples = reader.split(data.digests[split])
            return len({each.topic for each in examples if set(tags) <= set(each.tags)})
        case ["positive", split] if data:
            with reader.opened(data.digests[split]) as file:
                labels = file.read(["label"])["label"]
            return 100 * pc.mean(pc.equal(labels, data.labels[-1])).as_py()
        case ["words", column] if data:
            with reader.opened(data.digests["train"]) as file:
                texts = file.read_row_group(0, [column])[column].to_pylist()
            return fmean(count_words(text or "") for text in texts)
    return None


def _claim_tables(paper: Paper, summary: Summary, reader: TableReader) -> Iterator[Table]:
    """Test a paper's claims about the LSTM variants on our trials."""
    run = summary.run
    if _VARIANT not in run.axes or "vanilla" not in values_of(run, _VARIANT):
        return
    design = Design.of(run, _VARIANT, "vanilla")
    if tests := list(_test_claims(paper, design, summary, reader)):
        yield _claims_overview(paper, tests)
        yield _claims_in_full(paper, tests, summary)


def _test_claims(
    paper: Paper, design: Design, summary: Summary, reader: TableReader
) -> Iterator[_ClaimTest]:
    data_sets = [name for name, case in paper.cases.items() if "data.name" in case.where]

    def case_of(claim: Claim, cell: Cell) -> tuple[str, Case] | None:
        rows = product(claim.data or data_sets, claim.variants)
        cases = ((data, paper.case([data, variant])) for data, variant in rows)
        return next((c for c in cases if c[1].covers(summary.trials(cell)[0].config)), None)

    for (number, claim), group in product(enumerate(paper.claims, 1), design.groups):
        if not any(case_of(claim, cell) for cell in group.candidates):
            continue
        for name, better in claim.expects.items():
            metric = Metric.of(summary.run, name, better)
            for cell, test in against_baseline(summary, reader, group, metric, claim.than):
                if test and test.by_seed and (known := case_of(claim, cell)):
                    data, case = known
                    _, candidate = next(iter(test.by_seed))
                    state = summary.states[candidate]
                    differences = case.differences(state, state.task_of(name))
                    yield _ClaimTest(number, data, differences, test)


def _claims_overview(paper: Paper, tests: list[_ClaimTest]) -> Table:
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
    differs = any(test.differences for test in tests)
    notes = {"": "Our setting differs, as the table of the tests says."} if differs else {}
    return Table(f"{paper.name} table 4", caption, columns, [rows], notes=notes)


def _claims_in_full(paper: Paper, tests: list[_ClaimTest], summary: Summary) -> Table:
    labels, footnotes = Labels(summary.run), Footnotes()
    blocks: dict[int, list[list[Entry]]] = {}
    for number, data, differences, test in tests:
        rest = {key: value for key, value in test.candidate.values.items() if key != "data.name"}
        *figures, verdict, _ = comparison_entries(test, NumberFormat())
        setting, metric = f"{data}, {labels.setting(rest)}", test.metric
        row = [Entry(str(number)), Entry(setting), Entry(metric.title, {"": metric.name}), *figures]
        row.append(replace(verdict, text=_OUTCOMES[test.verdict]))
        remarks = [SOME_NOT_LEARNT] if test.not_learnt else []
        blocks.setdefault(number, []).append(footnotes.add(row, 1, differences, remarks))
    columns = [
        Column("claim", "Claim"),
        Column("setting", "Setting", numeric=False),
        Column("metric", "Metric", numeric=False),
        *TEST_COLUMNS[:-1],
    ]
    caption = (
        "The tests of those claims: differences from Vanilla, by the same rule as the verdicts. "
        "Claim 1 is tested against its margin, and the others against 0."
    )
    notes = footnotes.mark_rows("")
    return Table(f"{paper.name} table 4 tests", caption, columns, list(blocks.values()), 1, notes)
