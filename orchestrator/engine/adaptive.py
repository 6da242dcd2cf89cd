"""Tune's Optuna searcher and ASHA scheduler, as functions of the earlier draws alone.

Each decision is made by a new one that is told the past. So no state needs saving, and a search
that is resumed decides as it would have. A trial's own worker asks ASHA, because one that Tune
stopped would be left parked inside `tune.report`, holding its lock.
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

from orchestrator.sweeps.search import Range, Search
from orchestrator.worker.tasks import Rivals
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


def stopping_epoch(rivals: Rivals, curve: Sequence[float]) -> int | None:
    """The epoch after which ASHA gives up a trial with this curve so far, if it does."""
    if rivals.grace_epochs >= rivals.epochs:
        return None
    scheduler: Any = ASHAScheduler(
        "epoch", "score", "max", rivals.epochs, rivals.grace_epochs, rivals.reduction
    )
    stops = []
    for number, scores in enumerate([*rivals.curves, curve]):
        trial = SimpleNamespace(trial_id=number)
        scheduler.on_trial_add(None, trial)
        stops = [
            epoch
            for epoch, score in enumerate(scores[: rivals.epochs - 1], start=1)
            if scheduler.on_trial_result(None, trial, {"epoch": epoch, "score": score})
            == scheduler.STOP
        ]
    return min(stops, default=None)


def _distribution(span: Range) -> BaseDistribution:
    if span.choices is not None:
        return CategoricalDistribution(span.choices)
    if span.whole:
        return IntDistribution(int(span.low), int(span.high), span.log, int(span.step or 1))
    return FloatDistribution(span.low, span.high, span.log, span.step)
