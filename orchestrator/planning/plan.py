"""Compute a key for each of a sweep's specs, and find the work that the workspace lacks."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import PurePath
from typing import Any, NamedTuple

from orchestrator.keys import canonical, key_of
from orchestrator.planning.analyses import choose, with_added
from orchestrator.planning.carry_over import CarryOver, as_keyed, unchecked_for_leaks
from orchestrator.planning.catalog import catalog
from orchestrator.planning.question import with_question
from orchestrator.sweeps import Sweep
from orchestrator.workspace import Workspace, plugins
from orchestrator.workspace.data import describe, load_split
from orchestrator.workspace.records import Cell, PretrainedEntry, SweepRun, TrialEntry
from orchestrator.workspace.trials import TrialState, Work
from workloads.datasets import DataSettings
from workloads.datasets.extra import ExtraTests, without_leaks
from workloads.datasets.overlaps import HashedSplit
from workloads.datasets.store import DataStore
from workloads.errors import InputError, NotDownloadedError
from workloads.models.base import Pretrained
from workloads.plugins import registration
from workloads.text.examples import Dataset, Split
from workloads.training.loop import passes_per_epoch
from workloads.training.spec import TrialSpec


class ExpectedTrial(NamedTuple):
    """A trial that a search may yet ask for."""

    like: str  # the key of a spec that costs as much
    work: Work


@dataclass(frozen=True)
class Plan:
    sweep: Sweep
    run: SweepRun
    datasets: dict[DataSettings, Dataset]
    pretrained: dict[Hashable, Pretrained]  # by a spec's footprint
    specs: dict[str, TrialSpec]  # by key
    pending: tuple[TrialState, ...]
    """The trials that lack their training or an analysis."""
    extra_tests: dict[DataSettings, dict[str, Split]]
    expected: tuple[ExpectedTrial, ...] = ()
    left_out: int = 0  # the number of trials whose files were unavailable
    changes: tuple[str, ...] = ()  # to plug-ins, for which some of the work is done again

    @property
    def splits(self) -> Iterator[Split]:
        """Every split that the workers read."""
        for dataset in self.datasets.values():
            yield from dataset.splits.values()
        for tests in self.extra_tests.values():
            yield from tests.values()

    @property
    def has_work(self) -> bool:
        return bool(self.pending) or not all(search.over for search in self.run.searches)


class Planner:
    """Reads each data set and pretrained file once, and computes keys. It writes no result."""

    def __init__(self, sweep: Sweep, workspace: Workspace, store: DataStore) -> None:
        self.sweep = sweep
        self.workspace = workspace
        self._store = store
        self._started = datetime.now(UTC)
        self._previous = next(workspace.runs(sweep.name), None)
        # The last run may describe plug-ins whose results `xstance analyze` added.
        self._catalog = self._previous.catalog | catalog() if self._previous else catalog()
        self._absent: list[str] = []  # why each missing data set or encoder is missing
        self._looked_for: set[Hashable] = set()  # specs' footprints
        self._unavailable: set[DataSettings] = set()
        self._datasets: dict[DataSettings, Dataset] = {}
        self._pretrained: dict[Hashable, Pretrained] = {}
        self._extra = ExtraTests(sweep.extra_tests.values(), store)
        self._carry_over = CarryOver(workspace, store, lambda: self._extra.rows)
        self._specs: dict[str, TrialSpec] = {}
        self._reused: dict[str, bool] = {}  # whether each trial was trained when first planned
        self._complete: dict[Hashable, TrialState] = {}  # for sweeps that plan again as they go

    def plan(self, specs: Sequence[TrialSpec], explored: Sequence[TrialEntry] = ()) -> Plan:
        """Plan `specs`, and the trials that a search `explored`, which are in no cell."""
        described = [self.entry(spec) for spec in specs]
        # A dry run downloads nothing, so it lists even the trials whose files are not here.
        available = [entry for entry in described if entry.key or not self._store.may_download]
        left_out = len(described) - len(available)
        if left_out and not available:
            raise NotDownloadedError(self._absent[0])
        sweep = self.sweep
        entries, cells = _in_cells(available, sweep.axes)
        for entry in explored:
            entries.setdefault(str(entry.key), entry)

        keyed = [entry for entry in entries.values() if entry.key]
        states = self.workspace.root.each(self._state, keyed)
        for state in states:
            reused = self._reused.setdefault(state.trial.key, state.trained)
            entries[state.trial.key] = state.trial.entry.model_copy(update={"reused": reused})
        pending = tuple(state for state in states if not state.complete)
        run = SweepRun(
            name=sweep.name,
            profile=sweep.profile,
            description=sweep.description,
            started=self._started,
            axes=sweep.axes,
            cells=cells,
            trials=tuple(entries.values()),
            notes=tuple(dict.fromkeys([*self._notes(left_out), *self._leak_notes(states)])),
            text=sweep.text,
            overrides=sweep.overrides,
            options=sweep.options,
            plugins=plugins.describe(sweep.plugins),
            own_penalties=tuple(
                name for name in sweep.plugins.functions if name in sweep.penalties
            ),
            catalog=self._catalog,
        )
        return Plan(
            sweep=sweep,
            run=with_question(sweep, run, self.workspace),
            datasets=self._datasets,
            pretrained=self._pretrained,
            specs=self._specs,
            pending=pending,
            extra_tests=self._extra.fitted,
            left_out=left_out,
            changes=changed_code(self._previous, pending),
        )

    def entry(self, spec: TrialSpec, *, analysed: bool = True) -> TrialEntry:
        """Describe a trial and its scoring, plus analyses and extra tests if `analysed`."""
        spec = self._carry_over.spec(spec)
        dataset, pretrained = self._inputs(spec)
        fitted = spec.fitted_to(dataset) if dataset else spec
        config = canonical(fitted.to_config(self.sweep.penalties))
        name = _readable_name(self.sweep, config)
        if dataset is None:
            return TrialEntry(name=name, config=config)
        spec.check(dataset)
        data = describe(dataset)
        extra = self._extra.of(spec.data, dataset, partial(self._train_and_dev, spec))
        if pretrained is None:
            return TrialEntry(name=name, config=config, data=data)
        identity, inputs = spec.identity(dataset), _digests(spec, dataset, pretrained)
        key = key_of({"spec": identity, **inputs})
        if (former := self.former_key(spec)) and self._carry_over.stands(former, spec, dataset):
            key = former
        self._specs.setdefault(key, spec)
        analyses = self.sweep.scores_of(spec), *(self.sweep.analyses if analysed else ())
        folder = self.workspace.trial_folder(key)
        tests = extra if analysed else {}
        chosen = choose(analyses, folder, spec, dataset, tests, self.sweep.extra_tests)
        return TrialEntry(
            name=name,
            config=config,
            key=key,
            setting=key_of({"spec": identity | {"seed": None}, **inputs, **data.digests}),
            data=data,
            pretrained=PretrainedEntry(
                digest=pretrained.digest,
                revision=pretrained.revision,
                stored=pretrained.table is not None,
            ),
            analyses=chosen.entries,
            skipped=chosen.skipped,
            given=spec.model.is_given,
            passes=spec.train.epochs * passes_per_epoch(dataset),
            code=self.sweep.plugins.used_by(*spec.active_penalties.values()),
        )

    def former_key(self, spec: TrialSpec) -> str | None:
        """Return the first release's key for the spec, if the workspace has such trials."""
        spec = self._carry_over.spec(spec)
        dataset, pretrained = self._inputs(spec)
        if not (dataset and pretrained):
            return None
        former = self._carry_over.with_former_selection(spec, dataset)
        inputs = _digests(spec, dataset, pretrained)
        return key_of({"spec": former.identity(dataset), **inputs}) if former else None

    def _train_and_dev(self, spec: TrialSpec) -> list[Split]:
        whole = self._store.load(spec.data.whole())
        return [whole.train, whole.dev]

    def _state(self, entry: TrialEntry) -> TrialState:
        wanted = entry.key, len(entry.analyses), entry.stopped_after
        if known := self._complete.get(wanted):
            return known
        folder = self.workspace.trial(entry).folder
        settings = self._specs[str(entry.key)].data
        former_test = as_keyed(self._datasets[settings].test, settings)
        entry = with_added(entry, folder, self.sweep.extra_tests, former_test.digest)
        state = self.workspace.trial(entry).state()
        if state.complete and (self.sweep.search or self.sweep.adds_seeds):
            self._complete[wanted] = state
        return state

    def _inputs(self, spec: TrialSpec) -> tuple[Dataset | None, Pretrained | None]:
        """Return the spec's data and starting weights, or None for any that are not here."""
        footprint = spec.footprint()
        if footprint not in self._looked_for and spec.data not in self._unavailable:
            self._looked_for.add(footprint)
            try:
                if spec.data not in self._datasets:
                    self._datasets[spec.data] = self._store.load(spec.data)
                dataset = self._datasets[spec.data]
                self._pretrained[footprint] = spec.model.pretrained(dataset, self._store)
            except NotDownloadedError as error:
                if self._store.may_download and self.sweep.search:
                    raise
                if spec.data not in self._datasets:  # so that a download is tried once
                    self._unavailable.add(spec.data)
                self._absent.append(str(error))
        return self._datasets.get(spec.data), self._pretrained.get(footprint)

    def _leak_notes(self, states: Iterable[TrialState]) -> Iterator[str]:
        """Warn of leaks in test sets that the first release's `analyze` added."""
        added = {
            (test, self._specs[state.trial.key].data.whole())
            for state in states
            for test in unchecked_for_leaks(state.trial.folder, state.trial.entry.analyses)
            if test.name not in self.sweep.extra_tests
        }
        for test, settings in added:
            whole, rows = self._store.load(settings), load_split(self.workspace, test.digest)
            seen = [HashedSplit.of(whole.train), HashedSplit.of(whole.dev)]
            _, notes = without_leaks(test.name, rows, seen, keep=True)
            for note in notes:
                yield f"{note} The next xstance analyze scores that set without them."

    def _notes(self, left_out: int) -> Iterator[str]:
        for dataset in self._datasets.values():
            yield from dataset.notes
        yield from self._extra.notes
        yield from self._carry_over.notes
        for spec in map(self._carry_over.spec, self.sweep.specs):
            yield from spec.notes()
            if pretrained := self._pretrained.get(spec.footprint()):
                yield from (f"{spec.data.title}: {note}" for note in pretrained.notes)
        for reason in self._absent:
            outcome = "Some trials are left out" if left_out else "Keys are unknown"
            yield f"{outcome}, because {reason.rstrip('.')}."


