"""Put a sweep's question into words, and say what would settle an undecided comparison."""

from collections.abc import Sequence
from statistics import fmean

from orchestrator.comparison.metrics import Metric
from orchestrator.comparison.significance import MOST_SEEDS_FORECAST
from orchestrator.comparison.summary import Summary
from orchestrator.comparison.verdicts import Outcome
from orchestrator.reporting.table import Entry
from orchestrator.reporting.wording import counted, duration, listed
from orchestrator.workspace.records import Cell, SweepRun


def question_in_words(run: SweepRun) -> str:
    assert run.question
    asked = run.question
    metric = Metric.of(run, asked.metric).across_models
    margin = f" (or is it equivalent, within {asked.margin:g})" if asked.margin else ""
    guards = [
        f"{Metric.of(run, name).across_models.title} by {most:g}"
        for name, most in asked.guard.items()
    ]
    without = f", without hurting {listed(guards)} or more" if guards else ""
    return f"Does {asked.by} change {metric.title}{margin}{without}?"


def when_asked(run: SweepRun) -> str:
    assert run.question
    asked = run.question
    order = "before any of these results" if asked.in_advance else "after some of its results"
    sentence = f"It was recorded on {asked.stated:%Y-%m-%d at %H:%M} UTC, {order}."
    if asked.tried_before:
        sentence += (
            f" Earlier runs of this sweep tried {counted(asked.tried_before, 'other candidate')}, "
            "with other code or settings, and the verdicts are not corrected for that."
        )
    return sentence


def advice(test: Outcome, summary: Summary, cells: Sequence[Cell]) -> str | None:
    """Say what would settle a test of these settings, or return None if it is decided."""
    if not test.needs:
        return None
    seeds, examples = test.needs
    if not seeds and (test.none_learnt or not test.test):
        return "more seeds cannot settle this while the trials do not learn"
    no_margin = ""
    if len(cells) == 2 and test.rule.margin is None:  # a question cannot be about two methods
        no_margin = "; a question with a margin could call the two equivalent"
    if seeds == MOST_SEEDS_FORECAST:
        return f"a gap as small as this would take over {seeds:,} seeds{no_margin}"
    if seeds:
        more = counted(seeds, "more seed") + _cost(summary, cells, seeds)
        if not test.test:
            return f"it takes {more}"
        if not examples:
            return f"about {more} should settle it{_past_the_limit(test, summary.run)}"
        rows = f"{examples:,} {_rows(test)}"
        return f"about {more} will tell more, though a gap as small as this needs about {rows}"
    assert test.test
    opening = "more seeds cannot settle this: " if test.has_seeds else ""
    if examples:
        return (
            f"{opening}{test.test.examples:,} {_rows(test)} limit it; about {examples:,} would do"
        )
    return f"{opening}any gap is too small to find{no_margin}"


def _past_the_limit(test: Outcome, run: SweepRun) -> str:
    if run.question and len(test.by_seed) == run.question.max_seeds:
        return ", if question.max_seeds is raised"
    return ", though beyond the number that was fixed" if test.rule.one_look else ""


def needs_entry(test: Outcome) -> Entry:
    if not test.needs:
        return Entry("", {})
    seeds, examples = test.needs
    parts = []
    if seeds:
        parts.append(("over " if seeds == MOST_SEEDS_FORECAST else "+") + counted(seeds, "seed"))
    if examples:
        parts.append(f"{examples:,} rows")
    return Entry(", ".join(parts), test.needs._asdict())


def _rows(test: Outcome) -> str:
    annotated = "annotated " if test.metric.kind.about == "rationales" else ""
    return f"{annotated}{test.metric.split or 'test'} rows"


def _cost(summary: Summary, cells: Sequence[Cell], seeds: int) -> str:
    """Return the time of that many more seeds of each setting, one trial after another."""
    each = [[s.seconds for s in summary.trials(cell) if s.complete] for cell in cells]
    if not all(each):
        return ""
    return f" ({duration(seeds * cells[0].folds * sum(map(fmean, each)))} of trials here)"
