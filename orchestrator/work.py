"""What a worker does with a job: run a workload, and keep what comes of it in the workspace."""

import os
import time
import traceback
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import pyarrow.parquet as pq
import torch

from orchestrator.jobs import Job
from orchestrator.logs import output_to
from orchestrator.provenance import software
from orchestrator.workspace import data
from orchestrator.workspace.records import AnalysisEntry
from orchestrator.workspace.steps import Step
from workloads.analyses import ANALYSES
from workloads.analyses.scores import Scores
from workloads.analyses.study import Study
from workloads.checkpoints import Epoch
from workloads.devices import device_name, occupy, peak_memory_bytes, precision
from workloads.examples import Dataset
from workloads.files import flush_to_disk, replacing
from workloads.models import load_classifier, save_classifier
from workloads.spec import TrialSpec
from workloads.training import Trainer, passes_per_epoch

_SECONDS_BETWEEN_REPORTS = 1.0


def train(job: Job, on_epoch: Callable[[Epoch], None] = lambda _: None) -> bool:
    """Train the trial from its last epoch, unless that is done. Says whether it is done now."""
    folder = job.trial.folder
    trained = _run_step(job, folder.training, partial(_train, job, on_epoch))
    if trained:
        folder.drop_checkpoint()
    return trained


def analyse(job: Job, name: str) -> bool:
    """Run one analysis of a trained trial, unless that is done. Says whether it is done now."""
    entry = next(entry for entry in job.entry.analyses if entry.name == name)
    return _run_step(job, job.trial.folder.analysis(entry), partial(_analyse, job, entry))


def _run_step(
    job: Job, step: Step, work: Callable[[Dataset, torch.device], dict[str, Any]]
) -> bool:
    """A step that raises is recorded as failed, so that it neither stops nor repeats the rest."""
    assert job.entry.data
    with step.claim():
        if step.result():
            return True
        with output_to(step.log), occupy(job.threads, gpu=job.gpus > 0) as device:
            started = time.time()
            step.report(0.0)
            _log(f"{job.entry.name} on {device_name(device)}, {job.threads} thread(s)")
            try:
                result = work(data.load(job.workspace, job.entry.data), device)
                step.finish(result | _circumstances(job, device, started))
            except Exception as error:
                traceback.print_exc()
                step.fail(f"{type(error).__name__}: {error}".strip().partition("\n")[0])
                return False
            _log("finished")
            return True


def _train(
    job: Job, on_epoch: Callable[[Epoch], None], dataset: Dataset, device: torch.device
) -> dict[str, Any]:
    folder, spec = job.trial.folder, TrialSpec.from_config(job.entry.config)
    assert job.entry.pretrained
    pretrained = data.load_pretrained(job.workspace, job.entry.pretrained)
    folder.drop_analyses()  # any that are there describe weights that are about to be replaced
    trainer = Trainer(spec, dataset, device, pretrained)
    state = trainer.state
    if folder.checkpoint.exists() and state.restore(folder.checkpoint):
        _log(f"resumed after epoch {len(state.history)}")
    folder.write_history([epoch._asdict() for epoch in state.history])

    progress = _Progress(folder.training, job.entry.passes)
    progress(len(state.history) * passes_per_epoch(dataset))
    for epoch in trainer.epochs(progress):
        with replacing(folder.checkpoint) as temporary:
            state.save(temporary)
        folder.write_history([epoch._asdict() for epoch in state.history])
        _log(
            f"epoch {epoch.number}: " + ", ".join(f"{k} {v:.4g}" for k, v in epoch.metrics.items())
        )
        on_epoch(epoch)

    save_classifier(trainer.kept_model(), folder.model)
    for path in folder.model.iterdir():
        flush_to_disk(path)
    seconds = sum(epoch.seconds for epoch in state.history)
    return {
        "metrics": {"train.kept_epoch": state.kept_epoch, "train.seconds": seconds},
        "config": job.entry.config,
        "inputs": {"encoder.digest": pretrained.digest, "encoder.revision": pretrained.revision},
    }


def _analyse(
    job: Job, entry: AnalysisEntry, dataset: Dataset, device: torch.device
) -> dict[str, Any]:
    folder = job.trial.folder
    step = folder.analysis(entry)
    analysis = (Scores if entry.name == Scores.name else ANALYSES[entry.name])(**entry.settings)
    model = load_classifier(folder.model).to(device)
    findings = analysis.run(
        Study(model, dataset, _Progress(step, entry.passes), folder.attributions)
    )
    for name, table in findings.tables.items():
        with replacing(step.folder / f"{name}.parquet") as temporary:
            pq.write_table(table, temporary)
    for name, figure in findings.figures.items():
        with replacing(step.folder / f"{name}.png") as temporary:
            figure.savefig(temporary)
    return {
        "metrics": findings.metrics,
        "headline": findings.headline,
        "files": [f"{name}.parquet" for name in findings.tables]
        + [f"{name}.png" for name in findings.figures],
        "settings": entry.settings,
    }


def _circumstances(job: Job, device: torch.device, started: float) -> dict[str, Any]:
    assert job.entry.data
    return {
        "started": started,
        "ended": time.time(),
        "data": job.entry.data.digests,
        "peak_memory_bytes": peak_memory_bytes(device),
        "provenance": {
            **software(),
            "device.name": device_name(device),
            "device.precision": precision(device),
            "device.threads": str(job.threads),
            "device.visible_gpus": os.environ.get("CUDA_VISIBLE_DEVICES") if job.gpus else None,
        },
    }


class _Progress:
    def __init__(self, step: Step, total: int) -> None:
        self._step = step
        self._total = max(total, 1)
        self._done = 0
        self._reported = 0.0

    def __call__(self, passes: int) -> None:
        self._done += passes
        if time.monotonic() - self._reported >= _SECONDS_BETWEEN_REPORTS:
            self._step.report(min(self._done / self._total, 1.0))
            self._reported = time.monotonic()


def _log(message: str) -> None:
    print(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}Z {message}", flush=True)
