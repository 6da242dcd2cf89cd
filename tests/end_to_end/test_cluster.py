"""A cluster that declares two GPUs. It has none, so this tests the scheduling and not CUDA."""

import json
import subprocess
import sys
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import pytest
import torch

from tests.support.commands import Command, environment, write_sweep, xstance
from tests.support.drivers import PRETEND_GPUS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(torch.cuda.is_available(), reason="the declared GPUs must be absent"),
]

HEAD = """
import sys, ray
print(ray.init(num_cpus=4, num_gpus=2, include_dashboard=False, object_store_memory=10**8)
      .address_info["gcs_address"], flush=True)
sys.stdin.read()
"""


@pytest.fixture
def cluster(tmp_path, request):
    """Start a Ray head. Its parameter says whether its GPUs look real, and adds variables."""
    pretend, own = getattr(request, "param", (True, {}))
    guard = Path(environment(tmp_path)["PYTHONPATH"], "sitecustomize.py").read_text()
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(guard + PRETEND_GPUS * pretend)
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "CUDA_VISIBLE_DEVICES": "0,1",
        "RAY_AUTH_TOKEN": "a token for this test",
    }
    of_the_head = environment(tmp_path) | variables | own
    of_the_head |= {"HOME": str(tmp_path), "PYTHONPATH": str(site)}
    with subprocess.Popen(
        [sys.executable, "-c", HEAD],
        env={name: value for name, value in of_the_head.items() if value is not None},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as head:
        yield variables | {"RAY_ADDRESS": head.stdout.readline().strip()}


def test_trials_take_a_gpu_each_and_lend_it_to_their_analyses(tmp_path, encoder, cluster):
    write_sweep(tmp_path / "s.yaml", encoder, seeds=[0, 1, 2], analyses=["rationale-loss"])
    command = Command(
        tmp_path, ["sweep", "s.yaml", "--json", "--set=resources.gpus=1"], cluster
    ).finish()
    assert "2 trials at a time, each with 1 GPU" in command.stderr
    paths = [path for t in command.trials for path in (tmp_path / t["path"]).rglob("result.json")]
    assert len(paths) == 3 * 3
    by_card = defaultdict(list)
    for task in (json.loads(path.read_text()) for path in paths):
        by_card[task["provenance"]["device.visible_gpus"]].append((task["started"], task["ended"]))
    assert by_card.keys() == {"0", "1"}
    for spans in by_card.values():
        assert all(end <= start for (_, end), (start, _) in pairwise(sorted(spans)))
    assert not (tmp_path / "refused.log").exists()


def test_trials_share_the_cards_by_default(tmp_path, encoder, cluster):
    write_sweep(tmp_path / "s.yaml", encoder, seeds=[0, 1, 2, 3])
    command = xstance(tmp_path, "sweep", "s.yaml", "--json", **cluster)
    assert "4 trials at a time, each with 0.5 GPU (6.5 GB) and 1 CPU thread" in command.stderr
    records = (
        json.loads((tmp_path / t["path"] / "result.json").read_text()) for t in command.trials
    )
    assert {each["provenance"]["device.visible_gpus"] for each in records} == {"0", "1"}
    (node,) = json.loads(xstance(tmp_path, "doctor", "--json", **cluster).stdout)["nodes"]
    assert (node["cpus"], node["gpus"], node["device"], node["problems"]) == (4, 2, "cuda", [])


@pytest.mark.parametrize("cluster", [(False, {})], indirect=True)
def test_gpus_that_are_only_declared_are_refused(tmp_path, encoder, cluster):
    write_sweep(tmp_path / "s.yaml", encoder)
    (node,) = json.loads(xstance(tmp_path, "doctor", "--json", expected=2, **cluster).stdout)[
        "nodes"
    ]
    (problem,) = node["problems"]
    assert "NVIDIA_VISIBLE_DEVICES=all" in problem
    assert problem in xstance(tmp_path, "sweep", "s.yaml", expected=2, **cluster).stderr
    assert not list(tmp_path.glob("runs/trials/*"))


AS_ON_AMD = {
    "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1",
    "CUDA_VISIBLE_DEVICES": None,
    "HIP_VISIBLE_DEVICES": "7",
}


@pytest.mark.parametrize("cluster", [(True, AS_ON_AMD)], indirect=True)
def test_analyses_run_where_no_variable_of_cudas_is_set(tmp_path, encoder, cluster):
    write_sweep(tmp_path / "s.yaml", encoder, analyses=["rationale-loss"])
    xstance(tmp_path, "sweep", "s.yaml", **cluster)
    (path,) = tmp_path.glob("runs/trials/*/analyses/rationale-loss-*/result.json")
    assert json.loads(path.read_text())["provenance"]["device.visible_gpus"] == "7"
