"""Faithfulness on one scale for all models: normalised AOPC (Edin et al. 2025)."""

from collections.abc import Callable, Iterable, Sequence
from heapq import nlargest
from itertools import accumulate, product
from operator import itemgetter, or_
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from workloads.analyses import figures
from workloads.analyses.base import AttributionAnalysis, Measured
from workloads.analyses.context import Context
from workloads.analyses.measures import Measure, Values, by_method
from workloads.attributions import MethodNames
from workloads.attributions.masking import under_masks
from workloads.models.base import Classifier
from workloads.registry import Better, MetricKind
from workloads.text.batching import Batch, Part, Rows, Tokens
from workloads.text.examples import Dataset, Indices
from workloads.text.words import WORD_OR_MARK, count_words

_LEAST_RANGE = 1e-4  # below this, no order is better than another
_TRIED_FOR_EACH_KEPT = 2


class Naopc(AttributionAnalysis):
    """How near is a method's order of the words to the best that this model allows?

    The words are masked one by one, and AOPC, the area over the perturbation curve, is the mean
    fall in the predicted class's probability. Comprehensiveness masks the highest-scoring word
    first, and sufficiency the lowest. A word's score is the sum of its tokens' signed scores, and
    ties fall at random.

    Each example's AOPC is then scaled from 0 to 1 between the lowest and the highest that any order
    gives (Edin et al. 2025), which puts all models on one scale. It is undefined if those limits
    are within 10⁻⁴ of each other.
    """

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
    """In a longer text, neighbouring words are joined into this many groups."""
    exact_words: int = Field(10, ge=0, le=16)
    """Up to this many words, the limits are exact, from all 2ⁿ sets of words."""
    beam: int = Field(5, gt=0, le=20_000)
    """The width of the beam that finds the limits of longer texts. At each step it scores twice as
    many sets, those that look best by each word's last effect on the log-odds. Any method's order
    that beats the beam widens the limits."""

    def passes(self, dataset: Dataset) -> int:
        texts = (each.passage for each in dataset.test.sample(self.cap, self.seed))
        return super().passes(dataset) + sum(map(self._search_passes, texts))

    def measure(self, context: Context, rows: Rows) -> Measured:
        signed = (context.attributions(method, rows, signed=True) for method in self.chosen)
        attributions = list(map(rows.of_passages, signed))
        tie_breaks = self.tie_breaks(context, rows)
        found = np.full((len(rows), 2 + 2 * len(attributions)), np.nan)
        for row, example in enumerate(rows.examples):
            words = words_of_tokens(example.passage, rows.located(row), self.max_words)
            if len(words):
                batch = rows.batch(np.array([row]), context.model.device)
                orders = [_ascending(words, each[row], tie_breaks[row]) for each in attributions]
                found[row] = self._of_example(Falls.of(context.model, batch, words), orders)
            context.progress(self._search_passes(example.passage))

        names = [method.name for method in self.chosen]
        highest_first, lowest_first = np.split(found.T[2:], 2)  # [methods, examples] each
        comprehensiveness = by_method("naopc.comprehensiveness", names, highest_first)
        sufficiency = by_method("naopc.sufficiency", names, lowest_first)
        upper = Measure("naopc.upper", None, found[:, 0])
        lower = Measure("naopc.lower", None, found[:, 1])
        title = f"AOPC between each example's own limits, mean ± SE of {len(rows):,} examples"
        panels = {
            self.metrics["naopc.comprehensiveness"].title: comprehensiveness,
            self.metrics["naopc.sufficiency"].title: sufficiency,
        }
        measures = [*comprehensiveness, *sufficiency, upper, lower]
        return Measured(measures, measures, {"naopc": figures.bars(title, panels)})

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
        by_beam = 2 * _TRIED_FOR_EACH_KEPT * self.beam * words
        return 2**words if words <= self.exact_words else min(by_beam, 2**words)


def words_of_tokens(text: str, tokens: Tokens, most: int) -> Indices:
    """Number the word of each of a passage's tokens. Neighbours join into `most` groups."""
    starts = [word.start() for word in WORD_OR_MARK.finditer(text)]
    own = np.searchsorted(starts, tokens.starts, "right")
    distinct, words = np.unique(own, return_inverse=True)
    return words * most // len(distinct) if len(distinct) > most else words


def _ascending(words: Indices, scores: Values, tie_breaks: NDArray[np.float32]) -> list[int]:
    """Order the words by the sum of their tokens' scores. All three arguments are by token."""
    _, first_tokens = np.unique(words, return_index=True)
    return np.lexsort((tie_breaks[first_tokens], np.bincount(words, scores))).tolist()


