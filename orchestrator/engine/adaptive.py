"""Tune's Optuna searcher and ASHA scheduler, as functions of the earlier draws alone.

Each decision is made by a new one that is told the past. So no state needs saving, and a search
that is resumed decides as it would have.
"""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from orchestrator.space.search import Range, Search
from orchestrator.workspace.records import Draw

_RANDOM_UNTIL = 5  # results are in


def suggest(search: Search, number: int, past: Sequence[Draw]) -> dict[str, Any]:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    seed = int(np.random.default_rng([search.settings.seed, number]).integers(2**32))
    searcher = OptunaSearch(
        {key: _distribution(each) for key, each in search.ranges.items()},
        metric="score",
        mode="max",
        sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_UNTIL),
    )
    for draw in past:
        curve = list(draw.curve)
        searcher.add_evaluated_point(
            draw.point, curve[-1], pruned=draw.stopped, intermediate_values=curve
        )
    point = searcher.suggest(str(number)) or {}
    return {key: each.rounded(point[key]) for key, each in search.ranges.items()}


def stopping_epoch(
    search: Search, epochs: int, curve: Sequence[float], past: Sequence[Draw]
) -> int | None:
    """The epoch after which ASHA gives up a trial with this curve so far, if it does."""
    settings = search.settings
    if settings.grace_epochs >= epochs:
        return None
    scheduler: Any = ASHAScheduler(
        "epoch", "score", "max", epochs, settings.grace_epochs, settings.reduction
    )

    def stops(name: int, scores: Sequence[float]) -> list[int]:
        trial = SimpleNamespace(trial_id=name)
        scheduler.on_trial_add(None, trial)
        results = ({"epoch": n, "score": s} for n, s in enumerate(scores[: epochs - 1], start=1))
        return [
            int(result["epoch"])
            for result in results
            if scheduler.on_trial_result(None, trial, result) == scheduler.STOP
        ]

    for number, draw in enumerate(past):
        stops(number, draw.curve)
    return min(stops(len(past), curve), default=None)


def _distribution(span: Range) -> BaseDistribution:
    if span.choices is not None:
        return CategoricalDistribution(span.choices)
    if span.whole:
        return IntDistribution(int(span.low), int(span.high), span.log, int(span.step or 1))
    return FloatDistribution(span.low, span.high, span.log, span.step)
