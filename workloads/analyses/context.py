"""What an analysis runs on: a trained model, its data, and a cache of shared results."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from workloads.attributions.base import Method
from workloads.files import locked, replacing
from workloads.models.base import Classifier, OnProgress, no_progress, predict
from workloads.text.batching import Batch, Rows
from workloads.text.examples import Dataset, Indices


@dataclass(frozen=True)
class Context:
    model: Classifier
    dataset: Dataset
    progress: OnProgress = no_progress
    folder: Path | None = None
    """Where attributions are cached for other analyses. Only these weights may use it."""
    dev_probabilities: NDArray[np.float32] | None = None
    """The model's dev probabilities at the kept epoch, if training saved them."""
    gold_classes: bool = False
    """Whether macro-F1 is over the classes that the examples have, whatever else is predicted."""

    def __post_init__(self) -> None:
        self.model.eval().requires_grad_(False)

    def batches(self, rows: Rows, passes: int) -> Iterator[Batch]:
        """Yield batches, shortest examples first, and report `passes` of progress for each."""
        for batch in self.model.batches(rows, np.argsort(rows.lengths, kind="stable")):
            yield batch
            self.progress(len(batch) * passes)

    def attributions(
        self, method: Method, rows: Rows, *, signed: bool = False
    ) -> NDArray[np.float32]:
        """Return the method's score for each token of the rows, from the cache if possible."""
        signed = signed and method.is_signed

        def computed() -> NDArray[np.float32]:
            if method.is_signed and not signed:
                return np.abs(self.attributions(method, rows, signed=True))
            scores = np.empty(rows.offsets[-1], np.float32)
            ready = method.prepared(self.model, self.dataset.train)
            for batch in self.batches(rows, method.passes):
                found = ready.signed_scores(self.model, batch)
                scores[rows.places(batch.indices)] = found.cpu().numpy()
            return scores

        def make() -> pa.Table:
            scores = computed()
            if not np.isfinite(scores).all():
                raise ArithmeticError(f"the method {method.name} gave scores that are not finite")
            words = pa.array(self.model.spell(rows.tokens.ids.tolist()), pa.string())
            columns = {"tokens": words, "parts": rows.tokens.parts, "scores": scores}
            lists = {k: pa.LargeListArray.from_arrays(rows.offsets, v) for k, v in columns.items()}
            return pa.table({"id": rows.examples.table["id"], **lists})

        name = f"signed.{method.name}" if signed else method.name
        table = self._cached(name, [method.version, method.identity()], rows, make, method.passes)
        return table["scores"].combine_chunks().flatten().to_numpy()

    def predicted(self, rows: Rows) -> Indices:
        def make() -> pa.Table:
            classes = predict(self.model, rows, self.progress).argmax(1)
            return pa.table({"id": rows.examples.table["id"], "predicted": classes})

        return self._cached("predicted", None, rows, make, passes=1)["predicted"].to_numpy()

    def _cached(
        self, name: str, identity: object, rows: Rows, make: Callable[[], pa.Table], passes: int
    ) -> pa.Table:
        if self.folder is None:
            return make()
        described = json.dumps([identity, rows.examples.digest], sort_keys=True)
        path = self.folder / f"{name}-{hashlib.sha256(described.encode()).hexdigest()[:24]}.parquet"
        with locked(path.with_name(f".{path.stem}.lock")):
            try:
                table = pq.ParquetFile(path).read()
                self.progress(len(rows) * passes)
            except (OSError, pa.ArrowInvalid):
                table = make()
                with replacing(path) as temporary:
                    pq.write_table(table, temporary)
            return table
