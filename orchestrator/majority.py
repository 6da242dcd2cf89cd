"""The majority baseline: what a model scores by giving every example the commonest label."""

from contextlib import suppress
from functools import lru_cache

from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SCORES, AnalysisEntry
from orchestrator.workspace.trials import TrialState

_ROUNDING = 1e-9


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
    """Whether it beats both the baseline and guessing, on dev. None until it is scored."""
    if "dev.macro_f1" not in majority:
        return None
    side = "dev" if majority["dev.accuracy"] < 1 else "test"  # one class cannot be beaten
    f1, accuracy = (state.metrics[f"{side}.{name}"] for name in ("macro_f1", "accuracy"))
    least, share = majority[f"{side}.macro_f1"], majority[f"{side}.accuracy"]
    # The baseline's macro-F1 is 2s / (1 + s) / classes, and guesses can expect up to 1 / classes.
    chance = least * (1 + share) / (2 * share)
    return share == 1 or f1 > (least if accuracy > share + _ROUNDING else chance) + _ROUNDING
