"""The `train` section of a sweep file, and the optimiser and learning rates that it describes."""

import math
from typing import Literal, Self

import pyarrow.compute as pc
import torch
from pydantic import Field, PositiveInt

from workloads.errors import InputError, brief
from workloads.models.base import Classifier
from workloads.settings import Probability, Settings
from workloads.text.examples import Dataset


class TrainSettings(Settings):
    epochs: int = Field(20, ge=0, le=100_000)
    batch_size: int = Field(32, gt=0, le=1_000_000)
    batches: Literal["shuffled", "similar_length"] = "shuffled"
    optimizer: Literal["adam", "adamw"] = "adam"
    learning_rate: float = Field(1e-5, gt=0)
    warmup: Probability = 0.0
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    clip_norm: float | None = Field(None, gt=0)
    weight_decay: float = Field(0.0, ge=0)
    amsgrad: bool = False
    class_weights: Literal["equal", "balanced", "auto"] = "equal"
    select_by: Literal["macro_f1", "accuracy", "roc_auc", "auto"] = "macro_f1"
    ties: Literal["first", "dev_loss"] = "first"
    patience: PositiveInt | None = None
    masking: float = Field(0.0, ge=0, le=1, title="Masked share")

    def fitted_to(self, dataset: Dataset, *, own_data: bool) -> Self:
        """Resolve each `auto`. Two classes and no topics get balanced weights and ROC-AUC."""
        automatic = (
            {"class_weights": "balanced", "select_by": "roc_auc"}
            if dataset.single_binary
            else {"class_weights": "equal", "select_by": "accuracy"}
        )
        if own_data:  # ROC-AUC can reach 1, and accuracy its peak, while one class is predicted
            automatic["select_by"] = "macro_f1"
        return self.model_copy(
            update={name: each for name, each in automatic.items() if getattr(self, name) == "auto"}
        )

    def check(self, dataset: Dataset) -> None:
        if self.select_by != "roc_auc":
            return
        if len(dataset.labels) != 2:
            raise InputError(
                f"train.select_by: roc_auc needs two classes, not {len(dataset.labels)}"
            )
        if len(present := pc.unique(dataset.dev.table["label"])) < 2:
            raise InputError(
                f"train.select_by: every dev row has the label {brief(present[0].as_py())}, so "
                "there is no ROC-AUC to choose an epoch by; set it to accuracy"
            )

    def optimiser_for(self, model: Classifier) -> torch.optim.Optimizer:
        learnt = [weight for weight in model.parameters() if weight.requires_grad]
        exempt = set(model.undecayed())
        if decoupled := self.optimizer == "adamw":
            exempt.update(weight for weight in learnt if weight.ndim < 2)  # biases and layer norms
        groups = [
            {"params": [w for w in learnt if w not in exempt], "weight_decay": self.weight_decay},
            {"params": [w for w in learnt if w in exempt], "weight_decay": 0.0},
        ]
        return torch.optim.Adam(
            [group for group in groups if group["params"]] or groups,  # a given model learns none
            self.learning_rate,
            amsgrad=self.amsgrad,
            decoupled_weight_decay=decoupled,
            fused=True,
        )

    def rate_at(self, step: int, steps_per_epoch: int) -> float:
        """Return the learning rate at a step, counted from 0 over all epochs. It needs no state."""
        steps = self.epochs * steps_per_epoch
        rising = math.floor(self.warmup * steps)
        if step < rising:
            return self.learning_rate * step / rising
        done = (step - rising) / max(steps - rising, 1)
        shares = {"constant": 1, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
        return self.learning_rate * shares[self.schedule]
