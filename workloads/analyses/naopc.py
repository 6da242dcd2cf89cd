"""Faithfulness on one scale for all models: normalised AOPC (Edin et al. 2025).

Masking a text's words one by one, AOPC is the mean fall in the predicted class's probability. Each
example's is scaled between the least and the most that any order of its words gives.
"""

from collections.abc import Callable, Iterable, Sequence
from heapq import nlargest
from itertools import accumulate
from operator import or_
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from workloads.analyses import figures
from workloads.analyses.base import AttributionAnalysis, Measured
from workloads.analyses.context import Context
from workloads.analyses.measures import Measure, Values
from workloads.attributions import MethodNames
from workloads.attributions.controls import Random
from workloads.attributions.masking import under_masks
from workloads.models.base import Classifier
from workloads.registry import Better, MetricKind
from workloads.text.batching import Batch, Part, Rows, Tokens
from workloads.text.examples import Dataset, Indices
from workloads.text.words import WORD_OR_MARK, count_words

_LEAST_RANGE = 1e-4  # below this, no order is better than another


class Naopc(AttributionAnalysis):
    name = "naopc"
    metrics: ClassVar = {
        "naopc.comprehensiveness": MetricKind("Normalised comprehensiveness", Better.HIGHER),
        "naopc.sufficiency": MetricKind("Normalised sufficiency", Better.LOWER),
        "naopc.upper": MetricKind("Highest AOPC"),
        "naopc.lower": MetricKind("Lowest AOPC"),
    }

    without_methods = ("naopc.upper", "naopc.lower")

    methods: MethodNames = Field(["maw", "gi"])
    examples: PositiveInt | None = 100
    max_words: int = Field(24, ge=2, le=512)
    exact_words: int = Field(10, ge=0, le=16)
    beam: int = Field(5, gt=0, le=20_000)

    def passes_per_example(self) -> int:
        return sum(method.passes for method in self.chosen)

    def passes(self, dataset: Dataset) -> int:
        texts = dataset.test.sample(self.cap, self.seed).column("text")
        return super().passes(dataset) + sum(map(self._search_passes, texts))

    def measure(self, context: Context, rows: Rows) -> Measured:
        signed = (context.attributions(each, rows, signed=True) for each in self.chosen)
        by_method = list(map(rows.of_text, signed))
        tie_breaks = rows.of_text(context.attributions(Random(seed=self.seed ^ 1), rows))
        found = np.full((len(rows), 2 + 2 * len(by_method)), np.nan)
        for row, text in enumerate(rows.examples.column("text")):
            if len(words := words_of_tokens(text, rows[row], self.max_words)):
                batch = rows.batch(np.array([row]), context.model.device)
                tie_break = tie_breaks[row][np.unique(words, return_index=True)[1]]
                scores = (np.bincount(words, each[row]) for each in by_method)
                orders = [np.lexsort((tie_break, each)).tolist() for each in scores]
                found[row] = self._of_example(Falls.of(context.model, batch, words), orders)
            context.progress(self._search_passes(text))

        names = [each.name for each in self.chosen]
        limits = [
            Measure(f"naopc.{e}", None, found[:, n]) for n, e in enumerate(["upper", "lower"])
        ]
        panels = {
            family: [Measure(family, *each) for each in zip(names, columns.T, strict=True)]
            for family, columns in zip(self.metrics, np.hsplit(found[:, 2:], 2), strict=False)
        }
        title = f"AOPC between each example's own limits, mean ± SE of {len(rows):,} examples"
        figure = figures.bars(title, {self.metrics[k].title: v for k, v in panels.items()})
        measures = [*(measure for each in panels.values() for measure in each), *limits]
        return Measured(measures, measures, {"naopc": figure})

    def _of_example(self, falls: "Falls", orders: list[list[int]]) -> list[float]:
        """Return the limits, then each method's comprehensiveness, then each one's sufficiency."""
        is_short = falls.words <= self.exact_words
        limits = exact_limits(falls) if is_short else beam_limits(falls, self.beam)
        areas = falls.areas([*(order[::-1] for order in orders), *orders])
        upper, lower = max(*limits, *areas), min(*limits, *areas)  # a method may beat the beam
        scale = upper - lower if upper - lower > _LEAST_RANGE else np.nan
        return [upper, lower, *((area - lower) / scale for area in areas)]

    def _search_passes(self, text: str) -> int:
        words = min(count_words(text), self.max_words)
        return 2**words if words <= self.exact_words else min(self.beam * words**2, 2**words)


