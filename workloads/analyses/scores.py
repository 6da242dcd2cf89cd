"""Score a trained model on dev and test. Every trial gets this analysis."""

from collections.abc import Iterator, Set
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from workloads.analyses.base import EXAMPLES_FOR_COSTLY_METHODS, Analysis, Findings
from workloads.analyses.context import Context
from workloads.analyses.measures import by_example
from workloads.analyses.rationale_loss import losses
from workloads.attributions import MethodNames, method_named, raised_versions
from workloads.attributions.attention import MeanAttention
from workloads.attributions.base import Method
from workloads.attributions.gradients import GradientTimesInput
from workloads.models.base import Classifier, predict
from workloads.registry import Better, MetricKind
from workloads.text.examples import Dataset, Split
from workloads.text.rationales import Targets
from workloads.text.tags import parsed
from workloads.training.masking import predict_masked
from workloads.training.metrics import Metrics, classification_metrics, majority_scores, prefixed

_BY_SHOT = ["test.zero_shot.macro_f1", "test.few_shot.macro_f1"]
_HIGHLIGHTED = 20


class Scores(Analysis):
    """How well does the model predict?

    Every trial is scored on dev and on test at its kept epoch, under names such as `test.macro_f1`
    and `test.f1.CLASS`. Macro-F1 is over the classes that the examples have, so that all trials are
    scored on the same ones. On a named data set, as in the papers, a class that is only predicted
    counts too. ROC-AUC needs two classes, and F1 by class at most 50. In a sweep with
    `train.masking`, `test.masked_accuracy` is the accuracy with every token masked.
    `train.kept_epoch` and `train.seconds` describe the training.

    `dev.rationale_loss.METHOD` is Ω on the held-out rationales, or else on those of dev, for `maw`
    and for each method that the sweep's priors train. For `ig` and `eg` it takes at most 200 rows.
    """

    name = "scores"
    metrics: ClassVar = {
        "macro_f1": MetricKind("Macro-F1", Better.HIGHER, "predictions"),
        "accuracy": MetricKind("Accuracy", Better.HIGHER, "predictions"),
        "roc_auc": MetricKind("ROC-AUC", Better.HIGHER, "predictions"),
        "f1": MetricKind("F1", Better.HIGHER, "predictions"),
        "masked_accuracy": MetricKind("Accuracy with all masked", None, "training"),
    }

    dev: bool = True
    mistakes: bool = False  # whether to keep attributions of the most confident ones
    masked: bool = False  # whether to score the test set with all its tokens masked too
    methods: MethodNames = Field(["maw"])  # λ is chosen by their rationale loss on dev

    def for_priors_on(self, attributions: Set[str]) -> Self:
        return self.model_validate(dict(self) | {"methods": [*self.methods, *attributions]})

    def identity(self) -> dict[str, Any]:
        return super().identity() | raised_versions([MeanAttention.name, *self.methods])

    def lacks_a_class(self, dataset: Dataset) -> bool:
        fewest = min(split.fewest_classes for split in self._splits(dataset).values())
        return fewest < len(dataset.labels)

    def passes(self, dataset: Dataset) -> int:
        on_test = len(dataset.test) + len(_highlighted(dataset.test))  # training has predicted dev
        return on_test + sum(len(rows) * method.passes for method, rows in self._on_dev(dataset))

    def run(self, context: Context) -> Findings:
        context = replace(context, folder=None)  # no analysis wants attributions of these examples
        test, splits = context.dataset.test, self._splits(context.dataset)
        metrics, predictions = _predictions(context, splits)
        highlights = _highlights(context, _highlighted(test))
        tables = {"predictions": predictions, "highlights": highlights}
        if self.mistakes and (wrong := _confident_mistakes(test, predictions)):
            tables["mistakes"] = _highlights(context, wrong, GradientTimesInput())

        omegas, examples = self._dev_rationale_losses(context)
        metrics |= omegas
        if examples:
            tables["examples"] = pa.concat_tables(examples)

        majority = Metrics()
        for name, split in splits.items():
            majority |= prefixed(name, majority_scores(split))
        if self.masked:
            metrics["test.masked_accuracy"] = _masked_accuracy(context.model, test)
            majority["test.masked_accuracy"] = majority["test.accuracy"]
        return Findings(metrics, self._headline(metrics, test), tables, majority=majority)

    def _headline(self, metrics: Metrics, test: Split) -> list[str]:
        names = ["dev.macro_f1", "test.macro_f1"] if self.dev else ["test.macro_f1"]
        names += _BY_SHOT if metrics.keys() & _BY_SHOT else ["test.accuracy"]
        names += [f"test.{tag}.macro_f1" for tag in test.by_tag() if parsed(tag)]
        if self.masked:
            names += ["test.accuracy", "test.masked_accuracy"]
        return list(dict.fromkeys(names))

    def _splits(self, dataset: Dataset) -> dict[str, Split]:
        return ({"dev": dataset.dev} if self.dev else {}) | {"test": dataset.test}

    def _on_dev(self, dataset: Dataset) -> Iterator[tuple[Method, Split]]:
        """Yield each method, with the examples that its rationale loss is taken on."""
        if self.dev and (annotated := dataset.dev_rationales):
            for method in map(method_named, self.methods):
                cap = EXAMPLES_FOR_COSTLY_METHODS if method.costly else None
                yield method, annotated.sample(cap, 0)

    def _dev_rationale_losses(self, context: Context) -> tuple[Metrics, list[pa.Table]]:
        """Return each method's mean Ω where it is defined, and a table of the examples' own."""
        metrics, tables = Metrics(), []
        for method, annotated in self._on_dev(context.dataset):
            rows = context.model.tokenise(annotated)
            loss, _ = losses(context, rows, Targets.of(rows), method)
            loss = replace(loss, name=f"dev.{loss.name}")
            if (mean := loss.over(np.arange(len(rows)))) is not None:
                metrics[loss.metric()] = mean
                tables.append(by_example(rows, [loss]))
        return metrics, tables


