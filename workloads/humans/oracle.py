"""Combine workers' judgements of each example into its oracle (Jayaram and Allaway, §3.2)."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import multimode
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from workloads.datasets.files.records import Remarks, bare_label
from workloads.errors import InputError, brief
from workloads.humans.collection import allowed_marks
from workloads.humans.judgements import Judgement
from workloads.humans.quality import crowd_truth
from workloads.text.annotators import alpha_of_counts
from workloads.text.examples import Example, Rationale, Span
from workloads.text.words import has_a_letter, markable_words

_MIN_WEIGHT = 0.001  # so that workers count equally when all have a quality of 0

_TIED = "the workers' labels are tied and there is no gold one, so the example is left out"
_NOTHING_MARKED = "no kept judgement marks a word, so the example has no rationale"
_OUT_OF_RANGE = "a worker marked too few or too many words, which still count"


@dataclass
class Unit:
    """One example and all its judgements, which CrowdTruth calls a unit."""

    example: Example  # with the gold label, if there is one
    side: str
    judgements: dict[str | int, Judgement] = field(default_factory=dict)  # by worker, if named

    @property
    def where(self) -> str:
        return next(iter(self.judgements.values())).where

    @cached_property
    def votes(self) -> Counter[str]:
        return Counter(each.choice for each in self.judgements.values() if each.choice)

    @cached_property
    def label(self) -> str:
        """The gold label, or else the commonest choice. It is empty if that is tied."""
        if self.example.label:
            return self.example.label
        commonest = multimode(self.votes.elements())
        return commonest[0] if len(commonest) == 1 else ""

    @cached_property
    def agreeing(self) -> list[Judgement]:
        return [j for j in self.judgements.values() if self.label and j.choice in ("", self.label)]

    @property
    def annotations(self) -> tuple[Rationale, ...]:
        """The marks of each worker who agrees with the label, if several marked something."""
        marks = tuple(filter(None, (each.example.rationale for each in self.agreeing)))
        return marks if len(marks) > 1 else ()

    @property
    def disputed(self) -> bool:
        """Whether most workers chose another label."""
        return 2 * len(self.agreeing) < len(self.judgements)


class Worker(NamedTuple):
    name: str
    judgements: int
    dropped: int  # judgements that were dropped for their label
    quality: float | None  # None if no kept judgement of theirs shares a unit


@dataclass(frozen=True)
class Oracle:
    units: list[Unit]
    rationales: list[Rationale]  # of each unit
    workers: list[Worker]  # empty if the judgements do not name their workers

    @classmethod
    def of(cls, units: list[Unit], remarks: Remarks) -> Self:
        kept = [(place, each) for place, unit in enumerate(units) for each in unit.agreeing]
        if not kept:
            unit, label = units[0], units[0].label
            gold = f"the gold label is {brief(label)}" if label else "there is no gold label"
            raise InputError(
                f"{unit.where}: no worker agrees with any example's label; here they chose "
                f"{brief(list(unit.votes))}, and {gold}"
            )
        words = [
            np.array(markable_words(unit.example.passage), np.int32).reshape(-1, 2)
            for unit in units
        ]
        marks = _matrix(units, words, remarks)
        quality = _quality(marks, kept, remarks)
        average = float(np.mean(list(quality.values()))) if quality else 1.0
        weights = np.array(
            [max(quality.get(each.worker, average), _MIN_WEIGHT) for _, each in kept]
        )
        widths = [len(places) + 1 for places in words]
        scores = np.split(weights @ marks, np.cumsum(widths)[:-1])
        rationales = []
        for unit, places, sums in zip(units, words, scores, strict=True):
            rationale = _rationale(places, sums[:-1])
            rationales.append(rationale)
            if not unit.label:
                remarks.add(unit.where, _TIED)
            elif not rationale:
                remarks.add(unit.where, _NOTHING_MARKED)
            elif len(unit.agreeing) == 1:
                remarks.add(unit.where, "an example's rationale rests on one worker")
        everyone = Counter(each.worker for unit in units for each in unit.judgements.values())
        counted = Counter(each.worker for _, each in kept)
        workers = [
            Worker(name, count, count - counted[name], quality.get(name))
            for name, count in sorted(everyone.items())
            if name
        ]
        return cls(units, rationales, workers)

    @property
    def examples(self) -> list[Example]:
        """Each unit's example, with its label, its oracle and its workers' own marks."""
        return [
            unit.example._replace(
                label=unit.label, rationale=rationale or None, annotations=unit.annotations
            )
            for unit, rationale in zip(self.units, self.rationales, strict=True)
        ]

    @property
    def label_alpha(self) -> float | None:
        """Krippendorff's α of the labels that the workers chose."""
        labels = sorted({label for unit in self.units for label in unit.votes})
        counts = [[unit.votes[label] for label in labels] for unit in self.units]
        return alpha_of_counts(np.array(counts, np.int64))


