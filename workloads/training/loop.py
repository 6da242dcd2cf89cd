"""The one training loop: cross-entropy plus weighted penalties, keeping the best dev epoch."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from workloads.hardware.devices import seed_generators
from workloads.models.base import (
    PASSES_PER_TRAINING_STEP,
    Classifier,
    OnProgress,
    Pretrained,
    no_progress,
    predict,
)
from workloads.models.fast_paths import choose_path
from workloads.text.batching import shuffled_batches, similar_length_batches
from workloads.text.examples import Dataset, Indices
from workloads.training.checkpoints import Epoch, EpochProgress, TrainingState
from workloads.training.masking import predict_masked, randomly_masked
from workloads.training.metrics import (
    Metrics,
    classification_metrics,
    cross_entropy,
    epoch_rank,
    prefixed,
)
from workloads.training.objective import Objective
from workloads.training.spec import TrialSpec
from workloads.training.steps import stepper_for

_STEPS_BETWEEN_CHECKS = 10  # reading the loss makes the host wait for the GPU


class DivergedError(ArithmeticError):
    pass


class Trainer:
    """Trains one spec. It never reads the test split's examples.

    Every random draw is seeded by the seed, the epoch and the step, so a run that is restored
    from a checkpoint continues exactly as it would have.
    """

    def __init__(
        self,
        spec: TrialSpec,
        dataset: Dataset,
        device: torch.device,
        pretrained: Pretrained | None = None,
        *,
        fast_paths: bool = True,
    ) -> None:
        self.spec = spec = spec.fitted_to(dataset)
        self._gold_classes = spec.needs_gold_classes(dataset)
        seed_generators(spec.seed, device)
        self.model = spec.model.build(dataset, pretrained).placed_on(device, fast=fast_paths)
        self.train_rows = self.model.tokenise(dataset.train)
        if fast_paths:
            first_batch = self.batches(np.random.default_rng([spec.seed, 1]))[0]
            choose_path(self.model, self.train_rows, first_batch)
        self.train_rows = self.model.fit(self.train_rows)
        self.dev_rows = self.model.with_features(self.model.tokenise(dataset.dev))
        balanced = spec.train.class_weights == "balanced"
        penalties = spec.penalties_in_effect(dataset)
        share = spec.train.masking
        mask = partial(randomly_masked, self.model, share=share, seed=spec.seed) if share else None
        self.objective = Objective(self.model, self.train_rows, penalties, balanced, mask)
        self.state = TrainingState(self.model, spec.train.optimiser_for(self.model))
        self.stepper = stepper_for(self.objective, self.state.optimiser, spec.train.clip_norm)

    @property
    def finished(self) -> bool:
        done, patience = len(self.state.history), self.spec.train.patience or math.inf
        return done >= self.spec.train.epochs or done - self.state.kept_epoch >= patience

    @property
    def passes_done(self) -> int:
        epochs = len(self.state.history)
        examples = epochs * len(self.train_rows) + self.state.current.examples
        return examples * PASSES_PER_TRAINING_STEP + epochs * len(self.dev_rows)

    def epochs(
        self, progress: OnProgress = no_progress, between_steps: Callable[[], None] = lambda: None
    ) -> Iterator[Epoch]:
        """Train the remaining epochs. The state can be saved at a yield, or between steps."""
        state, selection = self.state, f"dev.{self._selection}"
        while not self.finished:
            number = len(state.history) + 1
            for examples in self.steps(number, state.current):
                progress(examples * PASSES_PER_TRAINING_STEP)
                between_steps()
            started, current = time.perf_counter(), state.current
            probabilities, dev_metrics = self._evaluate(progress)
            means = {name: each.item() / current.examples for name, each in current.losses.items()}
            metrics = prefixed("train", means) | prefixed("dev", dev_metrics)
            seconds = current.seconds + time.perf_counter() - started
            epoch = Epoch(number, metrics, seconds, time.time())
            earlier = (epoch_rank(past.metrics, selection) for past in state.history)
            keep = all(epoch_rank(metrics, selection) > rank for rank in earlier)
            state.record(epoch, probabilities, keep=keep)
            yield epoch

    def kept_model(self) -> Classifier:
        """End training, and return the best epoch's model in evaluation mode."""
        self.state.return_to_kept()
        return self.model.eval()

    def steps(self, epoch: int, so_far: EpochProgress) -> Iterator[int]:
        """Take an epoch's remaining steps, yielding each one's batch size."""
        self.model.train()
        rng = np.random.default_rng([self.spec.seed, epoch])
        batches = self.batches(rng)
        seeds = rng.integers(2**63, size=len(batches)).tolist()
        started, upcoming = time.perf_counter(), map(self.stepper.prepare, batches[so_far.steps :])
        prepared = next(upcoming, None)
        while prepared:
            indices, seed = prepared.indices, seeds[so_far.steps]
            rate = self.spec.train.rate_at((epoch - 1) * len(batches) + so_far.steps, len(batches))
            for name, loss in self.stepper.step(prepared, seed, rate).items():
                so_far.losses[name] = so_far.losses.get(name, 0) + loss * len(indices)
            prepared = next(upcoming, None)  # while the device is busy with this step
            so_far.steps += 1
            so_far.examples += len(indices)
            if so_far.steps % _STEPS_BETWEEN_CHECKS == 0 or so_far.steps == len(batches):
                what = f"the loss, by step {so_far.steps} of epoch {epoch},"
                _require_finite(so_far.losses["loss"].item(), what)
            so_far.seconds += time.perf_counter() - started
            yield len(indices)
            started = time.perf_counter()

    def batches(self, rng: np.random.Generator) -> list[Indices]:
        rows, settings = self.train_rows, self.spec.train
        if settings.batches == "similar_length":
            return similar_length_batches(rows.lengths, settings.batch_size, rng)
        return shuffled_batches(len(rows), settings.batch_size, rng)

    @property
    def _selection(self) -> str:
        """The name of the dev metric that chooses the epoch."""
        train = self.spec.train
        return f"with_masked.{train.select_by}" if train.masking else train.select_by

    def _evaluate(self, progress: OnProgress) -> tuple[NDArray[np.float32], Metrics]:
        """Return the class probabilities on dev, and the metrics that an epoch reports of them."""
        model, train, gold = self.model, self.spec.train, self.dev_rows.labels
        probabilities = model.within_memory(lambda: predict(model, self.dev_rows, progress))
        _require_finite(float(probabilities.sum()), "the output on dev")
        scores = classification_metrics(gold, probabilities, model.labels, self._gold_classes)
        reported: list[str] = [train.select_by, "macro_f1", "accuracy"]
        metrics = {name: scores[name] for name in reported}
        if train.ties == "dev_loss":
            metrics["loss"] = cross_entropy(gold, probabilities)
        if train.masking:
            masked = model.within_memory(lambda: predict_masked(model, self.dev_rows))
            both = np.tile(gold, 2), np.concatenate([probabilities, masked])
            of_both = classification_metrics(*both, model.labels, self._gold_classes)
            metrics[self._selection] = of_both[train.select_by]
        return probabilities, metrics


def passes_per_epoch(dataset: Dataset) -> int:
    return len(dataset.train) * PASSES_PER_TRAINING_STEP + len(dataset.dev)


def _require_finite(value: float, what: str) -> None:
    if not math.isfinite(value):
        raise DivergedError(
            f"{what} became {'NaN' if math.isnan(value) else 'infinite'}; "
            "try a lower train.learning_rate or a smaller penalty weight"
        )
