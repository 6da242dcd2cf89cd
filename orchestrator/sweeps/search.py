"""The `ranges` and `search` sections of a sweep file, which describe an adaptive search."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

from pydantic import Field, PositiveInt, PrivateAttr, field_validator, model_validator

from orchestrator.keys import canonical
from orchestrator.sweeps.layers import Config
from workloads.errors import InputError, brief, unknown
from workloads.settings import Seed, Settings, refuse_unknown_keys
from workloads.training.spec import TrialSpec

METRICS = ("dev.macro_f1", "dev.accuracy", "dev.roc_auc")
_MOST_COMBINATIONS = 256


class SearchSettings(Settings):
    metric: str = "dev.macro_f1"
    """The score to maximise: `dev.macro_f1`, `dev.accuracy`, or `dev.roc_auc` if that is also what
    chooses the epoch."""
    trials: int = Field(20, gt=0, le=1000)
    """How many points to try in each cell of the grid."""
    parallel: PositiveInt = 4
    """How many points of a cell may run at once. With fewer, each draw knows of more results."""
    grace_epochs: PositiveInt = 1
    """No trial is stopped before this epoch. Set it to `train.epochs` to stop none."""
    reduction: float = Field(3, ge=1.1)
    """ASHA keeps one trial in this many at each rung. The rungs are at `grace_epochs` ×
    `reduction`ⁿ epochs."""
    seed: Seed = 0
    """The seed for drawing points."""
    confirm: PositiveInt = 2
    """How many of the best points are then trained on every seed."""
    baseline: Config | None = None
    """A point to train on every seed beside the best ones, such as `{prior.lambda: 0}`. Ranged
    settings that it leaves out come from `defaults`."""

    @field_validator("metric")
    @classmethod
    def _is_of_dev(cls, metric: str) -> str:
        if metric in METRICS:
            return metric
        if metric.startswith("dev."):
            raise ValueError(unknown("metric", metric, METRICS))
        raise ValueError(
            f"{brief(metric)} is not a dev metric. Choosing by test data would spoil every test "
            f"figure; choose from: {', '.join(METRICS)}"
        )


class Range(Settings):
    """Numbers from `low` to `high`, both included; or a list of `choices`."""

    low: float = 0
    """The smallest value. Draws are rounded to three digits, or to more in a narrow range, and are
    whole numbers if the setting takes only those."""
    high: float = 0
    """The largest value."""
    log: bool = False
    """Whether to draw evenly on a logarithmic scale."""
    step: float | None = Field(None, gt=0)
    """The distance between allowed values. The steps must lead from `low` to `high`."""
    choices: list[bool | int | float | str | None] | None = None
    """A list of values to draw from, in place of `low` and `high`."""
    _whole: bool = PrivateAttr(False)

    @classmethod
    def of(cls, key: str, given: Mapping[str, Any], base: Config) -> Self:
        """Parse the range of the setting `key`, in a trial whose other settings are `base`."""
        config = {f"{key}.{name}": value for name, value in given.items()}
        refuse_unknown_keys(config, cls.dotted_keys(key), origin=key)
        span = cls.from_config(key, config)
        value = TrialSpec.from_config(base | {key: next(span.extremes())}).to_config()[key]
        span._whole = type(value) is int
        return span

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        given = self.model_fields_set
        if given != {"choices"} and not (given >= {"low", "high"} and "choices" not in given):
            raise ValueError("a range has low and high, or else choices alone")
        if "choices" in given and not self.choices:
            raise ValueError("the range is empty: it has no choices")
        if "choices" not in given and self.low >= self.high:
            raise ValueError(f"the range is empty: low is {self.low:g}, and high {self.high:g}")
        if self.step and self.step > self.high - self.low:
            raise ValueError(f"the range is empty: it is shorter than its step of {self.step:g}")
        steps = (self.high - self.low) / (self.step or 1)
        if self.step and not math.isclose(steps, round(steps)):
            raise ValueError(f"steps of {self.step:g} from {self.low:g} do not reach {self.high:g}")
        if self.log and (self.low <= 0 or self.step):
            raise ValueError("a log range needs a low above 0, and has no step")
        return self

    @property
    def whole(self) -> bool:
        """Whether the setting takes only integers."""
        return self._whole

    def extremes(self) -> Iterator[Any]:
        """Yield the values to validate: a trial valid at these is valid in the whole range."""
        if self.choices is not None:
            yield from self.choices
        else:
            # The second value finds a setting that takes only some numbers, such as even ones.
            second = self.low + (self.step or (1 if self.whole else 0))
            yield from canonical([self.low, min(second, self.high), self.high])

    def rounded(self, value: Any) -> Any:
        """Round a drawn value to three digits, or to more if the range is narrow."""
        if self.choices is not None or self.whole:
            return value
        narrowness = max(abs(self.low), abs(self.high)) / (self.high - self.low)
        digits = 12 if self.step else 3 + max(0, int(math.log10(narrowness)))
        return canonical(min(max(float(f"{value:.{digits}g}"), self.low), self.high))


@dataclass(frozen=True)
class Search:
    settings: SearchSettings
    ranges: dict[str, Range]
    cells: tuple[tuple[Config, ...], ...]
    """The grid's cells, each searched separately. A cell has one config for each seed."""

    @classmethod
    def of(
        cls, options: Config, ranges: Mapping[str, Config], cells: Sequence[Sequence[Config]]
    ) -> Self:
        settings = SearchSettings.from_config("search", options)
        if "train.epochs" in ranges:
            raise InputError("train.epochs cannot have a range: ASHA decides how long a trial runs")
        if fixed := sorted((settings.baseline or {}).keys() - ranges.keys()):
            raise InputError(f"search.baseline names {fixed[0]}, which has no range")
        spans = {key: Range.of(key, ranges[key], cells[0][0]) for key in sorted(ranges)}
        search = cls(settings, spans, tuple(map(tuple, cells)))
        for baseline in search.baselines:
            TrialSpec.from_config(cells[0][0] | baseline)
        if not all(spec.train.epochs for cell in cells for spec in search.extremes(cell[0])):
            raise InputError("train.epochs is 0, so a search has no dev scores to go by")
        return search

    @property
    def confirmed(self) -> int:
        return min(self.settings.confirm, self.settings.trials)

    @property
    def baselines(self) -> list[Config]:
        return [] if self.settings.baseline is None else [self.settings.baseline]

    @property
    def most_trials(self) -> int:
        """An upper bound on the trials. A confirmed point reuses the search's first seed."""
        return sum(
            self.settings.trials + self.confirmed * (seeds - 1) + len(self.baselines) * seeds
            for seeds in map(len, self.cells)
        )

    @property
    def most_at_once(self) -> int:
        finalists = self.confirmed + len(self.baselines)
        return sum(max(self.settings.parallel, finalists * len(cell)) for cell in self.cells)

    def extremes(self, config: Config) -> list[TrialSpec]:
        """Return a spec for each combination of extremes, or each extreme alone if too many."""
        values = {key: list(dict.fromkeys(span.extremes())) for key, span in self.ranges.items()}
        if math.prod(map(len, values.values())) <= _MOST_COMBINATIONS:
            points = [dict(zip(values, each, strict=True)) for each in product(*values.values())]
        else:
            lowest = {key: each[0] for key, each in values.items()}
            points = [lowest | {key: value} for key, each in values.items() for value in each]
        return [TrialSpec.from_config(config | point) for point in points]
