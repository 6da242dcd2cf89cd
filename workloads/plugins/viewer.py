"""A trained model for use from Python, on any texts."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from workloads.attributions.base import Method
from workloads.attributions.explanations import as_read_by
from workloads.datasets.files.table import from_texts
from workloads.errors import InputError, unknown
from workloads.models.base import Classifier, predict
from workloads.plugins.view import Setup, View

Texts = str | Sequence[str]


class Viewer(nn.Module):
    """Calling it on texts gives their logits, whose classes are `labels`."""

    def __init__(self, classifier: Classifier, method: Callable[[str], Method]) -> None:
        super().__init__()
        self.classifier, self.labels = classifier, classifier.labels
        self._method = method
        self.eval()

    def forward(self, texts: Texts, topics: Texts | None = None) -> Tensor:
        return self.view(texts, topics).logits

    def view(self, texts: Texts, topics: Texts | None = None, labels: Texts | None = None) -> View:
        """Return a view of the texts as one batch. Its labels are the predicted ones by default."""
        model = self.classifier
        examples = as_read_by(model, from_texts(texts, topics))
        if labels is None:
            any_label = pa.repeat(self.labels[0], len(examples))
            rows = model.tokenise(examples.with_column("label", any_label))
            labels = [self.labels[number] for number in predict(model, rows).argmax(1)]
        labels = [labels] * len(examples) if isinstance(labels, str) else list(labels)
        if len(labels) != len(examples):
            raise InputError(f"there are {len(examples):,} texts and {len(labels):,} labels")
        if wrong := [label for label in labels if label not in self.labels]:
            raise InputError(unknown("label", wrong[0], self.labels))
        rows = model.tokenise(examples.with_column("label", pa.array(labels)))
        batch = rows.batch(np.arange(len(rows)), model.device)
        no_rationale = torch.zeros(len(batch.owners), device=model.device)
        return View(Setup(model, method=self._method, second_derivatives=True), batch, no_rationale)
