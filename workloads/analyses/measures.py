"""Aggregate per-example values into metrics, over all examples and over each slice."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from workloads.text.batching import Rows
from workloads.text.examples import Indices
from workloads.training.metrics import Metrics, class_names

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Measure:
    """Per-example values of the metric `name.method`, or `name.slice.method` on a slice."""

    has_example_values: ClassVar[bool] = True

    name: str
    method: str | None
    values: Values  # one for each example; NaN where it is undefined
    reduce: Callable[[Values], Any] = np.mean

    def metric(self, slice_: str | None = None) -> str:
        return ".".join(filter(None, [self.name, slice_, self.method]))

    @property
    def defined(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.values)

    def over(self, subset: Indices) -> float | None:
        values = self.values[subset[self.defined[subset]]]
        return float(self.reduce(values)) if len(values) else None


def by_method(name: str, methods: Iterable[str], values: Iterable[Values]) -> list[Measure]:
    """Return a measure for each method, from values that are [methods, examples]."""
    return [Measure(name, method, own) for method, own in zip(methods, values, strict=True)]


def slices(rows: Rows, predicted: Indices, labels: Sequence[str]) -> dict[str, Indices]:
    """Return the non-empty subsets to report: by tag, by class, and right or wrong."""
    masks = {f"class_{name}": rows.labels == n for n, name in enumerate(class_names(labels))}
    masks |= {"right": predicted == rows.labels, "wrong": predicted != rows.labels}
    found = {name: np.flatnonzero(mask) for name, mask in masks.items() if mask.any()}
    return rows.examples.by_tag() | found


def summarise(
    measures: Sequence[Measure], subsets: Mapping[str, Indices], headline: Sequence[str]
) -> tuple[Metrics, pa.Table]:
    """Return the metrics, with slices for the headline only, and a table of every slice."""
    metrics: Metrics = {}
    records = []
    for measure in measures:
        if undefined := int((~measure.defined).sum()):
            metrics[f"{measure.metric()}.undefined"] = undefined
        for name, subset in [(None, np.arange(len(measure.values))), *subsets.items()]:
            value = measure.over(subset)
            if value is not None and (name is None or measure.metric() in headline):
                metrics[measure.metric(name)] = value
            records.append(
                {
                    "metric": measure.metric(),
                    "slice": name or "all",
                    "examples": len(subset),
                    "undefined": int((~measure.defined[subset]).sum()),
                    "value": value,
                }
            )
    return metrics, pa.Table.from_pylist(records)


def by_example(rows: Rows, measures: Sequence[Measure]) -> pa.Table:
    """Return a row for each example and metric. An undefined value is null."""
    ids = rows.examples.table["id"]
    return pa.concat_tables(
        pa.table(
            {
                "id": ids,
                "metric": pa.repeat(measure.metric(), len(rows)),
                "value": pa.array(measure.values, pa.float64(), mask=~measure.defined),
            }
        )
        for measure in measures
        if measure.has_example_values
    )
