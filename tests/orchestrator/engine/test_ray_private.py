"""Each private part of Ray that xstance uses is still there. No test here starts a Ray.

This process may already have imported Ray, so what Ray reads at import is tested in a new one.
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec
from pathlib import Path

import pytest

from orchestrator.conventions import RAY_JOB_FOLDER
from orchestrator.engine import ray_private


def python(script, *arguments, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    return subprocess.run(
        [sys.executable, "-c", script, *arguments],
        env=inherited | variables,
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
    )


def test_ray_is_confined_to_loopback_only_if_the_variable_is_set_before_its_import():
    script = "from orchestrator.engine import ray_private; ray_private.require_loopback()"
    assert python(script, **ray_private.LOOPBACK_ONLY).returncode == 0
    assert "confine it to loopback" in python(script).stderr


def test_ray_knows_each_system_setting():
    script = "import ray, sys; ray._raylet.Config.initialize(sys.argv[1])"
    ((option, settings),) = ray_private.LOCAL_INIT_OPTIONS.items()
    assert f'kwargs.pop("{option}"' in ray_source("_private/worker.py")
    assert python(script, json.dumps(settings)).returncode == 0
    assert "no_such_setting" in python(script, '{"no_such_setting": 1}').stderr


def ray_source(file):
    return Path(find_spec("ray").origin).parent.joinpath(file).read_text()


@pytest.mark.parametrize(
    ("name", "file"),
    [
        (
            f"~/{ray_private.NO_CLOUD_LOOKUP_FILE}",
            "dashboard/modules/usage_stats/usage_stats_head.py",
        ),
        (ray_private.JOB_STOP_SECONDS_VARIABLE, "dashboard/modules/job/job_supervisor.py"),
    ],
)
def test_ray_still_reads_the_name_where_it_has_no_constant_for_it(name, file):
    assert f'"{name}"' in ray_source(file)


def test_the_names_in_a_jobs_environment_are_rays(monkeypatch):
    from ray._private import ray_constants
    from ray._private.runtime_env.constants import RAY_JOB_CONFIG_JSON_ENV_VAR
    from ray.job_config import JobConfig

    assert ray_private.JOB_SETUP_HOOK_VARIABLE == ray_constants.WORKER_PROCESS_SETUP_HOOK_ENV_VAR
    assert RAY_JOB_FOLDER == ray_constants.DEFAULT_RUNTIME_ENV_DIR_NAME
    assert ray_private.job_environment() is None
    config = {"runtime_env": {"env_vars": {"A": "1"}}}
    monkeypatch.setenv(RAY_JOB_CONFIG_JSON_ENV_VAR, json.dumps(config))
    assert ray_private.job_environment() == JobConfig.from_json(config).runtime_env != {}


def test_a_node_on_this_machine_is_found():
    """Ray finds one by its command line, so this process only has to look like one."""
    node = ["raylet", "-c", "print(flush=True); input()", "--node_id=abc"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(node, executable=sys.executable, **pipes) as process:
        process.stdout.readline()
        assert ray_private.is_on_a_node()
        process.stdin.write(b"\n")


def test_the_jobs_client_gives_the_version_and_times_out():
    released = threading.Event()

    class Dashboard(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path != "/api/version":
                released.wait(30)
                return
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"version": "4", "ray_version": "2.61.7"}')

    script = """
import sys
from orchestrator.engine.ray_private import jobs_client
client, version = jobs_client(sys.argv[1], lambda _, path: 30 if "version" in path else 0.1)
print(version)
client.list_jobs()
"""
    with HTTPServer(("127.0.0.1", 0), Dashboard) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        client = python(script, f"http://127.0.0.1:{server.server_port}", RAY_AUTH_MODE="disabled")
        released.set()
        server.shutdown()
    assert client.stdout == "2.61.7\n"
    assert "ReadTimeout" in client.stderr


def test_asha_judges_trials_without_a_running_tune():
    from ray.tune.schedulers import ASHAScheduler

    asha = ASHAScheduler("epoch", "score", "max", max_t=9, grace_period=1)
    assert ray_private.replay_trial(asha, 0, [{"epoch": 1, "score": 0.9}]) == [asha.CONTINUE]
    assert ray_private.replay_trial(asha, 1, [{"epoch": 1, "score": 0.1}]) == [asha.STOP]


def test_an_ended_trials_results_are_freed():
    from ray.tune.experiment import Trial

    trial = Trial("name", config={"task": "a long text"}, stub=True)
    trial.update_last_result({"a_metric": 1.0, "training_iteration": 1})
    assert "a_metric" in trial.run_metadata.get_json_state()
    ray_private.forget_results(trial)
    assert "a_metric" not in trial.run_metadata.get_json_state()
    assert not trial.config
