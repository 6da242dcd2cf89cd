"""Which GPUs a machine has, whether torch can use them, and what to change if it cannot."""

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
# The release that is tested, since later ones drop the build for old cards and drivers.
_INSTALL = f"{_PIP} --force-reinstall torch==2.13.0 --index-url https://download.pytorch.org/whl"
_DRIVER_FOR = {"cu126": 525, "cu130": 580}
_SECONDS_FOR_AN_ANSWER = 90


class Card(NamedTuple):
    name: str
    free_bytes: int
    total_bytes: int
    bfloat16: bool


class Listed(NamedTuple):
    """A card as its driver's tool shows it. What the tool does not say is 0."""

    name: str
    amd: bool = False
    driver: int = 0
    capability: float = 0
    exclusive: bool = False  # whether it admits one process at a time


class Survey(NamedTuple):
    gpus: int = 0  # how many trials would be given
    cards: tuple[Card, ...] = ()  # those that torch has computed on
    problem: str | None = None  # why trials could not use them, and how to mend that
    notes: tuple[str, ...] = ()
    exclusive: bool = False
    triton_problem: str | None = None


def survey(declared: int | None = None) -> Survey:
    """Examine this machine's GPUs. `declared` is how many a cluster takes it to have."""
    if sys.platform == "darwin":
        return Survey(notes=("On a Mac, trials train on the CPU: Apple's GPUs are not used.",))
    listed, complaint = _listed()
    if listed and (declared == 0 or (declared is None and _hiding(listed[0]))):
        why = (
            "Ray does not count it; start Ray there with --num-gpus"
            if declared == 0
            else f"{_hiding(listed[0])} hides it"
        )
        return Survey(notes=(f"The {listed[0].name} is not used, because {why}.",))
    # Any other complaint comes from machines that have no card, too.
    if "version mismatch" in complaint and declared != 0 and not _hiding(Listed("")):
        return Survey(declared or 1, problem=f"nvidia-smi says: {complaint}. Restart the machine")
    if not (count := (torch.cuda.device_count() or len(listed)) if declared is None else declared):
        note = (
            f"Trials train on the CPU. If there is a GPU, mend its driver, which says: {complaint}"
        )
        return Survey(notes=(note,) if complaint else ())
    cards, reason = _probe_in_another_process()
    if reason:
        return Survey(count, problem=_diagnosis(reason, listed, complaint))
    if len(cards) < count:
        problem = f"Ray counts {count} GPUs, but torch finds {len(cards)}; lower Ray's --num-gpus"
        return Survey(count, problem=problem)
    by_hip = torch.version.hip and "HIP_VISIBLE_DEVICES" in os.environ
    if count > 1 and by_hip and not ray_knows_amd():
        problem = (
            f"Ray would put every trial on the first of HIP_VISIBLE_DEVICES. Run: {_PIP} amdsmi"
        )
        return Survey(count, problem=problem)
    exclusive = any(each.exclusive for each in listed)
    return Survey(count, cards, exclusive=exclusive, triton_problem=triton_problem())


def ray_knows_amd() -> bool:
    """If not, Ray gives a trial its card by CUDA_VISIBLE_DEVICES, which ROCm also reads."""
    return bool(torch.version.hip and find_spec("amdsmi"))


@cache
def admits_one_process() -> bool:
    return any(card.exclusive for card in _listed()[0])


def require_usable() -> None:
    """For a process that was given a GPU, and must not go on without it."""
    if reason := failure():
        raise GpuError(_diagnosis(reason, *_listed()))


@cache
def failure(index: int = 0) -> str | None:
    """Why torch cannot compute on a card, if so. It may list one that it has no kernels for."""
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
    """What Triton lacks for building its kernels' launchers, if anything."""
    if not find_spec("triton"):
        return "Triton is not installed; it comes with torch's builds for GPUs on Linux"
    if not any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"])):
        return "there is no C compiler; install one, as with apt-get install gcc libc6-dev"
    if not Path(sysconfig.get_path("include", "posix_prefix"), "Python.h").exists():
        return "Python's headers are missing; install them, as with apt-get install python3-dev"
    return None


