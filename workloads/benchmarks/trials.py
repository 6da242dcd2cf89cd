"""Time whole trials on a GPU: one of the first paper's, and eight LSTMs that share the card."""

import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from workloads.analyses.context import Context
from workloads.analyses.scores import Scores
from workloads.benchmarks import timing
from workloads.benchmarks.baselines import BERT_BASE, LAMBDA
from workloads.benchmarks.synthetic import (
    SPECIAL_TOKENS,
    SST,
    Shape,
    lstm_trainer,
    made_up,
    made_up_vast,
    save_tokenizer,
)
from workloads.benchmarks.timing import OURS, Comparison, Say
from workloads.errors import InputError
from workloads.hardware.devices import best_device, occupy, peak_memory_bytes
from workloads.models import save_classifier
from workloads.text.examples import Dataset
from workloads.training.checkpoints import CHECKPOINT_SECONDS
from workloads.training.loop import Trainer
from workloads.training.spec import TrialSpec

_VARIANTS = ("vanilla", "diversity", "orthogonal")


def trial(repeats: int | None, say: Say) -> list[Comparison]:
    return [first_papers_trial(BERT_BASE, made_up_vast(), 20, _gpu("trial"), repeats or 1, say)]


def shared_gpu(repeats: int | None, say: Say) -> list[Comparison]:
    return [lstms_side_by_side(SST, 8, _gpu("shared-gpu"), repeats or 1, say)]


def first_papers_trial(
    encoder: dict[str, Any],
    dataset: Dataset,
    epochs: int,
    device: torch.device,
    repeats: int,
    say: Say,
) -> Comparison:
    notes: list[str] = []
    with TemporaryDirectory() as folder:
        _save_random_encoder(encoder, Path(folder))
        settings = {"model.encoder": folder, "prior.lambda": LAMBDA, "train.epochs": epochs}
        spec = TrialSpec.from_config({"data.name": "vast", **settings})

        def run() -> None:
            started, trainer = time.perf_counter(), Trainer(spec, dataset, device)
            preparing = time.perf_counter() - started
            _train_and_score(trainer, dataset, say)
            training = sum(epoch.seconds for epoch in trainer.state.history)
            notes[:] = [
                f"Loading and tokenising took {preparing:.1f} s, and the epochs {training:.1f} s.",
                *timing.path_notes(trainer.stepper),
            ]

        seconds = [timing.seconds_of(run, device) for _ in range(repeats)]
    task = (
        f"A trial with the prior, from loading its encoder to its scores: {epochs} epochs of "
        f"{len(dataset.train):,} examples of VAST's lengths, with checkpoints"
    )
    peak = {OURS: peak_memory_bytes(device)}
    return Comparison(task, timing.hardware(device), {OURS: seconds}, peak, tuple(notes))


def lstms_side_by_side(
    shape: Shape, count: int, device: torch.device, repeats: int, say: Say
) -> Comparison:
    """Time trials at once and in turn, each in a reused one-thread process, as in a sweep."""
    one, numbers = partial(_lstm_trial, shape, device.type == "cuda"), range(count)
    with ProcessPoolExecutor(count, get_context("spawn")) as workers:
        say("warm-up")
        peaks = list(workers.map(one, numbers))
        contenders = {
            OURS: lambda: list(workers.map(one, numbers)),
            "one after another": lambda: [workers.submit(one, each).result() for each in numbers],
        }
        seconds = timing.time_in_turns(contenders, device, repeats, say)
    task = (
        f"{count} trials of the three LSTMs at once, each tokenised, trained and scored on "
        f"{shape.name.upper()}'s lengths"
    )
    peak = dict(zip(seconds, (sum(peaks), max(peaks)), strict=True))
    return Comparison(task, timing.hardware(device), seconds, peak)


def _lstm_trial(shape: Shape, gpu: bool, number: int) -> int:
    """Train and score one LSTM, and return its peak memory."""
    train, dev, test = (made_up(shape, shape.examples // share) for share in (1, 8, 4))
    dataset = Dataset(("a", "b"), train, dev, test)
    with occupy(threads=1, gpu=gpu) as device:
        trainer = lstm_trainer(shape, _VARIANTS[number % len(_VARIANTS)], dataset, device)
        _train_and_score(trainer, dataset, lambda _: None)
        return peak_memory_bytes(device)


def _train_and_score(trainer: Trainer, dataset: Dataset, say: Say) -> None:
    with TemporaryDirectory() as folder:
        saved = time.monotonic()
        for epoch in trainer.epochs():
            say(f"epoch {epoch.number}: {epoch.seconds:.3g} s")
            if time.monotonic() - saved >= CHECKPOINT_SECONDS and not trainer.finished:
                trainer.state.save(Path(folder, "checkpoint"))
                saved = time.monotonic()
        save_classifier(model := trainer.kept_model(), Path(folder))
    Scores().run(Context(model, dataset, dev_probabilities=trainer.state.kept_dev_probabilities))


def _save_random_encoder(config: dict[str, Any], folder: Path) -> None:
    """Save an encoder with random weights, whose tokenizer has a token for each made-up word."""
    from transformers import AutoConfig, AutoModel

    model = AutoModel.from_config(AutoConfig.for_model(**config))
    save_tokenizer(folder, model.config.vocab_size - len(SPECIAL_TOKENS))
    model.save_pretrained(folder)


def _gpu(benchmark: str) -> torch.device:
    if (device := best_device()).type != "cuda":
        raise InputError(f"the benchmark '{benchmark}' needs a GPU; see xstance doctor")
    return device
