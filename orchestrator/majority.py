"""The majority baseline: what a model scores by giving every example the commonest label."""

from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.workspace import Workspace
from orchestrator.workspace.records import EXTRA, SCORES
from orchestrator.workspace.trials import TrialState
from workloads.examples import Indices, Split
from workloads.metrics import Metrics, macro_f1, prefixed

DEV_F1 = "dev.macro_f1"


class Majority:
    """It takes each set's own commonest label, so no model of one class does better."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._of_split = lru_cache(None)(self._read)

    def scores(self, state: TrialState) -> Metrics:
        """Under the names of the trial's own scores."""
        entry, found = state.trial.entry, Metrics()
        if entry.data and SCORES in state.results:
            digests = {split: entry.data.digests[split] for split in ("dev", "test")}
            digests |= {
                f"{EXTRA}.{a.extra.name}": a.extra.digest for a in entry.analyses if a.extra
            }
            for prefix, digest in digests.items():
                found |= prefixed(prefix, self._of_split(digest))
        return {name: value for name, value in found.items() if name in state.metrics}

    def _read(self, digest: str) -> Metrics:
        with (
            suppress(FileNotFoundError, pa.ArrowInvalid),  # the next run of the sweep mends it
            self._workspace.table_file(digest).open() as file,
        ):
            split = Split(pq.ParquetFile(file).read(["label", "tags"]))
            gold = np.unique(split.column("label"), return_inverse=True)[1]
            metrics = _constant_scores(gold)
            for tag, rows in split.by_tag().items():
                metrics |= prefixed(tag, _constant_scores(gold[rows]))
            return metrics
        return {}


def has_learnt(state: TrialState, majority: Metrics) -> bool | None:
    """Whether its macro-F1 on dev beats the baseline's. None until it is scored."""
    if DEV_F1 not in majority:
        return None
    # A dev set of one class cannot be beaten, and says nothing.
    return majority[DEV_F1] == 1 or state.metrics[DEV_F1] > majority[DEV_F1] + 1e-9


def _constant_scores(gold: Indices) -> Metrics:
    counts = np.bincount(gold)
    f1 = macro_f1(gold, np.full_like(gold, counts.argmax()))
    return {"macro_f1": f1, "accuracy": float(counts.max() / len(gold)), "roc_auc": 0.5}
