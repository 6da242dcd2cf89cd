"""Time the search for AOPC's limits against a plain beam on transformers' padded model."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import nlargest
from itertools import chain
from operator import itemgetter

import numpy as np
import torch

from workloads.analyses.naopc import Falls, beam_limits, words_of_tokens
from workloads.benchmarks.audit import MASK_ID, Audits
from workloads.benchmarks.baselines import pad
from workloads.benchmarks.timing import OURS, Comparison, Contender, Say, compare
from workloads.hardware.devices import best_device

SIZES = {"dim": 384, "n_layers": 6, "hidden_dim": 1536}  # as MiniLM-L6's
EXAMPLES = 4
WIDTH = 5
_AT_ONCE = 128

Order = tuple[int, ...]


def naopc(repeats: int | None, say: Say) -> list[Comparison]:
    searches = Searches(Audits(SIZES, device := best_device(), EXAMPLES), WIDTH)
    contenders: dict[str, Contender] = {
        OURS: searches.ours,
        "a beam that scores each candidate order, in padded batches": searches.plain,
    }
    task = f"MiniLM-L6's sizes: both limits of {EXAMPLES} SST-length examples, by a beam of {WIDTH}"
    return [compare(task, contenders, device, repeats, say)]


class Searches:
    """Each gives the upper and the lower limit of every example, whose words are single tokens."""

    def __init__(self, audits: Audits, width: int) -> None:
        self._audits, self._width = audits, width

    def ours(self) -> list[tuple[float, float]]:
        model, rows, limits = self._audits.context.model, self._audits.rows, []
        for row, text in enumerate(rows.examples.column("text")):
            words = words_of_tokens(text, rows.located(row), len(text))
            falls = Falls.of(model, rows.batch(np.array([row]), model.device), words)
            limits.append(beam_limits(falls, self._width))
        return limits

    def plain(self) -> list[tuple[float, float]]:
        return list(zip(self._limits(1), self._limits(-1), strict=True))

    def _limits(self, sign: int) -> list[float]:
        rows = self._audits.rows
        batch = rows.batch(np.arange(len(rows)), self._audits.context.model.device)
        ids, sizes = pad(batch, batch.token_ids), batch.text_lengths
        whole, classes = self._audits.logits(ids).softmax(1).max(1)

        def falls(candidates: Sequence[tuple[int, Order]]) -> list[float]:
            own = [row for row, _ in candidates]
            masked = ids[own, : max(sizes[row] for row in own) + 2].clone()
            for place, (_, order) in enumerate(candidates):
                masked[place, list(order)] = MASK_ID
            found = self._audits.logits(masked).softmax(1)[torch.arange(len(own)), classes[own]]
            return (whole[own] - found).tolist()

        beams: list[dict[Order, float]] = [{(): 0.0} for _ in sizes]
        for _ in range(max(sizes)):
            candidates = [
                (row, (*order, word))
                for row, beam in enumerate(beams)
                for order in beam
                for word in range(1, sizes[row] + 1)
                if word not in order
            ]
            pieces = (candidates[n : n + _AT_ONCE] for n in range(0, len(candidates), _AT_ONCE))
            sums: defaultdict[int, dict[Order, float]] = defaultdict(dict)
            for (row, order), fall in zip(candidates, chain(*map(falls, pieces)), strict=True):
                sums[row][order] = beams[row][order[:-1]] + sign * fall
            for row, extended in sums.items():
                beams[row] = dict(nlargest(self._width, extended.items(), key=itemgetter(1)))
        return [sign * max(beam.values()) / size for beam, size in zip(beams, sizes, strict=True)]
