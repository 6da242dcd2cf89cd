"""Classification metrics, under the names that summaries and MLflow show.

The tests compare them with scikit-learn's. Those are too slow here: their input checks cost more
than the sums, and analyses call these for every slice, method and threshold.
"""

import re
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from workloads.text.examples import Indices, Split

Metrics = dict[str, float]

_MOST_CLASSES_NAMED = 50


def macro_f1(gold: Indices, predicted: Indices, gold_classes: bool = False) -> float:
    return fmean(f1_by_class(gold, predicted, gold_classes).values())


def f1_by_class(gold: Indices, predicted: Indices, gold_classes: bool = False) -> dict[int, float]:
    """Return the F1 of each class that is gold or predicted, as the papers do.

    One stray prediction then adds a class whose F1 is 0. `gold_classes` counts only gold classes.
    """
    occurrences = np.bincount(np.concatenate([gold, predicted]))
    hits = np.bincount(gold[gold == predicted], minlength=len(occurrences))
    classes = np.unique(gold) if gold_classes else np.flatnonzero(occurrences)
    return {int(c): float(2 * hits[c] / occurrences[c]) for c in classes}


def majority_scores(split: Split) -> Metrics:
    """Score always predicting the commonest label, of the split and of each of its slices."""

    def scores(gold: Indices) -> Metrics:
        counts = np.bincount(gold)
        f1 = macro_f1(gold, np.full_like(gold, counts.argmax()))
        return {"macro_f1": f1, "accuracy": float(counts.max() / len(gold)), "roc_auc": 0.5}

    gold = np.unique(split.column("label"), return_inverse=True)[1]
    metrics = scores(gold)
    for tag, rows in split.by_tag().items():
        metrics |= prefixed(tag, scores(gold[rows]))
    return metrics


def cross_entropy(gold: Indices, probabilities: NDArray[np.float32]) -> float:
    given = probabilities[np.arange(len(gold)), gold].astype(np.float64)
    return float(-np.log(given.clip(min=np.finfo(np.float32).tiny)).mean())


def epoch_rank(metrics: Metrics, selection: str) -> tuple[float, float]:
    """Return a sort key, greater for a better epoch. `dev.loss`, if present, breaks ties."""
    return metrics[selection], -metrics.get("dev.loss", 0.0)


def roc_auc(positive: NDArray[np.bool_], scores: NDArray[np.float32]) -> float:
    """Return the chance that a positive example outscores a negative one; a tie counts half."""
    negatives = np.sort(scores[~positive])
    beaten = [np.searchsorted(negatives, scores[positive], side) for side in ("left", "right")]
    return float(np.mean(beaten) / len(negatives))


def classification_metrics(
    gold: Indices,
    probabilities: NDArray[np.float32],
    labels: Sequence[str],
    gold_classes: bool = False,
) -> Metrics:
    """Return macro-F1, accuracy, each occurring class's F1, and ROC-AUC for two classes."""
    predicted = probabilities.argmax(1)
    by_class = f1_by_class(gold, predicted, gold_classes)
    metrics = {"macro_f1": fmean(by_class.values()), "accuracy": float(np.mean(gold == predicted))}
    if len(labels) == len(np.unique(gold)) == 2:
        metrics["roc_auc"] = roc_auc(gold == 1, probabilities[:, 1])
    names = class_names(labels)
    return metrics | {f"f1.{names[label]}": f1 for label, f1 in by_class.items() if names}


def prefixed(prefix: str, metrics: Metrics) -> Metrics:
    return {f"{prefix}.{name}": value for name, value in metrics.items()}


def class_names(labels: Sequence[str]) -> list[str]:
    """Turn labels into parts of metric names, within MLflow's limits on length and alphabet.

    Return an empty list if there are too many classes for each to have its own metrics.
    """
    if len(labels) > _MOST_CLASSES_NAMED:
        return []
    names = [re.sub(r"[^\w-]+", "_", label)[:60] for label in labels]
    if len(set(names)) == len(names):
        return names
    return [f"{number}_{name}" for number, name in enumerate(names)]
