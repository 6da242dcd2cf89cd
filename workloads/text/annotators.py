"""Merge several people's marks of one passage, and measure how well marks agree."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from workloads.text.examples import Example, Rationale, Span, Split
from workloads.text.words import markable_words

Merge = Literal["union", "majority", "mean"]
Marks = NDArray[np.bool_]

PEOPLE = "people"
"""Stands in a method's place in a metric's name, for each annotator against the others."""

_MIN_IOU = 0.5  # the intersection over union at which two spans match, as in ERASER


def merged(annotations: Sequence[Rationale], merge: Merge = "mean") -> Rationale:
    """Return what anyone marked, what over half marked, or the mean of their scores.

    Each person's scores are first divided by their highest.
    """
    edges = sorted({edge for spans in annotations for span in spans for edge in span[:2]})
    highest = [max((span.score for span in spans), default=1) for spans in annotations]
    pieces: list[Span] = []
    for start, end in pairwise(edges):
        scores = [
            max((span.score for span in spans if span.start <= start < span.end), default=0) / most
            for spans, most in zip(annotations, highest, strict=True)
        ]
        share = sum(score > 0 for score in scores) / len(scores)
        mean = sum(scores) / len(scores)
        score = float({"union": share > 0, "majority": share > 0.5, "mean": mean}[merge])
        if pieces and pieces[-1].end == start and pieces[-1].score == score:
            pieces[-1] = pieces[-1]._replace(end=end)
        elif score:
            pieces.append(Span(start, end, score))
    return tuple(pieces)


def with_annotations(
    example: Example, annotations: Sequence[Rationale], merge: Merge = "mean"
) -> Example:
    """Give an example the merged marks of the people who marked anything in it."""
    marking = tuple(filter(None, annotations))
    return example._replace(
        rationale=merged(marking, merge) or None,
        annotations=marking if len(marking) > 1 else (),
        by_majority=merge == "majority" and len(marking) > 1,
    )


def remerged(split: Split, merge: Merge | None) -> Split:
    """Merge anew the rationales of the rows that several people marked."""
    if merge is None:
        return split
    return Split.of(
        with_annotations(each, each.annotations, merge) if each.annotations else each
        for each in split
    )


def overlapping(spans: Rationale, starts: NDArray[np.int32], ends: NDArray[np.int32]) -> Marks:
    """Mark the tokens or words that overlap any of the spans."""
    bounds = np.array([span[:2] for span in spans]).reshape(-1, 2, 1)
    return ((starts < bounds[:, 1]) & (bounds[:, 0] < ends)).any(0) & (starts < ends)


def each_against_the_others(
    example: Example, starts: NDArray[np.int32], ends: NDArray[np.int32]
) -> Iterator[tuple[Marks, Marks]]:
    """Yield the others' marks, merged as the rationale is, and then one person's own."""
    people = example.annotations
    for place, own in enumerate(people):
        others = people[:place] + people[place + 1 :]
        gold = merged(others, "majority" if example.by_majority else "union")
        if (marks := overlapping(gold, starts, ends)).any():
            yield marks, overlapping(own, starts, ends)


class Agreement(NamedTuple):
    """How well people agree on the words of the passages that several of them marked."""

    rows: int
    alpha: float | None  # Krippendorff's, on whether a word is marked
    average_precision: float | None  # of each person against the others
    token_f1: float | None

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Self | None:
        counts, scores = [], []
        for example in (each for each in examples if each.annotations):
            starts, ends = np.array(markable_words(example.passage), np.int32).reshape(-1, 2).T
            votes = np.sum([overlapping(each, starts, ends) for each in example.annotations], 0)
            counts.append(np.column_stack([votes, len(example.annotations) - votes]))
            pairs = each_against_the_others(example, starts, ends)
            if own := [(average_precision(*pair), token_f1(*pair)) for pair in pairs]:
                scores.append(np.mean(own, 0))
        if not counts:
            return None
        means = np.mean(scores, 0).tolist() if scores else [None, None]
        return cls(len(counts), alpha_of_counts(np.concatenate(counts)), *means)


def alpha_of_counts(counts: NDArray[np.int64], *, ordinal: bool = False) -> float | None:
    """Return Krippendorff's α from [units, values]: how many people gave each unit each value.

    It is None if no unit has two ratings, or if all such ratings are equal.
    """
    counts = counts[counts.sum(1) > 1]
    totals = counts.sum(0)
    if np.count_nonzero(totals) < 2:
        return None
    midranks = totals.cumsum() - totals / 2
    distances = np.subtract.outer(midranks, midranks) ** 2 if ordinal else 1 - np.eye(len(totals))
    observed = (((counts @ distances) * counts).sum(1) / (counts.sum(1) - 1)).sum()
    expected = totals @ distances @ totals / (totals.sum() - 1)
    return float(1 - observed / expected)


def average_precision(gold: Marks, scores: NDArray[np.floating] | Marks) -> float:
    """Average, over the gold tokens, the precision among tokens that score at least as high."""
    everything, hits = np.sort(scores), np.sort(scores[gold])
    hits_as_high = len(hits) - np.searchsorted(hits, hits)
    tokens_as_high = len(everything) - np.searchsorted(everything, hits)
    return float(np.mean(hits_as_high / tokens_as_high))


def token_f1(gold: Marks, chosen: Marks) -> float:
    return float(2 * (gold & chosen).sum() / (gold.sum() + chosen.sum()))


def iou_f1(gold: Marks, chosen: Marks) -> float:
    """Return the F1 over runs of marked tokens."""
    truths, guesses = _runs(gold)[:, None], _runs(chosen)[None]
    later, earlier = np.maximum(truths, guesses), np.minimum(truths, guesses)
    intersection, union = earlier[..., 1] - later[..., 0], later[..., 1] - earlier[..., 0]
    matches = intersection >= _MIN_IOU * union  # [truths, guesses]
    if not matches.any():
        return 0.0
    precision, recall = matches.any(0).mean(), matches.any(1).mean()
    return float(2 * precision * recall / (precision + recall))


def _runs(marks: Marks) -> NDArray[np.int64]:
    """Return the start and end of each run of marks, [runs, 2]."""
    return np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2)
