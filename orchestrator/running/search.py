"""Draw a search's points, judge their trials, and choose the best, in each cell of the grid.

Draw n starts once all draws up to n − `search.parallel` have ended, and Optuna and ASHA see only
those. So neither the order in which trials finish nor an interruption changes a search.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from pydantic import TypeAdapter, ValidationError

from orchestrator.comparison.summary import Majority, has_learnt
from orchestrator.keys import key_of
from orchestrator.planning.plan import ExpectedTrial, Plan, Planner
from orchestrator.storage import Location
from orchestrator.sweeps.layers import Config
from orchestrator.sweeps.search import Search
from orchestrator.worker.tasks import StoppingRule
from orchestrator.workspace.records import Draw, SearchRecord, TrialEntry
from orchestrator.workspace.trials import Work
from workloads.errors import InputError
from workloads.training.spec import TrialSpec

_JOURNAL = TypeAdapter(list[Draw])


class CellSearch:
    """The search in one cell of the grid. Its draws are kept in a journal in the workspace."""

    def __init__(self, planner: Planner, search: Search, configs: Sequence[Config]) -> None:
        self.failed: set[str] = set()  # keys; the next command tries them again
        self._planner, self._search, self._configs = planner, search, configs
        self._settings = settings = search.settings
        self._majority = Majority(planner.workspace)
        specs = search.extremes(configs[0])
        extremes = [planner.entry(spec) for spec in specs]  # so that bad ranges fail now
        selections = {entry.config["train.select_by"] for entry in extremes}
        if settings.metric == "dev.roc_auc" and selections - {"roc_auc", "auto"}:
            raise InputError("search.metric: dev.roc_auc needs train.select_by to be roc_auc")
        self._typical = extremes[0]
        # Leave out how many points are tried or confirmed, so that a search can be widened.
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
        self._ended = 0  # every draw before this number has ended

    @property
    def over(self) -> bool:
        return self._first_open() == self._settings.trials

    def startable(self) -> Iterator[int]:
        """Yield the numbers of the draws that may run now, making new draws as they are needed."""
        from orchestrator.engine.adaptive import suggest

        number = self._first_open()
        while number < min(self._first_open() + self._settings.parallel, self._settings.trials):
            if number == len(self._draws):
                point = suggest(self._search, number, self._past(number))
                self._entry_at(point)  # check the point before it enters the journal
                self._put(number, Draw(point=point))
            if not self._has_ended(number):
                key = self.entry(number).key
                same_trial = (self._draws[n] for n in range(number) if self.entry(n).key == key)
                if ended := next((draw for draw in same_trial if draw.curve), None):
                    self._put(number, ended.model_copy(update={"point": self._draws[number].point}))
                else:
                    yield number
            number += 1

    def stopping_rule(self, number: int) -> StoppingRule:
        config, settings = self.entry(number).config, self._settings
        return StoppingRule(
            metric=settings.metric,
            selection=f"dev.{config['train.select_by']}",
            epochs=config["train.epochs"],
            grace_epochs=settings.grace_epochs,
            reduction=settings.reduction,
            curves=tuple(draw.curve for draw in self._past(number)),
        )

    def ended(self, number: int) -> None:
        """Judge a draw by its curve alone, since another sweep may have trained it further."""
        from orchestrator.engine.adaptive import stopping_epoch

        trial, rule = self._planner.workspace.trial(self.entry(number)), self.stopping_rule(number)
        curve, point = rule.curve(trial.folder.history()), self._draws[number].point
        epoch = stopping_epoch(rule, curve)
        if epoch or trial.state().trained:
            self._put(number, Draw(point=point, curve=curve[:epoch], stopped=bool(epoch)))
        else:
            self.failed.add(trial.key)

    def entry(self, number: int) -> TrialEntry:
        """Return the draw's trial, which is scored but not analysed."""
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

    def remaining_work(self) -> Iterator[ExpectedTrial]:
        """Yield the expected work of each trial that is still to be drawn or confirmed."""
        if self.over or not (key := self._typical.key):
            return
        epochs, analyses = self._typical.config["train.epochs"], self._typical.analyses
        scored = Work(epochs, analyses[0].passes)
        yield from [ExpectedTrial(key, scored)] * (self._settings.trials - len(self._drawn))
        whole = Work(epochs, sum(each.passes for each in analyses))
        yield from [ExpectedTrial(key, whole)] * (self._search.confirmed * (len(self._configs) - 1))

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
        """Return whether the draw's trial keeps the key that an earlier release gave it."""
        former = self._planner.former_key(TrialSpec.from_config(self._configs[0] | draw.point))
        return self._entry_at(draw.point).key == former

    def _entry_at(self, point: Config) -> TrialEntry:
        return self._planner.entry(TrialSpec.from_config(self._configs[0] | point), analysed=False)

    def _best(self) -> list[Config]:
        """Return the best points that were not stopped: by score, and the earlier in a tie."""
        if not self.over:
            return []
        finished = [(n, d) for n, d in enumerate(self._drawn) if d.curve and not d.stopped]
        ranked: dict[str | None, Config] = {}
        learnt = [(n, draw) for n, draw in finished if self._may_have_learnt(n)]
        for number, draw in sorted(learnt or finished, key=lambda each: -each[1].curve[-1]):
            ranked.setdefault(self.entry(number).key, draw.point)
        return list(ranked.values())[: self._settings.confirm]

    def _may_have_learnt(self, number: int) -> bool:
        """Rule out a model that predicts only one class, which can still have the best accuracy."""
        state = self._planner.workspace.trial(self.entry(number)).state()
        return has_learnt(state, self._majority.scores(state)) is not False

    def _has_ended(self, number: int) -> bool:
        return bool(self._draws[number].curve) or self.entry(number).key in self.failed

    def _first_open(self) -> int:
        while self._ended < len(self._drawn) and self._has_ended(self._ended):
            self._ended += 1
        return self._ended

    def _past(self, number: int) -> list[Draw]:
        known = self._draws[: max(number - self._settings.parallel + 1, 0)]
        return [draw for draw in known if draw.curve]

    def _put(self, number: int, draw: Draw) -> None:
        self._draws[number : number + 1] = [draw]
        self._journal.write_json(_JOURNAL.dump_python(self._draws))


def _read(journal: Location) -> list[Draw]:
    with suppress(ValidationError):  # a lost journal is drawn again, from the trials' curves
        return _JOURNAL.validate_python(journal.read_json())
    return []


class SweepSearch:
    """All of a sweep's searches, resumed from the workspace."""

    def __init__(self, planner: Planner, search: Search) -> None:
        self._planner = planner
        self.workspace = planner.workspace
        self.cells = [CellSearch(planner, search, configs) for configs in search.cells]

    @property
    def over(self) -> bool:
        return all(cell.over for cell in self.cells)

    def plan(self) -> Plan:
        """Return the plan of the trials that are known so far."""
        finalists = [spec for cell in self.cells for spec in cell.finalists()]
        explored = [entry for cell in self.cells for entry in cell.entries()]
        plan = self._planner.plan(finalists, explored)
        remaining = [each for cell in self.cells for each in cell.remaining_work()]
        run = plan.run.model_copy(update={"searches": tuple(c.record() for c in self.cells)})
        return replace(plan, run=run, expected=tuple(remaining))