def _hiding(card: Listed) -> str | None:
    """The variable by which the user has hidden every such card, if any."""
    names = VISIBILITY if card.amd else VISIBILITY[:1]
    return next((name for name in names if os.environ.get(name) in ("", "-1", "NoDevFiles")), None)


def _diagnosis(reason: str, listed: list[Listed], complaint: str) -> str:
    if not listed:
        return (
            f"torch finds no GPU that it can use ({reason}), and no driver lists one"
            f"{f' ({complaint})' if complaint else ''}. Install the driver; in a container, set "
            "NVIDIA_VISIBLE_DEVICES=all and put /usr/local/nvidia/lib64 on LD_LIBRARY_PATH"
        )
    return f"torch cannot use the {listed[0].name}: {_cause_and_remedy(reason, listed[0])}"


def _cause_and_remedy(reason: str, card: Listed) -> str:
    if card.amd:
        cause = reason if torch.version.hip else f"torch {torch.__version__} is not built for ROCm"
        return f"{cause}. Run: {_INSTALL}/rocm7.2"
    # CUDA 13 has no kernels below compute capability 7.5, and CUDA 12.6 none from 10.
    old_card, old_driver = 0 < card.capability < 7.5, 0 < card.driver < _DRIVER_FOR["cu130"]
    build = "cu126" if old_card or (old_driver and card.capability < 10) else "cu130"
    cuda = int((torch.version.cuda or "0").partition(".")[0])
    built = f"torch {torch.__version__} is built for CUDA {torch.version.cuda}"
    if cuda >= 13 and old_card:
        reason = f"{built}, which has no kernels for compute capability {card.capability}"
    elif cuda >= 13 and old_driver:
        reason = f"{built}, which needs driver {_DRIVER_FOR['cu130']}, not {card.driver}"
    elif cuda and not (cuda < 13 and card.capability >= 10) and card.driver >= _DRIVER_FOR[build]:
        return (
            f"{reason}. The build of torch suits the card, so check that no other program fills "
            "it, or leave it out with CUDA_VISIBLE_DEVICES"
        )
    if 0 < card.driver < _DRIVER_FOR[build]:
        return (
            f"{reason}. Install driver {_DRIVER_FOR[build]} or newer, and run: {_INSTALL}/{build}"
        )
    return f"{reason}. Run: {_INSTALL}/{build}"


def _listed() -> tuple[list[Listed], str]:
    """The cards that the drivers' tools list, and what nvidia-smi says if it is here but fails."""
    said = _output_of("nvidia-smi", "-L")
    if names := re.findall(r"^GPU \d+: (.+?)(?: \(UUID.*)?$", said, re.MULTILINE):
        driver, capability, mode = map(
            _ask_nvidia, ["driver_version", "compute_cap", "compute_mode"]
        )
        facts = int(_number(driver)), _number(capability), "Exclusive" in mode
        return [Listed(name, False, *facts) for name in names], ""
    amd = re.findall(
        r"^card\d+,([^,]*)", _output_of("rocm-smi", "--showproductname", "--csv"), re.M
    )
    return [Listed(name or "AMD GPU", amd=True) for name in amd], said.strip().partition("\n")[0]


def _ask_nvidia(field: str) -> str:
    """One field at a time, because an old driver refuses a query with any that it does not know."""
    return _output_of("nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader")


def _number(text: str) -> float:
    found = re.match(r"\d+(\.\d+)?", text)
    return float(found[0]) if found else 0


def _output_of(*command: str) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        return _run(*command).stdout
    return ""


def _run(*command: str) -> "subprocess.CompletedProcess[str]":
    root, seconds = Path(__file__).parents[1], _SECONDS_FOR_AN_ANSWER
    return subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=seconds)


def _probe_in_another_process() -> tuple[tuple[Card, ...], str | None]:
    """This process would keep half a gigabyte of each card for as long as it lives."""
    if not torch.backends.cuda.is_built():
        return (), failure()
    try:
        probe = _run(sys.executable, "-m", __name__)
    except subprocess.TimeoutExpired:
        return (), f"it did not answer in {_SECONDS_FOR_AN_ANSWER} s"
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
