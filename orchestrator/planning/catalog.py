"""Collect what the registered components state of themselves, to be recorded with a sweep."""

from orchestrator.workspace.catalog import Catalog, MethodEntry, catalog_of_the_first_release
from workloads.analyses import ANALYSES
from workloads.analyses.base import Analysis
from workloads.analyses.scores import Scores
from workloads.attributions import METHODS
from workloads.training.spec import TRAINING_METRICS


def catalog() -> Catalog:
    analyses: list[type[Analysis]] = [Scores, *ANALYSES.values()]
    return catalog_of_the_first_release() | Catalog(
        metrics=TRAINING_METRICS | {k: v for each in analyses for k, v in each.metrics.items()},
        methods={
            name: MethodEntry(
                abbreviation=each.abbreviation or name,
                family=each.family or name,
                is_control=each.is_control,
            )
            for name, each in METHODS.items()
        },
    )
