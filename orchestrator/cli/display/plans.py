"""Describe a plan before it runs: its trials, grid, data, devices and estimated cost."""

from collections.abc import Iterator

from rich.filesize import decimal
from rich.text import Text

from orchestrator.planning.analyses import skip_notes
from orchestrator.planning.estimate import Estimate, TotalCost
from orchestrator.planning.plan import Plan
from orchestrator.planning.slots import Slots
from orchestrator.reporting.question import question_in_words
from orchestrator.reporting.wording import counted, duration

_VERY_LONG_SECONDS = 12 * 3600
_MOST_VALUES = 8


def is_very_long(estimate: Estimate) -> bool:
    return (estimate.total.seconds or 0) > _VERY_LONG_SECONDS


def describe(plan: Plan, estimate: Estimate, sweep_argument: str) -> Iterator[Text]:
    facts = [("Trials", _trials(plan)), ("Grid", _grid(plan))]
    if plan.run.question:
        facts.append(("Question", question_in_words(plan.run)))
    facts += (("Search", line) for line in _search(plan))
    facts += (("Data", line) for line in dict.fromkeys(_data(plan)))
    notes = [*plan.run.notes, *estimate.notes]
    if again := sum(state.lacks_weights for state in plan.pending):
        notes.append(f"Trained again, for weights that are damaged or freed: {again:,}.")
    yield from _outline(plan, estimate, facts, notes)
    yield from _warning(plan, estimate, sweep_argument)


def describe_analyses(plan: Plan, estimate: Estimate, left_out: int) -> Iterator[Text]:
    trained = len(plan.run.keys_in_cells) - left_out
    done = trained - len(plan.pending)
    trials = f"{trained:,} trained: {done:,} already done, {len(plan.pending):,} to analyse"
    notes = [f"Left out, as not trained yet or without weights: {counted(left_out, 'trial')}."]
    yield from _outline(plan, estimate, [("Trials", trials)], notes if left_out else [])


def _outline(
    plan: Plan, estimate: Estimate, facts: list[tuple[str, str]], notes: list[str]
) -> Iterator[Text]:
    run = plan.run
    yield Text.assemble((run.title, "bold"), f": {run.description}" if run.description else "")
    facts = [
        *facts,
        ("Analyses", ", ".join(analysis.name for analysis in plan.sweep.analyses) or "none"),
        ("Devices", _devices(estimate.slots)),
        *_costs(plan, estimate.total),
    ]
    for heading, fact in facts:
        yield Text.assemble((f"  {heading:<9}", "dim"), " ", fact)
    for note in dict.fromkeys([*plan.changes, *notes, *skip_notes(run.trials)]):
        yield Text(note, "yellow")


def _trials(plan: Plan) -> str:
    trials = len(plan.run.trials)
    to_analyse = sum(state.trained for state in plan.pending)
    to_train = len(plan.pending) - to_analyse + sum(not entry.key for entry in plan.run.trials)
    verb = "score" if plan.run.all_given else "train"
    text = f"{trials:,}: {trials - to_train - to_analyse:,} already done, {to_train:,} to {verb}"
    if resumed := sum(state.resumes_after is not None for state in plan.pending):
        text += f" ({resumed:,} from a checkpoint)"
    if to_analyse:
        text += f", {to_analyse:,} to analyse"
    search = plan.sweep.search
    if search and not all(each.over for each in plan.run.searches):
        text += f"; and up to {search.most_trials - trials:,} more that the search chooses"
    if plan.pending and (question := plan.run.question) and question.max_seeds:
        text += f"; then more, up to {question.max_seeds} seeds, where the question is undecided"
    return text


