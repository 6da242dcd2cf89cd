"""Running one analysis of a trained trial."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from orchestrator.jobs import Job
from orchestrator.work.attempt import Attempt, attempt_step
from orchestrator.workspace import data
from orchestrator.workspace.records import AnalysisEntry, step_name
from workloads.analyses import ANALYSES
from workloads.analyses.scores import Scores
from workloads.analyses.subject import Subject
from workloads.checkpoints import load_dev_probabilities
from workloads.fast_paths import choose_path
from workloads.models import load_classifier

_EXAMPLES_TO_CHECK = 32


def analyse(job: Job, name: str) -> bool:
    """Run the analysis, unless that is done. Says whether it is done now."""
    entry = next(entry for entry in job.entry.analyses if entry.name == name)
    step = job.trial.folder.analysis(entry)
    job.patiently((job.trial.folder.location / "analyses").make_folder)
    return attempt_step(job, step, entry.passes, step.result, partial(_analyse, entry))


def _analyse(entry: AnalysisEntry, attempt: Attempt) -> None:
    folder, step = attempt.job.trial.folder, attempt.step
    step.reopen()
    analysis = (ANALYSES | {Scores.name: Scores})[entry.analysis](**entry.settings)
    dataset, extra = attempt.dataset(), entry.extra
    if extra:
        dataset = replace(dataset, test=data.load_split(attempt.job.workspace, extra.digest))
    with folder.kept_model().reading() as saved:
        trusted = attempt.job.entry.config.get("model.trust_remote_code", False)
        model = load_classifier(saved, trust_remote_code=trusted).to(attempt.device)
        dev_probabilities = load_dev_probabilities(saved)
    users_rows = bool(extra) or attempt.job.entry.config["data.name"] is None
    attempt.model, gold_classes = model, users_rows and analysis.lacks_a_class(dataset)
    if attempt.job.fast_paths and model.fast_paths():
        rows = model.tokenise(dataset.dev.sample(_EXAMPLES_TO_CHECK, 0))
        choose_path(model.requires_grad_(False), rows, np.arange(len(rows)))
    with folder.attributions.editing() as attributions:
        subject = Subject(
            model, dataset, attempt.tick, attributions, dev_probabilities, gold_classes
        )
        findings = model.within_memory(lambda: analysis.run(subject))
    writers: dict[str, Callable[[Path], object]] = {
        **{f"{name}.parquet": partial(pq.write_table, t) for name, t in findings.tables.items()},
        **{
            f"{step_name(name, extra.name if extra else None)}.png": figure.savefig
            for name, figure in findings.figures.items()
        },
    }
    result = {
        "metrics": {entry.metric(name): value for name, value in findings.metrics.items()},
        "headline": list(map(entry.metric, findings.headline)),
        "majority": {entry.metric(name): value for name, value in findings.majority.items()},
        "settings": entry.settings,
        "gold_classes": gold_classes,
    }

    def finish() -> None:
        prefix, files = step.folder.new_attempt(), {}
        for name, write in writers.items():
            with (step.folder / (prefix + name)).writing() as temporary:
                write(temporary)
                files[prefix + name] = temporary.stat().st_size
        attempt.confirm_lock()
        step.finish(result | {"files": files} | attempt.circumstances())
        attempt.confirm_lock()
        step.folder.drop_attempts(but=prefix)

    attempt.save(finish)
