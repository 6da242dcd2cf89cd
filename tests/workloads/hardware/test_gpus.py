"""The drivers' tools are scripts that print what the real ones do. Torch is the one installed."""

import shlex
import sys

import pytest
import torch

from tests.support.drivers import (
    H100,
    V100,
    install_nvidia_smi,
    install_rocm_smi,
    install_script,
    with_a_cpu_torch,
)
from workloads.errors import GpuError
from workloads.hardware import devices, gpus

PIP = f"{shlex.quote(sys.executable)} -m pip install"
INDEX = f"{PIP} --force-reinstall torch==2.13.0 --index-url https://download.pytorch.org/whl"


@pytest.fixture(autouse=True)
def tools(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in (*gpus.VISIBILITY, "CC"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture
def torch_for_cuda(monkeypatch):
    def pretend(version, reason):
        monkeypatch.setattr(torch.version, "cuda", version)
        monkeypatch.setattr(gpus, "_probe_in_another_process", lambda: ((), reason))

    return pretend


@with_a_cpu_torch
def test_a_machine_with_no_gpu_has_no_problem():
    assert gpus.check_gpus() == gpus.GpuReport()


@with_a_cpu_torch
@pytest.mark.parametrize(
    ("card", "remedy"),
    [
        (H100, f"Run: {INDEX}/cu130"),
        (V100, f"Run: {INDEX}/cu126"),
        (H100 | {"driver_version": "550.54.15"}, f"Run: {INDEX}/cu126"),
        (
            {"name": "NVIDIA B200", "driver_version": "570.86", "compute_cap": "10.0"},
            f"Install driver 580 or newer, and run: {INDEX}/cu130",
        ),
        (  # too old to know the field compute_cap
            {"name": "Tesla T4", "driver_version": "470.82.01"},
            f"Install driver 525 or newer, and run: {INDEX}/cu126",
        ),
    ],
)
def test_a_torch_for_cpus_is_told_which_build_suits_the_card(tools, card, remedy):
    install_nvidia_smi(tools, card, count=2)
    found = gpus.check_gpus()
    assert (found.gpus, found.cards) == (2, ())
    cause = f"torch {torch.__version__} is a build for CPUs"
    assert found.problem == f"torch cannot use the {card['name']}: {cause}. {remedy}"


@pytest.mark.parametrize(
    ("cuda", "card", "said"),
    [
        ("13.0", V100, f"no kernels for compute capability 7.0. Run: {INDEX}/cu126"),
        ("13.0", H100 | {"driver_version": "535.1"}, f"driver 580, not 535. Run: {INDEX}/cu126"),
        ("12.6", H100 | {"compute_cap": "12.0"}, f"torch's reason. Run: {INDEX}/cu130"),
        ("13.0", H100, "torch's reason. The build of torch suits the card, so check"),
    ],
)
def test_a_torch_for_the_wrong_cuda(tools, torch_for_cuda, cuda, card, said):
    install_nvidia_smi(tools, card)
    torch_for_cuda(cuda, "torch's reason")
    assert said in gpus.check_gpus().problem


@with_a_cpu_torch
def test_an_amd_card_wants_the_build_for_rocm(tools):
    install_rocm_smi(tools)
    problem = gpus.check_gpus().problem
    assert problem.startswith("torch cannot use the AMD Instinct MI300X: torch 2.")
    assert problem.endswith(f"is not built for ROCm. Run: {INDEX}/rocm7.2")


@with_a_cpu_torch
def test_a_container_that_was_not_given_its_gpu():
    assert "NVIDIA_VISIBLE_DEVICES=all" in gpus.check_gpus(declared=1).problem
    with pytest.raises(GpuError, match="no driver lists one"), devices.occupy(1, gpu=True):
        pytest.fail("the work began")


@with_a_cpu_torch
def test_a_driver_that_does_not_answer_is_quoted(tools):
    install_script(tools / "nvidia-smi", "echo 'No devices were found'; exit 6")
    assert gpus.check_gpus().problem is None
    assert gpus.check_gpus().notes[0].endswith("which says: No devices were found")
    install_script(tools / "nvidia-smi", "echo 'Driver/library version mismatch'; exit 18")
    assert gpus.check_gpus().problem.endswith("version mismatch. Restart the machine")


@with_a_cpu_torch
def test_a_gpu_that_is_hidden_or_uncounted_is_named_but_no_problem(tools, monkeypatch):
    install_nvidia_smi(tools, H100)
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "")
    assert gpus.check_gpus().problem
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for declared, why in ((None, "CUDA_VISIBLE_DEVICES hides it"), (0, "Ray does not count it")):
        found = gpus.check_gpus(declared)
        assert (found.gpus, found.problem) == (0, None)
        assert f"H100 80GB HBM3 is not used, because {why}" in found.notes[0]


def test_amd_cards_that_ray_could_not_tell_apart(monkeypatch):
    cards = (gpus.Card("MI300X", 7, 8, True),) * 2
    monkeypatch.setattr(gpus, "_probe_in_another_process", lambda: (cards, None))
    monkeypatch.setattr(torch.version, "hip", "7.2")
    monkeypatch.setattr(gpus, "ray_knows_amd", lambda: False)
    assert gpus.check_gpus(declared=2).problem is None
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "2,3")
    assert gpus.check_gpus(declared=2).problem.endswith(f"{PIP} amdsmi")


def test_a_mac_trains_on_its_cpu_although_ray_counts_a_gpu(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    found = gpus.check_gpus(declared=1)
    assert (found.gpus, found.problem) == (0, None)
    assert "train on the CPU" in found.notes[0]


def test_cards_that_work(tools, monkeypatch):
    card = gpus.Card("H100", 7, 8, True)
    monkeypatch.setattr(gpus, "_probe_in_another_process", lambda: ((card,), None))
    install_nvidia_smi(tools, H100 | {"compute_mode": "Exclusive_Process"})
    assert gpus.check_gpus(declared=1)[:3] == (1, (card,), None)
    assert gpus.check_gpus(declared=1).exclusive
    assert gpus.check_gpus(declared=2).problem.startswith("Ray counts 2 GPUs, but torch finds 1")


def test_the_probe_runs_where_a_checkout_that_is_not_installed_can_be_imported():
    assert gpus._run("/bin/ls", "workloads/hardware/gpus.py").returncode == 0


@with_a_cpu_torch
def test_the_probe_reports_torchs_reason_from_its_own_process(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    reason = f"torch {torch.__version__} is a build for CPUs"
    assert gpus._probe_in_another_process() == ((), reason)


@with_a_cpu_torch
def test_work_outside_a_sweep_says_why_it_takes_the_cpu(tools, caplog):
    install_nvidia_smi(tools, H100)
    assert devices.best_device.__wrapped__() == devices.CPU
    assert "runs on the CPU, because torch cannot use the NVIDIA H100" in caplog.text


def test_a_missing_compiler_is_found(tools):
    pytest.importorskip("triton")
    assert "no C compiler" in gpus.triton_problem.__wrapped__()
    (tools / "clang").touch(0o755)
    assert "no C compiler" not in (gpus.triton_problem.__wrapped__() or "")


@pytest.mark.gpu
def test_a_real_card_is_found_and_a_share_of_it_is_a_limit():
    found = gpus.check_gpus()
    assert (found.problem, found.cards[0].name) == (None, torch.cuda.get_device_name(0))
    with devices.occupy(1, gpu=True, gpu_bytes=2**30), pytest.raises(torch.OutOfMemoryError):
        torch.empty(2**30, device="cuda")
    with devices.occupy(1, gpu=True):
        assert len(torch.empty(2**29, device="cuda"))
