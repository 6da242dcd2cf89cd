"""The whole state of a training run, saved and restored as one safetensors file."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from workloads.training.metrics import Metrics

CHECKPOINT_SECONDS = 60  # between checkpoints, by default
_DEV_FILE = "dev.safetensors"


class Epoch(NamedTuple):
    number: int  # from 1
    metrics: Metrics
    seconds: float
    ended: float  # Unix time


@dataclass
class EpochProgress:
    steps: int = 0
    examples: int = 0
    seconds: float = 0.0
    losses: dict[str, Tensor] = field(default_factory=dict)  # summed over the examples


@dataclass
class TrainingState:
    model: nn.Module
    optimiser: torch.optim.Optimizer
    history: list[Epoch] = field(default_factory=list)
    current: EpochProgress = field(default_factory=EpochProgress)
    kept_epoch: int = 0  # 0 is the model as it was built
    kept_weights: dict[str, Tensor] = field(default_factory=dict)
    kept_dev_probabilities: NDArray[np.float32] | None = None  # reused when dev is scored

    def record(self, epoch: Epoch, dev_probabilities: NDArray[np.float32], *, keep: bool) -> None:
        self.history.append(epoch)
        self.current = EpochProgress()
        if keep:
            self.kept_epoch = epoch.number
            self.kept_weights = self._copy_weights()
            self.kept_dev_probabilities = dev_probabilities

    def return_to_kept(self) -> None:
        if self.kept_epoch != len(self.history):
            self.model.load_state_dict(self.kept_weights, strict=False)
        self.kept_weights = {}
        self.optimiser.state.clear()

    def save(self, path: Path) -> None:
        groups = {"model": self._learnt(), "losses": self.current.losses}
        if self.kept_epoch != len(self.history) or self.current.steps:  # else they are the model's
            groups["kept"] = self.kept_weights
        if self.kept_dev_probabilities is not None:
            groups["dev"] = {"probabilities": torch.from_numpy(self.kept_dev_probabilities)}
        for number, moments in self.optimiser.state_dict()["state"].items():
            groups[str(number)] = moments
        tensors = {
            f"{group}/{name}": tensor.contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        progress = {
            "history": self.history,
            "kept_epoch": self.kept_epoch,
            "current": [self.current.steps, self.current.examples, self.current.seconds],
        }
        save_file(tensors, path, metadata={"progress": json.dumps(progress)})

    def restore(self, path: Path) -> bool:
        """Load the saved state. If the file is damaged, change nothing and return False."""
        groups: defaultdict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safe_open(path, framework="pt") as file:
                progress = json.loads(file.metadata()["progress"])
                for key in file.keys():  # noqa: SIM118 (not a mapping)
                    group, name = key.split("/", 1)
                    groups[group][name] = file.get_tensor(key).clone()  # to let go of the file
        except SafetensorError:
            return False
        self.model.load_state_dict(groups.pop("model"), strict=False)
        self.kept_weights = groups.pop("kept", {}) or self._copy_weights()
        dev = groups.pop("dev", None)
        self.kept_dev_probabilities = dev["probabilities"].numpy() if dev else None
        steps, examples, seconds = progress["current"]
        self.current = EpochProgress(steps, examples, seconds, groups.pop("losses", {}))
        moments = {int(number): tensors for number, tensors in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.history = [Epoch(*epoch) for epoch in progress["history"]]
        self.kept_epoch = progress["kept_epoch"]
        return True

    def _copy_weights(self) -> dict[str, Tensor]:
        return {name: value.to("cpu", copy=True) for name, value in self._learnt().items()}

    def _learnt(self) -> dict[str, Tensor]:
        """Return the state dict without frozen weights, which rebuilding the model restores."""
        frozen = {name for name, each in self.model.named_parameters() if not each.requires_grad}
        return {name: each for name, each in self.model.state_dict().items() if name not in frozen}


def save_dev_probabilities(probabilities: NDArray[np.float32] | None, folder: Path) -> None:
    """Save them beside the kept weights. A model that was never trained has none."""
    if probabilities is not None:
        (folder / _DEV_FILE).write_bytes(safetensors.numpy.save({"probabilities": probabilities}))


def load_dev_probabilities(folder: Path) -> NDArray[np.float32] | None:
    path = folder / _DEV_FILE
    return safetensors.numpy.load(path.read_bytes())["probabilities"] if path.exists() else None
