"""The papers' figures beside ours, wherever a sweep covers one of their cells."""

from collections.abc import Iterator
from statistics import variance

from orchestrator.comparison.evidence import Evidence
from orchestrator.comparison.summary import Summary
from orchestrator.reporting.caveats import SOME_NOT_LEARNT
from orchestrator.reporting.published import claims, quantities
from orchestrator.reporting.published.differences import Footnotes, differences, distance
from orchestrator.reporting.published.papers import Case, Paper, Printed, papers
from orchestrator.reporting.table import ABSENT, Column, Entry, Row, Scale, Table
from orchestrator.workspace.tasks import Status
from orchestrator.workspace.trials import TrialState

_VARIANCE_UNIT = 1e-5


def tables(summary: Summary, evidence: Evidence) -> Iterator[Table]:
    facts = quantities.Facts(evidence)
    for paper in papers():
        yield from claims.tables(paper, summary, evidence)
        yield from filter(None, (_table(paper, each, summary, facts) for each in paper.tables))


def _table(
    paper: Paper, printed: Printed, summary: Summary, facts: quantities.Facts
) -> Table | None:
    footnotes, blocks = Footnotes(), []
    for name in printed.rows:
        case, rows = paper.case(name.split(", ")), []
        if not (trials := _nearest(case, summary)):
            continue
        for title, figures in printed.figures(name).items():
            quantity = printed.columns[title]
            if not (ours := _ours(printed, quantity, figures[-1], trials, facts)):
                continue
            state, metric = summary.states[next(iter(ours[0].trials))], quantity.rstrip("%")
            step = state.step_of(metric) if metric in state.metrics else None
            found = [d for d in differences(case, state, step) if d.startswith(printed.concerns)]
            remarks = [printed.remarks[name]] if name in printed.remarks else []
            remarks += [SOME_NOT_LEARNT] * bool(step and summary.not_learnt(ours[0].trials))
            theirs = [None] * (len(paper.sources) - len(figures)) + [*figures]
            seeds = Entry(str(len(ours[0].trials)) if step else "")
            row = [Entry(name), Entry(title), *map(_as_printed, theirs), seeds, *ours]
            rows.append(footnotes.add(row, -2, found, remarks))
        blocks += [rows] if rows else []
    covered = {case for rows in blocks for case in rows[0][0].text.split(", ")}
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
    """The scored trials of the setting that is most like the paper's."""
    settings = (
        [state for state in summary.trials(cell) if state.status == Status.FINISHED]
        for cell in summary.run.cells
    )
    covering = (trials for trials in settings if trials and case.covers(trials[0].config))
    return min(covering, key=lambda trials: (distance(case, trials[0]), -len(trials)), default=[])


def _ours(
    printed: Printed, name: str, theirs: str, trials: list[TrialState], facts: quantities.Facts
) -> Row | None:
    """Our figure, and its difference from theirs."""
    each_seed = {s.trial.key: quantities.metric(s, name, printed.quantity) for s in trials}
    values = {key: value for key, value in each_seed.items() if value is not None}
    is_share = "." in theirs and not (printed.variance or name.endswith("%"))
    scale = Scale(digits=3 if values and is_share else len(theirs.partition(".")[2]))
    if values and not printed.variance:
        ours, value = scale.spread(values), sum(values.values()) / len(values)
    elif len(values) > 1:
        value = variance(values.values()) / _VARIANCE_UNIT
        ours = Entry(scale.number(value), {"": value}, values)
    elif (fact := facts.of(trials[0], name)) is not None:
        ours, value = Entry(scale.number(fact), {"": fact}, {trials[0].trial.key: fact}), fact
    else:
        return None
    gap = value - float(theirs)
    return [
        ours,
        Entry(scale.signed(round(gap, scale.digits)), {"": gap}, dict.fromkeys(ours.trials)),
    ]


def _as_printed(figure: str | None) -> Entry:
    if figure is None:
        return Entry(ABSENT, {})
    scale = Scale(digits=len(figure.partition(".")[2]))
    return Entry(scale.number(float(figure)), {"": float(figure)})
