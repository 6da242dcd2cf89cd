"""Training a trial from its last checkpoint."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from orchestrator.jobs import Job
from orchestrator.work.attempt import Attempt, attempt_step, log
from orchestrator.workspace import data
from workloads.checkpoints import Epoch, TrainingState, save_dev_probabilities
from workloads.models import save_classifier
from workloads.spec import TrialSpec
from workloads.training import Trainer

GivesUp = Callable[[Sequence[dict[str, Any]]], bool]
"""Whether a search wants no more of a trial with this history."""


def train(
    job: Job,
    on_epoch: Callable[[Epoch], None] = lambda _: None,
    gives_up: GivesUp = lambda _: False,
) -> bool:
    """Train the trial, unless that is done. Says whether it is done now."""
    folder = job.trial.folder

    def done() -> bool:
        return job.trial.state().trained or folder.recover_training() or gives_up(folder.history())

    attempt_step(job, folder.training, job.entry.passes, done, partial(_train, on_epoch, gives_up))
    if trained := job.patiently(job.trial.state).trained:
        folder.checkpoints.drop()
    return trained


def _train(on_epoch: Callable[[Epoch], None], gives_up: GivesUp, attempt: Attempt) -> None:
    job = attempt.job
    folder, spec = job.trial.folder, TrialSpec.from_config(job.entry.config)
    assert job.entry.pretrained
    pretrained = data.load_pretrained(job.workspace, job.entry.pretrained)
    trainer = Trainer(
        spec, attempt.dataset(), attempt.device, pretrained, fast_paths=job.fast_paths
    )
    attempt.model = trainer.model
    state, saver = trainer.state, _Saver(attempt, trainer.state)
    if folder.checkpoints.restore(state.restore):
        log(f"resumed after epoch {len(state.history)}, step {state.current.steps}")
    saver.history()
    attempt.tick(trainer.passes_done)

    for epoch in trainer.epochs(attempt.tick, saver.checkpoint_if_due):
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
        "config": job.entry.config,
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
        self._folder = attempt.job.trial.folder
        self._state = state
        self._saved = time.monotonic()
        # A trial that is trained again for its weights keeps its results until it has them.
        self._has_results = bool(self._folder.training.result())

    @property
    def epochs(self) -> list[dict[str, Any]]:
        return [epoch._asdict() for epoch in self._state.history]

    def checkpoint_if_due(self) -> None:
        """By the clock, because on a GPU an epoch can take little longer than a checkpoint."""
        if time.monotonic() - self._saved < self._attempt.job.checkpoint_seconds:
            return
        state, save = self._state, self._folder.checkpoints.save
        self._attempt.save(lambda: save(len(state.history), state.current.steps, state.save))
        self._saved = time.monotonic()

    def history(self) -> None:
        if not self._has_results:
            self._attempt.save(lambda: self._folder.write_history(self.epochs))