def _grid(plan: Plan) -> str:
    sweep, search = plan.sweep, plan.sweep.search
    points = [each.cell for each in plan.run.searches] or [each.values for each in plan.run.cells]
    axes = {axis: [values[axis] for values in points] for axis in points[0]}
    configs = search.cells[0] if search else [trial.config for trial in plan.run.trials]
    if folds := [config["data.fold"] for config in configs if "data.fold" in config]:
        axes["data.fold"] = folds
    axes["seeds"] = [config["seed"] for config in configs]
    text = " × ".join(f"{axis} {_listed(values)}" for axis, values in axes.items())
    if sweep.has_cases:
        text += ", as the cases have it"
    if sweep.excluded:
        text += f"; {counted(sweep.excluded, 'trial')} left out by exclude"
    if not search and (shared := len(sweep.specs) - len(plan.run.trials)) > 0:
        text += f"; {counted(shared, 'point')} the same trial as another"
    return text


def _search(plan: Plan) -> Iterator[str]:
    if not (search := plan.sweep.search):
        return
    yield "; ".join(
        f"{key} {_listed(list(span.choices))}"
        if span.choices
        else f"{key} {span.low:g} to {span.high:g}{' (log)' if span.log else ''}"
        for key, span in search.ranges.items()
    )
    yield (
        f"{counted(search.settings.trials, 'point')} by Optuna and ASHA, on "
        f"{search.settings.metric}; then the best {search.confirmed}"
        f"{' and the baseline' if search.baselines else ''} on every seed"
    )


def _data(plan: Plan) -> Iterator[str]:
    for settings, data in plan.datasets.items():
        if settings.is_for_testing_only:
            sizes = f"{len(data.test):,} test ({len(data.test.annotated):,} annotated)"
        else:
            train = f"{len(data.train):,} train ({len(data.train.annotated):,} annotated)"
            sizes = f"{train}, {len(data.dev):,} dev, {len(data.test):,} test"
        yield f"{settings.title}: {sizes}"


def _listed(values: list[object]) -> str:
    """Format the distinct values as a list, shortening a long one in the middle."""
    distinct = list(dict.fromkeys(map(str, values)))
    if len(distinct) > _MOST_VALUES:
        distinct[_MOST_VALUES - 2 : -1] = ["…"]
    return f"[{', '.join(distinct)}]"


def _devices(slots: Slots) -> str:
    threads = counted(slots.threads, "CPU thread")
    memory = f" ({decimal(slots.gpu_bytes)})" if slots.gpu_bytes else ""
    each = f"{slots.gpus:.3g} GPU{memory} and {threads}" if slots.gpus else f"{threads} and no GPU"
    if slots.count == 1:
        return f"1 trial at a time, with {each}"
    return f"{counted(slots.count, 'trial')} at a time, each with {each}"


def _costs(plan: Plan, total: TotalCost) -> Iterator[tuple[str, str]]:
    costed = sum(bool(entry.key) for entry in plan.run.trials)
    scope = f" for the {costed:,} whose files are here" if costed < len(plan.run.trials) else ""
    if total.seconds:
        yield "Time", f"roughly {duration(total.seconds)}{scope}, judging by a few steps"
    if total.trial_memory_bytes:
        yield "Memory", f"roughly {decimal(round(total.trial_memory_bytes))} a trial"
    if total.weight_bytes:
        weights, checkpoints = decimal(total.weight_bytes), decimal(total.checkpoint_bytes)
        yield "Disk", f"{weights} of weights{scope}, and up to {checkpoints} of checkpoints"


def _warning(plan: Plan, estimate: Estimate, sweep_argument: str) -> Iterator[Text]:
    """Warn of a sweep that would take very long on CPUs, and list its other profiles."""
    sweep = plan.sweep
    unmeasured_at_full_size = (
        not all(entry.key for entry in plan.run.trials) and sweep.profiles and not sweep.profile
    )
    if unmeasured_at_full_size and not estimate.slots.gpus:
        yield Text("With no GPU, this sweep at its full size may take days or weeks.", "bold red")
    elif (seconds := estimate.total.seconds) and is_very_long(estimate):
        yield Text(f"With no GPU, this would take roughly {duration(seconds)}.", "bold red")
    else:
        return
    if others := [profile for profile in sweep.profiles if profile != sweep.profile]:
        yield Text("It has these profiles:")
        for profile in others:
            yield Text(f"  xstance sweep {sweep_argument} --profile {profile}")
