"""How far a model's attributions lie from the rationales of the annotated test examples.

The oracle is always the gold one and the weights binary, whatever the model was trained on,
so that the figures of any two trials can be compared.
"""

import numpy as np
import pyarrow as pa
from pydantic import Field

from workloads.analyses import figures
from workloads.analyses.base import AttributionAnalysis, Measured
from workloads.analyses.measures import Measure
from workloads.analyses.study import Study
from workloads.attributions import MethodNames
from workloads.batching import Part, Rows
from workloads.examples import Dataset, Split
from workloads.models.base import ModelSettings
from workloads.rationales import Targets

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
    controls = ("uniform", "random")

    methods: MethodNames = Field(["maw", "gi"])

    def obstacle(self, model: ModelSettings, dataset: Dataset) -> str | None:
        return None if len(dataset.test.annotated) else "no test example has a rationale"

    def population(self, dataset: Dataset) -> Split:
        return dataset.test.take(dataset.test.annotated)

    def passes_per_example(self) -> int:
        return sum(method.passes for method in self.chosen)


class RationaleLoss(AgainstRationales):
    name = "rationale-loss"

    def measure(self, study: Study, rows: Rows) -> Measured:
        targets, ids = Targets.of(rows), rows.examples.column("id")
        measures, records = [], []
        for method in self.chosen:
            attributions = rows.of_text(study.attributions(method, rows))
            omegas = np.full(len(rows), np.nan)
            for row, (oracle, gamma) in targets.by_row.items():
                tokens = rows[row]
                text = tokens.parts == Part.TEXT
                scores = attributions[row]
                if not scores.any():
                    continue
                scores /= scores.sum()
                omegas[row] = np.average((scores - oracle[text]) ** 2, weights=gamma[text])
                record = {
                    "id": ids[row],
                    "method": method.name,
                    "tokens": study.model.spell(tokens.ids[text].tolist()),
                    "scores": scores,
                    "oracle": oracle[text],
                    "gamma": gamma[text],
                    "omega": omegas[row],
                }
                records.append(record)
            measures.append(Measure("rationale_loss", method.name, omegas))
        title = f"Distance from the rationales, mean ± SE of {len(rows):,} examples"
        figure = figures.bars(title, {"Rationale loss Ω (lower is closer)": measures})
        tables = {"rationale_loss": pa.Table.from_pylist(records, _SCHEMA)}
        return Measured(measures, measures, {"rationale_loss": figure}, tables)
