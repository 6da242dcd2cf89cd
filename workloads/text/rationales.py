"""Turn rationales into a target for each token, and measure attributions' distance from it.

Each distance takes the attributions a, the oracle s and the weights γ, all [T] and 0 outside the
passages. It returns a loss for each example, [B], which is 0 where the oracle and γ are all 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from workloads.text.batching import Batch, Rows, Tokens
from workloads.text.examples import Example, Indices
from workloads.text.words import TopicTfidf, has_a_letter

Loss = Literal["mse", "mae", "kl", "order"]
Weights = Literal["binary", "tfidf"]
Oracle = Literal["gold", "tfidf", "shuffled", "uniform"]

_MIN_SHARE = 1e-12  # keeps logarithms and ratios finite


def squared_error(batch: Batch, shares: Tensor, oracle: Tensor, gamma: Tensor) -> Tensor:
    """Σ γ (a − s)² / Σ γ."""
    return _weighted_mean(batch, (shares - oracle).square(), gamma)


def absolute_error(batch: Batch, shares: Tensor, oracle: Tensor, gamma: Tensor) -> Tensor:
    """Σ γ |a − s| / Σ γ."""
    return _weighted_mean(batch, (shares - oracle).abs(), gamma)


def kl_divergence(batch: Batch, shares: Tensor, oracle: Tensor, _gamma: Tensor) -> Tensor:
    """KL(s ‖ a) = Σ s log(s / a)."""
    terms = torch.xlogy(oracle, oracle) - oracle * shares.clamp(min=_MIN_SHARE).log()
    return batch.sum_by_example(terms)


def order_loss(batch: Batch, shares: Tensor, oracle: Tensor, _gamma: Tensor) -> Tensor:
    """Σ min(a / m − 1, 0)² over the rationale's tokens, where m is the largest a of the others."""
    marked = oracle > 0
    others = shares * (~marked & batch.in_passage)
    largest = shares.new_zeros(len(batch)).scatter_reduce(0, batch.owners, others, "amax")
    bounds = largest.index_select(0, batch.owners)
    shortfalls = (shares - bounds).clamp(max=0) / bounds.clamp(min=_MIN_SHARE)
    return batch.sum_by_example(shortfalls.square() * marked)


def _weighted_mean(batch: Batch, errors: Tensor, gamma: Tensor) -> Tensor:
    totals = batch.sum_by_example(gamma)
    return batch.sum_by_example(gamma * errors) / totals.where(totals > 0, 1)


DISTANCES: dict[Loss, Callable[[Batch, Tensor, Tensor, Tensor], Tensor]] = {
    "mse": squared_error,
    "mae": absolute_error,
    "kl": kl_divergence,
    "order": order_loss,
}


class Target(NamedTuple):
    """An example's oracle and γ, with an entry for each token that is 0 outside its passage."""

    oracle: NDArray[np.float64]  # sums to 1
    gamma: NDArray[np.float64]


@dataclass(frozen=True)
class Targets:
    by_row: dict[int, Target]
    lost: list[str]
    """The ids of examples that count as unannotated, as none of their rationale can be scored."""

    @classmethod
    def of(
        cls, rows: Rows, weights: Weights = "binary", oracle: Oracle = "gold", seed: int = 0
    ) -> Self:
        tfidf = TopicTfidf(rows.examples) if "tfidf" in (weights, oracle) else None
        annotated = rows.examples.annotated
        by_row, lost = {}, []
        for index, example in zip(annotated, rows.examples.take(annotated), strict=True):
            tokens = rows.located(index)
            scores, gamma = _span_scores(example, tokens), _binary_weights(example, tokens)
            if oracle == "shuffled":
                rng = np.random.default_rng([seed, *rows[index].ids.tolist()])
                scores = _shuffled(scores, gamma > 0, rng)
            elif oracle == "uniform":
                scores = np.full_like(scores, scores.max(initial=0))
            if tfidf and scores.any():
                importance = np.array(tfidf.scores(example, tokens.starts.tolist()))
                scores = importance if oracle == "tfidf" else scores
                gamma = gamma * importance if weights == "tfidf" else gamma
            if scores.any() and gamma.any():
                all_scores, all_gamma = np.zeros((2, rows.lengths[index]))
                inside = rows.in_passage[rows.span(index)]
                all_scores[inside], all_gamma[inside] = scores, gamma
                by_row[int(index)] = Target(all_scores / all_scores.sum(), all_gamma)
            else:
                lost.append(example.id)
        return cls(by_row, lost)

    def first(self, count: int, order: Indices) -> Self:
        """Keep the targets of the first `count` annotated rows in `order`."""
        kept = [row for row in order.tolist() if row in self.by_row][:count]
        return replace(self, by_row={row: self.by_row[row] for row in kept})

    def annotated_in(self, batch: Batch) -> list[int]:
        return [place for place, index in enumerate(batch.indices) if index in self.by_row]

    def along(self, batch: Batch) -> Tensor:
        """Return the oracle and γ of the batch's tokens, [2, T] on the CPU; 0 if unannotated."""
        targets, starts = np.zeros((2, sum(batch.lengths))), np.cumsum([0, *batch.lengths])
        for place in self.annotated_in(batch):
            targets[:, starts[place] : starts[place + 1]] = self.by_row[batch.indices[place]]
        return torch.from_numpy(targets)

    def omega(self, batch: Batch, attribution: Tensor, loss: Loss = "mse") -> Tensor:
        return rationale_loss(batch, attribution, self.along(batch).to(batch.device), loss)


def rationale_loss(batch: Batch, attribution: Tensor, targets: Tensor, loss: Loss) -> Tensor:
    """Return each example's Ω, [B], against `Targets.along`; 0 if it is unannotated."""
    oracle, gamma = targets.to(attribution.dtype)
    return DISTANCES[loss](batch, batch.normalised(attribution), oracle, gamma)


def _span_scores(example: Example, tokens: Tokens) -> NDArray[np.float64]:
    """Give each token of the passage the largest score of the spans that it overlaps."""
    scores = np.zeros(len(tokens.ids))
    has_width = tokens.starts < tokens.ends  # a token of a lone space has none
    for start, end, score in example.rationale or ():
        overlaps = has_width & (tokens.starts < end) & (start < tokens.ends)
        scores[overlaps] = scores[overlaps].clip(min=score)
    return scores


def _shuffled(
    scores: NDArray[np.float64], is_word: NDArray[np.bool_], rng: np.random.Generator
) -> NDArray[np.float64]:
    """Shuffle scores among words and among punctuation, so that γ weighs as much as before."""
    shuffled = scores.copy()
    for among in (is_word, ~is_word):
        shuffled[among] = rng.permutation(scores[among])
    return shuffled


def _binary_weights(example: Example, tokens: Tokens) -> NDArray[np.float64]:
    """Return γ: 1 for a token that has a letter, and 0 for punctuation and numbers."""
    passage = example.passage
    pieces = (passage[start:end] for start, end in zip(tokens.starts, tokens.ends, strict=True))
    return np.array([float(has_a_letter(piece)) for piece in pieces])
