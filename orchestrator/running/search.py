"""The search in one cell of the grid.

Draw n starts once all up to n − `search.parallel` have ended, and Optuna and ASHA are told of those
alone. So neither the order in which trials happen to finish, nor an interruption, changes a search.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from pydantic import TypeAdapter, ValidationError

from orchestrator.comparison.summary import Majority, has_learnt
from orchestrator.keys import key_of
from orchestrator.planning.estimate import Estimate
from orchestrator.planning.plan import Foreseen, Plan, Planner
from orchestrator.storage import Location
from orchestrator.sweeps.layers import Config
from orchestrator.sweeps.search import Search
from orchestrator.worker.tasks import Queue, Rivals, TrialTask
from orchestrator.workspace.outages import patiently
from orchestrator.workspace.records import Draw, SearchRecord, TrialEntry
from orchestrator.workspace.trials import Work
from workloads.errors import InputError
from workloads.training.spec import TrialSpec

_JOURNAL = TypeAdapter(list[Draw])


class CellSearch:
    def __init__(self, planner: Planner, search: Search, configs: Sequence[Config]) -> None:
        self.failed: set[str] = set()  # keys; the next command tries them again
        self._planner, self._search, self._configs = planner, search, configs
        self._settings = settings = search.settings
        self._majority = Majority(planner.workspace)
        specs = search.extremes(configs[0])
        extremes = [planner.entry(spec) for spec in specs]  # what would fail there fails now
        self._check_metric(extremes)
        self._typical = extremes[0]
        # How many points are tried or confirmed plays no part, so that a search can be widened.
        identity = {
            "extremes": [entry.key for entry in extremes],
            "ranges": {key: each.identity() for key, each in search.ranges.items()},
            "settings": settings.model_dump(
                exclude_defaults=True, exclude={"trials", "confirm", "baseline"}
            ),
        }
        self._journal = planner.workspace.search_file(key_of(identity))
        self._draws = _read(self._journal)
        if not self._draws and all(former := list(map(planner.former_key, specs))):
            stored = _read(planner.workspace.search_file(key_of(identity | {"extremes": former})))
            self._draws = list(takewhile(self._is_carried_over, stored))
        self._entries: dict[int, TrialEntry] = {}
        self._stopped: dict[int, TrialEntry] = {}
        self._ended = 0  # all draws before this one have

    @property
    def over(self) -> bool:
        return self._first_open() == self._settings.trials

    def startable(self) -> Iterator[int]:
        """The draws that may be running now. Those that need no training are settled on the way."""
        from orchestrator.engine.adaptive import suggest

        number = self._first_open()
        while number < min(self._first_open() + self._settings.parallel, self._settings.trials):
            if number == len(self._draws):
                point = suggest(self._search, number, self._past(number))
                self._entry_at(point)  # one that is refused must not enter the journal
                self._put(number, Draw(point=point))
            if twin := self._twin(number):
                self._put(number, twin.model_copy(update={"point": self._draws[number].point}))
            if not self._has_ended(number):
                yield number
            number += 1

    def rivals(self, number: int) -> Rivals:
        config, settings = self.entry(number).config, self._settings
        return Rivals(
            metric=settings.metric,
            selection=f"dev.{config['train.select_by']}",
            epochs=config["train.epochs"],
            grace_epochs=settings.grace_epochs,
            reduction=settings.reduction,
            curves=tuple(draw.curve for draw in self._past(number)),
        )

    def ended(self, number: int) -> None:
        """Judge by the curve alone: another sweep may have trained the trial further."""
        from orchestrator.engine.adaptive import stopping_epoch

        trial, rivals = self._planner.workspace.trial(self.entry(number)), self.rivals(number)
        curve, point = rivals.curve(trial.folder.history()), self._draws[number].point
        epoch = stopping_epoch(rivals, curve)
        if epoch or trial.state().trained:
            self._put(number, Draw(point=point, curve=curve[:epoch], stopped=bool(epoch)))
        else:
            self.failed.add(trial.key)

    def entry(self, number: int) -> TrialEntry:
        """A search's own trials are scored, but not analysed."""
        if number not in self._entries:
            self._entries[number] = self._entry_at(self._draws[number].point)
        return self._entries[number]

    def entries(self) -> Iterator[TrialEntry]:
        for number, draw in enumerate(self._drawn):
            entry = self.entry(number)
            if draw.stopped and number not in self._stopped:
                trained = self._planner.workspace.trial(entry).folder.training.result()
                epochs = None if trained else len(draw.curve)
                self._stopped[number] = entry.model_copy(update={"stopped_after": epochs})
            yield self._stopped.get(number, entry)

    def finalists(self) -> Iterator[TrialSpec]:
        for point in (*self._search.baselines, *self._best()):
            yield from (TrialSpec.from_config(config | point) for config in self._configs)

    def foreseen(self) -> Iterator[Foreseen]:
        if self.over or not (key := self._typical.key):
            return
        epochs, analyses = self._typical.config["train.epochs"], self._typical.analyses
        scored = Work(epochs, analyses[0].passes)
        yield from [Foreseen(key, scored)] * (self._settings.trials - len(self._drawn))
        whole = Work(epochs, sum(each.passes for each in analyses))
        yield from [Foreseen(key, whole)] * (self._search.confirmed * (len(self._configs) - 1))

    def record(self) -> SearchRecord:
        axes = (axis for axis in self._planner.sweep.axes if axis not in self._search.ranges)
        return SearchRecord(
            cell={axis: self._typical.config.get(axis) for axis in axes},
            metric=self._settings.metric,
            planned=self._settings.trials,
            draws=tuple(self._drawn),
            over=self.over,
            confirmed=tuple(self._best()),
        )

    @property
    def _drawn(self) -> list[Draw]:
        return self._draws[: self._settings.trials]

    def _is_carried_over(self, draw: Draw) -> bool:
        former = self._planner.former_key(TrialSpec.from_config(self._configs[0] | draw.point))
        return self._entry_at(draw.point).key == former

    def _entry_at(self, point: Config) -> TrialEntry:
        return self._planner.entry(TrialSpec.from_config(self._configs[0] | point), analysed=False)

    def _best(self) -> list[Config]:
        """Of those that ran to the end: by score, then the earlier."""
        if not self.over:
            return []
        finished = [(n, d) for n, d in enumerate(self._drawn) if d.curve and not d.stopped]
        ranked: dict[str | None, Config] = {}
        learnt = [(n, draw) for n, draw in finished if not self._has_not_learnt(n)]
        for number, draw in sorted(learnt or finished, key=lambda each: -each[1].curve[-1]):
            ranked.setdefault(self.entry(number).key, draw.point)
        return list(ranked.values())[: self._settings.confirm]

    def _has_not_learnt(self, number: int) -> bool:
        """A model of one class can have the best accuracy."""
        state = self._planner.workspace.trial(self.entry(number)).state()
        return has_learnt(state, self._majority.scores(state)) is False

    def _has_ended(self, number: int) -> bool:
        return bool(self._draws[number].curve) or self.entry(number).key in self.failed

    def _first_open(self) -> int:
        while self._ended < len(self._drawn) and self._has_ended(self._ended):
            self._ended += 1
        return self._ended

    def _past(self, number: int) -> list[Draw]:
        known = self._draws[: max(number - self._settings.parallel + 1, 0)]
        return [draw for draw in known if draw.curve]

    def _twin(self, number: int) -> Draw | None:
        """An earlier draw of the same trial that has ended, if this one has not."""
        if self._has_ended(number):
            return None
        key = self.entry(number).key
        earlier = (self._draws[n] for n in range(number) if self.entry(n).key == key)
        return next((draw for draw in earlier if draw.curve), None)

    def _put(self, number: int, draw: Draw) -> None:
        self._draws[number : number + 1] = [draw]
        self._journal.write_json(_JOURNAL.dump_python(self._draws))

    def _check_metric(self, extremes: Sequence[TrialEntry]) -> None:
        for entry in extremes:
            selection = entry.config["train.select_by"]
            if self._settings.metric == "dev.roc_auc" and selection not in ("roc_auc", "auto"):
                raise InputError("search.metric: dev.roc_auc needs train.select_by to be roc_auc")


