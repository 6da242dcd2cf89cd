"""Train a trial from its last checkpoint, and save its model."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from orchestrator.worker.attempt import Attempt, attempt_task, log
from orchestrator.worker.tasks import TrialTask
from orchestrator.workspace import data
from workloads.models import save_classifier
from workloads.training.checkpoints import Epoch, TrainingState, save_dev_probabilities
from workloads.training.loop import Trainer
from workloads.training.spec import TrialSpec

ShouldStop = Callable[[Sequence[dict[str, Any]]], bool]
"""Says whether a search stops a trial that has this history."""


def train(
    task: TrialTask,
    on_epoch: Callable[[Epoch], None] = lambda _: None,
    should_stop: ShouldStop = lambda _: False,
) -> bool:
    """Train the trial unless it is trained, and return whether it is trained now."""
    folder = task.trial.folder

    def done() -> bool:
        trained = task.trial.state().trained or folder.recover_training()
        return trained or should_stop(folder.history())

    attempt_task(
        task, folder.training, task.entry.passes, done, partial(_train, on_epoch, should_stop)
    )
    if trained := task.retry_on_outage(task.trial.state).trained:
        folder.checkpoints.drop()
    return trained


def _train(on_epoch: Callable[[Epoch], None], should_stop: ShouldStop, attempt: Attempt) -> None:
    task = attempt.task
    attempt.load_plugins(task.entry.code)
    folder, spec = task.trial.folder, TrialSpec.from_config(task.entry.config)
    assert task.entry.pretrained
    pretrained = data.load_pretrained(task.workspace, task.entry.pretrained)
    trainer = Trainer(
        spec, attempt.dataset(), attempt.device, pretrained, fast_paths=task.fast_paths
    )
    attempt.model = trainer.model
    state, saver = trainer.state, _Saver(attempt, trainer.state)
    if folder.checkpoints.restore(state.restore):
        log(f"resumed after epoch {len(state.history)}, step {state.current.steps}")
    saver.write_history()
    attempt.progress(trainer.passes_done)

    for epoch in trainer.epochs(attempt.progress, saver.checkpoint_if_due):
        stopped = should_stop(saver.epochs)
        if not (trainer.finished or stopped):  # the last epoch saves the model instead
            saver.checkpoint_if_due()
        saver.write_history()
        figures = ", ".join(f"{name} {value:.4g}" for name, value in epoch.metrics.items())
        log(f"epoch {epoch.number}: {figures}")
        on_epoch(epoch)
        if stopped:
            folder.checkpoints.drop()
            log("stopped by the search")
            return

    model, seconds = trainer.kept_model(), sum(epoch.seconds for epoch in state.history)
    result = {
        "metrics": {"train.kept_epoch": state.kept_epoch, "train.seconds": seconds},
        "config": task.entry.config,
        "parameters": model.parameter_counts(),
        "inputs": {"pretrained.digest": pretrained.digest, "encoder.revision": pretrained.revision},
    }
    result |= attempt.metadata(graphed=trainer.stepper.graphed)

    def save(saved: Path) -> None:
        save_classifier(model, saved)
        save_dev_probabilities(state.kept_dev_probabilities, saved)

    attempt.save(partial(folder.finish_training, save, saver.epochs, result, attempt.confirm_lock))


class _Saver:
    """Writes checkpoints and the history while a trial trains."""

    def __init__(self, attempt: Attempt, state: TrainingState) -> None:
        self._attempt = attempt
        self._folder = attempt.task.trial.folder
        self._state = state
        self._saved = time.monotonic()
        # A trial that is retrained for its weights keeps its old history until it finishes.
        self._has_results = bool(self._folder.training.result())

    @property
    def epochs(self) -> list[dict[str, Any]]:
        return [epoch._asdict() for epoch in self._state.history]

    def checkpoint_if_due(self) -> None:
        """Save by the clock, because on a GPU a checkpoint can take nearly as long as an epoch."""
        if time.monotonic() - self._saved < self._attempt.task.checkpoint_seconds:
            return
        state, save = self._state, self._folder.checkpoints.save
        self._attempt.save(lambda: save(len(state.history), state.current.steps, state.save))
        self._saved = time.monotonic()

    def write_history(self) -> None:
        if not self._has_results:
            self._attempt.save(lambda: self._folder.write_history(self.epochs))
