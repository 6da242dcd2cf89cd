"""From several workers' judgements of each example to its oracle (Jayaram and Allaway, §3.2)."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from workloads.datasets.files.cells import bare_label
from workloads.datasets.files.records import Remarks
from workloads.errors import InputError, brief
from workloads.humans.collection import allowed_marks, has_a_letter
from workloads.humans.judgements import Judgement
from workloads.humans.quality import crowd_truth
from workloads.text.examples import Example, Span
from workloads.text.words import markable_words

LEAST_WEIGHT = 0.001  # so that where no worker has any quality, all count alike
Marks = dict[int, float]  # by a word's position


@dataclass
class Unit:
    """One example, and all that was said of it."""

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
        """The gold label, or else the commonest; empty if two are as common."""
        (first, most), (_, next_most) = [*self.votes.most_common(2), ("", 0), ("", 0)][:2]
        return self.example.label or (first if most > next_most else "")

    @cached_property
    def agreeing(self) -> list[Judgement]:
        return [j for j in self.judgements.values() if self.label and j.choice in ("", self.label)]

    @property
    def disputed(self) -> bool:
        return 2 * len(self.agreeing) < len(self.judgements)


class Worker(NamedTuple):
    name: str
    judgements: int
    dropped: int  # for their labels
    quality: float | None  # None if no kept judgement of theirs shares a unit


@dataclass(frozen=True)
class Oracle:
    units: list[Unit]
    rationales: list[tuple[Span, ...]]  # of each unit
    workers: list[Worker]  # none if the judgements name none

    @classmethod
    def of(cls, units: list[Unit], remarks: Remarks) -> Self:
        kept = [(place, each) for place, unit in enumerate(units) for each in unit.agreeing]
        if not kept:
            raise InputError(_why_nothing_is_kept(units[0]))
        words = [
            np.array(markable_words(unit.example.text), np.int32).reshape(-1, 2) for unit in units
        ]
        marks = _matrix(units, words, remarks)
        quality = _quality(marks, kept, remarks)
        usual = float(np.mean(list(quality.values()))) if quality else 1.0
        weights = np.array([max(quality.get(each.worker, usual), LEAST_WEIGHT) for _, each in kept])
        scores = np.split(weights @ marks, np.cumsum([len(each) + 1 for each in words]))
        rationales = [
            _spans(places, sums[:-1]) for places, sums in zip(words, scores, strict=False)
        ]
        for unit, rationale in zip(units, rationales, strict=True):
            _remark_on(unit, rationale, remarks)
        everyone = Counter(each.worker for unit in units for each in unit.judgements.values())
        counted = Counter(each.worker for _, each in kept)
        workers = [
            Worker(name, count, count - counted[name], quality.get(name))
            for name, count in sorted(everyone.items())
            if name
        ]
        return cls(units, rationales, workers)


def gathered(
    judgements: Iterable[Judgement], labels: Iterable[str], remarks: Remarks
) -> list[Unit]:
    """Judgements are of one example if they have one text, topic, gold label and split.

    A label is spelt as in `labels`, or else as it first comes.
    """
    units, named = dict[tuple[str | None, ...], Unit](), set[bool]()
    spellings = {bare_label(label): label for label in labels}
    for number, each in enumerate(judgements):
        named.add(bool(each.worker))
        if len(named) > 1:
            raise InputError(f"{each.where}: either every judgement names its worker, or none does")
        gold, choice = (
            spellings.setdefault(bare_label(label), label)
            for label in (each.example.label, each.choice)
        )
        identity = each.example.text, each.example.topic, gold, each.side
        if not (unit := units.get(identity)):
            unit = units[identity] = Unit(
                each.example._replace(label=gold, rationale=None), each.side
            )
        if other := unit.judgements.get(each.worker):
            remarks.add(each.where, "a worker judged an example again, and only the last counts")
            if other.serial > each.serial:
                continue
        marks = unit.example._replace(rationale=each.example.rationale)  # and one copy of the text
        unit.judgements[each.worker or number] = each._replace(example=marks, choice=choice)
    for unit in units.values():
        if not (unit.example.label or unit.votes):
            raise InputError(
                f"{unit.where}: the example has no label; name a column with --gold or --choice"
            )
    return list(units.values())


def _matrix(units: Sequence[Unit], words: Sequence[np.ndarray], remarks: Remarks) -> csr_array:
    """A row for each kept judgement. Each unit's last column is a vote for no word at all."""
    columns, values, row_ends, first = list[int](), list[float](), [0], 0
    for unit, places in zip(units, words, strict=True):
        starts, ends = places.T.tolist()
        ranged = any(each.has_a_range for each in unit.agreeing)
        text = unit.example.text
        lettered = (
            [has_a_letter(text[slice(*place)]) for place in places.tolist()] if ranged else []
        )
        for each in unit.agreeing:
            marks = _marks(each, starts, ends)
            if each.has_a_range and not _within_range(marks, lettered):
                remarks.add(
                    each.where, "a worker marked too few or too many words, which still count"
                )
            if unit.votes and not each.choice:
                remarks.add(each.where, "a worker chose no label, and is taken to agree")
            marks = marks or {len(places): 1.0}
            columns += (first + position for position in marks)
            values += marks.values()
            row_ends.append(len(columns))
        first += len(places) + 1
    return csr_array((values, columns, row_ends), shape=(len(row_ends) - 1, first))


def _marks(judgement: Judgement, starts: Sequence[int], ends: Sequence[int]) -> Marks:
    """A word takes the highest score of the spans that overlap it."""
    marks: Marks = defaultdict(float)
    for start, end, score in judgement.example.rationale or ():
        for position in range(bisect_right(ends, start), bisect_left(starts, end)):
            marks[position] = max(marks[position], score)
    return marks


def _within_range(marks: Marks, lettered: Sequence[bool]) -> bool:
    least, most = allowed_marks(sum(lettered))
    return least <= sum(lettered[position] for position in marks) <= most


def _quality(
    marks: csr_array, kept: Sequence[tuple[int, Judgement]], remarks: Remarks
) -> dict[str, float]:
    """Of the workers who can be compared with another."""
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
    for where in {
        each.worker: each.where for _, each in kept if each.worker not in quality
    }.values():
        remarks.add(where, "a worker shares no example with another, and gets the mean quality")
    return quality


def _spans(places: np.ndarray, scores: np.ndarray) -> tuple[Span, ...]:
    marked = zip(places[scores > 0].tolist(), scores[scores > 0].tolist(), strict=True)
    return tuple(Span(start, end, float(f"{score:.6g}")) for (start, end), score in marked)


def _remark_on(unit: Unit, rationale: Sequence[Span], remarks: Remarks) -> None:
    where = unit.where
    if not unit.label:
        remarks.add(
            where,
            "the workers' labels are tied and there is no gold one, so the example is left out",
        )
    elif not rationale:
        remarks.add(where, "no kept judgement marks a word, so the example has no rationale")
    elif len(unit.agreeing) == 1:
        remarks.add(where, "an example's rationale rests on one worker")


def _why_nothing_is_kept(unit: Unit) -> str:
    where, votes = unit.where, brief(list(unit.votes))
    gold = f"the gold label is {brief(unit.label)}" if unit.label else "there is no gold label"
    return (
        f"{where}: no worker agrees with any example's label; here they chose {votes}, and {gold}"
    )
