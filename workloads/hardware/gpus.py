"""Find a machine's GPUs, check that torch can use them, and say what to change if it cannot."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import warnings
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch

from workloads.errors import GpuError, headline

VISIBILITY = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
"""The variables by which NVIDIA's and AMD's libraries are told which cards to use."""

_PIP = f"{shlex.quote(sys.executable)} -m pip install"
# Pinned to the tested release, since later ones drop the build for old cards and drivers.
_INSTALL = f"{_PIP} --force-reinstall torch==2.13.0 --index-url https://download.pytorch.org/whl"
_DRIVER_FOR = {"cu126": 525, "cu130": 580}
_TIMEOUT = 90  # seconds


class Card(NamedTuple):
    name: str
    free_bytes: int
    total_bytes: int
    bfloat16: bool


class ListedCard(NamedTuple):
    """A card as nvidia-smi or rocm-smi lists it. A number that the tool does not give is 0."""

    name: str
    amd: bool = False
    driver: int = 0
    capability: float = 0
    exclusive: bool = False  # whether it admits one process at a time


class GpuReport(NamedTuple):
    gpus: int = 0  # how many can be given to trials
    cards: tuple[Card, ...] = ()  # those on which a test computation worked
    problem: str | None = None  # why trials could not use them, and how to fix that
    notes: tuple[str, ...] = ()
    exclusive: bool = False
    triton_problem: str | None = None


def check_gpus(declared: int | None = None) -> GpuReport:
    """Examine this machine's GPUs. `declared` is how many the Ray cluster says that it has."""
    if sys.platform == "darwin":
        return GpuReport(notes=("On a Mac, trials train on the CPU: Apple's GPUs are not used.",))
    listed, smi_error = _list_cards()
    if listed and declared == 0:
        return _unused(listed[0], "Ray does not count it; start Ray there with --num-gpus")
    if listed and declared is None and (variable := _hidden_by(amd=listed[0].amd)):
        return _unused(listed[0], f"{variable} hides it")
    # Only this error proves that there is a card: machines without one give the others too.
    if "version mismatch" in smi_error and declared != 0 and not _hidden_by(amd=False):
        problem = f"nvidia-smi says: {smi_error}. Restart the machine"
        return GpuReport(declared or 1, problem=problem)
    count = (torch.cuda.device_count() or len(listed)) if declared is None else declared
    if not count:
        note = "Trials train on the CPU. If there is a GPU, mend its driver, which says"
        return GpuReport(notes=(f"{note}: {smi_error}",) if smi_error else ())
    cards, reason = _probe_in_another_process()
    if reason:
        return GpuReport(count, problem=_diagnosis(reason, listed, smi_error))
    if len(cards) < count:
        problem = f"Ray counts {count} GPUs, but torch finds {len(cards)}; lower Ray's --num-gpus"
        return GpuReport(count, problem=problem)
    by_hip = torch.version.hip and "HIP_VISIBLE_DEVICES" in os.environ
    if count > 1 and by_hip and not ray_knows_amd():
        problem = "Ray would put every trial on the first of HIP_VISIBLE_DEVICES"
        return GpuReport(count, problem=f"{problem}. Run: {_PIP} amdsmi")
    exclusive = any(each.exclusive for each in listed)
    return GpuReport(count, cards, exclusive=exclusive, triton_problem=triton_problem())


def ray_knows_amd() -> bool:
    """Tell whether Ray detects AMD cards. If not, it assigns them by CUDA_VISIBLE_DEVICES."""
    return bool(torch.version.hip and find_spec("amdsmi"))


@cache
def admits_one_process() -> bool:
    return any(card.exclusive for card in _list_cards()[0])


def require_usable() -> None:
    """Raise `GpuError` if torch cannot use the GPU that this process was given."""
    if reason := failure():
        raise GpuError(_diagnosis(reason, *_list_cards()))


@cache
def failure(index: int = 0) -> str | None:
    """Return why a test computation on a card fails, or None. Torch may lack kernels for it."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is a build for CPUs"
    try:
        with warnings.catch_warnings(action="ignore"):
            square = torch.ones(8, 8, device=f"cuda:{index}")
            (square @ square).sum().item()
    except Exception as error:  # torch raises AssertionError as well as RuntimeError
        return headline(error)
    return None


@cache
def triton_problem() -> str | None:
    """Return what Triton lacks for building its kernels' launchers, or None."""
    if not find_spec("triton"):
        return "Triton is not installed; it comes with torch's builds for GPUs on Linux"
    if not any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"])):
        return "there is no C compiler; install one, as with apt-get install gcc libc6-dev"
    if not Path(sysconfig.get_path("include", "posix_prefix"), "Python.h").exists():
        return "Python's headers are missing; install them, as with apt-get install python3-dev"
    return None


