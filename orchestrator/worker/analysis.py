"""Run one analysis of a trained trial, and save its findings."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from orchestrator.worker.attempt import Attempt, attempt_task
from orchestrator.worker.tasks import TrialTask
from orchestrator.workspace import data
from orchestrator.workspace.records import AnalysisEntry, task_name
from workloads.analyses import ANALYSES
from workloads.analyses.base import Findings
from workloads.analyses.context import Context
from workloads.analyses.scores import Scores
from workloads.datasets import DATASETS
from workloads.datasets.source import Source
from workloads.models import load_classifier
from workloads.models.fast_paths import choose_path
from workloads.training.checkpoints import load_dev_probabilities

_EXAMPLES_TO_CHECK = 32


def analyse(task: TrialTask, name: str) -> bool:
    """Run the analysis unless it has finished, and return whether it is finished now."""
    entry = next(entry for entry in task.entry.analyses if entry.name == name)
    folder = task.trial.folder.analysis(entry)
    task.retry_on_outage((task.trial.folder.location / "analyses").make_folder)
    return attempt_task(task, folder, entry.passes, folder.result, partial(_analyse, entry))


def _analyse(entry: AnalysisEntry, attempt: Attempt) -> None:
    task, folder = attempt.task, attempt.task.trial.folder
    attempt.folder.reopen()
    attempt.load_plugins(entry.code)
    analysis = (ANALYSES | {Scores.name: Scores})[entry.analysis](**entry.settings)
    dataset = attempt.dataset()
    if entry.extra:
        dataset = replace(dataset, test=data.load_split(task.workspace, entry.extra.digest))
    is_published = isinstance(DATASETS.get(task.entry.config["data.name"]), Source)
    users_rows = bool(entry.extra) or not is_published
    gold_classes = users_rows and analysis.lacks_a_class(dataset)

    with folder.kept_model().reading() as saved:
        trusted = task.entry.config.get("model.trust_remote_code", False)
        base = data.base_of(task.workspace, task.entry)
        model = load_classifier(saved, trust_remote_code=trusted, base=base)
        attempt.model = model = model.placed_on(attempt.device, fast=task.fast_paths)
        dev_probabilities = load_dev_probabilities(saved)
    if task.fast_paths and model.fast_paths():
        rows = model.tokenise(dataset.dev.sample(_EXAMPLES_TO_CHECK, 0))
        choose_path(model.requires_grad_(False), rows, np.arange(len(rows)))

    with folder.attributions.editing() as attributions:
        context = Context(
            model, dataset, attempt.progress, attributions, dev_probabilities, gold_classes
        )
        findings = model.within_memory(lambda: analysis.run(context))
    _save(findings, entry, attempt, gold_classes=gold_classes)


def _save(
    findings: Findings, entry: AnalysisEntry, attempt: Attempt, *, gold_classes: bool
) -> None:
    """Write the tables and figures, and then the result that lists them."""
    output, extra_test = attempt.folder, entry.extra.name if entry.extra else None
    writers: dict[str, Callable[[Path], object]] = {}
    for name, table in findings.tables.items():
        writers[f"{name}.parquet"] = partial(pq.write_table, table)
    for name, figure in findings.figures.items():
        writers[f"{task_name(name, extra_test)}.png"] = figure.savefig
    result = {
        "metrics": {entry.metric(name): value for name, value in findings.metrics.items()},
        "headline": list(map(entry.metric, findings.headline)),
        "majority": {entry.metric(name): value for name, value in findings.majority.items()},
        "settings": entry.settings,
        "gold_classes": gold_classes,
    }

    def finish() -> None:
        prefix, files = output.folder.new_attempt(), {}
        for name, write in writers.items():
            with (output.folder / (prefix + name)).writing() as temporary:
                write(temporary)
                files[prefix + name] = temporary.stat().st_size
        attempt.confirm_lock()
        output.finish(result | {"files": files} | attempt.metadata())
        attempt.confirm_lock()
        output.folder.drop_attempts(but=prefix)

    attempt.save(finish)
