"""Live progress, read from the workspace: bars on a terminal, and plain lines in a log."""

import threading
import time
from types import TracebackType
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from orchestrator.cli.display.summaries import failure
from orchestrator.comparison.summary import Majority, Spread, has_learnt
from orchestrator.planning.estimate import Estimate, makespan
from orchestrator.planning.plan import Plan
from orchestrator.reporting.wording import activity, duration, mean_and_sd
from orchestrator.worker.tasks import TrialTask
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SCORES
from orchestrator.workspace.tasks import Status
from orchestrator.workspace.trials import Trial, TrialState
from workloads.training.spec import TrialSpec

_SECONDS_BETWEEN_LINES = 60
_MOST_BARS = 12


class Progress:
    """Watches the trials that it is told have started, from a thread of its own."""

    def __init__(self, console: Console, workspace: Workspace, estimate: Estimate) -> None:
        self._console = console
        self._workspace = workspace
        self._estimate = estimate
        self._majority = Majority(workspace)
        self._specs: dict[str, TrialSpec] = {}  # of a pass
        self._states: dict[str, TrialState] = {}
        self._at_first: dict[str, float] = {}
        self._left: dict[str, float] = {}  # of the trials that have not ended
        self._foreseen: list[float] = []
        self._active: dict[str, Trial] = {}
        self._fallbacks_said: set[str] = set()
        self._seconds_left: float | None = None
        self._lock = threading.Lock()
        self._work_done = self._slot_seconds = 0.0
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

    def follow(self, plan: Plan) -> None:
        """Take in the plan's pending trials, and those that its search has stopped."""
        cost = self._estimate.cost
        with self._lock:
            for state in plan.pending:
                known = self._states.get(key := state.trial.key)
                if not known or _is_confirmed_now(known, state):
                    self._states[key] = state.trial.state() if state.errors else state
                    self._specs[key] = plan.specs[key]
                    self._at_first[key] = self._left[key] = self._work_left(state)
            for entry in plan.run.trials:
                if entry.stopped_after and entry.key in self._active:
                    self._active[entry.key] = self._workspace.trial(entry)
            self._foreseen = [cost(plan.specs[like], work) for like, work in plan.foreseen]

    def started(self, task: TrialTask) -> None:
        with self._lock:
            if task.trial.key in self._left:
                self._active[task.trial.key] = task.trial

    def _watch(self) -> None:
        while not self._stopping.wait(self._workspace.root.poll_seconds):
            self._poll()
            with self._lock:
                if self._active and self._console.is_terminal:
                    self._live.update(self._bars(), refresh=True)
                elif self._active and time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
                    self._say(Text("working"))

    def _poll(self) -> None:
        with self._lock:
            active = list(self._active.values())
        try:  # Tune's loop takes the lock too, and must not wait for the storage
            states = self._workspace.states(active)
            self._workspace.require_present()
        except OSError:  # it is away, and the trials are waiting for it
            states = []
        with self._lock:
            now = time.monotonic()
            elapsed, self._polled = now - self._polled, now
            for state in states:
                if self._active.get(state.trial.key) == state.trial:
                    self._note(state, elapsed)
            if self._work_done > 0 and self._slot_seconds >= 3:
                work = makespan([*self._left.values(), *self._foreseen], self._estimate.slots.count)
                self._seconds_left = work * self._slot_seconds / self._work_done

    def _note(self, state: TrialState, elapsed: float) -> None:
        key = state.trial.key
        before, self._states[key] = self._states[key], state
        left = self._work_left(state)
        # Neither start-up nor a stop says anything about the rate.
        if left < self._at_first[key] and state.status != Status.STOPPED:
            self._slot_seconds += elapsed
            self._work_done += self._work_left(before) - left
        if state.ended:
            del self._active[key], self._left[key]
            self._states[key] = state.outline()
        else:
            self._left[key] = left
        self._announce(before, state)

    def _work_left(self, state: TrialState) -> float:
        return self._estimate.cost(self._specs[state.trial.key], state.work_left)

    def _announce(self, before: TrialState, state: TrialState) -> None:
        name = state.trial.entry.name
        for fallback in (each for step in state.steps.values() for each in step.fallbacks):
            if fallback not in self._fallbacks_said:
                self._fallbacks_said.add(fallback)
                self._console.print(Text(fallback, "yellow"))
        if len(state.history) > len(before.history) and not self._console.is_terminal:
            epoch = state.history[-1]
            dev = next((k, v) for k, v in epoch["metrics"].items() if k.startswith("dev."))
            self._say(Text(f"epoch {epoch['number']:<2} {name}: {_figure(*dev)}"))
        for step in state.errors.keys() - before.errors.keys():
            self._console.print(failure(state, step))
        if state.status == Status.STOPPED:
            self._say(Text(f"stopped  {name}, after epoch {state.trial.entry.stopped_after}"))
        elif state.complete and not before.complete:
            metrics = state.results[SCORES]["headline"][:2]
            figures = ", ".join(_figure(metric, state.metrics[metric]) for metric in metrics)
            if has_learnt(state, self._majority.scores(state)) is False:
                figures += "; not learnt"
            self._say(Text.assemble(("finished", "green"), f" {name}: {figures}"))

    def _say(self, line: Text) -> None:
        if not self._console.is_terminal:
            line.append(f" [{self._overall()}]")
        self._console.print(line)
        self._last_line = time.monotonic()

    def _overall(self) -> str:
        done, total = len(self._states) - len(self._left), len(self._states) + len(self._foreseen)
        text = f"{done:,} of {total:,} done"
        if done < total and self._seconds_left is not None:
            text += f", about {duration(self._seconds_left)} left"
        return text

    def _bars(self) -> RenderableType:
        grid = Table.grid(padding=(0, 2))
        for key in sorted(self._active, key=lambda key: self._states[key].trial.entry.name)[
            :_MOST_BARS
        ]:
            state = self._states[key]
            bar = _bar(self._left[key], self._at_first[key])
            grid.add_row(Text(state.trial.entry.name), bar, activity(state))
        foreseen = sum(self._foreseen)
        overall = _bar(sum(self._left.values()) + foreseen, sum(self._at_first.values()) + foreseen)
        grid.add_row(Text("sweep", "bold"), overall, self._overall())
        return Group("", grid)


def _is_confirmed_now(known: TrialState, state: TrialState) -> bool:
    """Whether a search wants more of a trial that it has already tried."""
    more = known.trial.entry.analyses != state.trial.entry.analyses
    return more or known.status == Status.STOPPED


def _bar(left: float, total: float) -> ProgressBar:
    return ProgressBar(total=total or 1, completed=total - left, width=20)


def _figure(name: str, value: float) -> str:
    return f"{name} {mean_and_sd(Spread(value, None, 1))}"
