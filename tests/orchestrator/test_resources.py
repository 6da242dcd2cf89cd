import numpy as np
import pytest

from orchestrator.forecast import Rehearsals, makespan
from orchestrator.resources import (
    Node,
    ResourceSettings,
    Seats,
    allocate,
    autoscaled_nodes,
    this_machine,
)
from orchestrator.space import load_sweep
from orchestrator.workspace import Workspace
from tests.support.commands import write_sweep
from tests.support.plans import make_plan
from workloads.datasets.store import DataStore
from workloads.errors import InputError

GB = 1e9


@pytest.mark.parametrize(
    ("nodes", "wanted", "trials", "expected"),
    [
        ([Node(2, 0, 24 * GB)], {}, 12, Seats(2, 1, 0)),
        ([Node(8, 0, 64 * GB)], {}, 2, Seats(2, 4, 0)),
        ([Node(8, 0, 9 * GB)], {}, 12, Seats(2, 4, 0)),  # memory is the limit
        ([Node(8, 0, 1 * GB)], {}, 12, Seats(1, 8, 0)),
        ([Node(8, 0, 64 * GB)], {"cpus": 3}, 12, Seats(2, 3, 0)),
        ([Node(8, 0, 64 * GB)], {"parallel": 1}, 12, Seats(1, 8, 0)),
        ([Node(16, 2, 64 * GB)], {}, 12, Seats(2, 2, 1)),
        ([Node(16, 2, 64 * GB)], {"gpus": 0.3}, 12, Seats(6, 2, 0.3)),
        ([Node(4, 2, 64 * GB)], {"gpus": 0}, 12, Seats(4, 1, 0)),
        ([Node(0, 0, GB), Node(8, 0, 64 * GB), Node(8, 1, 64 * GB)], {}, 12, Seats(1, 2, 1)),
    ],
)
def test_seats(nodes, wanted, trials, expected):
    assert allocate(nodes, ResourceSettings(**wanted), trials, 4 * GB) == expected


@pytest.mark.parametrize("seed", range(50))
def test_cores_are_never_oversubscribed(seed):
    rng = np.random.default_rng(seed)
    nodes = [
        Node(int(rng.integers(1, 65)), int(rng.integers(2)), rng.uniform(1, 99) * GB)
        for _ in range(3)
    ]
    seats = allocate(nodes, ResourceSettings(), int(rng.integers(1, 200)), 4 * GB)
    assert 1 <= seats.count <= sum(node.cores // seats.threads for node in nodes)


@pytest.mark.parametrize(
    ("wanted", "message"), [({"gpus": 1}, "no GPU"), ({"cpus": 3}, "more than 2")]
)
def test_what_no_node_has_is_refused(wanted, message):
    with pytest.raises(InputError, match=message):
        allocate([Node(2, 0, GB)], ResourceSettings(**wanted), 1, GB)


def test_the_last_job_decides_the_time_left():
    assert makespan([4, 4, 4], seats=2) == 8
    assert makespan([9, 1, 1, 1], seats=2) == 9


@pytest.mark.parametrize(
    ("nodes", "trials", "expected"),
    [
        ([Node(16, 1, 64 * GB)], 12, Seats(4, 2, 0.25)),
        ([Node(16, 4, 64 * GB)], 4, Seats(4, 2, 1)),  # no card is shared while another is idle
        ([Node(16, 4, 64 * GB)], 6, Seats(6, 2, 0.5)),
        ([Node(3, 1, 64 * GB)], 12, Seats(3, 1, 0.33)),  # each needs a core
        ([Node(1, 2, 64 * GB)], 12, Seats(1, 1, 1)),
    ],
)
def test_small_models_share_a_card(nodes, trials, expected):
    assert allocate(nodes, ResourceSettings(), trials, GB, most_on_a_gpu=4) == expected


def test_an_autoscalers_nodes_are_as_declared(monkeypatch):
    monkeypatch.setenv("XSTANCE_AUTOSCALER", "nodes=2,cpus=4,gpus=1 nodes=1,cpus=8,gpus=0")
    assert [node[:2] for node in autoscaled_nodes()] == [(4, 1), (4, 1), (8, 0)]
    assert allocate(autoscaled_nodes(), ResourceSettings(gpus=0), 99, GB) == Seats(16, 1, 0)
    monkeypatch.setenv("XSTANCE_AUTOSCALER", "8")
    with pytest.raises(InputError, match="should look like nodes="):
        autoscaled_nodes()


def test_a_slurm_allocation_is_honoured(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    assert (this_machine().cores, this_machine().memory_bytes) == (1, 100 * 2**20)


def test_the_longest_trials_go_first(tmp_path, encoder):
    path = write_sweep(tmp_path / "s.yaml", encoder, grid={"train.epochs": [1, 9, 3]}, seeds=[0, 1])
    workspace = Workspace.open(tmp_path)
    plan = make_plan(load_sweep(str(path)), workspace, DataStore(tmp_path))
    order = Rehearsals(plan, workspace).forecast([this_machine()]).longest_first(plan)
    assert [state.trial.entry.name for state in order] == [
        f"epochs={epochs} seed={seed}" for epochs in (9, 3, 1) for seed in (0, 1)
    ]


def test_weights_grow_with_the_trials_and_checkpoints_with_the_seats(tmp_path, encoder):
    def estimate(seeds, node):
        path = write_sweep(tmp_path / "s.yaml", encoder, grid={}, seeds=list(range(seeds)))
        workspace = Workspace.open(tmp_path)
        plan = make_plan(load_sweep(str(path)), workspace, DataStore(tmp_path))
        return Rehearsals(plan, workspace).forecast([node]).estimate

    one, six = estimate(1, Node(2, 0, 64 * GB)), estimate(6, Node(2, 0, 64 * GB))
    assert six.weight_bytes == 6 * one.weight_bytes > 0
    assert six.checkpoint_bytes == 2 * one.checkpoint_bytes > 0
    assert six.trial_memory_bytes == one.trial_memory_bytes > 0
    assert estimate(1, Node(2, 1, 64 * GB)) == one._replace(seconds=None, trial_memory_bytes=None)
