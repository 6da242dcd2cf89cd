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
    """The number of passes over the training rows. With 0, the model is evaluated as it came."""
    batch_size: int = Field(32, gt=0, le=1_000_000)
    """The number of examples in each step of the optimiser."""
    batches: Literal["shuffled", "similar_length"] = "shuffled"
    """Whether batches are drawn at random, or made of texts of similar length."""
    optimizer: Literal["adam", "adamw"] = "adam"
    """The optimiser."""
    learning_rate: float = Field(1e-5, gt=0)
    """The learning rate, or its peak under a schedule. With LoRA the default is 2e-4."""
    warmup: Probability = 0.0
    """The share of all steps over which the learning rate rises from 0."""
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    """How the learning rate changes after the warm-up. `linear` and `cosine` reach 0 at the end of
    the last epoch."""
    clip_norm: float | None = Field(None, gt=0)
    """The largest norm that a step's gradient may have."""
    weight_decay: float = Field(0.0, ge=0)
    """Adam applies this as an L2 penalty. AdamW decouples it, and spares biases and norms. Neither
    applies it to an LSTM's attention layer."""
    amsgrad: bool = False
    """Whether to use the AMSGrad variant of the optimiser."""
    class_weights: Literal["equal", "balanced", "auto"] = "equal"
    """How the classes are weighted in the loss. `auto` is `balanced` for single texts with two
    classes, and otherwise `equal`."""
    select_by: Literal["macro_f1", "accuracy", "roc_auc", "auto"] = "macro_f1"
    """The dev metric that chooses which epoch is kept. On named data sets, `auto` is `roc_auc` for
    single texts with two classes, and otherwise `accuracy`. On your own data it is `macro_f1`,
    because ROC-AUC can reach 1 while a model still predicts one class."""
    ties: Literal["first", "dev_loss"] = "first"
    """Which epoch is kept if several have the best score: the first, or the one with the lowest dev
    loss."""
    patience: PositiveInt | None = None
    """Training stops after this many epochs in a row without a better one."""
    masking: float = Field(0.0, ge=0, le=1, title="Masked share")
    """The share of each batch's rows that is randomly masked, each at its own rate from 0 to 1
    (Madsen et al. 2024). A masked text is unlike those that a model usually trains on, so a fall in
    its prediction may be shock and not lost evidence. Training on such texts removes that doubt.
    Check that `test.accuracy` holds, and that `test.masked_accuracy` is about the majority
    baseline's.

    The epoch is then chosen on dev together with a masked copy of it. Penalties still see whole
    texts, which costs a second pass.
    """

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
