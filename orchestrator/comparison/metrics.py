"""What a metric's name says: its kind, which way is better, and which examples it is of."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple, Self

from orchestrator.comparison.summary import Summary
from orchestrator.workspace.records import EXTRA
from workloads.errors import InputError, brief, unknown
from workloads.text.examples import FEW_SHOT, PHENOMENA, ZERO_SHOT


class Better(StrEnum):
    HIGHER = "higher"
    LOWER = "lower"


class Kind(NamedTuple):
    title: str
    better: Better | None
    is_median: bool = False


KINDS = {
    "macro_f1": Kind("Macro-F1", Better.HIGHER),
    "accuracy": Kind("Accuracy", Better.HIGHER),
    "roc_auc": Kind("ROC-AUC", Better.HIGHER),
    "f1": Kind("F1", Better.HIGHER),
    "rationale_loss": Kind("Rationale loss Ω", Better.LOWER),
    "plausibility.average_precision": Kind("Average precision", Better.HIGHER),
    "plausibility.token_f1": Kind("Token-F1", Better.HIGHER),
    "plausibility.iou_f1": Kind("IOU-F1", Better.HIGHER),
    "auc_tp": Kind("AUC-TP", Better.LOWER),
    "comprehensiveness": Kind("Comprehensiveness", Better.HIGHER),
    "sufficiency": Kind("Sufficiency", Better.LOWER),
    "conicity": Kind("Conicity", Better.LOWER),
    "erasure": Kind("Share erased to flip", Better.LOWER, is_median=True),
    "permutation.tvd": Kind("Permutation TVD", Better.HIGHER, is_median=True),
    "permutation.max_attention": Kind("Largest attention weight", None),
    "agreement.pearson": Kind("Pearson correlation", Better.HIGHER),
    "agreement.js": Kind("JS divergence", Better.LOWER),
    "extracted_rationales.length": Kind("Rationale length", Better.LOWER),
    "extracted_rationales.attention": Kind("Rationale attention", Better.HIGHER),
    "extracted_rationales.accuracy": Kind("Rationale accuracy", Better.HIGHER),
    "part_of_speech.attention": Kind("Share of attention", None),
    "part_of_speech.tokens": Kind("Share of tokens", None),
    "train.seconds": Kind("Seconds of training", Better.LOWER),
    "train.kept_epoch": Kind("Kept epoch", None),
}
TEST_F1 = "test.macro_f1"
OF_PREDICTIONS = ("macro_f1", "accuracy", "roc_auc", "f1")

_TAGS = "|".join([ZERO_SHOT, FEW_SHOT, *(f"(?:not_)?{name}" for name in PHENOMENA)])
_SLICE = re.compile(rf"(?<!\.f1)\.({_TAGS}|class_[^.]+|right|wrong)(?=\.|$)")
_PREDICTED = re.compile(rf"(?:(?:{_TAGS})\.)?(?:{'|'.join(OF_PREDICTIONS)})\b")
_CONTROLS = ("random", "uniform")
_SPELLINGS = {name: name.upper() for name in ("maw", "gi", "ig", "eg", "lime")}
_SPELLINGS |= {ZERO_SHOT: "zero-shot", FEW_SHOT: "few-shot"}


@dataclass(frozen=True)
class Metric:
    """Such as `test.zero_shot.f1.pro`, or `auc_tp.wrong.maw`."""

    name: str
    whole: str  # as its analysis calls it, without the slice
    extra: str | None  # the extra test set that it is of
    split: str | None  # if the name gives one
    slice: str | None
    family: str
    method: str | None  # or a class, or a tag
    kind: Kind

    @classmethod
    def named(cls, name: str, better: Better | None = None) -> Self:
        extra, own = None, name
        if name.startswith(f"{EXTRA}.") and name.count(".") > 1:
            _, extra, own = name.split(".", 2)
            own = f"test.{own}" if _PREDICTED.match(own) else own
        found, whole = _SLICE.search(own), _SLICE.sub("", own, count=1)
        split = next((each for each in ("dev", "test") if whole.startswith(f"{each}.")), None)
        rest = whole.removeprefix(f"{split}.")
        family = next((each for each in KINDS if f"{rest}.".startswith(f"{each}.")), rest)
        kind = KINDS.get(family, Kind(rest, None))
        method = rest[len(family) + 1 :] or None
        metric = cls(name, whole, extra, split, found and found[1], family, method, kind)
        return replace(metric, kind=kind._replace(better=better)) if better else metric

    @property
    def is_control(self) -> bool:
        return self.method in _CONTROLS

    @property
    def is_of_explanations(self) -> bool:
        return self.family not in OF_PREDICTIONS and not self.family.startswith("train.")

    @property
    def is_against_rationales(self) -> bool:
        return self.family.startswith(("rationale_loss", "plausibility"))

    @property
    def qualifier(self) -> str:
        """What tells it from the others of its kind."""
        split = None if (self.slice or self.extra) and self.split == "test" else self.split
        own = ", ".join(spelt(part) for part in (split, self.slice, self.method) if part)
        return f"{own} on {self.extra}".lstrip() if self.extra else own

    @property
    def title(self) -> str:
        return f"{self.kind.title} ({self.qualifier})" if self.qualifier else self.kind.title

    @property
    def arrow(self) -> str:
        return {Better.HIGHER: " ↑", Better.LOWER: " ↓", None: ""}[self.kind.better]


def spelt(part: str) -> str:
    return _SPELLINGS.get(part, part)


def main_metrics(summary: Summary) -> list[Metric]:
    """The headline metrics of the test set, but for controls and those with no better way."""
    metrics = (Metric.named(name) for names in summary.headlines().values() for name in names)
    return [m for m in metrics if m.kind.better and m.split != "dev" and not m.is_control]


def first_of_each_kind(metrics: list[Metric]) -> list[Metric]:
    """Such as one of all the metrics that begin with `agreement`."""
    first: dict[tuple[str | None, str], Metric] = {}
    for metric in metrics:
        first.setdefault((metric.extra, metric.family.partition(".")[0]), metric)
    return list(first.values())


def asked_for(summary: Summary, names: list[str], better: Better | None) -> list[Metric]:
    if not names:
        if better:
            raise InputError("--better needs a --metric")
        return main_metrics(summary)
    recorded = {name for state in summary.states.values() for name in state.metrics}
    known = {name for name in recorded if not name.endswith((".examples", ".undefined"))}
    metrics = [Metric.named(name, better) for name in dict.fromkeys(names)]
    for metric in metrics:
        if metric.name not in known:
            raise InputError(_unknown_metric(metric.name, known))
        if not metric.kind.better:
            raise InputError(
                f"neither way is better for {brief(metric.name)} as such; "
                "say which with --better higher or --better lower"
            )
    return metrics


def _unknown_metric(name: str, known: set[str]) -> str:
    """The whole ones are listed. With their slices they would be hundreds."""
    metrics = [Metric.named(each) for each in sorted(known)]
    hint = unknown("metric", name, known).partition("; choose from")[0].rstrip("?")
    wholes = ", ".join(each.name for each in metrics if not each.slice) or "none yet"
    example = next((each.name for each in metrics if each.slice), None)
    slices = f"; and slices such as {example}" if example else ""
    return f"{hint}{'?' if 'did you mean' in hint else '.'} The sweep has: {wholes}{slices}"
