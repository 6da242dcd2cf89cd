"""Decide which analyses each trial gets, and compute their keys."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from orchestrator.keys import key_of
from orchestrator.planning.carry_over import as_keyed, classes_stand
from orchestrator.workspace.records import AnalysisEntry, ExtraEntry, TrialEntry, task_name
from orchestrator.workspace.trials import TrialFolder
from workloads.analyses.base import Analysis
from workloads.analyses.scores import Scores
from workloads.datasets.extra import ExtraTest
from workloads.plugins import registration
from workloads.text.examples import Dataset, Split
from workloads.training.spec import TrialSpec


class Chosen(NamedTuple):
    entries: tuple[AnalysisEntry, ...]
    skipped: dict[str, str]  # the reason, by name


def choose(
    analyses: Sequence[Analysis],
    folder: TrialFolder,
    spec: TrialSpec,
    dataset: Dataset,
    extra_tests: Mapping[str, Split],
    described: Mapping[str, ExtraTest | None],
) -> Chosen:
    """Return the analyses that apply to the trial, on its test set and on each extra one."""
    entries, skipped = [], {}
    for analysis, data, extra in _on_each_test_set(analyses, dataset, extra_tests, described):
        name = task_name(analysis.name, extra.name if extra else None)
        if reason := analysis.why_not_applicable(spec.model, data):
            skipped[name] = reason
            continue
        with_rationales = bool(extra) or analysis.reads_rationales
        test = as_keyed(data.test, spec.data, reads_rationales=with_rationales)
        identity = {
            "trial": folder.location.name,
            "analysis": name,
            "version": analysis.version,
            "settings": analysis.identity(),
            "test": test.digest,
        }
        if data.held_out:
            identity["held_out"] = data.held_out.digest
        entry = AnalysisEntry(
            name=name,
            key=key_of(identity),
            settings=analysis.model_dump(),
            passes=analysis.passes(data),
            extra=extra,
            code=registration.active().used_by(analysis),
        )
        # On a user's rows, macro-F1 is over the classes that they have. That takes another key,
        # unless a result stored under the first release's key would come out the same.
        gold_classes = (extra or not spec.data.published) and analysis.lacks_a_class(data)
        if gold_classes and not classes_stand(folder, entry, data):
            entry = entry.model_copy(update={"key": key_of(identity | {"classes": "gold"})})
        entries.append(entry)
    return Chosen(tuple(entries), skipped)


def _on_each_test_set(
    analyses: Sequence[Analysis],
    dataset: Dataset,
    extra_tests: Mapping[str, Split],
    described: Mapping[str, ExtraTest | None],
) -> Iterator[tuple[Analysis, Dataset, ExtraEntry | None]]:
    """Yield each analysis with its data. An extra test set is scored, whatever else it lists."""
    for analysis in analyses:
        yield analysis, dataset, None
    for name, rows in extra_tests.items():
        data = replace(dataset, test=rows, planted=None)
        extra, test = ExtraEntry(name=name, digest=rows.digest), described.get(name)
        for analysis in analyses:
            if isinstance(analysis, Scores):
                yield Scores(dev=False), data, extra
            elif not test or test.analyses is None or analysis.name in test.analyses:
                yield analysis, data, extra


def with_added(
    entry: TrialEntry, folder: TrialFolder, named: Container[str], former_digest: str
) -> TrialEntry:
    """Add the finished analyses from `xstance analyze` that the entry does not already list.

    For an extra test set that the sweep has `named`, only results on the sweep's own rows count.
    `former_digest` is the one that the first release gave the same test rows.
    """
    assert entry.data
    listed = {each.name for each in entry.analyses}
    digests = dict.fromkeys([former_digest, entry.data.digests["test"]])
    by_name = {each.name: each for digest in digests for each in folder.added(digest)}
    added = [each for each in by_name.values() if each.name not in listed and is_current(each)]
    tests = {name: each for name, each in extra_tests_of(added).items() if name not in named}
    current = (None, *tests.values(), *extra_tests_of(entry.analyses).values())
    done = (
        each
        for each in added
        if each.extra in current and folder.training.result() and folder.analysis(each).result()
    )
    return entry.model_copy(update={"analyses": (*entry.analyses, *done)})


def is_current(analysis: AnalysisEntry) -> bool:
    """Return whether none of the plug-ins that it called has been edited since."""
    return not registration.active().has_changed(analysis.code)


def extra_tests_of(analyses: Iterable[AnalysisEntry]) -> dict[str, ExtraEntry]:
    """Return the extra test sets by name, each with the rows that it was scored on."""
    scored = (each.extra for each in analyses if each.analysis == Scores.name)
    return {each.name: each for each in scored if each}


def skip_notes(entries: Sequence[TrialEntry]) -> Iterator[str]:
    skips = Counter(skip for entry in entries for skip in entry.skipped.items())
    for (name, reason), count in skips.items():
        some = f" for {count:,} of the trials" if count < len(entries) else ""
        yield f"{name} is skipped{some}: {reason}."