def group_judgements(
    judgements: Iterable[Judgement], labels: Iterable[str], remarks: Remarks
) -> list[Unit]:
    """Group judgements into units by their text, topic, gold label and split.

    Each label is spelt as in `labels`, or else as it first occurs.
    """
    units: dict[tuple[str | None, ...], Unit] = {}
    named: set[bool] = set()
    spellings = {bare_label(label): label for label in labels}
    marks_topics = False
    for number, each in enumerate(judgements):
        marks_topics |= each.example.marks_topic
        named.add(bool(each.worker))
        if len(named) > 1:
            raise InputError(f"{each.where}: either every judgement names its worker, or none does")
        gold, choice = (
            spellings.setdefault(bare_label(label), label)
            for label in (each.example.label, each.choice)
        )
        identity = each.example.text, each.example.topic, gold, each.side
        if not (unit := units.get(identity)):
            example = each.example._replace(label=gold, rationale=None)
            unit = units[identity] = Unit(example, each.side)
        if other := unit.judgements.get(each.worker):
            remarks.add(each.where, "a worker judged an example again, and only the last counts")
            if other.serial > each.serial:
                continue
        marks = unit.example._replace(rationale=each.example.rationale)  # shares the unit's text
        unit.judgements[each.worker or number] = each._replace(example=marks, choice=choice)
    for unit in units.values():
        unit.example = unit.example._replace(marks_topic=marks_topics)
        if not (unit.example.label or unit.votes):
            raise InputError(
                f"{unit.where}: the example has no label; name a column with --gold or --choice"
            )
    return list(units.values())


def _matrix(units: Sequence[Unit], words: Sequence[np.ndarray], remarks: Remarks) -> csr_array:
    """Return a row of marks for each kept judgement. A unit's last column means "no word"."""
    columns: list[int] = []
    values: list[float] = []
    row_ends, first = [0], 0  # `first` is the current unit's first column
    for unit, places in zip(units, words, strict=True):
        starts, ends = places.T.tolist()
        ranged = any(each.has_a_range for each in unit.agreeing)
        text = unit.example.passage
        lettered = [has_a_letter(text[a:b]) for a, b in places.tolist()] if ranged else []
        least, most = allowed_marks(sum(lettered))
        for each in unit.agreeing:
            marks: dict[int, float] = {}  # each word takes the highest score that overlaps it
            for start, end, score in each.example.rationale or ():
                for position in range(bisect_right(ends, start), bisect_left(starts, end)):
                    marks[position] = max(marks.get(position, 0.0), score)
            if each.has_a_range and not least <= sum(lettered[word] for word in marks) <= most:
                remarks.add(each.where, _OUT_OF_RANGE)
            if unit.votes and not each.choice:
                remarks.add(each.where, "a worker chose no label, and is taken to agree")
            marks = marks or {len(places): 1.0}
            columns += (first + position for position in marks)
            values += marks.values()
            row_ends.append(len(columns))
        first += len(places) + 1
    return csr_array((values, columns, row_ends), shape=(len(row_ends) - 1, first))


def _rationale(places: np.ndarray, scores: np.ndarray) -> Rationale:
    """Return a span for each word that has a score, rounded to six significant digits."""
    marked = np.flatnonzero(scores > 0)
    spans = zip(places[marked].tolist(), scores[marked].tolist(), strict=True)
    return tuple(Span(start, end, float(f"{score:.6g}")) for (start, end), score in spans)


def _quality(
    marks: csr_array, kept: Sequence[tuple[int, Judgement]], remarks: Remarks
) -> dict[str, float]:
    """Return the quality of each worker who shares an example with another."""
    if not kept[0][1].worker:
        return {}
    places = np.array([place for place, _ in kept])
    shared = np.flatnonzero(np.bincount(places)[places] > 1)
    quality = {}
    if len(shared):
        judges = np.array([each.worker for _, each in kept], np.object_)
        names, workers = np.unique(judges[shared], return_inverse=True)
        units = np.unique(places[shared], return_inverse=True)[1]
        scores = crowd_truth(marks[shared], workers, units).of_workers
        quality = dict(zip(names, scores.tolist(), strict=True))
    alone = {each.worker: each.where for _, each in kept if each.worker not in quality}
    for where in alone.values():
        remarks.add(where, "a worker shares no example with another, and gets the mean quality")
    return quality
