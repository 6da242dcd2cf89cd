"""Ask Tune's Optuna searcher for a search's next point, and its ASHA scheduler when to stop.

Each decision replays the earlier draws to a new searcher or scheduler, so there is no state to save
and a resumed search decides as it would have. A trial's own worker asks ASHA, because a trial that
Tune stopped would stay blocked inside `tune.report`, holding its lock.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
from optuna import distributions
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from orchestrator.engine.ray_private import replay_trial
from orchestrator.sweeps.search import Range, Search
from orchestrator.worker.tasks import StoppingRule
from orchestrator.workspace.records import Draw

_RANDOM_DRAWS = 5  # Optuna draws at random until it has this many results


def suggest(search: Search, number: int, past: Sequence[Draw]) -> dict[str, Any]:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    seed = int(np.random.default_rng([search.settings.seed, number]).integers(2**32))
    searcher = OptunaSearch(
        {key: _distribution(each) for key, each in search.ranges.items()},
        metric="score",
        mode="max",
        sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_DRAWS),
    )
    for draw in past:
        curve = list(draw.curve)
        searcher.add_evaluated_point(
            draw.point, curve[-1], pruned=draw.stopped, intermediate_values=curve
        )
    point = searcher.suggest(str(number)) or {}
    return {key: each.rounded(point[key]) for key, each in search.ranges.items()}


def stopping_epoch(rule: StoppingRule, curve: Sequence[float]) -> int | None:
    """Return the epoch after which ASHA stops a trial with this curve, or None if it goes on."""
    if rule.grace_epochs >= rule.epochs:
        return None
    scheduler = ASHAScheduler(
        "epoch", "score", "max", rule.epochs, rule.grace_epochs, rule.reduction
    )
    for number, scores in enumerate([*rule.curves, curve]):  # the last decisions are this trial's
        epochs = enumerate(scores[: rule.epochs - 1], start=1)
        decisions = replay_trial(scheduler, number, [{"epoch": n, "score": s} for n, s in epochs])
    return decisions.index(scheduler.STOP) + 1 if scheduler.STOP in decisions else None


def _distribution(span: Range) -> distributions.BaseDistribution:
    if span.choices is not None:
        return distributions.CategoricalDistribution(span.choices)
    if span.whole:
        low, high, step = int(span.low), int(span.high), int(span.step or 1)
        return distributions.IntDistribution(low, high, span.log, step)
    return distributions.FloatDistribution(span.low, span.high, span.log, span.step)