def changed_code(previous: SweepRun | None, pending: Iterable[TrialState]) -> tuple[str, ...]:
    """Name the plug-ins that the pending trials call, and whose code is not the last run's."""
    then = _plugin_versions(previous.trials if previous else ())
    now = _plugin_versions(state.trial.entry for state in pending)
    active = registration.active()
    return tuple(
        f"{active.functions[name].declaration.file.name}: {name} changed, so its work is redone."
        for name in active.has_changed(then)
        if now.get(name) == active.versions[name]
    )


def _plugin_versions(entries: Iterable[TrialEntry]) -> dict[str, str]:
    codes = (code for entry in entries for code in (entry.code, *(a.code for a in entry.analyses)))
    return {name: version for code in codes for name, version in code.items()}


def _in_cells(
    trials: Iterable[TrialEntry], axes: Sequence[str]
) -> tuple[dict[str, TrialEntry], tuple[Cell, ...]]:
    """Return the distinct trials by key, and a cell for each combination of the axes' values."""
    entries: dict[str, TrialEntry] = {}
    keys_by_values: defaultdict[tuple[Any, ...], list[str]] = defaultdict(list)
    for entry in trials:
        key = entry.key or key_of(entry.config)  # a dry run may not know the real one
        keys_by_values[tuple(entry.config.get(axis) for axis in axes)].append(key)
        if entries.setdefault(key, entry).data != entry.data:
            raise InputError(
                "two points of the grid differ in their test rows alone, and so are one trial; "
                "list the other test sets under extra_tests"
            )
    cells = []
    for values, listed in keys_by_values.items():
        keys = tuple(dict.fromkeys(listed))
        folds = len({entries[key].config.get("data.fold") for key in keys})
        if len(keys) % folds:
            raise InputError(
                "data.folds needs every seed on the same folds; a rule leaves some out"
            )
        if folds > 1:  # the folds of a cross-validation are reported as one setting
            shared = {"setting": entries[keys[0]].setting}
            entries |= {key: entries[key].model_copy(update=shared) for key in keys}
        cells.append(Cell(values=dict(zip(axes, values, strict=True)), keys=keys, folds=folds))
    return entries, tuple(cells)


def _digests(spec: TrialSpec, dataset: Dataset, pretrained: Pretrained) -> dict[str, Any]:
    """Return the labels and the digests of everything that a trial is trained from."""
    used = any(each.reads_rationales for each in spec.active_penalties.values())
    digests = {
        side: as_keyed(dataset.splits[side], spec.data, reads_rationales=used).digest
        for side in ("train", "dev")
    }
    return {"labels": dataset.labels, **digests, "pretrained": pretrained.digest}


def _readable_name(sweep: Sweep, config: dict[str, Any]) -> str:
    """Name a trial by what sets it apart in its sweep, as in `cpu lambda=16384 seed=0`."""
    named = dict.fromkeys([*sweep.axes, *sweep.overridden, "data.fold", "seed"])
    keys = [key for key in named if key in config]
    endings = [key.rpartition(".")[2] for key in keys]
    parts = [sweep.profile] if sweep.profile else []
    for key, ending in zip(keys, endings, strict=True):
        value = config[key]
        shown = PurePath(value).name if isinstance(value, str) else value
        is_ambiguous = endings.count(ending) > 1 or ending == "weight"  # every penalty has one
        parts.append(f"{key if is_ambiguous else ending}={shown}")
    return " ".join(parts)
