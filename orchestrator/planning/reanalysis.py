"""Plan `xstance analyze`: more analyses of a recorded run, with data from the workspace."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache, partial
from itertools import chain

from orchestrator.planning.analyses import choose, extra_tests_of, is_current
from orchestrator.planning.carry_over import unchecked_for_leaks
from orchestrator.planning.catalog import catalog
from orchestrator.planning.plan import Plan, changed_code
from orchestrator.sweeps import Sweep
from orchestrator.sweeps.layers import as_list
from orchestrator.workspace import Workspace, data, plugins
from orchestrator.workspace.records import DataEntry, ExtraEntry, SweepRun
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
    datasets: dict[DataSettings, Dataset] = {}
    extra, own = ExtraTests(sweep.extra_tests.values(), store), as_list(run.options.get("analyses"))
    in_cells = run.keys_in_cells  # leaves out points that a search only tried
    entries, specs, pending, done = [], {}, [], set()
    described: dict[DataSettings, DataEntry] = {}
    new_rows: dict[DataSettings, dict[str, Split]] = {}  # not yet in the workspace
    checked: dict[str, list[str]] = {}  # the notes on leaks, by the set's name

    def seen(own: DataEntry) -> Iterator[Split]:
        """Load the other splits of all trials with this test set, at any `data.fraction`."""
        alike = (
            e.data for e in run.trials if e.data and e.data.digests["test"] == own.digests["test"]
        )
        digests = {d for each in alike for side, d in each.digests.items() if side != "test"}
        return (data.load_split(workspace, digest, store.cache) for digest in digests)

    @cache
    def without_its_leaks(test: ExtraEntry, settings: DataSettings) -> Split:
        rows = data.load_split(workspace, test.digest, store.cache)
        hashed = list(map(HashedSplit.of, seen(described[settings])))
        rows, checked[test.name] = without_leaks(test.name, rows, hashed)
        return rows

    for entry, spec in zip(run.trials, sweep.specs, strict=True):
        folder = workspace.trial(entry).folder
        if entry.key not in in_cells or not folder.training.result():
            entries.append(entry)
            continue
        assert entry.data
        if spec.data not in datasets:
            described[spec.data] = entry.data
            datasets[spec.data] = data.load(workspace, entry.data, store.cache)
        dataset, known = datasets[spec.data], extra_tests_of(entry.analyses)
        kept = (each for each in known.values() if each.name not in sweep.extra_tests)
        tests = {each.name: data.load_split(workspace, each.digest, store.cache) for each in kept}
        unchecked = (e for e in unchecked_for_leaks(folder, entry.analyses) if e.name in tests)
        reread = {each.name: without_its_leaks(each, spec.data) for each in unchecked}
        reread |= extra.of(spec.data, dataset, partial(seen, entry.data))
        tests |= reread
        new_rows.setdefault(spec.data, {}).update(reread)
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
        # Drop the analyses that were added earlier but never finished.
        earlier = (
            each
            for each in entry.analyses
            if each.analysis in own or folder.analysis(each).result()
            if is_current(each) and each.extra in (None, *extra_tests_of(asked.entries).values())
        )
        merged = {each.name: each for each in (*earlier, *asked.entries)}
        changes = {
            "analyses": tuple(merged.values()),
            "skipped": entry.skipped | asked.skipped,
            "reused": True,
        }
        entries.append(entry.model_copy(update=changes))
    if not (pending or done):
        raise InputError(
            f"no trial of {run.title} has weights to analyse: none is trained yet, or they were "
            "freed. Run the sweep with these analyses, which trains what they need"
        )
    read = [*sweep.extra_tests, *checked]
    kept_notes = (note for note in run.notes if not any(is_about(name, note) for name in read))
    notes = tuple(dict.fromkeys(chain(kept_notes, extra.notes, *checked.values())))
    changes = {"started": datetime.now(UTC), "trials": tuple(entries), "notes": notes}
    again = run.model_copy(
        update=changes
        | {
            "catalog": run.catalog | catalog(),
            "plugins": plugins.describe(sweep.plugins) or run.plugins,
        }
    )
    left_out = len(in_cells) - len(pending) - len(done)
    edited = sweep.plugins.has_changed(
        {k: v for entry in run.trials for k, v in entry.code.items()}
    )
    stale = (
        f"{name} changed after these trials were trained; xstance sweep trains them again."
        for name in edited
    )
    said = *changed_code(run, pending), *stale
    return Plan(sweep, again, datasets, {}, specs, tuple(pending), new_rows, changes=said), left_out


def remember_added(plan: Plan, workspace: Workspace) -> None:
    """Record the added analyses with each trial, so that later runs still report them."""
    names = {each.name for each in plan.sweep.analyses}
    for entry in plan.run.trials:
        folder = workspace.trial(entry).folder
        earlier = folder.added(entry.data.digests["test"]) if entry.data else []
        mended = unchecked_for_leaks(folder, earlier) - {each.extra for each in entry.analyses}
        listed = extra_tests_of(entry.analyses)
        tests = {*plan.sweep.extra_tests, *(each.name for each in mended if each.name in listed)}
        added = [
            each
            for each in entry.analyses
            if each.analysis in names or (each.extra and each.extra.name in tests)
        ]
        if entry.data and (added or tests) and folder.training.result():
            folder.add(entry.data.digests["test"], added, replacing_tests=tests)
