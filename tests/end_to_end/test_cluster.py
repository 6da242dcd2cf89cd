"""A cluster that declares two GPUs. It has none, so this tests the scheduling and not CUDA."""

import json
import subprocess
import sys
from collections import defaultdict
from itertools import pairwise

import pytest
import torch

from tests.support.commands import Command, environment, write_sweep

HEAD = """
import sys, ray
print(ray.init(num_cpus=4, num_gpus=2, include_dashboard=False, object_store_memory=10**8)
      .address_info["gcs_address"], flush=True)
sys.stdin.read()
"""


@pytest.fixture
def cluster(tmp_path):
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": "a token for this test",
    }
    with subprocess.Popen(
        [sys.executable, "-c", HEAD],
        env=environment(tmp_path) | variables | {"HOME": str(tmp_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as head:
        yield variables | {"RAY_ADDRESS": head.stdout.readline().strip()}


@pytest.mark.slow
@pytest.mark.skipif(
    torch.cuda.is_available(), reason="the declared GPUs would not be the real ones"
)
def test_trials_take_a_gpu_each_and_lend_it_to_their_analyses(tmp_path, encoder, cluster):
    write_sweep(tmp_path / "s.yaml", encoder, seeds=[0, 1, 2], analyses=["rationale-loss"])
    command = Command(tmp_path, ["sweep", "s.yaml", "--json"], cluster).finish()
    assert "2 trials at a time, each with 1 GPU" in command.stderr
    paths = [path for t in command.trials for path in (tmp_path / t["path"]).rglob("result.json")]
    assert len(paths) == 3 * 3
    by_card = defaultdict(list)
    for step in (json.loads(path.read_text()) for path in paths):
        by_card[step["provenance"]["device.visible_gpus"]].append((step["started"], step["ended"]))
    assert by_card.keys() == {"0", "1"}
    for spans in by_card.values():
        assert all(end <= start for (_, end), (start, _) in pairwise(sorted(spans)))
    assert not (tmp_path / "refused.log").exists()