def words_of_tokens(text: str, tokens: Tokens, most: int) -> Indices:
    """Number each text token's word. A long text's neighbours are joined into `most` groups."""
    starts = [word.start() for word in WORD_OR_MARK.finditer(text)]
    own = np.searchsorted(starts, tokens.starts[tokens.parts == Part.TEXT], "right")
    distinct, words = np.unique(own, return_inverse=True)
    return words * most // len(distinct) if len(distinct) > most else words


class Falls:
    """The fall in probability when a set of words, given as bits, is masked. None is run twice."""

    def __init__(self, words: int, probabilities: Callable[[NDArray[np.bool_]], Values]) -> None:
        """`probabilities` takes [sets, words], and gives [sets, classes]."""
        self.words, self._probabilities = words, probabilities
        whole = probabilities(np.zeros((1, words), np.bool_))[0]
        self._class, self._whole, self._known = whole.argmax(), whole.max(), {0: 0.0}

    @classmethod
    def of(cls, model: Classifier, batch: Batch, words: Indices) -> "Falls":
        parts = batch.ids_and_parts()[1]
        in_text = parts[parts != Part.SPECIAL] == Part.TEXT

        def probabilities(sets: NDArray[np.bool_]) -> Values:
            hidden = np.zeros((len(sets), len(in_text)), np.bool_)
            hidden[:, in_text] = sets[:, words]
            return under_masks(model, batch, 0, hidden)

        return cls(int(words.max()) + 1, probabilities)

    def learn(self, sets: Iterable[int]) -> None:
        if new := [each for each in dict.fromkeys(sets) if each not in self._known]:
            bits = np.array([[each >> n & 1 for n in range(self.words)] for each in new], np.bool_)
            falls = self._whole - self._probabilities(bits)[:, self._class]
            self._known |= zip(new, falls.tolist(), strict=True)

    def __getitem__(self, masked: int) -> float:
        return self._known[masked]

    def areas(self, orders: Sequence[Sequence[int]]) -> list[float]:
        paths = [list(accumulate((1 << word for word in order), or_)) for order in orders]
        self.learn(each for path in paths for each in path)
        return [sum(map(self.__getitem__, path)) / self.words for path in paths]


def exact_limits(falls: Falls) -> tuple[float, float]:
    """The best order of a set ends in the best order of the set without one of its words."""
    sets = range(2**falls.words)
    falls.learn(sets)
    highest, lowest = [0.0], [0.0]
    for masked in sets[1:]:
        before = [masked ^ 1 << word for word in range(falls.words) if masked >> word & 1]
        highest.append(falls[masked] + max(highest[each] for each in before))
        lowest.append(falls[masked] + min(lowest[each] for each in before))
    return highest[-1] / falls.words, lowest[-1] / falls.words


def beam_limits(falls: Falls, width: int) -> tuple[float, float]:
    """Keep the best sets of each size, each with its best order. Both searches share a batch."""
    beams = {1: {0: 0.0}, -1: {0: 0.0}}  # by sign: the signed sum of the falls, by set
    for _ in range(falls.words):
        reached = {sign: _extended(beam, falls.words) for sign, beam in beams.items()}
        falls.learn([*reached[1], *reached[-1]])
        for sign, sums in reached.items():
            totals = ((masked, total + sign * falls[masked]) for masked, total in sums.items())
            beams[sign] = dict(nlargest(width, totals, key=lambda each: each[1]))
    (highest,), (lowest,) = beams[1].values(), beams[-1].values()
    return highest / falls.words, -lowest / falls.words


def _extended(beam: dict[int, float], words: int) -> dict[int, float]:
    """Return the sets with one more word, each with the best sum that reaches it."""
    reached: dict[int, float] = {}
    for masked, total in beam.items():  # the best first
        for word in (word for word in range(words) if not masked >> word & 1):
            reached.setdefault(masked | 1 << word, total)
    return reached
