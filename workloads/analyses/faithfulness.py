"""Remove the tokens that a method ranks highest, and measure how much the model needed them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field
from torch import Tensor

from workloads import plotting
from workloads.analyses import figures
from workloads.analyses.base import AttributionAnalysis, Measured
from workloads.analyses.context import Context
from workloads.analyses.measures import Measure, Values, by_method
from workloads.attributions import MethodNames
from workloads.models.base import Classifier
from workloads.registry import Better, MetricKind
from workloads.text.batching import Batch, Part, Rows
from workloads.text.examples import Dataset, Indices
from workloads.training.metrics import macro_f1

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MASKED_PERCENTAGES = tuple(range(0, 101, 10))
ERASER_PERCENTAGES = (1, 5, 10, 20, 50)


@dataclass(frozen=True)
class AreaUnderCurve(Measure):
    """AUC-TP, which is defined for a set of examples and has no per-example value."""

    has_example_values = False

    gold: Indices = field(kw_only=True)
    predicted: Indices = field(kw_only=True)  # [examples, masked percentages]
    gold_classes: bool = False

    def curve(self, subset: Indices | slice = slice(None)) -> list[float]:
        gold, columns = self.gold[subset], self.predicted[subset].T
        if len(np.unique(gold)) == 1:  # one mistake would halve macro-F1, so it is recall here
            return (columns == gold).mean(1).tolist()
        return [macro_f1(gold, column, self.gold_classes) for column in columns]

    def over(self, subset: Indices | slice = slice(None)) -> float:
        return float(np.trapezoid(self.curve(subset), MASKED_PERCENTAGES)) / 100


class Faithfulness(AttributionAnalysis):
    """Does the model need the tokens that a method ranks first?

    Comprehensiveness is the fall in the predicted class's probability when the text's top tokens
    are deleted, and sufficiency is the fall when only they are kept. Both are means over ERASER's
    1, 5, 10, 20 and 50% of the tokens, rounded up. The topic stays, unless rationales cover it.

    AUC-TP, the area under the threshold-performance curve, is the trapezoid area under macro-F1 as
    the top 0, 10, …, 100% of the text's and the topic's tokens are masked, rounded down and with
    ties going to the earlier token. Special tokens stay, and the head pools the same positions as
    before. An LSTM gives its topic no attention, so `maw` masks it last while other methods may
    mask it early. On data with topics, compare an LSTM's methods by the other two metrics.

    A weaker model loses more under any masking, so verdicts across models are on each method's gap
    to `random`.
    """

    name = "faithfulness"
    metrics: ClassVar = {
        "auc_tp": MetricKind("AUC-TP", Better.LOWER),
        "comprehensiveness": MetricKind("Comprehensiveness", Better.HIGHER),
        "sufficiency": MetricKind("Sufficiency", Better.LOWER),
    }

    methods: MethodNames = Field(["maw", "gi", "random"])

    def passes_per_example(self) -> int:
        return self._probing_passes + super().passes_per_example()

    def lacks_a_class(self, dataset: Dataset) -> bool:
        return dataset.test.sample(self.cap, self.seed).fewest_classes < len(dataset.labels)

    def measure(self, context: Context, rows: Rows) -> Measured:
        scores = np.stack([context.attributions(method, rows) for method in self.chosen])
        predicted = np.empty((len(scores), len(rows), len(MASKED_PERCENTAGES)), np.int64)
        drops = np.empty((2, len(scores), len(rows)))
        for batch in context.batches(rows, self._probing_passes):
            rankings = torch.from_numpy(scores[:, rows.places(batch.indices)]).to(batch.device)
            classes, falls = _probe(context.model, batch, rankings)
            predicted[:, batch.indices], drops[..., batch.indices] = classes, falls

        names = [method.name for method in self.chosen]
        areas = [
            AreaUnderCurve(
                "auc_tp",
                name,
                np.zeros(len(rows)),
                gold=rows.labels,
                predicted=classes,
                gold_classes=context.gold_classes,
            )
            for name, classes in zip(names, predicted, strict=True)
        ]
        comprehensiveness = by_method("comprehensiveness", names, drops[0])
        sufficiency = by_method("sufficiency", names, drops[1])
        panels = {
            "Comprehensiveness (higher is better)": comprehensiveness,
            "Sufficiency (lower is better)": sufficiency,
        }
        title = f"Fall in the predicted class's probability, mean ± SE of {len(rows):,} examples"
        measures = [*areas, *comprehensiveness, *sufficiency]
        return Measured(
            measures,
            headline=measures,
            figures={"faithfulness": _draw(areas), "deletion": figures.bars(title, panels)},
            tables=_tables(rows, areas, context.model.labels),
        )

    @property
    def _probing_passes(self) -> int:
        """The passes that `_probe` takes for an example."""
        shared = 2  # masking nothing and masking everything are the same for every method
        # Deleting the top tokens and keeping only them read one text's worth together.
        per_method = len(MASKED_PERCENTAGES) - shared + len(ERASER_PERCENTAGES)
        return shared + len(self.chosen) * per_method


@torch.no_grad()
def _probe(model: Classifier, batch: Batch, rankings: Tensor) -> tuple[Indices, Values]:
    """Return classes [methods, B, percentages], and the two ERASER drops [2, methods, B].

    The drops are comprehensiveness, then sufficiency.
    """
    perturbed, text = Perturbed(model, batch), batch.in_passage
    confidence, classes = perturbed.logits(torch.zeros_like(text)).double().softmax(1).max(1)

    def drop_without(deleted: Tensor) -> Tensor:
        probabilities = perturbed.logits(deleted, delete=True).double().softmax(1)
        return confidence - probabilities.gather(1, classes.unsqueeze(1)).squeeze(1)

    predicted, drops = [], []
    for scores in rankings:
        predicted.append(perturbed.classes_along_the_curve(scores))
        tops = [top_share(batch, scores, p, text, round_up=True) for p in ERASER_PERCENTAGES]
        both = [torch.stack([drop_without(top), drop_without(text & ~top)]) for top in tops]
        drops.append(torch.stack(both).mean(0))
    return torch.stack(predicted).cpu().numpy(), torch.stack(drops, dim=1).cpu().numpy()


class Perturbed:
    """Classifies a batch with tokens hidden. Methods and levels often agree, so it remembers."""

    def __init__(self, model: Classifier, batch: Batch) -> None:
        self._model, self._batch = model, batch
        self._known: dict[tuple[int, bool, bytes], Tensor] = {}

    def logits(self, hidden: Tensor, *, delete: bool = False) -> Tensor:
        """Return the logits with the `hidden` tokens masked, or else deleted."""
        model, batch = self._model, self._batch
        delete = delete or model.mask_id is None
        masks = batch.split(hidden.cpu().numpy())
        keys = [(n, delete and bool(mask.any()), mask.tobytes()) for n, mask in enumerate(masks)]
        if new := [n for n, key in enumerate(keys) if key not in self._known]:
            new_hidden = torch.from_numpy(np.concatenate([masks[n] for n in new])).to(batch.device)
            hide = model.without if delete else model.masked
            logits = model.logits(hide(batch.take(np.array(new)), new_hidden))
            self._known |= zip([keys[n] for n in new], logits, strict=True)
        return torch.stack([self._known[key] for key in keys])

    def classes_along_the_curve(self, scores: Tensor) -> Tensor:
        """Return the predicted classes, [B, masked percentages]."""
        ordinary = self._batch.parts != Part.SPECIAL
        levels = (top_share(self._batch, scores, each, ordinary) for each in MASKED_PERCENTAGES)
        return torch.stack([self.logits(hidden).argmax(1) for hidden in levels], dim=1)


def top_share(
    batch: Batch, scores: Tensor, percentage: int, among: Tensor, *, round_up: bool = False
) -> Tensor:
    """Mark the top percentage of each example's tokens that are `among`. Ties go to the earlier."""
    by_score = scores.masked_fill(~among, -torch.inf).argsort(descending=True, stable=True)
    by_example = by_score[batch.owners[by_score].argsort(stable=True)]
    ranks = torch.empty_like(batch.positions).index_copy(0, by_example, batch.positions)
    hundredths = batch.sum_by_example(among.long()) * percentage
    quotas = (hundredths + 99) // 100 if round_up else hundredths // 100
    return ranks < quotas[batch.owners]


