"""The phrases that outputs share: counts, durations, means, and the caveats beside a score."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

from orchestrator.comparison.summary import Spread, Summary
from orchestrator.workspace.records import Cell
from orchestrator.workspace.tasks import Status
from orchestrator.workspace.trials import TRAINING, TrialState

NOT_LEARNT = "‡"
SOME_NOT_LEARNT = "Includes trials that have not learnt, being no better than the majority baseline"
_MOST_MORE_DIGITS = 3
_MOST_NAMED = 3


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def listed(names: Sequence[str], conjunction: str = "and") -> str:
    """Join names as in `a, b and c`."""
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


def more_digits(column: Iterable[Spread | None], last: float) -> int:
    """Return how many more digits a column needs to tell its rows apart, and its SDs from 0.

    `last` is the place value of its last digit so far, such as 0.001. No digit is added that would
    be the fourth of an SD, or one row near 0 would lengthen all the others.
    """
    rows = {(each.mean, each.sd or 0) for each in column if each}

    def distinct(unit: float) -> tuple[int, int]:
        rounded = [(round(mean / unit), round(sd / unit)) for mean, sd in rows]
        return len(set(rounded)), sum(sd > 0 for _, sd in rounded)

    largest_sd = max((sd for _, sd in rows), default=0)
    finer = (last / 10**n for n in range(1, _MOST_MORE_DIGITS + 1))
    told_apart = [distinct(unit) for unit in (last, *(u for u in finer if largest_sd < 1000 * u))]
    return told_apart.index(told_apart[-1])


def mean_and_sd(spread: Spread | None, more: int = 0) -> str:
    """Format as `0.612 ± 0.004`, or as `(5.40 ± 0.12)e-4` if the mean is below 0.01."""
    if spread is None:
        return "–"
    small = 0 < abs(spread.mean) < 0.01
    exponent = math.floor(math.log10(abs(spread.mean))) if small else 0
    digits = 2 if small else 3 + more
    parts = [f"{value / 10**exponent:.{digits}f}" for value in spread[:2] if value is not None]
    text = " ± ".join(parts)
    if not small:
        return text
    return f"({text})e{exponent}" if len(parts) > 1 else f"{text}e{exponent}"


def activity(state: TrialState) -> str:
    """Return what a trial is doing now, such as `epoch 3/20`."""
    if state.running == TRAINING:
        epochs = state.trial.entry.config["train.epochs"]
        return f"epoch {min(len(state.history) + 1, epochs)}/{epochs}"
    return state.running or "starting"


def printable(text: str) -> str:
    """Put text on one line, and replace the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "�", " ".join(text.split()))


def tally(summary: Summary) -> str:
    counts = summary.counts()
    parts = [f"{counts[status]:,} {status}" for status in reversed(Status) if counts[status]]
    finished = (state for state in summary.states.values() if state.status == Status.FINISHED)
    if lacking := sum(not state.complete for state in finished):
        parts.append(f"{lacking:,} lacking an analysis")
    return f"{counted(len(summary.states), 'trial')}: {', '.join(parts)}"


def on_learning(summary: Summary, cells: Iterable[Cell] | None = None) -> Iterator[str]:
    """Yield caveats on what the trials failed to learn, in these settings or else in all."""
    cells = summary.run.cells if cells is None else cells
    keys = dict.fromkeys(key for cell in cells for key in cell.keys)
    if failed := summary.not_learnt(keys):
        yield _not_learnt([summary.states[key] for key in failed], len(keys))
    yield from _on_shortcuts([summary.states[key] for key in keys])


def _not_learnt(failed: list[TrialState], total: int) -> str:
    names = sorted(state.trial.entry.name for state in failed)
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED:] = ["…"]
    which = f"{len(failed):,} of {counted(total, 'trial')} ({'; '.join(names)})"
    if all(state.trial.entry.given for state in failed):
        return (
            f"Not learnt, as no better than the majority baseline or guessing: {which}. Check "
            "that its labels, or its prompt, suit this data. Its attribution methods are "
            "ranked, but its explanations are compared with no other model's."
        )
    return (
        f"Not learnt, as no better on dev than the majority baseline or guessing: {which}. "
        "Such a trial is never chosen, and supports no verdict on explanations. Try more "
        "epochs, another learning rate or a smaller penalty."
    )


def _on_shortcuts(states: list[TrialState]) -> Iterator[str]:
    """Say why the shortcut analysis left some of its metrics undefined."""
    analysed = [state.metrics for state in states if "shortcut.examples" in state.metrics]
    if cut := sum("shortcut.accuracy" not in each for each in analysed):
        yield (
            f"The shortcut's scores are undefined in {counted(cut, 'trial')}, as "
            "model.max_text_tokens cuts off every planted word."
        )
    if accuracies := [
        each["shortcut.accuracy"]
        for each in analysed
        if "shortcut.accuracy" in each and "shortcut.precision.random" not in each
    ]:
        yield (
            f"The shortcut was not learnt by {counted(len(accuracies), 'trial')}, where it decides "
            f"at most {max(accuracies):.0%} of the planted rows, which is under "
            "shortcut.least_accuracy. No explanation is then known to be right, so their precision "
            "and rank are undefined."
        )
