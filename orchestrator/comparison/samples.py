"""Read trials' saved per-example results, and resample their metrics from them."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from orchestrator.comparison import statistics
from orchestrator.comparison.bootstrap import DRAWS, Clusters, Resampled
from orchestrator.comparison.metrics import Metric
from orchestrator.comparison.statistics import Statistic
from orchestrator.storage import Location
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import EXTRA, SCORES, DataEntry, task_name
from orchestrator.workspace.trials import TRAINING, TrialState
from workloads.errors import InputError
from workloads.text.examples import Indices, Split
from workloads.training.metrics import class_names

_BY_OUTCOME = ("right", "wrong")
_FILES_KEPT = 64


class Sample(NamedTuple):
    """A metric's values for each example, ready to resample."""

    statistic: Statistic
    blocks: Clusters
    examples: tuple[str, int]  # identifies them: the split's digest, and a hash of their rows


class _SplitIndex(NamedTuple):
    text_ids: Indices  # equal for the rows that share a text
    rows_by_tag: dict[str, Indices]


class TableReader:
    """A cached reader of the Parquet tables in a workspace."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.has_all_data = not workspace.bundle  # a bundle has no training rows or vocabulary
        self._tables = lru_cache(_FILES_KEPT)(_read_table)
        self._splits: dict[str, Split] = {}
        self._indices: dict[str, _SplitIndex] = {}

    def table(self, state: TrialState, task: str, name: str, **where: str) -> pa.Table | None:
        """Return the rows of a task's table that match `where`, or None if there is no table."""
        if not (file := state.file(task, f"{name}.parquet")):
            return None
        table = self._tables(file)
        for column, value in where.items():
            table = table.filter(pc.equal(table[column], value))
        return table

    @contextmanager
    def opened(self, digest: str) -> Iterator[pq.ParquetFile]:
        """Open a stored split or vocabulary, which may be too large to read whole."""
        location = self._workspace.table_file(digest)
        with _reporting_damage(location), location.open() as file:
            yield pq.ParquetFile(file)

    def split(self, digest: str) -> Split:
        if digest not in self._splits:
            with self.opened(digest) as file:
                self._splits[digest] = Split(file.read(), digest)
        return self._splits[digest]

    def resample(self, state: TrialState, metric: Metric) -> tuple[Resampled, Hashable]:
        """Return the metric's draws, and an id of the examples that it was measured on."""
        if metric.less:
            own, examples = self.resample(state, replace(metric, less=None))
            chance, _ = self.resample(state, metric.of_chance)
            gap = own._replace(value=own.value - chance.value, shifts=own.shifts - chance.shifts)
            return gap, examples
        value = state.metrics[metric.name]
        if found := self.observed(state, metric):
            draws = Resampled.of(value, found.statistic, found.blocks)
            return draws, (found.examples, _tokenisation(state, metric))
        of_training = state.task_of(metric.name) == TRAINING
        examples = None if of_training else _split_digest(state, metric)
        return Resampled(value, np.zeros(DRAWS), clusters=1), examples

    def observed(self, state: TrialState, metric: Metric) -> Sample | None:
        """Return a metric's sample, or None if it has no per-example values (such as seconds)."""
        task = state.task_of(metric.name)
        if metric.split and metric.kind.about == "predictions":
            table = self.table(state, task, "predictions", split=metric.split)
        elif metric.family == "auc_tp":
            table = self.table(state, task, "faithfulness", method=str(metric.method))
        else:
            table = self.table(state, task, "examples", metric=metric.whole)
        if not table:
            return None
        data, digest = _data(state), _split_digest(state, metric)
        rows = pc.index_in(table["id"], self.split(digest).table["id"]).to_numpy()
        texts = self._index(digest).text_ids[rows]
        inside = self._in_slice(state, metric, digest, rows)
        if metric.slice in _BY_OUTCOME:  # these slices differ by trial, so resample all texts
            clusters = Clusters.of(texts)
            clusters = clusters._replace(of_example=clusters.of_example[inside])
        else:
            clusters = Clusters.of(texts[inside])
        gold_classes = state.results[task].get("gold_classes", False)
        statistic = _statistic(metric, table.filter(inside), data.labels, gold_classes)
        return Sample(statistic, clusters, (digest, hash(rows.tobytes())))

    def _in_slice(
        self, state: TrialState, metric: Metric, digest: str, rows: Indices
    ) -> NDArray[np.bool_]:
        if metric.slice is None:
            return np.ones(len(rows), np.bool_)
        if metric.slice in (tagged := self._index(digest).rows_by_tag):
            return np.isin(rows, tagged[metric.slice])
        labels, gold = _data(state).labels, self.split(digest).table["label"].take(rows)
        if metric.slice in _BY_OUTCOME:
            scores = task_name(SCORES, metric.extra)
            predictions = self.table(state, scores, "predictions", split="test")
            assert predictions
            right = pc.equal(predictions["predicted"].take(rows), gold).to_numpy()
            return right == (metric.slice == "right")
        wanted = class_names(labels).index(metric.slice.removeprefix("class_"))
        return _class_indices(gold, labels) == wanted

    def _index(self, digest: str) -> _SplitIndex:
        if digest not in self._indices:
            texts = self.split(digest).table["text"]
            ids = pc.index_in(texts, texts.unique()).to_numpy()
            self._indices[digest] = _SplitIndex(ids, self.split(digest).by_tag())
        return self._indices[digest]


