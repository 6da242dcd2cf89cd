"""Live progress, read from the workspace: bars on a terminal, and plain lines in a log."""

import threading
import time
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
    """Poll the started trials from a background thread, and show how far they have got."""

    def __init__(self, console: Console, workspace: Workspace, estimate: Estimate) -> None:
        self._console = console
        self._workspace = workspace
        self._estimate = estimate
        self._majority = Majority(workspace)
        self._specs: dict[str, TrialSpec] = {}  # by trial key, like the dictionaries below
        self._states: dict[str, TrialState] = {}
        self._total: dict[str, float] = {}  # the estimated work of each trial
        self._left: dict[str, float] = {}  # the work left in each trial that has not ended
        self._upcoming: list[float] = []  # the work of trials that a search has yet to choose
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

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        self._poll()
        self._live.stop()

    def follow(self, plan: Plan) -> None:
        """Track the plan's pending trials, and note those that its search has stopped."""
        cost = self._estimate.cost
        with self._lock:
            for state in plan.pending:
                known = self._states.get(key := state.trial.key)
                # A search may ask for more epochs or analyses of a trial that it has tried.
                more = known and known.trial.entry.analyses != state.trial.entry.analyses
                if not known or more or known.status == Status.STOPPED:
                    self._states[key] = state.trial.state() if state.errors else state
                    self._specs[key] = plan.specs[key]
                    self._total[key] = self._left[key] = self._work_left(state)
            for entry in plan.run.trials:
                if entry.stopped_after and entry.key in self._active:
                    self._active[entry.key] = self._workspace.trial(entry)
            self._upcoming = [cost(plan.specs[like], work) for like, work in plan.expected]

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
        try:  # read without the lock, so that Tune's loop never waits for the storage
            states = self._workspace.states(active)
            self._workspace.require_present()
        except OSError:  # the storage is unreachable, and the trials are waiting for it
            states = []
        with self._lock:
            now = time.monotonic()
            elapsed, self._polled = now - self._polled, now
            for state in states:
                if self._active.get(state.trial.key) == state.trial:
                    self._update(state, elapsed)
            if self._work_done > 0 and self._slot_seconds >= 3:
                work = makespan([*self._left.values(), *self._upcoming], self._estimate.slots.count)
                self._seconds_left = work * self._slot_seconds / self._work_done

    def _update(self, state: TrialState, elapsed: float) -> None:
        key = state.trial.key
        before, self._states[key] = self._states[key], state
        left = self._work_left(state)
        # Leave start-up and early stopping out of the measured rate.
        if left < self._total[key] and state.status != Status.STOPPED:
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
        for fallback in (each for task in state.tasks.values() for each in task.fallbacks):
            if fallback not in self._fallbacks_said:
                self._fallbacks_said.add(fallback)
                self._console.print(Text(fallback, "yellow"))
        if len(state.history) > len(before.history) and not self._console.is_terminal:
            epoch = state.history[-1]
            dev = next((k, v) for k, v in epoch["metrics"].items() if k.startswith("dev."))
            self._say(Text(f"epoch {epoch['number']:<2} {name}: {_figure(*dev)}"))
        for task in state.errors.keys() - before.errors.keys():
            self._console.print(failure(state, task))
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
        done, total = len(self._states) - len(self._left), len(self._states) + len(self._upcoming)
        text = f"{done:,} of {total:,} done"
        if done < total and self._seconds_left is not None:
            text += f", about {duration(self._seconds_left)} left"
        return text

    def _bars(self) -> RenderableType:
        grid = Table.grid(padding=(0, 2))
        by_name = sorted(self._active, key=lambda key: self._states[key].trial.entry.name)
        for key in by_name[:_MOST_BARS]:
            state = self._states[key]
            bar = _bar(self._left[key], self._total[key])
            grid.add_row(Text(state.trial.entry.name), bar, activity(state))
        upcoming = sum(self._upcoming)
        overall = _bar(sum(self._left.values()) + upcoming, sum(self._total.values()) + upcoming)
        grid.add_row(Text("sweep", "bold"), overall, self._overall())
        return Group("", grid)


def _bar(left: float, total: float) -> ProgressBar:
    return ProgressBar(total=total or 1, completed=total - left, width=20)


def _figure(name: str, value: float) -> str:
    return f"{name} {mean_and_sd(Spread(value, None, 1))}"