def _tables(
    rows: Rows, areas: list[AreaUnderCurve], labels: tuple[str, ...]
) -> dict[str, pa.Table]:
    bounds = np.arange(len(rows) + 1) * len(MASKED_PERCENTAGES)
    examples = pa.concat_tables(
        pa.table(
            {
                "id": rows.examples.table["id"],
                "method": pa.repeat(area.method, len(rows)),
                "label": rows.examples.table["label"],
                "predicted": pa.LargeListArray.from_arrays(
                    bounds, pa.array(labels).take(area.predicted.ravel())
                ),
            }
        )
        for area in areas
    )
    points = [
        {"method": area.method, "masked_percent": percentage, "macro_f1": f1}
        for area in areas
        for percentage, f1 in zip(MASKED_PERCENTAGES, area.curve(), strict=True)
    ]
    return {"faithfulness": examples, "faithfulness_curves": pa.Table.from_pylist(points)}


def _draw(areas: list[AreaUnderCurve]) -> "Figure":
    title = f"Threshold-performance curves, {len(areas[0].gold):,} test examples"
    figure, (axes,) = plotting.new_figure(title, width=8)
    for area in areas:
        label = f"{figures.method_label(area.method)}: {area.over():.3f}"
        axes.plot(
            MASKED_PERCENTAGES, area.curve(), label=label, **figures.method_style(area.method)
        )
    axes.set(xlabel="Top-ranked tokens masked (%)", ylabel="Macro-F1", xticks=MASKED_PERCENTAGES)
    axes.set_ylim(bottom=0)
    axes.grid(axis="y", alpha=0.3)
    figure.legend(
        title="AUC-TP (lower is more faithful)", frameon=False, loc="outside right center"
    )
    return figure
