"""Show a sweep's results, and a workspace's disk usage, as tables in the terminal."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

from rich import box
from rich.console import Console, ConsoleOptions, JustifyMethod, RenderableType, RenderResult
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from orchestrator.comparison.metrics import Metric
from orchestrator.comparison.summary import Summary
from orchestrator.reporting.table import Entry
from orchestrator.reporting.table import Table as AnyTable
from orchestrator.reporting.wording import (
    activity,
    counted,
    mean_and_sd,
    more_digits,
    on_learning,
    tally,
)
from orchestrator.workspace.gc import Cleanup, Usage
from orchestrator.workspace.records import SearchRecord
from orchestrator.workspace.tasks import Status
from orchestrator.workspace.trials import TrialState

_MOST_LISTED = 20
_MOST_COLUMNS = 5
_MOST_DRAWS = 12


def new_table(*headers: str, title: str | None = None) -> Table:
    table = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD)
    table.show_edge = table.pad_edge = False
    for header in headers:
        table.add_column(header, overflow="fold")
    return table


def for_the_terminal(table: AnyTable) -> Table:
    """Convert a report's table, heading each setting by the key that commands accept."""
    shown = new_table(title=table.caption)
    for place, column in enumerate(table.columns):
        header = column.name if "." in column.name and not column.numeric else column.title
        header = f"{column.heading}\n{header}" if column.heading else header
        justify: JustifyMethod = "right" if column.numeric else "left"
        width = max(len(row[place].text + row[place].marks) for row in table.rows)
        least = width if column.numeric else None  # a long heading wraps, but a figure does not
        shown.add_column(Text(header), justify=justify, min_width=least, overflow="fold")
    for block in table.shown_blocks():
        for row in block:
            shown.add_row(*(Text(e.text + e.marks, "bold" if e.strong else "") for e in row))
        shown.add_section()
    return shown


def report(summary: Summary) -> Iterator[RenderableType]:
    """Yield the results, then the unfinished trials and the caveats."""
    for search in summary.run.searches:
        yield from ("", _search(search))
    if summary.run.cells:
        for analysis, metrics in summary.headlines().items():
            for title, own in _by_table(analysis, metrics).items():
                yield _Results(summary, title, own)
    yield ""
    yield Text.assemble((summary.run.title, "bold"), f", {tally(summary)}")
    yield from _unfinished(summary)
    yield from (Text(note, "yellow") for note in (*summary.run.notes, *on_learning(summary)))


def trials(summary: Summary) -> Table:
    table = new_table("key", "trial", "status", "dev.macro_f1")
    for key, state in summary.states.items():
        score = state.metrics.get("dev.macro_f1")
        name = Text(state.trial.entry.name)
        status = "not learnt" if summary.learnt(key) is False else state.status
        table.add_row(key, name, status, "" if score is None else f"{score:.3f}")
    return table


def _search(search: SearchRecord) -> Table:
    """Tabulate the best points that have ended, with those that were stopped early last."""
    ended = [draw for draw in search.draws if draw.curve]
    cell = "".join(f", {axis}={value}" for axis, value in search.cell.items())
    title = f"search on one seed{cell}: {len(ended):,} of {search.planned:,} points"
    keys = search.draws[0].point if search.draws else ()
    table = new_table(*keys, "epochs", search.metric, "", title=title)
    table.min_width = len(title)
    for draw in sorted(ended, key=lambda each: (each.stopped, -each.curve[-1]))[:_MOST_DRAWS]:
        outcome = "stopped" if draw.stopped else ""
        if draw.point in search.confirmed:
            outcome = "confirmed"
        figures = str(len(draw.curve)), f"{draw.curve[-1]:.3f}"
        table.add_row(*map(str, draw.point.values()), *figures, outcome)
    return table


def _by_table(analysis: str, metrics: list[str]) -> dict[str, list[str]]:
    """Give the metrics one table or, if there are many, one for each measure."""
    by_title = defaultdict(list)
    for name in metrics:
        measure = name.rpartition(".")[0] or name
        by_title[analysis if len(metrics) <= _MOST_COLUMNS else measure].append(name)
    return by_title


@dataclass(frozen=True)
class _Results:
    """A table of metrics, continued in another below if the terminal is too narrow for it."""

    summary: Summary
    title: str
    metrics: list[str]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        table = _results(self.summary, self.title, self.metrics)
        width = console.measure(table, options=options.update_width(sys.maxsize)).maximum
        if width <= options.max_width or len(self.metrics) == 1:
            yield from ("", table)
        else:
            half = (len(self.metrics) + 1) // 2
            yield replace(self, metrics=self.metrics[:half])
            yield replace(self, metrics=self.metrics[half:])


