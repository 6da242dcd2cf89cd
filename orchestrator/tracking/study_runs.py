"""A run for each rating study. It is no trial's, since ratings compare two."""

import time
from collections.abc import Iterable

from orchestrator.tracking.experiment import CONTENT_TAG, Experiment
from orchestrator.workspace.studies import RatedStudy

STUDY_TAG = "xstance.study"


def update(experiment: Experiment, studies: Iterable[RatedStudy]) -> None:
    for rated in studies:
        study, outdated = rated.study, experiment.find(STUDY_TAG, rated.study.id)
        if outdated and outdated.data.tags.get(CONTENT_TAG) == rated.content:
            continue
        from orchestrator.comparison.ratings import Results  # SciPy takes a while to import

        name = f"{study.kind} ratings of {' and '.join(study.names)}"
        run = experiment.create(name, {STUDY_TAG: study.id}, time.time(), outdated)
        params = {"study.kind": study.kind, "study.method": study.method}
        params |= {f"study.trial_{n}": key for n, key in enumerate(study.keys, start=1)}
        experiment.add(run, params, Results.of(rated).metrics(), {})
        experiment.client.set_terminated(run.info.run_id)
        experiment.client.set_tag(run.info.run_id, CONTENT_TAG, rated.content)
