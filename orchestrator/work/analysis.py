"""Running one analysis of a trained trial."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from orchestrator.jobs import Job
from orchestrator.work.attempt import Attempt, attempt_step
from orchestrator.workspace.records import AnalysisEntry
from orchestrator.workspace.steps import sizes_of
from workloads.analyses import ANALYSES
from workloads.analyses.scores import Scores
from workloads.analyses.study import Study
from workloads.files import replacing
from workloads.models import load_classifier


def analyse(job: Job, name: str) -> bool:
    """Run the analysis, unless that is done. Says whether it is done now."""
    entry = next(entry for entry in job.entry.analyses if entry.name == name)
    step = job.trial.folder.analysis(entry)
    job.patiently(lambda: step.folder.parent.mkdir(exist_ok=True))
    return attempt_step(job, step, entry.passes, step.result, partial(_analyse, entry))


def _analyse(entry: AnalysisEntry, attempt: Attempt) -> None:
    folder, step = attempt.job.trial.folder, attempt.step
    step.reopen()
    analysis = (Scores if entry.name == Scores.name else ANALYSES[entry.name])(**entry.settings)
    model = load_classifier(folder.model).to(attempt.device)
    study = Study(model, attempt.dataset(), attempt.tick, folder.attributions)
    findings = model.within_memory(lambda: analysis.run(study))
    writers: dict[str, Callable[[Path], object]] = {
        **{f"{name}.parquet": partial(pq.write_table, t) for name, t in findings.tables.items()},
        **{f"{name}.png": figure.savefig for name, figure in findings.figures.items()},
    }
    result = {
        "metrics": findings.metrics,
        "headline": findings.headline,
        "settings": entry.settings,
    }

    def finish() -> None:
        for name, write in writers.items():
            with replacing(step.folder / name) as temporary:
                write(temporary)
        files = sizes_of(step.folder / name for name in writers)
        step.finish(result | {"files": files} | attempt.circumstances())

    attempt.job.patiently(finish)
