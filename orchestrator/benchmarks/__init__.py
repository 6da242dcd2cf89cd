"""Every benchmark: those of the models, and those of whole sweeps, which need Ray and MLflow."""

from functools import partial

from orchestrator.benchmarks.sweeps import sweep_overhead, whole_sweep
from workloads.benchmarks import BENCHMARKS
from workloads.benchmarks.timing import Benchmark
from workloads.datasets.store import DataStore


def benchmarks(store: DataStore) -> dict[str, Benchmark]:
    return BENCHMARKS | {"sweep-overhead": sweep_overhead, "sweep": partial(whole_sweep, store)}
