"""Benchmarks that need no Ray, MLflow or download: `python -m workloads.benchmarks NAME`."""

from collections.abc import Callable

from workloads.benchmarks.analyses import analyses
from workloads.benchmarks.encoder_step import encoder_step
from workloads.benchmarks.lstm_epoch import lstm_epoch
from workloads.benchmarks.priors import maw_prior, priors
from workloads.benchmarks.timing import Comparison, Say

BENCHMARKS: dict[str, Callable[[int | None, Say], Comparison]] = {
    "encoder-step": encoder_step,
    "maw-prior": maw_prior,
    "priors": priors,
    "lstm-epoch": lstm_epoch,
    "analyses": analyses,
}
