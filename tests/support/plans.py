from orchestrator.planning.plan import Planner
from orchestrator.worker.tasks import TrialTask


def make_plan(sweep, workspace, store):
    return Planner(sweep, workspace, store).plan(sweep.specs)


def task_of(workspace, entry, **changes):
    resources = {"threads": 1, "gpus": 0, "checkpoint_seconds": 600, "storage_wait_seconds": 60}
    return TrialTask(root=workspace.root.address, entry=entry, **resources | changes)
