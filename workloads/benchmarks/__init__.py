"""Benchmarks that need no Ray, MLflow or download: `python -m workloads.benchmarks NAME`."""

from workloads.benchmarks.analyses import analyses
from workloads.benchmarks.attributions import attributions
from workloads.benchmarks.audit import audit
from workloads.benchmarks.encoder_step import encoder_step, maw_prior, plugin_penalty, priors
from workloads.benchmarks.lora_step import lora_step
from workloads.benchmarks.lstm_epoch import lstm_epoch
from workloads.benchmarks.naopc import naopc
from workloads.benchmarks.timing import Benchmark
from workloads.benchmarks.trials import shared_gpu, trial

BENCHMARKS: dict[str, Benchmark] = {
    "encoder-step": encoder_step,
    "lstm-epoch": lstm_epoch,
    "trial": trial,
    "shared-gpu": shared_gpu,
    "analyses": analyses,
    "maw-prior": maw_prior,
    "priors": priors,
    "plugin-penalty": plugin_penalty,
    "attributions": attributions,
    "lora-step": lora_step,
    "audit": audit,
    "naopc": naopc,
}
