"""Our side of a published cell: a metric in the paper's units, or a fact of the data or model."""

import math
from functools import cache
from statistics import fmean

import pyarrow.compute as pc

from orchestrator.comparison.evidence import Evidence
from orchestrator.comparison.metrics import slice_of
from orchestrator.workspace.records import DataEntry
from orchestrator.workspace.trials import TRAINING, TrialState
from workloads.text.words import count_words

_ROOT_LOSS_FACTOR = 1638.4


def metric(state: TrialState, name: str, quantity: str) -> float | None:
    """A name that ends in % asks for a percentage."""
    if (value := state.metrics.get(name.rstrip("%"))) is None:
        return None
    if quantity == "root_loss":
        if slice_of(name) is None:  # the paper's unannotated rows add 0 to the mean
            assert state.trial.entry.data
            annotated = state.metrics["rationale_loss.examples"]
            value *= annotated / state.trial.entry.data.sizes["test"]
        return math.sqrt(_ROOT_LOSS_FACTOR * value)
    return 100 * value if name.endswith("%") else value


class Facts:
    """The same for every seed."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._words = cache(self._mean_words)

    def of(self, state: TrialState, name: str) -> float | None:
        entry, counts = state.trial.entry, state.results.get(TRAINING, {}).get("parameters")
        match name.split("."):
            case ["parameters", *parts] if counts:
                return sum(counts.get(part, 0) for part in parts or counts)
            case ["vocabulary"] if entry.pretrained:
                with self._evidence.opened(entry.pretrained.digest) as file:
                    return file.metadata.num_rows
            case [fact, *rest] if entry.data and rest:
                return self._of_data(entry.data, fact, *rest)
        return None

    def _of_data(self, data: DataEntry, fact: str, *rest: str) -> float | None:
        match fact, *rest:
            case "rows", split:
                return data.sizes[split]
            case "annotated", split:
                annotated = self._evidence.split(data.digests[split]).annotated
                return 100 * len(annotated) / data.sizes[split]
            case "topics", split, *tags:
                examples = self._evidence.split(data.digests[split])
                return len({each.topic for each in examples if set(tags) <= set(each.tags)})
            case "positive", split:
                with self._evidence.opened(data.digests[split]) as file:
                    labels = file.read(["label"])["label"]
                return 100 * pc.mean(pc.equal(labels, data.labels[-1])).as_py()
            case "words", column:
                return self._words(data.digests["train"], column)
        return None

    def _mean_words(self, digest: str, column: str) -> float:
        with self._evidence.opened(digest) as file:
            texts = file.read_row_group(0, [column])[column].to_pylist()
        return fmean(count_words(text or "") for text in texts)
