"""What the analyses share that change a model's attention and keep its states."""

from collections.abc import Iterator

from workloads.analyses.base import ExampleAnalysis
from workloads.analyses.subject import Subject
from workloads.batching import Rows
from workloads.examples import Dataset
from workloads.models.base import ModelSettings, Pooling


class ReweightingAnalysis(ExampleAnalysis):
    def obstacle(self, model: ModelSettings, dataset: Dataset) -> str | None:
        return model.reweighting_obstacle()

    def passes_per_example(self) -> int:
        return 1

    def poolings(self, subject: Subject, rows: Rows) -> Iterator[Pooling]:
        for batch in subject.batches(rows, passes=1):
            yield from subject.model.poolings(batch)
