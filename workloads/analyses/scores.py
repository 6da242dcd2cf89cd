"""Predictions and F1 on dev and test. Every trial is scored, apart from its training."""

import pyarrow as pa

from workloads.analyses.base import Analysis, Findings
from workloads.analyses.study import Study
from workloads.examples import Dataset
from workloads.inference import predict
from workloads.metrics import Metrics, classification_metrics, prefixed

_BY_SHOT = ["test.zero_shot.macro_f1", "test.few_shot.macro_f1"]


class Scores(Analysis):
    name = "scores"

    def passes(self, dataset: Dataset) -> int:
        return len(dataset.dev) + len(dataset.test)

    def run(self, study: Study) -> Findings:
        model, dataset = study.model, study.dataset
        metrics: Metrics = {}
        tables = []
        for split, examples in {"dev": dataset.dev, "test": dataset.test}.items():
            rows = model.tokenise(examples)
            probabilities = predict(model, rows, study.tick)
            gold, predicted = rows.labels, probabilities.argmax(1)
            metrics |= prefixed(split, classification_metrics(gold, probabilities, model.labels))
            for tag, subset in examples.by_tag().items():
                scores = classification_metrics(gold[subset], probabilities[subset], model.labels)
                metrics |= prefixed(f"{split}.{tag}", scores)
            columns = {
                "split": [split] * len(rows),
                "id": examples.column("id"),
                "label": examples.column("label"),
                "predicted": [model.labels[label] for label in predicted],
                "probabilities": pa.FixedSizeListArray.from_arrays(
                    probabilities.ravel(), rows.classes
                ).cast(pa.list_(pa.float32())),
            }
            tables.append(pa.table(columns))
        rest = _BY_SHOT if metrics.keys() & _BY_SHOT else ["test.accuracy"]
        headline = ["dev.macro_f1", "test.macro_f1", *rest]
        return Findings(metrics, headline, {"predictions": pa.concat_tables(tables)})
