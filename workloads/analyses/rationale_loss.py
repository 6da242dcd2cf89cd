"""Measure how far attributions lie from the rationales of the annotated test examples."""

from collections.abc import Set
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from pydantic import Field

from workloads.analyses import figures
from workloads.analyses.base import AttributionAnalysis, Measured
from workloads.analyses.context import Context
from workloads.analyses.measures import Measure
from workloads.attributions import METHODS, MethodNames
from workloads.attributions.base import Method
from workloads.models.base import ModelSettings
from workloads.registry import Better, MetricKind
from workloads.text.batching import Rows
from workloads.text.examples import Dataset, Split
from workloads.text.rationales import Targets

_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "method": pa.string(),
        "tokens": pa.list_(pa.string()),
        **dict.fromkeys(("scores", "oracle", "gamma"), pa.list_(pa.float64())),
        "omega": pa.float64(),
    }
)


class AgainstRationales(AttributionAnalysis):
    """Compares attribution methods with people's rationales, on the test rows that have one."""

    controls = ("uniform", "random")

    methods: MethodNames = Field(["maw", "gi"])

    @property
    def reads_rationales(self) -> bool:
        return True

    def for_priors_on(self, attributions: Set[str]) -> Self:
        """Add a method of another family, since a prior is bound to improve its own method."""
        methods = set(self.methods)
        if "methods" not in self.model_fields_set:
            methods |= attributions
        families = set(map(_family, methods - set(self.controls)))
        for trained in map(_family, attributions):
            if families <= {trained}:
                methods.add("gi" if trained == _family("maw") else "maw")
        return self.model_copy(update={"methods": [name for name in METHODS if name in methods]})

    def why_not_applicable(self, model: ModelSettings, dataset: Dataset) -> str | None:
        return None if len(dataset.test.annotated) else "no test example has a rationale"

    def population(self, dataset: Dataset) -> Split:
        return dataset.test.take(dataset.test.annotated)


class RationaleLoss(AgainstRationales):
    """How far are a method's scores from people's rationales?

    This is the mean of the prior's loss Ω over the test rows that have a rationale. It always uses
    `mse`, the gold oracle and binary weights, whatever the model was trained on, so that any two
    trials can be compared.
    """

    name = "rationale-loss"
    metrics: ClassVar = {
        "rationale_loss": MetricKind("Rationale loss Ω", Better.LOWER, "rationales")
    }

    def measure(self, context: Context, rows: Rows) -> Measured:
        targets = Targets.of(rows)
        found = [losses(context, rows, targets, method) for method in self.chosen]
        measures = [measure for measure, _ in found]
        title = f"Distance from the rationales, mean ± SE of {len(rows):,} examples"
        figure = figures.bars(title, {"Rationale loss Ω (lower is closer)": measures})
        table = pa.Table.from_pylist([each for _, records in found for each in records], _SCHEMA)
        return Measured(measures, measures, {"rationale_loss": figure}, {"rationale_loss": table})


def losses(
    context: Context, rows: Rows, targets: Targets, method: Method
) -> tuple[Measure, list[dict[str, Any]]]:
    """Return each example's Ω, and a record of the values that it was computed from."""
    ids, omegas, records = rows.examples.column("id"), np.full(len(rows), np.nan), []
    attributions = rows.of_passages(context.attributions(method, rows))
    for row, (oracle, gamma) in targets.by_row.items():
        tokens, scores = rows[row], attributions[row]
        if not scores.any():
            continue
        text = rows.in_passage[rows.span(row)]
        scores /= scores.sum()
        omegas[row] = np.average((scores - oracle[text]) ** 2, weights=gamma[text])
        record = {
            "id": ids[row],
            "method": method.name,
            "tokens": context.model.spell(tokens.ids[text].tolist()),
            "scores": scores,
            "oracle": oracle[text],
            "gamma": gamma[text],
            "omega": omegas[row],
        }
        records.append(record)
    return Measure("rationale_loss", method.name, omegas), records


def _family(method: str) -> str:
    return METHODS[method].family or method
