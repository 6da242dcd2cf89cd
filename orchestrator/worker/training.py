"""Training a trial from its last checkpoint."""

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

GivesUp = Callable[[Sequence[dict[str, Any]]], bool]
"""Whether a search wants no more of a trial with this history."""


def train(
    task: TrialTask,
    on_epoch: Callable[[Epoch], None] = lambda _: None,
    gives_up: GivesUp = lambda _: False,
) -> bool:
    """Train the trial, unless that is done. Says whether it is done now."""
    folder = task.trial.folder

    def done() -> bool:
        return task.trial.state().trained or folder.recover_training() or gives_up(folder.history())

    attempt_task(
        task, folder.training, task.entry.passes, done, partial(_train, on_epoch, gives_up)
    )
    if trained := task.patiently(task.trial.state).trained:
        folder.checkpoints.drop()
    return trained


def _train(on_epoch: Callable[[Epoch], None], gives_up: GivesUp, attempt: Attempt) -> None:
    task = attempt.task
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
    saver.history()
    attempt.progress(trainer.passes_done)

    for epoch in trainer.epochs(attempt.progress, saver.checkpoint_if_due):
        given_up = gives_up(saver.epochs)
        if not (trainer.finished or given_up):  # after the last, the model is saved
            saver.checkpoint_if_due()
        saver.history()
        figures = ", ".join(f"{name} {value:.4g}" for name, value in epoch.metrics.items())
        log(f"epoch {epoch.number}: {figures}")
        on_epoch(epoch)
        if given_up:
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
    result |= attempt.circumstances(graphed=trainer.stepper.graphed)

    def save(saved: Path) -> None:
        save_classifier(model, saved)
        save_dev_probabilities(state.kept_dev_probabilities, saved)

    attempt.save(partial(folder.finish_training, save, saver.epochs, result, attempt.confirm_lock))


class _Saver:
    def __init__(self, attempt: Attempt, state: TrainingState) -> None:
        self._attempt = attempt
        self._folder = attempt.task.trial.folder
        self._state = state
        self._saved = time.monotonic()
        # A trial that is trained again for its weights keeps its results until it has them.
        self._has_results = bool(self._folder.training.result())

    @property
    def epochs(self) -> list[dict[str, Any]]:
        return [epoch._asdict() for epoch in self._state.history]

    def checkpoint_if_due(self) -> None:
        """By the clock, because on a GPU an epoch can take little longer than a checkpoint."""
        if time.monotonic() - self._saved < self._attempt.task.checkpoint_seconds:
            return
        state, save = self._state, self._folder.checkpoints.save
        self._attempt.save(lambda: save(len(state.history), state.current.steps, state.save))
        self._saved = time.monotonic()

    def history(self) -> None:
        if not self._has_results:
            self._attempt.save(lambda: self._folder.write_history(self.epochs))
