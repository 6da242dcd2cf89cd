"""Benchmarks of whole sweeps, which need Ray and MLflow."""

from orchestrator.benchmarks.sweep_overhead import sweep_overhead
from workloads import benchmarks

BENCHMARKS = benchmarks.BENCHMARKS | {"sweep-overhead": sweep_overhead}