class Falls:
    """The fall in the predicted class's probability when a set of words is masked.

    A set is an integer with a bit for each word. `learn` runs the model on the sets that are new,
    in one batch, and indexing looks them up.
    """

    def __init__(self, words: int, probabilities: Callable[[NDArray[np.bool_]], Values]) -> None:
        """`probabilities` takes [sets, words], and gives [sets, classes]."""
        self.words, self._probabilities = words, probabilities
        whole = probabilities(np.zeros((1, words), np.bool_))[0]
        self._class, self._whole, self._known = whole.argmax(), whole.max(), {0: 0.0}

    @classmethod
    def of(cls, model: Classifier, batch: Batch, words: Indices) -> "Falls":
        in_text = batch.in_passage[batch.parts != Part.SPECIAL].cpu().numpy()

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

    def odds(self, masked: int) -> float:
        probability = min(max(self._whole - self[masked], 1e-12), 1 - 1e-12)
        return probability / (1 - probability)

    def areas(self, orders: Sequence[Sequence[int]]) -> list[float]:
        """Return each order's AOPC: the mean fall as its words are masked one after another."""
        paths = [list(accumulate((1 << word for word in order), or_)) for order in orders]
        self.learn(each for path in paths for each in path)
        return [sum(map(self.__getitem__, path)) / self.words for path in paths]


def exact_limits(falls: Falls) -> tuple[float, float]:
    """Return the highest and the lowest AOPC of any order, by dynamic programming over the sets.

    The best order of a set is the best order of the set less one of its words, and then that word.
    """
    sets = range(2**falls.words)
    falls.learn(sets)
    highest, lowest = [0.0], [0.0]
    for masked in sets[1:]:
        before = [masked ^ (1 << word) for word in range(falls.words) if masked >> word & 1]
        highest.append(falls[masked] + max(highest[each] for each in before))
        lowest.append(falls[masked] + min(lowest[each] for each in before))
    return highest[-1] / falls.words, lowest[-1] / falls.words


def beam_limits(falls: Falls, width: int) -> tuple[float, float]:
    """Approximate `exact_limits` by a beam search in each direction. The two share each batch."""
    falls.learn(1 << word for word in range(falls.words))
    upward, downward = beams = _Beam(falls, width, 1), _Beam(falls, width, -1)
    for _ in range(falls.words):
        tried = [beam.most_promising() for beam in beams]
        falls.learn(step.after for steps in tried for step in steps)
        for beam, steps in zip(beams, tried, strict=True):
            beam.advance(steps)
    return max(upward.sums.values()) / falls.words, -max(downward.sums.values()) / falls.words


class _Step(NamedTuple):
    before: int  # the set that is masked already
    word: int

    @property
    def after(self) -> int:
        return self.before | (1 << self.word)


class _Beam:
    """Keeps the best sets of each size. A `sign` of 1 seeks the highest AOPC, and −1 the lowest.

    A word moves the log-odds much as it last did. So every step is forecast from that, and only the
    most promising are given to the model.
    """

    def __init__(self, falls: Falls, width: int, sign: int) -> None:
        self.sums = {0: 0.0}  # of the falls times the sign, by set, the best first
        self._falls, self._width, self._sign = falls, width, sign
        self._effects = [self._effect(_Step(0, word)) for word in range(falls.words)]

    def most_promising(self) -> list[_Step]:
        steps: dict[int, _Step] = {}
        for masked, word in product(self.sums, range(self._falls.words)):
            if not masked >> word & 1:
                steps.setdefault(masked | (1 << word), _Step(masked, word))

        def forecast(step: _Step) -> float:
            odds = self._falls.odds(step.before) * self._effects[step.word]
            return self.sums[step.before] - self._sign * odds / (1 + odds)

        return nlargest(_TRIED_FOR_EACH_KEPT * self._width, steps.values(), key=forecast)

    def advance(self, steps: Sequence[_Step]) -> None:
        for step in reversed(steps):  # so that the most promising step of a word sets its effect
            self._effects[step.word] = self._effect(step)
        sums = (
            (step.after, self.sums[step.before] + self._sign * self._falls[step.after])
            for step in steps
        )
        self.sums = dict(nlargest(self._width, sums, key=itemgetter(1)))

    def _effect(self, step: _Step) -> float:
        """Return the factor by which the step changes the odds."""
        return self._falls.odds(step.after) / self._falls.odds(step.before)
