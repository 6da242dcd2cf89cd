import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from workloads.training.metrics import classification_metrics


def test_by_hand():
    gold, predicted = np.array([0, 0, 0, 1, 1, 2]), np.eye(4)[[0, 0, 1, 1, 1, 1]]
    metrics = classification_metrics(gold, predicted, ["con", "pro", "neutral", "absent"])
    by_class = {"f1.con": 4 / 5, "f1.pro": 4 / 6, "f1.neutral": 0}
    assert metrics == pytest.approx({**by_class, "macro_f1": 22 / 45, "accuracy": 4 / 6})


@pytest.mark.parametrize("seed", range(10))
def test_against_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    gold, positive = rng.integers(2, size=30), rng.integers(6, size=30) / 5  # with ties
    metrics = classification_metrics(gold, np.stack([1 - positive, positive], 1), "ab")
    assert metrics["roc_auc"] == pytest.approx(roc_auc_score(gold, positive))
    assert metrics["macro_f1"] == pytest.approx(f1_score(gold, positive > 0.5, average="macro"))


def test_any_labels_give_distinct_names_that_mlflow_takes():
    names = classification_metrics(np.arange(3), np.eye(3), ["+", "(=)", "50% ../x"]).keys()
    assert names - {"macro_f1", "accuracy"} == {"f1.0__", "f1.1__", "f1.2_50_x"}
