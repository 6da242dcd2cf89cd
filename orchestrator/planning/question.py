"""Check that a sweep's trials can answer its question, and record when it was asked."""

from collections.abc import Collection, Iterator
from typing import Any

from orchestrator.comparison.design import Design, values_of
from orchestrator.comparison.metrics import Metric
from orchestrator.sweeps import Sweep
from orchestrator.sweeps.question import QuestionSettings
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import Question, SweepRun
from workloads.analyses import ANALYSES
from workloads.analyses.base import AttributionAnalysis
from workloads.errors import InputError, brief, unknown


def with_question(sweep: Sweep, run: SweepRun, workspace: Workspace) -> SweepRun:
    """Return the run with its question, or with a note on why it has none."""
    if not (asked := sweep.question):
        return run
    metrics = [_metric(run, "question.metric", asked.metric)]
    metrics += (_metric(run, "question.guard", name) for name in asked.guard)
    if reason := next(_why_unanswerable(sweep, asked, run, metrics), None):
        if not sweep.question_is_optional:
            raise InputError(reason)
        return _with_note(run, f"This run does not ask the sweep's question: {reason}.")
    if asked.seeds and any(cell.seeds > asked.seeds for cell in run.cells):
        note = (
            f"There are more seeds than the {asked.seeds} that question.seeds fixed, so the "
            "verdicts allow for repeated looks."
        )
        run, asked = _with_note(run, note), asked.model_copy(update={"seeds": None})
    fields = asked.model_dump(exclude={"max_seeds"})
    recorded = list(workspace.runs(run.name))
    earlier = list(_runs_that_asked(fields, run, recorded))
    planned_under_it = {entry.key for each in earlier for entry in each.trials if not entry.reused}
    question = Question(
        **fields,
        max_seeds=asked.max_seeds if sweep.adds_seeds else None,
        stated=min(each.started for each in (run, *earlier)),
        in_advance=_trained_candidates(run, asked.by) <= planned_under_it,
        tried_before=_other_candidates_tried(run, asked.by, recorded, workspace),
    )
    if question.seeds and not question.in_advance:
        run = _with_note(
            run, "question.seeds came after some results, so the verdicts allow for repeated looks."
        )
    return run.model_copy(update={"question": question})


def _runs_that_asked(
    fields: dict[str, Any], run: SweepRun, recorded: list[SweepRun]
) -> Iterator[SweepRun]:
    """Yield the sweep's recorded runs that had this question, and any of this run's trials."""
    keys = {entry.key for entry in run.trials}
    for earlier in recorded:
        same = earlier.question and earlier.question.model_dump(include=set(fields)) == fields
        if same and not keys.isdisjoint(entry.key for entry in earlier.trials):
            yield earlier


def _metric(run: SweepRun, key: str, name: str) -> Metric:
    metric = Metric.of(run, name)
    if metric.family not in run.catalog.metrics:
        analysis, _, rest = name.partition(".")
        if analysis in ANALYSES and Metric.of(run, rest).family in run.catalog.metrics:
            raise InputError(f"{key}: unknown metric {brief(name)}; did you mean '{rest}'?")
        known = (
            f"test.{k}" if v.about == "predictions" else k for k, v in run.catalog.metrics.items()
        )
        raise InputError(f"{key}: {unknown('metric', name, known)}")
    if metric.kind.about == "predictions" and not metric.split:
        raise InputError(f"{key}: {brief(name)} needs its split, as in test.{name}")
    if metric.kind.about == "predictions" and metric.method and metric.family != "f1":
        example = f"{metric.split}.zero_shot.{metric.family}"
        raise InputError(f"{key}: {brief(name)} is not a metric; a slice goes as in {example}")
    if not metric.kind.better:
        raise InputError(f"{key}: neither way is better for {brief(name)}")
    return metric


def _why_unanswerable(
    sweep: Sweep, asked: QuestionSettings, run: SweepRun, metrics: Collection[Metric]
) -> Iterator[str]:
    if asked.by not in run.axes or (not sweep.search and len(values_of(run, asked.by)) < 2):
        yield f"question.by is {asked.by}, which does not have two values to compare"
    for metric in metrics:
        if metric.extra and metric.extra not in sweep.extra_tests:
            yield f"{metric.name} needs {metric.extra} under extra_tests"
        owner = next(
            (name for name, each in ANALYSES.items() if metric.family in each.metrics), None
        )
        if not owner or metric.split == "dev":
            continue
        analysis = next((each for each in sweep.analyses if each.name == owner), None)
        if not analysis:
            yield f"{metric.name} needs {owner} under analyses"
        elif isinstance(analysis, AttributionAnalysis):
            methods = [each.name for each in analysis.chosen]
            if metric.method not in methods and metric.family not in analysis.without_methods:
                yield f"{metric.name} should end in one of {owner}.methods: {', '.join(methods)}"


def _trained_candidates(run: SweepRun, by: str) -> set[str | None]:
    """Return the keys of trials that were trained already, less baselines, which show no effect."""
    return {entry.key for entry in run.trials if entry.reused} - _baselines(run, by)


def _other_candidates_tried(
    run: SweepRun, by: str, recorded: list[SweepRun], workspace: Workspace
) -> int:
    """Count the candidates that earlier runs trained and this one lacks, as after an edit.

    Whoever saw their results has had that many more chances of a lucky verdict.
    """
    seen, count = {entry.key for entry in run.trials}, 0
    for earlier in recorded:
        compared = by in earlier.axes and len(values_of(earlier, by)) > 1
        if earlier.profile != run.profile or not compared:
            continue
        baselines = _baselines(earlier, by)
        entries = {entry.key: entry for entry in earlier.trials}
        for cell in earlier.cells:
            if seen.isdisjoint(cell.keys) and baselines.isdisjoint(cell.keys):
                states = workspace.states(workspace.trial(entries[key]) for key in cell.keys)
                if any(state.trained for state in states):
                    seen.update(cell.keys)
                    count += 1
    return count


def _baselines(run: SweepRun, by: str) -> set[str]:
    groups = Design.by_default(run, by).groups if run.cells else []
    return {key for each in groups if each.baseline for key in each.baseline.keys}


def _with_note(run: SweepRun, note: str) -> SweepRun:
    return run.model_copy(update={"notes": (*run.notes, note)})
