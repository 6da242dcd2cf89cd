"""Serves an exported model through MLflow's `pyfunc`.

An export stores this module's name, and carries a copy of the package.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from workloads.attributions import method_named
from workloads.attributions.explanations import explain
from workloads.datasets.files.table import unlabelled
from workloads.models import load_classifier
from workloads.models.base import Classifier


@dataclass(frozen=True)
class ServedModel:
    model: Classifier

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """Predict and explain each row of a pandas frame, in the export signature's columns."""
        cells = model_input.astype(object).where(model_input.notna(), None)
        topics = cells["topic"] if self.model.paired else [None] * len(cells)
        examples = unlabelled(zip(cells["text"], topics, strict=True))
        method = method_named((params or {}).get("method", "maw"))
        explanations = explain(self.model, examples, method) if examples else ()
        found = [each.document() for each in explanations]
        columns = {"predicted": [each["predicted"] for each in found]}
        for label in self.model.labels:
            columns[f"probability.{label}"] = [each["probabilities"][label] for each in found]
        frame = pa.table(columns).to_pandas().set_index(model_input.index)
        parts = ["words", "topic_words"] if self.model.explains_topics else ["words"]
        return frame.assign(**{part: [each.get(part, []) for each in found] for part in parts})


def _load_pyfunc(path: str) -> ServedModel:
    """Load the model, as MLflow's documented hook. Whoever calls it has chosen to run its code."""
    return ServedModel(load_classifier(Path(path), trust_remote_code=True))
