"""The one training loop: cross-entropy plus weighted penalties, keeping the best dev epoch."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from workloads.batching import shuffled_batches, similar_length_batches
from workloads.checkpoints import Epoch, TrainingState
from workloads.devices import flushing_denormals, seed_generators
from workloads.examples import Dataset, Indices
from workloads.inference import PASSES_PER_TRAINING_STEP, Tick, no_tick, predict
from workloads.metrics import Metrics, classification_metrics
from workloads.models.base import Classifier, Pretrained
from workloads.objective import Objective
from workloads.spec import TrainSettings, TrialSpec

_STEPS_BETWEEN_CHECKS = 10  # reading the loss makes a GPU wait


class DivergedError(ArithmeticError):
    pass


class Trainer:
    """Trains one spec. It is never shown the test split's examples.

    Every random draw is seeded by the seed, the epoch and the step, so a run that is restored
    from a checkpoint goes on exactly as it would have.
    """

    def __init__(
        self,
        spec: TrialSpec,
        dataset: Dataset,
        device: torch.device,
        pretrained: Pretrained | None = None,
    ) -> None:
        self.spec = spec = spec.fitted_to(dataset)
        seed_generators(spec.seed, device)
        self.model = spec.model.build(dataset, pretrained).to(device)
        self.train_rows = self.model.tokenise(dataset.train)
        self.dev_rows = self.model.tokenise(dataset.dev)
        balanced = spec.train.class_weights == "balanced"
        self.objective = Objective(self.model, self.train_rows, spec.active_penalties, balanced)
        self.state = TrainingState(self.model, make_optimiser(self.model, spec.train))

    def epochs(self, tick: Tick = no_tick) -> Iterator[Epoch]:
        """Train the epochs that are left. The state can be saved at each yield."""
        state, selection = self.state, f"dev.{self.spec.train.select_by}"
        for number in range(len(state.history) + 1, self.spec.train.epochs + 1):
            started = time.perf_counter()
            metrics = self.train_epoch(number, tick) | self._evaluate(tick)
            epoch = Epoch(number, metrics, time.perf_counter() - started, time.time())
            best = max((past.metrics[selection] for past in state.history), default=-1)
            state.record(epoch, keep=metrics[selection] > best)
            yield epoch

    def kept_model(self) -> Classifier:
        """The model of the best epoch, in evaluation mode. This ends the training."""
        self.state.return_to_kept()
        return self.model.eval()

    @flushing_denormals()
    def train_epoch(self, epoch: int, tick: Tick = no_tick) -> Metrics:
        self.model.train()
        rng = np.random.default_rng([self.spec.seed, epoch])
        batches = self.batches(rng)
        seeds = rng.integers(2**63, size=len(batches)).tolist()
        totals: defaultdict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
        for step, (indices, seed) in enumerate(zip(batches, seeds, strict=True), start=1):
            seed_generators(seed, self.model.device)
            losses = self.objective.backward(indices)
            self.state.optimiser.step()
            self.state.optimiser.zero_grad()
            for name, loss in losses.items():
                totals[name] = totals[name] + loss * len(indices)
            if step % _STEPS_BETWEEN_CHECKS == 0 or step == len(batches):
                _require_finite(
                    totals["loss"].item(), f"the loss, by step {step} of epoch {epoch},"
                )
            tick(len(indices) * PASSES_PER_TRAINING_STEP)
        return {
            f"train.{name}": total.item() / len(self.train_rows) for name, total in totals.items()
        }

    def batches(self, rng: np.random.Generator) -> list[Indices]:
        rows, settings = self.train_rows, self.spec.train
        if settings.batches == "similar_length":
            return similar_length_batches(rows.lengths, settings.batch_size, rng)
        return shuffled_batches(len(rows), settings.batch_size, rng)

    def _evaluate(self, tick: Tick) -> Metrics:
        probabilities = predict(self.model, self.dev_rows, tick)
        _require_finite(float(probabilities.sum()), "the output on dev")
        scores = classification_metrics(self.dev_rows.labels, probabilities, self.model.labels)
        names = (self.spec.train.select_by, "macro_f1", "accuracy")
        return {f"dev.{name}": scores[name] for name in names}


def make_optimiser(model: Classifier, settings: TrainSettings) -> torch.optim.Optimizer:
    undecayed = list(model.undecayed())
    exempt = set(undecayed)
    decayed = [w for w in model.parameters() if w.requires_grad and w not in exempt]
    groups = [
        {"params": weights, "weight_decay": decay}
        for weights, decay in ((decayed, settings.weight_decay), (undecayed, 0.0))
        if weights
    ]
    return torch.optim.Adam(groups, settings.learning_rate, amsgrad=settings.amsgrad, fused=True)


def passes_per_epoch(dataset: Dataset) -> int:
    return len(dataset.train) * PASSES_PER_TRAINING_STEP + len(dataset.dev)


def _require_finite(value: float, what: str) -> None:
    if not math.isfinite(value):
        raise DivergedError(
            f"{what} became {'NaN' if math.isnan(value) else 'infinite'}; "
            "try a lower train.learning_rate or a smaller penalty weight"
        )
