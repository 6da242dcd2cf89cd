"""Which analyses a trial gets, and their keys."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrator.keys import key_of
from orchestrator.workspace.records import AnalysisEntry, TrialEntry
from orchestrator.workspace.trials import TrialFolder
from workloads.analyses.base import Analysis
from workloads.analyses.scores import Scores
from workloads.examples import Dataset
from workloads.models.base import ModelSettings


class Chosen(NamedTuple):
    entries: tuple[AnalysisEntry, ...]
    skipped: dict[str, str]  # the reason, by name


def choose(
    analyses: Sequence[Analysis], trial_key: str, model: ModelSettings, dataset: Dataset
) -> Chosen:
    """Scoring, then those of the analyses that mean something for the trial."""
    entries, skipped = [], {}
    for analysis in (Scores(), *analyses):
        if obstacle := analysis.obstacle(model, dataset):
            skipped[analysis.name] = obstacle
            continue
        identity = {
            "trial": trial_key,
            "analysis": analysis.name,
            "version": analysis.version,
            "settings": analysis.identity(),
            "test": dataset.test.digest,
        } | ({"held_out": dataset.held_out.digest} if dataset.held_out else {})
        entry = AnalysisEntry(
            name=analysis.name,
            key=key_of(identity),
            settings=analysis.model_dump(),
            passes=analysis.passes(dataset),
        )
        entries.append(entry)
    return Chosen(tuple(entries), skipped)


def with_added(entry: TrialEntry, folder: TrialFolder) -> TrialEntry:
    """With the finished analyses that `xstance analyze` added, where it has none of the name."""
    assert entry.data
    listed = {each.name for each in entry.analyses}
    added = (
        each
        for each in folder.added(entry.data.digests["test"])
        if each.name not in listed and folder.training.result() and folder.analysis(each).result()
    )
    return entry.model_copy(update={"analyses": (*entry.analyses, *added)})


def skip_notes(entries: Sequence[TrialEntry]) -> Iterator[str]:
    for (name, reason), count in Counter(s for e in entries for s in e.skipped.items()).items():
        some = f" for {count:,} of the trials" if count < len(entries) else ""
        yield f"{name} is skipped{some}: {reason}."