def _predictions(context: Context, splits: dict[str, Split]) -> tuple[Metrics, pa.Table]:
    model = context.model
    score = partial(classification_metrics, labels=model.labels, gold_classes=context.gold_classes)
    metrics: Metrics = {}
    tables = []
    for split, examples in splits.items():
        rows = model.tokenise(examples)
        probabilities = context.dev_probabilities if split == "dev" else None
        if probabilities is None:
            probabilities = predict(model, model.with_features(rows), context.progress)
        gold, predicted = rows.labels, probabilities.argmax(1)
        metrics |= prefixed(split, score(gold, probabilities))
        for tag, subset in examples.by_tag().items():
            metrics |= prefixed(f"{split}.{tag}", score(gold[subset], probabilities[subset]))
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
    return metrics, pa.concat_tables(tables)


def _masked_accuracy(model: Classifier, test: Split) -> float:
    rows = model.tokenise(test)
    predicted = predict_masked(model, rows, wholly=True).argmax(1)
    return float(np.mean(predicted == rows.labels))


def _highlighted(test: Split) -> Split:
    """Pick the same few random examples for every model, among the annotated ones if any."""
    pool = test.annotated if len(test.annotated) else len(test)
    return test.take(np.random.default_rng(0).permutation(pool)[:_HIGHLIGHTED])


def _confident_mistakes(test: Split, predictions: pa.Table) -> Split:
    rows = predictions.filter(pc.equal(predictions["split"], "test"))
    wrong = np.flatnonzero(pc.not_equal(rows["label"], rows["predicted"]).to_numpy())
    confidence = pc.list_flatten(rows["probabilities"]).to_numpy().reshape(len(rows), -1).max(1)
    return test.take(wrong[np.argsort(-confidence[wrong], kind="stable")][:_HIGHLIGHTED])


def _highlights(context: Context, examples: Split, *others: Method) -> pa.Table:
    """Tabulate each passage token's offsets, attention and oracle, for a report's heatmaps."""
    rows = context.model.tokenise(examples)
    targets = Targets.of(rows).by_row
    oracles = [
        targets[row].oracle[rows.in_passage[rows.span(row)]] if row in targets else None
        for row in range(len(rows))
    ]
    located = list(map(rows.located, range(len(rows))))
    columns = {
        "id": rows.examples.table["id"],
        "starts": [tokens.starts for tokens in located],
        "ends": [tokens.ends for tokens in located],
        "attention": rows.of_passages(context.attributions(MeanAttention(), rows)),
        "oracle": pa.array(oracles, pa.list_(pa.float64())),
        **{each.name: rows.of_passages(context.attributions(each, rows)) for each in others},
    }
    return pa.table(columns)
