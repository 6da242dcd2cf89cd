import json
import os

from tests.support.commands import write_sweep, xstance
from tests.support.drivers import V100, install_nvidia_smi, with_a_cpu_torch


def test_a_machine_with_no_problems(tmp_path):
    said = xstance(tmp_path, "doctor", "--json").stdout
    (node,) = json.loads(said)["nodes"]
    assert (node["gpus"], node["device"], node["problems"]) == (0, "cpu", [])
    assert 1 <= node["cpus"] <= os.cpu_count()
    assert not list(tmp_path.iterdir())


@with_a_cpu_torch
def test_a_gpu_that_torch_cannot_use_stops_the_sweep_before_any_work(tmp_path, encoder):
    install_nvidia_smi(tmp_path, V100)
    write_sweep(tmp_path / "s.yaml", encoder)
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "0"}
    diagnosis = xstance(tmp_path, "doctor", expected=2, **path).stdout
    refusal = xstance(tmp_path, "sweep", "s.yaml", expected=2, **path).stderr
    for said in (diagnosis, refusal):
        assert "torch cannot use the Tesla V100-SXM2-16GB" in said
        assert "https://download.pytorch.org/whl/cu126\n" in said
        assert "--set resources.gpus=0" in said
    assert not (tmp_path / "runs").exists()
    on_cpus = xstance(tmp_path, "sweep", "s.yaml", "--set=resources.gpus=0", "--dry-run", **path)
    assert "no GPU" in on_cpus.stderr