def _unused(card: ListedCard, why: str) -> GpuReport:
    return GpuReport(notes=(f"The {card.name} is not used, because {why}.",))


def _hidden_by(*, amd: bool) -> str | None:
    """Return the environment variable that hides every card of this make, or None."""
    names = VISIBILITY if amd else ("CUDA_VISIBLE_DEVICES",)
    return next((name for name in names if os.environ.get(name) in ("", "-1", "NoDevFiles")), None)


def _diagnosis(reason: str, listed: list[ListedCard], smi_error: str) -> str:
    if not listed:
        detail = f" ({smi_error})" if smi_error else ""
        return (
            f"torch finds no GPU that it can use ({reason}), and no driver lists one{detail}. "
            "Install the driver; in a container, set NVIDIA_VISIBLE_DEVICES=all and put "
            "/usr/local/nvidia/lib64 on LD_LIBRARY_PATH"
        )
    return f"torch cannot use the {listed[0].name}: {_cause_and_remedy(reason, listed[0])}"


def _cause_and_remedy(reason: str, card: ListedCard) -> str:
    if card.amd:
        cause = reason if torch.version.hip else f"torch {torch.__version__} is not built for ROCm"
        return f"{cause}. Run: {_INSTALL}/rocm7.2"
    # CUDA 13 has no kernels below compute capability 7.5, and CUDA 12.6 none from 10.
    old_card, old_driver = 0 < card.capability < 7.5, 0 < card.driver < _DRIVER_FOR["cu130"]
    build = "cu126" if old_card or (old_driver and card.capability < 10) else "cu130"
    cuda = int((torch.version.cuda or "0").partition(".")[0])
    built = f"torch {torch.__version__} is built for CUDA {torch.version.cuda}"
    too_old_for_card = cuda < 13 and card.capability >= 10
    if cuda >= 13 and old_card:
        reason = f"{built}, which has no kernels for compute capability {card.capability}"
    elif cuda >= 13 and old_driver:
        reason = f"{built}, which needs driver {_DRIVER_FOR['cu130']}, not {card.driver}"
    elif cuda and not too_old_for_card and card.driver >= _DRIVER_FOR[build]:
        return (
            f"{reason}. The build of torch suits the card, so check that no other program fills "
            "it, or leave it out with CUDA_VISIBLE_DEVICES"
        )
    if 0 < card.driver < (needed := _DRIVER_FOR[build]):
        return f"{reason}. Install driver {needed} or newer, and run: {_INSTALL}/{build}"
    return f"{reason}. Run: {_INSTALL}/{build}"


def _list_cards() -> tuple[list[ListedCard], str]:
    """Return the cards that the drivers' tools list, and nvidia-smi's error if it fails."""
    output = _output_of("nvidia-smi", "-L")
    if names := re.findall(r"^GPU \d+: (.+?)(?: \(UUID.*)?$", output, re.MULTILINE):
        # Query one field at a time, because an old driver refuses a query with any unknown one.
        driver, capability, mode = (
            _output_of("nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader")
            for field in ("driver_version", "compute_cap", "compute_mode")
        )
        facts = int(_number(driver)), _number(capability), "Exclusive" in mode
        return [ListedCard(name, False, *facts) for name in names], ""
    table = _output_of("rocm-smi", "--showproductname", "--csv")
    amd = re.findall(r"^card\d+,([^,]*)", table, re.MULTILINE)
    cards = [ListedCard(name or "AMD GPU", amd=True) for name in amd]
    return cards, output.strip().partition("\n")[0]


def _number(text: str) -> float:
    found = re.match(r"\d+(\.\d+)?", text)
    return float(found[0]) if found else 0


def _output_of(*command: str) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        return _run(*command).stdout
    return ""


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    root = Path(__file__).parents[2]  # where `python -m` finds `workloads`, if it is not installed
    return subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=_TIMEOUT)


def _probe_in_another_process() -> tuple[tuple[Card, ...], str | None]:
    """Test the cards in a child, since CUDA holds half a gigabyte of each until it exits."""
    if not torch.backends.cuda.is_built():
        return (), failure()
    try:
        probe = _run(sys.executable, "-m", __name__)
    except subprocess.TimeoutExpired:
        return (), f"it did not answer in {_TIMEOUT} s"
    if probe.returncode:
        return (), (probe.stderr.strip() or "the attempt crashed").splitlines()[-1]
    return tuple(Card(*each) for each in json.loads(probe.stdout.splitlines()[-1])), None


def _card(index: int) -> Card:
    if reason := failure(index):
        sys.exit(reason)
    with torch.cuda.device(index):
        bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return Card(torch.cuda.get_device_name(), *torch.cuda.mem_get_info(), bfloat16)


if __name__ == "__main__":
    print(json.dumps([_card(index) for index in range(torch.cuda.device_count() or 1)]))
