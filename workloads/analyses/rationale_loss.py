"""How far a model's attributions lie from the rationales of the annotated test examples.

The oracle is always the gold one and the weights binary, whatever the model was trained on,
so that the figures of any two trials can be compared.
"""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

import pyarrow as pa
from pydantic import Field

from workloads.analyses.base import Analysis, Findings
from workloads.attributions import METHODS, MethodNames
from workloads.batching import Part, Rows
from workloads.examples import Dataset
from workloads.inference import PASSES_PER_ATTRIBUTION, Tick, no_tick
from workloads.metrics import Metrics, slices
from workloads.models.base import Classifier
from workloads.rationales import Targets
from workloads.settings import Seed


class RationaleLoss(Analysis):
    name = "rationale-loss"
    version = 1

    methods: MethodNames = Field(["maw", "gi"])
    seed: Seed = 0

    def obstacle(self, dataset: Dataset) -> str | None:
        return None if len(dataset.test.annotated) else "no test example has a rationale"

    def passes(self, dataset: Dataset) -> int:
        return len(dataset.test.annotated) * len(self.methods) * PASSES_PER_ATTRIBUTION

    def run(self, model: Classifier, dataset: Dataset, tick: Tick = no_tick) -> Findings:
        rows = model.tokenise(dataset.test.take(dataset.test.annotated))
        targets = Targets.of(rows)
        metrics: Metrics = {"rationale_loss.examples": len(targets.by_row)}
        subsets = {f"rationale_loss.{tag}": subset for tag, subset in slices(rows.examples).items()}
        records: list[dict[str, Any]] = []
        for method in self.methods:
            by_row = dict(self._measure(method, model, rows, targets, tick))
            records.extend(by_row.values())
            for prefix, subset in {"rationale_loss": range(len(rows)), **subsets}.items():
                if omegas := [by_row[row]["omega"] for row in subset if row in by_row]:
                    metrics[f"{prefix}.{method}"] = fmean(omegas)
        headline = [f"rationale_loss.{method}" for method in self.methods]
        return Findings(metrics, headline, {"rationale_loss": pa.Table.from_pylist(records)})

    def _measure(
        self, method: str, model: Classifier, rows: Rows, targets: Targets, tick: Tick
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        ids = rows.examples.column("id")
        for batch in model.batches(rows):
            attribution = METHODS[method](model, batch, self.seed).double()
            omegas = targets.omega(batch, attribution).tolist()
            scores = batch.normalise_over_text(attribution).cpu().split(batch.lengths)
            for place in targets.annotated_in(batch):
                row = int(batch.indices[place])
                tokens, target = rows[row], targets.by_row[row]
                text = tokens.parts == Part.TEXT
                record = {
                    "id": ids[row],
                    "method": method,
                    "tokens": model.spell(tokens.ids[text].tolist()),
                    "scores": scores[place].numpy()[text],
                    "oracle": target.oracle[text],
                    "gamma": target.gamma[text],
                    "omega": omegas[place],
                }
                yield row, record
            tick(len(batch) * PASSES_PER_ATTRIBUTION)
