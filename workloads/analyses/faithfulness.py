"""AUC-TP: mask the tokens that a method ranks highest, and see how fast macro-F1 falls."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from workloads.analyses.base import Analysis, Findings
from workloads.attributions import METHODS, MethodNames
from workloads.batching import Batch, Part
from workloads.examples import Dataset, Indices
from workloads.inference import PASSES_PER_ATTRIBUTION, Tick, no_tick
from workloads.metrics import macro_f1
from workloads.models.base import Classifier
from workloads.settings import Seed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PERCENTAGES = tuple(range(0, 101, 10))


class Faithfulness(Analysis):
    name = "faithfulness"
    version = 1

    methods: MethodNames = Field(["maw", "gi", "random"])
    examples: PositiveInt | None = None
    seed: Seed = 0

    def passes(self, dataset: Dataset) -> int:
        size = len(dataset.test)
        return min(size, self.examples or size) * self._passes_per_example

    def run(self, model: Classifier, dataset: Dataset, tick: Tick = no_tick) -> Findings:
        rows = model.tokenise(dataset.test.sample(self.examples, self.seed))
        batches = []
        for batch in model.batches(rows):
            batches.append(self._predict_under_masking(model, batch))
            tick(len(batch) * self._passes_per_example)
        predicted = dict(zip(self._ranked_by, np.concatenate(batches, axis=1), strict=True))

        curves = {
            method: [macro_f1(rows.labels, column) for column in classes.T]
            for method, classes in predicted.items()
        }
        areas = {f"auc_tp.{method}": area_under(curve) for method, curve in curves.items()}
        examples = [
            {
                "id": example.id,
                "method": method,
                "label": example.label,
                "predicted": [model.labels[label] for label in by_percentage],
            }
            for method, classes in predicted.items()
            for example, by_percentage in zip(rows.examples, classes, strict=True)
        ]
        points = [
            {"method": method, "masked_percent": percentage, "macro_f1": f1}
            for method, curve in curves.items()
            for percentage, f1 in zip(PERCENTAGES, curve, strict=True)
        ]
        return Findings(
            metrics=areas,
            headline=list(areas),
            tables={
                "faithfulness": pa.Table.from_pylist(examples),
                "faithfulness_curves": pa.Table.from_pylist(points),
            },
            figures={"faithfulness": _draw(curves, len(rows))},
        )

    @property
    def _ranked_by(self) -> list[str]:
        """An area means little alone, so the random ranking is always among them."""
        return list(dict.fromkeys([*self.methods, "random"]))

    @property
    def _passes_per_example(self) -> int:
        return 2 + len(self._ranked_by) * (len(PERCENTAGES) - 2 + PASSES_PER_ATTRIBUTION)

    @torch.no_grad()
    def _predict_under_masking(self, model: Classifier, batch: Batch) -> Indices:
        """Predicted classes, [methods, B, percentages]."""

        def classify(scores: Tensor, percentage: int) -> Tensor:
            hidden = top_share(batch, scores, percentage)
            masked = replace(batch, token_ids=batch.token_ids.masked_fill(hidden, model.mask_id))
            return model(masked).logits.argmax(1)

        rankings = [METHODS[method](model, batch, self.seed) for method in self._ranked_by]
        # With nothing or everything masked, every method gives the same input.
        first, last = (classify(rankings[0], percentage) for percentage in (0, 100))
        by_method = [
            torch.stack([first, *(classify(scores, p) for p in PERCENTAGES[1:-1]), last], dim=1)
            for scores in rankings
        ]
        return torch.stack(by_method).cpu().numpy()


def top_share(batch: Batch, scores: Tensor, percentage: int) -> Tensor:
    """Mark each example's top ⌊percentage · n⌋ of n ordinary tokens. Ties go to the earlier."""
    ordinary = batch.parts != Part.SPECIAL
    by_score = scores.masked_fill(~ordinary, -torch.inf).argsort(descending=True, stable=True)
    by_example = by_score[batch.owners[by_score].argsort(stable=True)]
    ranks = torch.empty_like(batch.positions).index_copy(0, by_example, batch.positions)
    quotas = batch.sum_by_example(ordinary.long()) * percentage // 100
    return ranks < quotas[batch.owners]


def area_under(curve: list[float]) -> float:
    return float(np.trapezoid(curve, PERCENTAGES)) / 100


def _draw(curves: dict[str, list[float]], examples: int) -> "Figure":
    from workloads.analyses.figures import method_label, method_style, new_figure

    figure, axes = new_figure(f"Threshold-performance curves, {examples:,} test examples")
    for method, curve in curves.items():
        label = f"{method_label(method)} ({area_under(curve):.3f})"
        axes.plot(PERCENTAGES, curve, label=label, **method_style(method))
    axes.set(xlabel="Top-ranked tokens masked (%)", ylabel="Macro-F1", xticks=PERCENTAGES)
    axes.set_ylim(bottom=0)
    axes.legend(title="AUC-TP (lower is more faithful)", frameon=False)
    return figure
