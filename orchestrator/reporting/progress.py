"""Live progress, read from the workspace: bars on a terminal, and plain lines in a log."""

import threading
import time
from collections.abc import Sequence
from types import TracebackType
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from orchestrator.forecast import makespan
from orchestrator.reporting.summary import Spread
from orchestrator.reporting.tables import failure
from orchestrator.reporting.wording import activity, duration, mean_and_sd
from orchestrator.workspace.records import SCORES
from orchestrator.workspace.trials import TrialState

_POLL_SECONDS = 0.5
_SECONDS_BETWEEN_LINES = 60
_MOST_BARS = 12


class Progress:
    """Watches the trials that it is told have started, from a thread of its own."""

    def __init__(self, console: Console, pending: Sequence[TrialState], seats: int) -> None:
        self._console = console
        self._seats = seats
        self._states = {state.trial.key: state for state in pending}
        self._at_first = {key: state.passes_left for key, state in self._states.items()}
        self._left = dict(self._at_first)  # of the trials that have not ended
        self._active: set[str] = set()
        self._passes_done = self._seat_seconds = 0.0
        self._polled = self._last_line = time.monotonic()
        self._live = Live(
            "Starting Ray…",
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start(refresh=True)
        self._thread.start()
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self._stopping.set()
        self._thread.join()
        self._poll()
        self._live.stop()

    def started(self, key: str) -> None:
        self._active.add(key)

    def _watch(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            self._poll()
            if not self._active:
                continue
            if self._console.is_terminal:
                self._live.update(self._bars(), refresh=True)
            elif time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
                self._say(Text("working"))

    def _poll(self) -> None:
        now = time.monotonic()
        elapsed, self._polled = now - self._polled, now
        for key in list(self._active):
            before = self._states[key]
            self._states[key] = state = before.trial.state()
            if state.passes_left < self._at_first[key]:  # start-up says nothing about the rate
                self._seat_seconds += elapsed
                self._passes_done += before.passes_left - state.passes_left
            if state.ended:
                self._active.discard(key)
                self._left.pop(key, None)
            else:
                self._left[key] = state.passes_left
            self._announce(before, state)

    def _announce(self, before: TrialState, state: TrialState) -> None:
        name = state.trial.entry.name
        if len(state.history) > len(before.history) and not self._console.is_terminal:
            epoch = state.history[-1]
            dev = next((k, v) for k, v in epoch["metrics"].items() if k.startswith("dev."))
            self._say(Text(f"epoch {epoch['number']:<2} {name}: {_figure(*dev)}"))
        for step in state.errors.keys() - before.errors.keys():
            self._console.print(failure(state, step))
        if state.complete and not before.complete:
            metrics = state.results[SCORES]["headline"][:2]
            figures = ", ".join(_figure(metric, state.metrics[metric]) for metric in metrics)
            self._say(Text.assemble(("finished", "green"), f" {name}: {figures}"))

    def _say(self, line: Text) -> None:
        if not self._console.is_terminal:
            line.append(f" [{self._overall()}]")
        self._console.print(line)
        self._last_line = time.monotonic()

    def _overall(self) -> str:
        total = len(self._states)
        text = f"{total - len(self._left):,} of {total:,} done"
        if self._left and self._passes_done > 0 and self._seat_seconds >= 3:
            passes = makespan(list(self._left.values()), self._seats)
            text += f", about {duration(passes * self._seat_seconds / self._passes_done)} left"
        return text

    def _bars(self) -> RenderableType:
        grid = Table.grid(padding=(0, 2))
        for key in sorted(self._active, key=lambda key: self._states[key].trial.entry.name)[
            :_MOST_BARS
        ]:
            state = self._states[key]
            bar = _bar(state.passes_left, self._at_first[key])
            grid.add_row(Text(state.trial.entry.name), bar, activity(state))
        overall = _bar(sum(self._left.values()), sum(self._at_first.values()))
        grid.add_row(Text("sweep", "bold"), overall, self._overall())
        return Group("", grid)


def _bar(left: float, total: float) -> ProgressBar:
    return ProgressBar(total=total or 1, completed=total - left, width=20)


def _figure(name: str, value: float) -> str:
    return f"{name} {mean_and_sd(Spread(value, None, 1))}"
