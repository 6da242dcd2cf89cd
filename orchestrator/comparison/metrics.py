"""Parse a metric's name into its kind, split, slice and method, and pick metrics to compare."""

import re
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

from orchestrator.comparison.summary import Summary
from orchestrator.workspace.records import EXTRA, Cell, SweepRun
from workloads.errors import InputError, brief, unknown
from workloads.registry import Better, MetricKind
from workloads.text.tags import FEW_SHOT, PHENOMENA, SLICE, ZERO_SHOT, parsed

TEST_F1, DEV_F1 = "test.macro_f1", "dev.macro_f1"
OF_FAITHFULNESS = ("auc_tp", "comprehensiveness", "sufficiency")
CHANCE = "random"

_TAGS = "|".join([ZERO_SHOT, FEW_SHOT, *(f"(?:not_)?{name}" for name in PHENOMENA)])
_SLICE = re.compile(rf"(?<!\.f1)\.({_TAGS}|{SLICE}|class_[^.]+|right|wrong)(?=\.|$)")
_SPELLINGS = {ZERO_SHOT: "zero-shot", FEW_SHOT: "few-shot"}


@dataclass(frozen=True)
class Metric:
    """The parts of a metric's name, such as `test.zero_shot.f1.pro` or `auc_tp.wrong.maw`."""

    name: str
    whole: str  # the name without the slice, as the analysis stores it
    extra: str | None  # the extra test set that it was measured on
    split: str | None  # if the name gives one
    slice: str | None
    family: str
    method: str | None  # an attribution method, a class or a tag
    kind: MetricKind
    method_label: str | None
    is_control: bool
    less: str | None = None  # another metric of the same trial, which is subtracted from it

    @classmethod
    def of(cls, run: SweepRun, name: str, better: Better | None = None) -> Self:
        """Look the name up in the run's catalog. `better` overrides the direction found there."""
        if name.startswith(f"{EXTRA}.") and name.count(".") > 1:
            _, extra, own = name.split(".", 2)
            scored = cls.of(run, f"test.{own}", better)  # an extra set's scores name no split
            found = scored if scored.kind.about == "predictions" else cls.of(run, own, better)
            return replace(found, name=name, extra=extra)
        whole = _SLICE.sub("", name, count=1)
        split = next((each for each in ("dev", "test") if whole.startswith(f"{each}.")), None)
        rest = whole.removeprefix(f"{split}.") if split else whole
        kinds = run.catalog.metrics
        family = next((each for each in kinds if f"{rest}.".startswith(f"{each}.")), rest)
        kind = kinds.get(family) or MetricKind(rest)
        method = rest[len(family) + 1 :] or None
        entry = run.catalog.methods.get(method or "")
        return cls(
            name=name,
            whole=whole,
            extra=None,
            split=split,
            slice=slice_of(name),
            family=family,
            method=method,
            kind=replace(kind, better=better) if better else kind,
            method_label=entry.abbreviation if entry else method,
            is_control=bool(entry and entry.is_control),
        )

    @property
    def across_models(self) -> Self:
        """The metric on which models are compared.

        A weaker model loses more under any masking, so faithfulness counts by its gap to chance.
        """
        if self.family not in OF_FAITHFULNESS or self.is_control or self.less or not self.method:
            return self
        kind = replace(self.kind, title=f"{self.kind.title} minus {CHANCE}'s")
        return replace(self, kind=kind, less=self.of_chance.name)

    @property
    def of_chance(self) -> Self:
        """The same metric for random scores."""
        name = self.name.removesuffix(str(self.method)) + CHANCE
        whole = self.whole.removesuffix(str(self.method)) + CHANCE
        return replace(self, name=name, whole=whole, method=CHANCE, is_control=True, less=None)

    @property
    def qualifier(self) -> str:
        """The words that distinguish this metric within its family, such as `zero-shot, pro`."""
        split = None if (self.slice or self.extra) and self.split == "test" else self.split
        by_column = parsed(self.slice or "")
        parts = (split, " = ".join(by_column) if by_column else self.slice, self.method_label)
        own = ", ".join(_SPELLINGS.get(part, part) for part in parts if part)
        return f"{own} on {self.extra}".lstrip() if self.extra else own

    @property
    def title(self) -> str:
        return f"{self.kind.title} ({self.qualifier})" if self.qualifier else self.kind.title

    @property
    def arrow(self) -> str:
        return {Better.HIGHER: " ↑", Better.LOWER: " ↓", None: ""}[self.kind.better]


def slice_of(name: str) -> str | None:
    found = _SLICE.search(re.sub(rf"^{EXTRA}\.[^.]+", EXTRA, name))
    return found[1] if found else None


def values_by_seed(summary: Summary, cell: Cell, metric: Metric) -> dict[str, float]:
    """Return the metric by trial key, after subtracting its `less`, if it has one."""
    values = summary.values(cell, metric.name)
    if not metric.less:
        return values
    less = summary.values(cell, metric.less)
    return {key: value - less[key] for key, value in values.items() if key in less}


def usable_values(summary: Summary, cell: Cell, metric: Metric) -> dict[str, float]:
    """Return the metric by trial key, ignoring the explanations of models that have not learnt."""
    of_explanations = metric.kind.about in ("explanations", "rationales")
    return {
        key: value
        for key, value in values_by_seed(summary, cell, metric).items()
        if not (of_explanations and summary.not_learnt(cell.folds_of(key)))
    }


def main_metrics(summary: Summary) -> list[Metric]:
    """Return the question's metrics, then the headline test metrics that have a direction."""
    run = summary.run
    asked = [Metric.of(run, name) for name in run.question.metrics] if run.question else []
    metrics = (Metric.of(run, name) for name in chain(*summary.headlines().values()))
    others = [m for m in metrics if m.kind.better and m.split != "dev" and not m.is_control]
    return list(dict.fromkeys([*asked, *others])) if others else []


def first_of_each_kind(metrics: list[Metric]) -> list[Metric]:
    """Keep the first metric of each top-level family, such as one of all `agreement.*`."""
    first: dict[tuple[str | None, str], Metric] = {}
    for metric in metrics:
        first.setdefault((metric.extra, metric.family.partition(".")[0]), metric)
    return list(first.values())


def requested_metrics(summary: Summary, names: list[str], better: Better | None) -> list[Metric]:
    """Look up the names given to `--metric`. Each must be recorded, and have a direction."""
    if not names:
        if better:
            raise InputError("--better needs a --metric")
        return []
    recorded = summary.recorded_metrics()
    known = {name for name in recorded if not name.endswith((".examples", ".undefined"))}
    metrics = [Metric.of(summary.run, name, better) for name in dict.fromkeys(names)]
    for metric in metrics:
        if metric.name not in known:
            raise InputError(_unknown_metric(summary.run, metric.name, known))
        if not metric.kind.better:
            raise InputError(
                f"neither way is better for {brief(metric.name)} as such; "
                "say which with --better higher or --better lower"
            )
    return metrics


def _unknown_metric(run: SweepRun, name: str, known: set[str]) -> str:
    """Return the error message. It lists only unsliced metrics, as slices run to hundreds."""
    metrics = [Metric.of(run, each) for each in sorted(known)]
    hint, has_no_guess, _ = unknown("metric", name, known).partition("; choose from")
    ending = "." if has_no_guess else ""
    unsliced = ", ".join(each.name for each in metrics if not each.slice) or "none yet"
    example = next((each.name for each in metrics if each.slice), None)
    slices = f"; and slices such as {example}" if example else ""
    return f"{hint}{ending} The sweep has: {unsliced}{slices}"
