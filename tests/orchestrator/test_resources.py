import numpy as np
import pytest

from orchestrator.forecast import makespan
from orchestrator.resources import Node, ResourceSettings, Seats, allocate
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
        ([Node(8, 0, 64 * GB)], {"max_trials": 1}, 12, Seats(1, 8, 0)),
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
