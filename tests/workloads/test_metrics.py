import numpy as np
import pytest

from workloads.metrics import classification_metrics


def test_by_hand():
    gold, predicted = np.array([0, 0, 0, 1, 1, 2]), np.array([0, 0, 1, 1, 1, 1])
    assert classification_metrics(
        gold, predicted, ["con", "pro", "neutral", "absent"]
    ) == pytest.approx(
        {
            "f1.con": 4 / 5,
            "f1.pro": 4 / 6,
            "f1.neutral": 0,
            "macro_f1": (4 / 5 + 4 / 6) / 3,
            "accuracy": 4 / 6,
        }
    )


def test_any_labels_give_distinct_names_that_mlflow_takes():
    classes = np.arange(3)
    names = classification_metrics(classes, classes, ["+", "(=)", "50% ../x"]).keys()
    assert names - {"macro_f1", "accuracy"} == {"f1.0__", "f1.1__", "f1.2_50_x"}
