import numpy as np
import pytest

from orchestrator.planning.estimate import Estimator, makespan
from orchestrator.planning.slots import Needs, Node, Slots, allocate, autoscaled_nodes, this_machine
from orchestrator.sweeps import load_sweep
from orchestrator.sweeps.resources import ResourceSettings
from orchestrator.workspace import Workspace
from tests.support.commands import write_sweep
from tests.support.plans import make_plan
from workloads.datasets.store import DataStore
from workloads.errors import GpuError, InputError
from workloads.hardware.gpus import Card, GpuReport

GB = 1e9


@pytest.mark.parametrize(
    ("nodes", "wanted", "trials", "expected"),
    [
        ([Node(2, 0, 24 * GB)], {}, 12, Slots(2, 1, 0)),
        ([Node(8, 0, 64 * GB)], {}, 2, Slots(2, 4, 0)),
        ([Node(8, 0, 9 * GB)], {}, 12, Slots(2, 4, 0)),  # memory is the limit
        ([Node(8, 0, 1 * GB)], {}, 12, Slots(1, 8, 0)),
        ([Node(8, 0, 64 * GB)], {"cpus": 3}, 12, Slots(2, 3, 0)),
        ([Node(8, 0, 64 * GB)], {"parallel": 1}, 12, Slots(1, 8, 0)),
        ([Node(16, 2, 64 * GB)], {}, 12, Slots(2, 2, 1)),
        ([Node(16, 2, 64 * GB)], {"gpus": 0.3}, 12, Slots(6, 2, 0.3)),
        ([Node(4, 2, 64 * GB)], {"gpus": 0}, 12, Slots(4, 1, 0)),
        ([Node(0, 0, GB), Node(8, 0, 64 * GB), Node(8, 1, 64 * GB)], {}, 12, Slots(1, 2, 1)),
    ],
)
def test_slots(nodes, wanted, trials, expected):
    assert allocate(nodes, ResourceSettings(**wanted), trials, Needs(4 * GB)) == expected


