"""What a benchmark finds: a comparison for each shape of its task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import truediv
from statistics import median
from typing import Any

Say = Callable[[str], None]
Benchmark = Callable[[int | None, Say], list["Comparison"]]
"""Takes the number of rounds, or None for its own, and a function that shows progress."""

OURS = "xstance"


@dataclass(frozen=True)
class Comparison:
    task: str
    hardware: str
    seconds: dict[str, list[float]]
    """Each round's time, for xstance and for the baselines, the main one first."""
    peak_bytes: dict[str, int]
    notes: tuple[str, ...] = ()

    @property
    def speedups(self) -> dict[str, float]:
        """Each is the median of the rounds' own ratios, in which drift cancels."""
        ours, theirs = self.seconds[OURS], (each for each in self.seconds if each != OURS)
        return {name: median(map(truediv, self.seconds[name], ours)) for name in theirs}

    def text(self) -> str:
        return "\n".join([self.task, self.hardware, *map(self._line, self.seconds), *self.notes])

    def _line(self, name: str) -> str:
        times, megabytes = self.seconds[name], self.peak_bytes[name] / 1e6
        spread = f" ({_rounded(min(times))} to {_rounded(max(times))})" if len(times) > 1 else ""
        line = f"  {name}: {_rounded(median(times))} s{spread}, {megabytes:,.0f} MB"
        if name == OURS:
            return line
        if (ratio := self.speedups[name]) >= 1:
            return f"{line}; xstance is {ratio:.2f} times as fast"
        return f"{line}; xstance takes {1 / ratio:.2f} times as long"


def _rounded(seconds: float) -> str:
    return f"{seconds:.3g}" if seconds < 100 else f"{seconds:,.0f}"


def document(name: str, shapes: Sequence[Comparison]) -> dict[str, Any]:
    return {
        "benchmark": name,
        "speedup": next(iter(shapes[0].speedups.values()), None),
        "shapes": [vars(each) | {"speedups": each.speedups} for each in shapes],
    }
