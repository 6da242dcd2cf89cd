"""Classification metrics, under the names that summaries and MLflow show."""

import re
from collections.abc import Sequence

import numpy as np
from sklearn.metrics import f1_score

from workloads.examples import FEW_SHOT, ZERO_SHOT, Indices, Split

Metrics = dict[str, float]


def macro_f1(gold: Indices, predicted: Indices) -> float:
    """The mean F1 of the classes that occur in either argument."""
    return float(f1_score(gold, predicted, average="macro"))


def classification_metrics(gold: Indices, predicted: Indices, labels: Sequence[str]) -> Metrics:
    """Macro-F1, accuracy, and F1 for each class that occurs."""
    names = _class_names(labels)
    present = np.union1d(gold, predicted)
    by_class = f1_score(gold, predicted, labels=present, average=None)
    return {
        "macro_f1": float(by_class.mean()),
        "accuracy": float(np.mean(gold == predicted)),
        **{f"f1.{names[label]}": float(f1) for label, f1 in zip(present, by_class, strict=True)},
    }


def slices(examples: Split) -> dict[str, Indices]:
    """The subsets that are reported beside the whole, where they have examples."""
    return {tag: rows for tag in (ZERO_SHOT, FEW_SHOT) if len(rows := examples.tagged(tag))}


def prefixed(prefix: str, metrics: Metrics) -> Metrics:
    return {f"{prefix}.{name}": value for name, value in metrics.items()}


def _class_names(labels: Sequence[str]) -> list[str]:
    """Labels as parts of a metric's name, which MLflow limits in length and alphabet."""
    names = [re.sub(r"[^\w-]+", "_", label)[:60] for label in labels]
    if len(set(names)) == len(names):
        return names
    return [f"{number}_{name}" for number, name in enumerate(names)]
