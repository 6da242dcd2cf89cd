"""The majority baseline: what a model scores by giving every example the commonest label."""

from contextlib import suppress
from functools import lru_cache

from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SCORES, AnalysisEntry
from orchestrator.workspace.trials import TrialState

DEV_F1 = "dev.macro_f1"


class Majority:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._of_table = lru_cache(None)(self._read)

    def scores(self, state: TrialState) -> dict[str, float]:
        """Under the names of the trial's own scores."""
        found: dict[str, float] = {}
        for entry in state.trial.entry.analyses:
            if entry.analysis == SCORES and (result := state.results.get(entry.name)):
                found |= result.get("majority") or self._from_labels(state, entry)
        return {name: value for name, value in found.items() if name in state.metrics}

    def _from_labels(self, state: TrialState, entry: AnalysisEntry) -> dict[str, float]:
        """For scores that the first release stored, which lack it."""
        data = state.trial.entry.data
        digests = {"test": entry.extra.digest} if entry.extra else data.digests if data else {}
        return {
            entry.metric(f"{side}.{name}"): value
            for side in digests.keys() & {"dev", "test"}
            for name, value in self._of_table(digests[side]).items()
        }

    def _read(self, digest: str) -> dict[str, float]:
        import pyarrow as pa  # which `status` otherwise does without
        import pyarrow.parquet as pq

        from workloads.examples import Split
        from workloads.metrics import majority_scores

        with (
            suppress(FileNotFoundError, pa.ArrowInvalid),  # the next run of the sweep mends it
            self._workspace.table_file(digest).open() as file,
        ):
            return majority_scores(Split(pq.ParquetFile(file).read(["label", "tags"])))
        return {}


def has_learnt(state: TrialState, majority: dict[str, float]) -> bool | None:
    """Whether its macro-F1 on dev beats the baseline's. None until it is scored."""
    if DEV_F1 not in majority:
        return None
    # A dev set of one class cannot be beaten, and says nothing.
    return majority[DEV_F1] == 1 or state.metrics[DEV_F1] > majority[DEV_F1] + 1e-9
