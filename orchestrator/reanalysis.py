"""A plan for `xstance analyze`: more analyses of a recorded run, from the workspace alone."""

from collections.abc import Sequence
from datetime import UTC, datetime

from orchestrator.analysis_plan import choose
from orchestrator.plan import Plan
from orchestrator.space import Sweep, chosen_analyses
from orchestrator.workspace import Workspace, data
from orchestrator.workspace.records import SweepRun, TrialEntry
from workloads.datasets import DataSettings
from workloads.errors import InputError
from workloads.examples import Dataset


def plan_analyses(sweep: Sweep, run: SweepRun, workspace: Workspace) -> Plan:
    """`sweep` has the specs of the run's trials, in order, and the analyses that are asked for."""
    datasets: dict[DataSettings, Dataset] = {}
    own = {analysis.name for analysis in chosen_analyses(run.options)}
    entries, specs, pending = [], {}, []
    for entry, spec in zip(run.trials, sweep.specs, strict=True):
        folder = workspace.trial(entry).folder
        if not folder.training.result():
            entries.append(entry)
            continue
        assert entry.key
        assert entry.data
        if spec.data not in datasets:
            datasets[spec.data] = data.load(workspace, entry.data)
        asked = choose(sweep.analyses, entry.key, spec.model, datasets[spec.data])
        state = workspace.trial(entry.model_copy(update={"analyses": asked.entries})).state()
        if not state.complete:
            pending.append(state)
        # One that was added earlier and never finished was given up on.
        earlier = (
            each for each in entry.analyses if each.name in own or folder.analysis(each).result()
        )
        merged = {each.name: each for each in (*earlier, *asked.entries)}
        changes = {"analyses": tuple(merged.values()), "skipped": asked.skipped, "reused": True}
        entries.append(entry.model_copy(update=changes))
        specs[entry.key] = spec
    if not specs:
        raise InputError(f"no trial of {run.title} has been trained yet; run the sweep first")
    again = run.model_copy(update={"started": datetime.now(UTC), "trials": tuple(entries)})
    return Plan(sweep, again, datasets, {}, specs, tuple(pending))


def remember_added(entries: Sequence[TrialEntry], names: set[str], workspace: Workspace) -> None:
    """So that the next run of the sweep still reports them."""
    for entry in entries:
        folder = workspace.trial(entry).folder
        if entry.data and folder.training.result():
            added = [each for each in entry.analyses if each.name in names]
            folder.add(entry.data.digests["test"], added)