def _read(journal: Location) -> list[Draw]:
    with suppress(ValidationError):  # a lost journal is drawn again, from the trials' curves
        return _JOURNAL.validate_python(journal.read_json())
    return []


class Exploration:
    """The state of a sweep's searches, as the workspace has it."""

    def __init__(self, planner: Planner, search: Search) -> None:
        self._planner = planner
        self.workspace = planner.workspace
        self.cells = [CellSearch(planner, search, configs) for configs in search.cells]

    @property
    def over(self) -> bool:
        return all(cell.over for cell in self.cells)

    def plan(self) -> Plan:
        """With the trials that are known so far."""
        finalists = [spec for cell in self.cells for spec in cell.finalists()]
        explored = [entry for cell in self.cells for entry in cell.entries()]
        plan = self._planner.plan(finalists, explored)
        foreseen: list[Foreseen] = [each for cell in self.cells for each in cell.foreseen()]
        run = plan.run.model_copy(update={"searches": tuple(c.record() for c in self.cells)})
        return replace(plan, run=run, foreseen=tuple(foreseen))


class SearchSchedule:
    """Tells `on_change` the new plan whenever a point is drawn or judged."""

    def __init__(
        self,
        exploration: Exploration,
        task_for: Callable[[TrialEntry], TrialTask],
        on_change: Callable[[Plan], None],
        estimate: Estimate,
        storage_wait_seconds: float,
    ) -> None:
        self._wait = storage_wait_seconds
        self._exploration = exploration
        self._task_for = task_for
        self._on_change = on_change
        self._estimate = estimate
        self._running: dict[str, tuple[CellSearch, int]] = {}
        self._confirming: Queue | None = None

    def next_task(self) -> TrialTask | None:
        return patiently(self._exploration.workspace, self._wait, self._next_job)

    def _next_job(self) -> TrialTask | None:
        for cell in self._exploration.cells:
            for number in cell.startable():
                entry = cell.entry(number)
                if entry.key not in self._running:  # two points may be one trial
                    self._on_change(self._exploration.plan())
                    self._running[str(entry.key)] = cell, number
                    return self._task_for(entry).model_copy(update={"rivals": cell.rivals(number)})
        if self._confirming is None and self._exploration.over:
            self._on_change(plan := self._exploration.plan())
            failed = {key for cell in self._exploration.cells for key in cell.failed}
            trials = (state.trial for state in self._estimate.longest_first(plan))
            entries = (trial.entry for trial in trials if trial.key not in failed)
            self._confirming = Queue(map(self._task_for, entries), self._estimate.slots.count)
        return self._confirming.next_task() if self._confirming else None

    def ended(self, task: TrialTask) -> None:
        if task.trial.key in self._running:
            cell, number = self._running.pop(task.trial.key)
            task.patiently(lambda: cell.ended(number))
            self._on_change(task.patiently(self._exploration.plan))
        elif self._confirming:
            self._confirming.ended(task)
