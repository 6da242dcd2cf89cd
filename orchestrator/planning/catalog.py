"""Collect what the registered components state of themselves, to be recorded with a sweep."""

from orchestrator.workspace.catalog import Catalog, MethodEntry
from workloads.analyses import ANALYSES
from workloads.analyses.base import Analysis
from workloads.analyses.scores import Scores
from workloads.attributions import METHODS
from workloads.datasets import DATASETS
from workloads.models import MODEL_KINDS
from workloads.text.annotators import PEOPLE
from workloads.training.spec import TRAINING_METRICS, sections_of


def catalog() -> Catalog:
    analyses: list[type[Analysis]] = [Scores, *ANALYSES.values()]
    sections = [each for kind in MODEL_KINDS.values() for each in sections_of(kind).items()]
    return Catalog(
        metrics=TRAINING_METRICS | {k: v for each in analyses for k, v in each.metrics.items()},
        methods={
            name: MethodEntry(
                abbreviation=each.abbreviation or name,
                family=each.family or name,
                is_control=each.is_control,
            )
            for name, each in METHODS.items()
        }
        | {PEOPLE: MethodEntry(abbreviation=PEOPLE, family=PEOPLE, is_control=True)},
        titles={
            f"{section}.{field.alias or name}": field.title
            for section, settings in sections
            for name, field in settings.model_fields.items()
            if field.title
        },
        labels={
            "data.name": {name: each.label for name, each in DATASETS.items() if each.label},
            "model.kind": {name: each.label for name, each in MODEL_KINDS.items()},
            **{f"{s}.{name}": v for s, each in sections for name, v in each.value_labels.items()},
        },
    )
