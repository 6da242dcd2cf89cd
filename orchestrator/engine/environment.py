"""The environment variables that configure Ray, and the libraries in its workers."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from orchestrator.engine.ray_private import job_environment
from orchestrator.provenance import COMMIT_VARIABLE, commit

DRIVER = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's handler would exit with 0
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # sweeps resume from the workspace, not from Tune's state
}
_WORKERS = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "THP_MEM_ALLOC_ENABLE": "1",  # huge pages: each step allocates the embeddings' gradient anew
    # Every packed batch has a new shape, and kernels cached for old ones fragment the heap.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
    "LRU_CACHE_CAPACITY": "64",
}


def init_options(variables: Mapping[str, str], **runtime_env: Any) -> dict[str, Any]:
    """Return options for `ray.init`, less any that the enclosing job sets: Ray refuses repeats."""
    of_job = job_environment() or {}
    ours = {**_WORKERS, COMMIT_VARIABLE: commit(), **variables}
    runtime_env = {name: value for name, value in runtime_env.items() if name not in of_job}
    runtime_env["env_vars"] = {k: v for k, v in ours.items() if k not in of_job.get("env_vars", {})}
    return {"log_to_driver": False, "logging_level": logging.WARNING, "runtime_env": runtime_env}


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set the variables until the block ends. Changes to other variables are kept."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
