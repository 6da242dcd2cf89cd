"""Plan `xstance analyze`: more analyses of a recorded run, with data from the workspace."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import chain

from orchestrator.planning.analyses import Chosen, choose, extra_tests_of, is_current
from orchestrator.planning.carry_over import unchecked_for_leaks
from orchestrator.planning.catalog import catalog
from orchestrator.planning.plan import Plan, changed_code
from orchestrator.sweeps import Sweep
from orchestrator.sweeps.layers import as_list
from orchestrator.workspace import Workspace, data, plugins
from orchestrator.workspace.records import DataEntry, ExtraEntry, SweepRun, TrialEntry
from orchestrator.workspace.trials import TrialFolder
from workloads.datasets import DataSettings
from workloads.datasets.extra import ExtraTests, is_about, without_leaks
from workloads.datasets.overlaps import HashedSplit
from workloads.datasets.store import DataStore
from workloads.errors import InputError
from workloads.text.examples import Dataset, Split


def plan_analyses(
    sweep: Sweep, run: SweepRun, workspace: Workspace, store: DataStore
) -> tuple[Plan, int]:
    """Return the plan, and the number of trials that it leaves out for lack of weights.

    `sweep` has the specs of the run's trials, in order, and the analyses that are asked for.
    """
    inputs = _StoredInputs(sweep, run, workspace, store)
    entries, specs, pending, done = [], {}, [], set()
    for entry, spec in zip(run.trials, sweep.specs, strict=True):
        folder = workspace.trial(entry).folder
        # The points that a search only tried are in no cell.
        if entry.key not in run.keys_in_cells or not folder.training.result():
            entries.append(entry)
            continue
        dataset, tests = inputs.of(entry, spec.data)
        analyses = sweep.scores_of(spec), *sweep.analyses
        asked = choose(analyses, folder, spec, dataset, tests, sweep.extra_tests)
        state = workspace.trial(entry.model_copy(update={"analyses": asked.entries})).state()
        if state.lacks_weights:
            entries.append(entry)
            continue
        if state.complete:
            done.add(entry.key)
        else:
            pending.append(state)
            specs[entry.key] = spec
        entries.append(_with_asked(entry, asked, folder, run))
    if not (pending or done):
        raise InputError(
            f"no trial of {run.title} has weights to analyse: none is trained yet, or they were "
            "freed. Run the sweep with these analyses, which trains what they need"
        )

    updates = {
        "started": datetime.now(UTC),
        "trials": tuple(entries),
        "notes": inputs.notes(),
        "catalog": run.catalog | catalog(),
        "plugins": plugins.describe(sweep.plugins) or run.plugins,
    }
    plan = Plan(
        sweep=sweep,
        run=run.model_copy(update=updates),
        datasets=inputs.datasets,
        pretrained={},
        specs=specs,
        pending=tuple(pending),
        extra_tests=inputs.new_rows,
        changes=(*changed_code(run, pending), *_changed_since_training(sweep, run)),
    )
    return plan, len(run.keys_in_cells) - len(pending) - len(done)


class _StoredInputs:
    """Loads trials' data from the workspace. Only the sweep's extra test sets are read anew."""

    def __init__(self, sweep: Sweep, run: SweepRun, workspace: Workspace, store: DataStore) -> None:
        self.datasets: dict[DataSettings, Dataset] = {}
        self.new_rows: dict[DataSettings, dict[str, Split]] = {}  # not yet in the workspace
        self._sweep, self._run, self._workspace, self._cache = sweep, run, workspace, store.cache
        self._extra = ExtraTests(sweep.extra_tests.values(), store)
        self._checked: dict[tuple[ExtraEntry, DataSettings], Split] = {}
        self._leak_notes: dict[str, list[str]] = {}  # by the set's name

    def of(self, entry: TrialEntry, settings: DataSettings) -> tuple[Dataset, dict[str, Split]]:
        """Return the trial's data, and the rows of its extra test sets by name."""
        assert entry.data
        if settings not in self.datasets:
            self.datasets[settings] = data.load(self._workspace, entry.data, self._cache)
        dataset = self.datasets[settings]
        stored = {
            name: self._split(test.digest)
            for name, test in extra_tests_of(entry.analyses).items()
            if name not in self._sweep.extra_tests
        }
        unchecked = unchecked_for_leaks(self._workspace.trial(entry).folder, entry.analyses)
        new = {
            test.name: self._without_leaks(test, settings, entry.data)
            for test in unchecked
            if test.name in stored
        }
        new |= self._extra.of(settings, dataset, partial(self._seen, entry.data))
        self.new_rows.setdefault(settings, {}).update(new)
        return dataset, stored | new

    def notes(self) -> tuple[str, ...]:
        """Return the run's notes, with new ones for the test sets that were read again."""
        reread = [*self._sweep.extra_tests, *self._leak_notes]
        kept = (
            note for note in self._run.notes if not any(is_about(name, note) for name in reread)
        )
        return tuple(dict.fromkeys(chain(kept, self._extra.notes, *self._leak_notes.values())))

    def _without_leaks(self, test: ExtraEntry, settings: DataSettings, own: DataEntry) -> Split:
        if (test, settings) not in self._checked:
            seen = [HashedSplit.of(split) for split in self._seen(own)]
            rows, notes = without_leaks(test.name, self._split(test.digest), seen)
            self._checked[test, settings], self._leak_notes[test.name] = rows, notes
        return self._checked[test, settings]

    def _seen(self, own: DataEntry) -> Iterator[Split]:
        """Load the other splits of all trials with this test set, at any `data.fraction`."""
        every = (entry.data.digests for entry in self._run.trials if entry.data)
        alike = (digests for digests in every if digests["test"] == own.digests["test"])
        others = {digest for each in alike for side, digest in each.items() if side != "test"}
        return map(self._split, others)

    def _split(self, digest: str) -> Split:
        return data.load_split(self._workspace, digest, self._cache)


