from orchestrator.jobs import Job
from orchestrator.plan import Planner


def make_plan(sweep, workspace, store):
    return Planner(sweep, workspace, store).plan(sweep.specs)


def job_of(workspace, entry, **changes):
    room = {"threads": 1, "gpus": 0, "checkpoint_seconds": 600, "storage_wait_seconds": 60}
    return Job(root=workspace.root.address, entry=entry, **room | changes)
