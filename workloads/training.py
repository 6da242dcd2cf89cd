"""The one training loop: cross-entropy plus weighted penalties, keeping the best dev epoch."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from workloads.batching import shuffled_batches
from workloads.checkpoints import Epoch, TrainingState
from workloads.examples import Dataset
from workloads.inference import PASSES_PER_TRAINING_STEP, Tick, no_tick, predict
from workloads.metrics import Metrics, classification_metrics
from workloads.models.base import Classifier
from workloads.objective import Objective
from workloads.spec import TrialSpec

SELECTION_METRIC = "dev.macro_f1"
_STEPS_BETWEEN_CHECKS = 10  # reading the loss makes a GPU wait


class DivergedError(ArithmeticError):
    pass


class Trainer:
    """Trains one spec. It is never shown the test split's examples.

    Every random draw is seeded by the seed, the epoch and the step, so a run that is restored
    from a checkpoint goes on exactly as it would have.
    """

    def __init__(self, spec: TrialSpec, dataset: Dataset, device: torch.device) -> None:
        self.spec = spec
        torch.manual_seed(spec.seed)
        self.model = spec.model.build(dataset).to(device)
        self.train_rows = self.model.tokenise(dataset.train)
        self.dev_rows = self.model.tokenise(dataset.dev)
        self.objective = Objective(self.model, self.train_rows, spec.active_penalties)
        optimiser = torch.optim.Adam(self.model.parameters(), spec.train.learning_rate, fused=True)
        self.state = TrainingState(self.model, optimiser)

    def epochs(self, tick: Tick = no_tick) -> Iterator[Epoch]:
        """Train the epochs that are left. The state can be saved at each yield."""
        state = self.state
        for number in range(len(state.history) + 1, self.spec.train.epochs + 1):
            started = time.perf_counter()
            metrics = self._train_epoch(number, tick) | self._evaluate(tick)
            epoch = Epoch(number, metrics, time.perf_counter() - started, time.time())
            best = max((past.metrics[SELECTION_METRIC] for past in state.history), default=-1)
            state.record(epoch, keep=metrics[SELECTION_METRIC] > best)
            yield epoch

    def kept_model(self) -> Classifier:
        """The model of the best epoch, in evaluation mode. This ends the training."""
        self.state.return_to_kept()
        return self.model.eval()

    def _train_epoch(self, epoch: int, tick: Tick) -> Metrics:
        self.model.train()
        rng = np.random.default_rng([self.spec.seed, epoch])
        batches = shuffled_batches(len(self.train_rows), self.spec.train.batch_size, rng)
        seeds = rng.integers(2**63, size=len(batches))
        totals: defaultdict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
        for step, (indices, seed) in enumerate(zip(batches, seeds, strict=True), start=1):
            torch.manual_seed(seed)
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

    def _evaluate(self, tick: Tick) -> Metrics:
        probabilities = predict(self.model, self.dev_rows, tick)
        _require_finite(float(probabilities.sum()), "the output on dev")
        predicted = probabilities.argmax(1)
        scores = classification_metrics(self.dev_rows.labels, predicted, self.model.labels)
        return {f"dev.{name}": scores[name] for name in ("macro_f1", "accuracy")}


def passes_per_epoch(dataset: Dataset) -> int:
    return len(dataset.train) * PASSES_PER_TRAINING_STEP + len(dataset.dev)


def _require_finite(value: float, what: str) -> None:
    if not math.isfinite(value):
        raise DivergedError(
            f"{what} became {'NaN' if math.isnan(value) else 'infinite'}; "
            "try a lower train.learning_rate or a smaller penalty weight"
        )