def _results(summary: Summary, title: str, metrics: list[str]) -> Table:
    """Tabulate the metrics as mean ± SD over each setting's seeds."""
    columns = [[summary.spread(cell, name) for cell in summary.run.cells] for name in metrics]
    has_sd = any(spread and spread.sd is not None for spread in chain(*columns))
    table = new_table(*summary.run.axes, "seeds", title=f"{title}, mean ± SD" if has_sd else title)
    for name in metrics:
        metric = Metric.of(summary.run, name)
        if name.startswith(f"{title.replace('-', '_')}."):
            name = name[len(title) :]
        elif len(name) >= 20:  # break before the last part, to keep the column narrow
            name = "\n.".join(name.rsplit(".", 1))
        table.add_column(name if metric.is_control else name + metric.arrow, overflow="fold")
    more = [more_digits((e for e in each if e and abs(e.mean) >= 0.01), 1e-3) for each in columns]
    for cell, *spreads in zip(summary.run.cells, *columns, strict=True):
        done = max((spread.n for spread in spreads if spread), default=0)
        seeds = Entry.seeds(done, cell.seeds).text
        if count := len(summary.not_learnt(cell.keys)):
            seeds += f" ({count} not learnt)"
        table.add_row(*map(str, cell.values.values()), seeds, *map(mean_and_sd, spreads, more))
    _add_majority_rows(table, summary, metrics)
    return table


def _add_majority_rows(table: Table, summary: Summary, metrics: list[str]) -> None:
    """Add the majority baseline: a row for each data set, under the settings that select it."""
    by_scores = defaultdict(list)
    for cell in summary.run.cells:
        scores = tuple(summary.majority_of(cell, metric) for metric in metrics)
        if any(scores):
            by_scores[scores].append(cell.values)
    for scores, (first, *rest) in by_scores.items():
        shared = {axis for axis in first if all(each[axis] == first[axis] for each in rest)}
        selecting = shared if len(by_scores) > 1 else set()
        setting = (str(value) if axis in selecting else "" for axis, value in first.items())
        figures = (f"{score:.3f}" if score else "" for score in scores)
        table.add_row(*setting, "majority", *figures, style="dim")


def _unfinished(summary: Summary) -> Iterator[Text]:
    """List the trials that are running, were interrupted or have failed."""
    lines: list[Text] = []
    for state in summary.states.values():
        lines.extend(failure(state, task) for task in state.errors)
        if state.running:
            lines.append(Text(f"running  {state.trial.entry.name}: {activity(state)}"))
        elif state.history and state.status == Status.PLANNED and not state.trained:
            saved = state.resumes_after
            plan = "start again" if saved is None else f"resume after {counted(saved, 'epoch')}"
            lines.append(Text(f"waiting  {state.trial.entry.name}: to {plan}"))
    yield from lines[:_MOST_LISTED]
    if len(lines) > _MOST_LISTED:
        yield Text(f"… and {len(lines) - _MOST_LISTED:,} more, which --json lists")


def failure(state: TrialState, task: str) -> Text:
    trial = state.trial
    return Text.assemble(
        ("failed", "bold red"),
        f"   {trial.entry.name}, in {task}: {state.errors[task]}\n",
        f"         log: {trial.tasks[task].log}",
    )


def usage_tables(usage: Usage) -> Iterator[Table]:
    by_sweep = new_table("sweep", "trials", "weights", "checkpoints", "results")
    for name, sizes in usage.sweeps.items():
        trials, *parts = sizes.values()
        by_sweep.add_row(name, f"{trials:,}", *map(decimal, parts))
    yield by_sweep
    whole = new_table("in all", decimal(sum(usage.workspace.values())))
    for name, size in sorted(usage.workspace.items(), key=lambda each: -each[1]):
        whole.add_row(name, decimal(size))
    yield whole


def outcome(cleanup: Cleanup, *, dry_run: bool) -> str:
    words = {
        "busy": "in use now",
        "shared": f"also in {', '.join(sorted(cleanup.shared_with))}",
        "unanalysed": "needed by an analysis that is not done",
    }
    kept = (f"Kept, as {words[why]}: {counted(n, 'trial')}." for why, n in cleanup.kept.items())
    return "\n".join([f"{'Would free' if dry_run else 'Freed'} {decimal(cleanup.bytes)}.", *kept])
