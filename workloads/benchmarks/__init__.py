"""Benchmarks that need no Ray, MLflow or download: `python -m workloads.benchmarks NAME`."""

from workloads.benchmarks.analyses import analyses
from workloads.benchmarks.attributions import attributions
from workloads.benchmarks.encoder_step import encoder_step
from workloads.benchmarks.lstm_epoch import lstm_epoch
from workloads.benchmarks.priors import maw_prior, priors
from workloads.benchmarks.results import Benchmark

BENCHMARKS: dict[str, Benchmark] = {
    "encoder-step": encoder_step,
    "lstm-epoch": lstm_epoch,
    "analyses": analyses,
    "maw-prior": maw_prior,
    "priors": priors,
    "attributions": attributions,
}