@pytest.mark.parametrize("seed", range(50))
def test_cores_are_never_oversubscribed(seed):
    rng = np.random.default_rng(seed)
    nodes = [
        Node(int(rng.integers(1, 65)), int(rng.integers(2)), rng.uniform(1, 99) * GB)
        for _ in range(3)
    ]
    slots = allocate(nodes, ResourceSettings(), int(rng.integers(1, 200)), Needs(4 * GB))
    assert 1 <= slots.count <= sum(node.cores // slots.threads for node in nodes)


@pytest.mark.parametrize(
    ("wanted", "message"), [({"gpus": 1}, "no GPU"), ({"cpus": 3}, "more than 2")]
)
def test_what_no_node_has_is_refused(wanted, message):
    with pytest.raises(InputError, match=message):
        allocate([Node(2, 0, GB)], ResourceSettings(**wanted), 1, Needs(GB))


def test_the_last_task_decides_the_time_left():
    assert makespan([4, 4, 4], slots=2) == 8
    assert makespan([9, 1, 1, 1], slots=2) == 9


def with_cards(cores, count, free_gb, memory_gb=128, **gpu_report):
    cards = (Card("card", int(free_gb * GB), int(free_gb * GB), True),) * count
    return Node(cores, count, memory_gb * GB, GpuReport(count, cards, **gpu_report), "host")


@pytest.mark.parametrize(
    ("nodes", "trials", "expected"),
    [
        ([with_cards(16, 1, 80)], 39, Slots(8, 2, 0.125, 8.5 * GB)),
        ([with_cards(16, 1, 24)], 39, Slots(2, 2, 0.5, 10.5 * GB)),
        ([with_cards(16, 1, 8)], 39, Slots(1, 2, 1)),  # too small, so it may take all there is
        ([with_cards(16, 1, 80), with_cards(16, 1, 24)], 39, Slots(4, 2, 0.5, 10.5 * GB)),
        ([with_cards(16, 4, 80)], 4, Slots(4, 2, 1)),  # there is a card for each
        ([with_cards(16, 4, 80)], 6, Slots(6, 2, 0.5, 38.5 * GB)),
        ([with_cards(3, 1, 90)], 39, Slots(3, 1, 0.3333, 28.5 * GB)),  # each needs a core
        ([with_cards(16, 1, 80, memory_gb=11)], 39, Slots(2, 2, 0.5, 38.5 * GB)),
        ([with_cards(1, 2, 80)], 39, Slots(1, 1, 1)),
        ([with_cards(16, 1, 80, exclusive=True)], 39, Slots(1, 2, 1)),
    ],
)
def test_trials_share_a_card_as_far_as_memory_and_cores_allow(nodes, trials, expected):
    assert allocate(nodes, ResourceSettings(), trials, Needs(GB, 5 * GB, 8 * GB)) == expected


@pytest.mark.parametrize("sharing", range(1, 101))
def test_ray_puts_no_more_on_a_card_than_were_meant_to(sharing):
    slots = allocate([with_cards(sharing, 1, 999)], ResourceSettings(), 999, Needs(GB, GB, GB))
    assert slots.count == sharing == 10_000 // round(slots.gpus * 10_000)


def test_the_last_trials_of_a_resumed_sweep_spread_over_the_cards():
    slots = allocate([with_cards(64, 8, 80)], ResourceSettings(), 39, Needs(GB, GB, GB), left=5)
    assert (slots.count, slots.gpus) == (8, 1)


def test_a_share_that_the_user_set_has_no_limit():
    slots = allocate([with_cards(16, 1, 8)], ResourceSettings(gpus=0.5), 9, Needs(GB, GB, 99 * GB))
    assert slots == Slots(2, 2, 0.5, None)


def test_an_unusable_gpu_is_refused_unless_none_is_wanted():
    nodes = [with_cards(4, 1, 80), Node(4, 1, 64 * GB, GpuReport(1, problem="no kernels"), "b")]
    with pytest.raises(GpuError, match=r"on b, no kernels\n.*resources\.gpus=0"):
        allocate(nodes, ResourceSettings(), 9, Needs(GB))
    assert allocate(nodes, ResourceSettings(gpus=0), 9, Needs(GB)) == Slots(8, 1, 0)


def test_a_sweep_shares_a_card_by_default(tmp_path, encoder):
    path = write_sweep(tmp_path / "s.yaml", encoder, seeds=list(range(12)))
    workspace = Workspace.open(tmp_path)
    estimator = Estimator(
        make_plan(load_sweep(str(path)), workspace, DataStore(tmp_path)), workspace
    )
    counts = [estimator.estimate([with_cards(16, 1, gb)]).slots.count for gb in (80, 15, 4)]
    assert counts == [12, 4, 1]


def test_an_autoscalers_nodes_are_as_declared(monkeypatch):
    monkeypatch.setenv("XSTANCE_AUTOSCALER", "nodes=2,cpus=4,gpus=1 nodes=1,cpus=8,gpus=0")
    assert [node[:2] for node in autoscaled_nodes()] == [(4, 1), (4, 1), (8, 0)]
    assert allocate(autoscaled_nodes(), ResourceSettings(gpus=0), 99, Needs(GB)) == Slots(16, 1, 0)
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
    order = Estimator(plan, workspace).estimate([this_machine()]).longest_first(plan)
    assert [state.trial.entry.name for state in order] == [
        f"epochs={epochs} seed={seed}" for epochs in (9, 3, 1) for seed in (0, 1)
    ]


def test_weights_grow_with_the_trials_and_checkpoints_with_the_slots(tmp_path, encoder):
    def total(seeds, node):
        path = write_sweep(tmp_path / "s.yaml", encoder, grid={}, seeds=list(range(seeds)))
        workspace = Workspace.open(tmp_path)
        plan = make_plan(load_sweep(str(path)), workspace, DataStore(tmp_path))
        return Estimator(plan, workspace).estimate([node]).total

    one, six = total(1, Node(2, 0, 64 * GB)), total(6, Node(2, 0, 64 * GB))
    assert six.weight_bytes == 6 * one.weight_bytes > 0
    assert six.checkpoint_bytes == 2 * one.checkpoint_bytes > 0
    assert six.trial_memory_bytes == one.trial_memory_bytes > 0
    assert total(1, Node(2, 1, 64 * GB)) == one._replace(seconds=None, trial_memory_bytes=None)
