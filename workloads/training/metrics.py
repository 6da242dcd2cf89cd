"""Classification metrics, under the names that summaries and MLflow show.

scikit-learn has them, and the tests hold them to it. Its checks cost more than the sums do, and
analyses call these for every slice, method and threshold.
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
    """Of the classes in either argument, as in the papers, or with `gold_classes` in the first.

    The first gives each model its own set: one stray prediction adds a class whose F1 is 0.
    """
    occurrences = np.bincount(np.concatenate([gold, predicted]))
    hits = np.bincount(gold[gold == predicted], minlength=len(occurrences))
    classes = np.unique(gold) if gold_classes else np.flatnonzero(occurrences)
    return {int(c): float(2 * hits[c] / occurrences[c]) for c in classes}


def majority_scores(split: Split) -> Metrics:
    """Of always giving the label that is commonest in the split, or in each of its slices."""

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
    """The greater is the better. An epoch has `dev.loss` only where that breaks ties."""
    return metrics[selection], -metrics.get("dev.loss", 0.0)


def roc_auc(positive: NDArray[np.bool_], scores: NDArray[np.float32]) -> float:
    """The chance that a positive example outscores a negative one, a tie counting half."""
    negatives = np.sort(scores[~positive])
    beaten = [np.searchsorted(negatives, scores[positive], side) for side in ("left", "right")]
    return float(np.mean(beaten) / len(negatives))


def classification_metrics(
    gold: Indices,
    probabilities: NDArray[np.float32],
    labels: Sequence[str],
    gold_classes: bool = False,
) -> Metrics:
    """Macro-F1, accuracy, F1 for each class that occurs, and ROC-AUC if there are just two."""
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
    """Labels as parts of a metric's name, which MLflow limits in length and alphabet.

    None, if there are too many for each to have metrics of its own.
    """
    if len(labels) > _MOST_CLASSES_NAMED:
        return []
    names = [re.sub(r"[^\w-]+", "_", label)[:60] for label in labels]
    if len(set(names)) == len(names):
        return names
    return [f"{number}_{name}" for number, name in enumerate(names)]