def _statistic(
    metric: Metric, table: pa.Table, labels: tuple[str, ...], gold_classes: bool
) -> Statistic:
    if "value" in table.column_names:
        reduce = statistics.median if metric.kind.is_median else statistics.mean
        return reduce(table["value"].to_numpy())
    gold = _class_indices(table["label"], labels)
    if metric.family == "auc_tp":
        masked = _class_indices(pc.list_flatten(table["predicted"]), labels).reshape(len(gold), -1)
        return statistics.area_under_curve(gold, masked, len(labels), gold_classes=gold_classes)
    if metric.family == "roc_auc":
        return statistics.roc_auc(gold == 1, pc.list_element(table["probabilities"], 1).to_numpy())
    predicted = _class_indices(table["predicted"], labels)
    if metric.family == "accuracy":
        return statistics.mean((gold == predicted).astype(np.float64))
    only = class_names(labels).index(metric.method) if metric.method else None
    return statistics.f1(gold, predicted, len(labels), only, gold_classes=gold_classes)


def _tokenisation(state: TrialState, metric: Metric) -> str | None:
    """Identify a trial's tokens by how uniform scores do on the rationales, which they decide."""
    prefix = f"{EXTRA}.{metric.extra}." if metric.extra else ""
    uniform = state.metrics.get(f"{prefix}{metric.family}.uniform")
    return f"{uniform:.6g}" if uniform and metric.kind.about == "rationales" else None


def _class_indices(column: pa.ChunkedArray, labels: tuple[str, ...]) -> Indices:
    return pc.index_in(column, pa.array(labels)).to_numpy().astype(np.int64)


def _split_digest(state: TrialState, metric: Metric) -> str:
    """Return the digest of the split that the metric was measured on."""
    task, digests = state.task_of(metric.name), _data(state).digests
    for each in state.trial.entry.analyses:
        if each.name == task and each.extra:
            return each.extra.digest
    if metric.split == "dev" and metric.family == "rationale_loss":
        return digests.get("held_out", digests["dev"])
    return digests[metric.split or "test"]


def _data(state: TrialState) -> DataEntry:
    assert state.trial.entry.data
    return state.trial.entry.data


@contextmanager
def _reporting_damage(file: Location) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, pa.ArrowInvalid):
        advice = "delete it if it is there, and run the sweep again"
        raise InputError(f"{file} is missing or damaged; {advice}") from None


def _read_table(file: Location) -> pa.Table:
    with _reporting_damage(file):
        return pq.ParquetFile(pa.BufferReader(file.read_bytes())).read(use_threads=False)
