import pytest

from orchestrator.sweeps import load_sweep
from orchestrator.workspace import Workspace, data
from tests.support.commands import write_sweep
from tests.support.plans import make_plan, task_of
from workloads.datasets.store import DataStore


@pytest.fixture
def record(tmp_path, encoder):
    """Plan and record a sweep of one trial, and return that trial's task."""
    workspace = Workspace.open(tmp_path / "runs")
    workspace.create()

    def record(profile=None, *overrides, name="s"):
        sections = {"analyses": ["faithfulness"], "profiles": {"p": {}}}
        path = write_sweep(tmp_path / f"{name}.yaml", encoder, **sections)
        settings = ["train.epochs=1", "faithfulness.examples=5", *overrides]
        plan = make_plan(load_sweep(str(path), profile, settings), workspace, DataStore(tmp_path))
        data.store(workspace, plan.splits, plan.pretrained.values())
        workspace.record(plan.run)
        return task_of(workspace, plan.run.trials[0])

    return record
