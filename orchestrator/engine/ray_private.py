"""Every private or undocumented part of Ray that xstance relies on.

`test_ray_private.py` checks each of them, and `conventions.RAY_JOB_FOLDER`, against the installed
Ray. Importing this module does not import Ray.
"""

import json
import os
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Despite its name, this keeps Ray on loopback on Linux too, if it is set before the import."""

NO_CLOUD_LOOKUP_FILE = "ray_bootstrap_config.yaml"
"""Unless this file is in its home, Ray's head asks cloud metadata addresses where it runs."""

JOB_CONFIG_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"
JOB_STOP_SECONDS_VARIABLE = "RAY_JOB_STOP_WAIT_TIME_S"
JOB_SETUP_HOOK_VARIABLE = "__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR"
"""The public `worker_process_setup_hook` sets it too late for the process that starts a job."""

LOCAL_INIT_OPTIONS: dict[str, Any] = {
    "_system_config": {
        # Keep an analysis's idle worker, because importing torch takes seconds.
        "idle_worker_killing_time_threshold_ms": 600_000,
        # Workers that are started in advance lack our environment, and would never be used.
        "prestart_worker_first_driver": False,
        "enable_worker_prestart": False,
    }
}


def require_loopback() -> None:
    """Raise unless `LOOPBACK_ONLY` was set when Ray was imported."""
    from ray._private.ray_constants import ENABLE_RAY_CLUSTER

    if ENABLE_RAY_CLUSTER:
        raise RuntimeError("Ray was imported before xstance could confine it to loopback")


def is_on_a_node() -> bool:
    """Return whether a Ray node runs on this machine."""
    from ray._private.services import find_node_ids

    return bool(find_node_ids())


def job_environment() -> dict[str, Any] | None:
    """Return the runtime environment of the Ray job that this process runs in, if there is one."""
    if not (config := os.environ.get(JOB_CONFIG_VARIABLE)):
        return None
    return json.loads(config).get("runtime_env") or {}


def jobs_client(address: str, timeout_for: Callable[[str, str], Any]) -> tuple[Any, str]:
    """Return a Jobs API client, and the version of Ray that the cluster runs.

    Ray's client waits for ever. This one gives up after `timeout_for(method, endpoint)`.
    """
    from ray.job_submission import JobSubmissionClient

    class Client(JobSubmissionClient):
        def _do_request(self, method: str, endpoint: str, **options: Any) -> Any:
            timeout = timeout_for(method, endpoint)
            return super()._do_request(method, endpoint, timeout=timeout, **options)

    client = Client(address)
    return client, str(client._server_ray_version)


def replay_trial(scheduler: Any, number: int, results: Sequence[dict[str, float]]) -> list[str]:
    """Return ASHA's decision after each result. It needs no running Tune, only a trial's id."""
    trial = SimpleNamespace(trial_id=number)
    scheduler.on_trial_add(None, trial)
    return [scheduler.on_trial_result(None, trial, result) for result in results]


def forget_results(trial: Any) -> None:
    """Free an ended trial's statistics, which Tune would keep until the sweep ends."""
    for record in (trial.metric_analysis, trial.metric_n_steps, trial.config):
        record.clear()
    trial.run_metadata.last_result = {"done": True}
    trial.run_metadata.invalidate_cache()
