"""A plan in words, shown before any work."""

from collections.abc import Iterator

from rich.text import Text

from orchestrator.analysis_plan import skip_notes
from orchestrator.forecast import Forecast
from orchestrator.plan import Plan
from orchestrator.reporting.wording import counted, duration
from orchestrator.resources import Seats

_VERY_LONG_SECONDS = 12 * 3600
_MOST_VALUES = 8


def is_very_long(forecast: Forecast) -> bool:
    return (forecast.seconds or 0) > _VERY_LONG_SECONDS


def describe(plan: Plan, forecast: Forecast, sweep_argument: str) -> Iterator[Text]:
    facts = [("Trials", _trials(plan)), ("Grid", _grid(plan)), *(("Data", s) for s in _sizes(plan))]
    yield from _outline(plan, forecast, facts, [*plan.run.notes, *forecast.notes])
    yield from _warning(plan, forecast, sweep_argument)


def describe_analyses(plan: Plan, forecast: Forecast) -> Iterator[Text]:
    done, untrained = len(plan.specs) - len(plan.pending), len(plan.run.trials) - len(plan.specs)
    trials = f"{len(plan.specs):,} trained: {done:,} already done, {len(plan.pending):,} to analyse"
    notes = [f"Not trained yet, and so left out: {counted(untrained, 'trial')}."]
    yield from _outline(plan, forecast, [("Trials", trials)], notes if untrained else [])


def _outline(
    plan: Plan, forecast: Forecast, facts: list[tuple[str, str]], notes: list[str]
) -> Iterator[Text]:
    run = plan.run
    yield Text.assemble((run.title, "bold"), f": {run.description}" if run.description else "")
    facts = [
        *facts,
        ("Analyses", ", ".join(analysis.name for analysis in plan.sweep.analyses) or "none"),
        ("Devices", _devices(forecast.seats)),
    ]
    if forecast.seconds is not None:
        facts.append(("Time", f"roughly {duration(forecast.seconds)}, judging by a few steps"))
    for heading, fact in facts:
        yield Text.assemble((f"  {heading:<9}", "dim"), " ", fact)
    for note in dict.fromkeys([*notes, *skip_notes(run.trials)]):
        yield Text(note, "yellow")


def _trials(plan: Plan) -> str:
    trials = plan.run.trials
    to_train = sum(not entry.reused for entry in trials)
    to_analyse = sum(state.trained for state in plan.pending)
    done = len(trials) - to_train - to_analyse
    text = f"{len(trials):,}: {done:,} already done, {to_train:,} to train"
    if resumed := sum(bool(state.history) and not state.trained for state in plan.pending):
        text += f" ({resumed:,} from a checkpoint)"
    return text + (f", {to_analyse:,} to analyse" if to_analyse else "")


def _grid(plan: Plan) -> str:
    configs = [cell.values for cell in plan.run.cells]
    axes = {axis: [values[axis] for values in configs] for axis in plan.run.axes}
    axes["seeds"] = [spec.seed for spec in plan.sweep.specs]
    text = " × ".join(f"{axis} {_listed(values)}" for axis, values in axes.items())
    if plan.sweep.excluded:
        text += f"; {counted(plan.sweep.excluded, 'trial')} left out by exclude"
    if shared := len(plan.sweep.specs) - len(plan.run.trials):
        text += f"; {counted(shared, 'point')} the same trial as another"
    return text


def _listed(values: list[object]) -> str:
    distinct = list(dict.fromkeys(map(str, values)))
    if len(distinct) > _MOST_VALUES:
        distinct[_MOST_VALUES - 2 : -1] = ["…"]
    return f"[{', '.join(distinct)}]"


def _sizes(plan: Plan) -> list[str]:
    lines = (
        f"{settings.title}: {len(data.train):,} train "
        f"({len(data.train.annotated):,} annotated), {len(data.dev):,} dev, {len(data.test):,} test"
        for settings, data in plan.datasets.items()
    )
    return list(dict.fromkeys(lines))


def _devices(seats: Seats) -> str:
    threads = counted(seats.threads, "CPU thread")
    each = f"{seats.gpus:g} GPU and {threads}" if seats.gpus else f"{threads} and no GPU"
    return f"{counted(seats.count, 'trial')} at a time, each with {each}"


def _warning(plan: Plan, forecast: Forecast, sweep_argument: str) -> Iterator[Text]:
    sweep = plan.sweep
    unmeasured_at_full_size = (
        not all(entry.key for entry in plan.run.trials) and sweep.profiles and not sweep.profile
    )
    if forecast.seconds and is_very_long(forecast):
        yield Text(
            f"With no GPU, this would take roughly {duration(forecast.seconds)}.", "bold red"
        )
    elif unmeasured_at_full_size and not forecast.seats.gpus:
        yield Text("With no GPU, this sweep at its full size may take days or weeks.", "bold red")
    else:
        return
    if others := [profile for profile in sweep.profiles if profile != sweep.profile]:
        yield Text("It has these profiles:")
        for profile in others:
            yield Text(f"  xstance sweep {sweep_argument} --profile {profile}")