def _with_asked(entry: TrialEntry, asked: Chosen, folder: TrialFolder, run: SweepRun) -> TrialEntry:
    """Add the analyses that are asked for. Drop stale ones, and added ones that never finished."""
    of_the_sweep = as_list(run.options.get("analyses"))
    test_sets = None, *extra_tests_of(asked.entries).values()
    earlier = (
        each
        for each in entry.analyses
        if each.analysis in of_the_sweep or folder.analysis(each).result()
        if is_current(each) and each.extra in test_sets
    )
    by_name = {each.name: each for each in (*earlier, *asked.entries)}
    updates = {
        "analyses": tuple(by_name.values()),
        "skipped": entry.skipped | asked.skipped,
        "reused": True,
    }
    return entry.model_copy(update=updates)


def _changed_since_training(sweep: Sweep, run: SweepRun) -> Iterator[str]:
    versions = {name: version for entry in run.trials for name, version in entry.code.items()}
    for name in sweep.plugins.has_changed(versions):
        yield f"{name} changed after these trials were trained; xstance sweep trains them again."


def remember_added(plan: Plan, workspace: Workspace) -> None:
    """Record the added analyses with each trial, so that later runs still report them."""
    names = {each.name for each in plan.sweep.analyses}
    for entry in plan.run.trials:
        folder = workspace.trial(entry).folder
        if not (entry.data and folder.training.result()):
            continue
        test_digest = entry.data.digests["test"]
        # A set that has just lost its leaked rows replaces its earlier results, like a named one.
        unchecked = unchecked_for_leaks(folder, folder.added(test_digest))
        replaced = {each.name for each in unchecked - {each.extra for each in entry.analyses}}
        tests = {*plan.sweep.extra_tests, *(replaced & extra_tests_of(entry.analyses).keys())}
        added = [
            each
            for each in entry.analyses
            if each.analysis in names or (each.extra and each.extra.name in tests)
        ]
        if added or tests:
            folder.add(test_digest, added, replacing_tests=tests)
