"""What a job is sent, and what is refused before any cluster is needed."""

import json
import shlex
import shutil
import socket
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from orchestrator.engine import submission
from orchestrator.engine.joining import check_before_planning
from orchestrator.storage import locate
from orchestrator.sweeps import load_sweep
from orchestrator.workspace import Workspace
from orchestrator.workspace.origins import SUBMITTED_FILE_VARIABLE
from search_spaces import shipped_sweeps
from tests.support.commands import free_port, xstance
from tests.support.plans import make_plan
from workloads.datasets.named import sample
from workloads.datasets.store import DataStore
from workloads.errors import InputError

SHARED = locate("/shared/runs")


def pack(folder, argument, profile=None, *overrides):
    """Return the package, and the arguments of `load_sweep` as the job has them."""
    folder.mkdir()
    package = submission.JobPackage(folder, load_sweep(argument, profile, overrides), SHARED)
    name, *options = shlex.split(package.pack(argument, []).partition(" sweep ")[2])
    sets = [each.removeprefix("--set=") for each in options if each.startswith("--set=")]
    return package, (name, profile, sets)


@pytest.fixture
def project(tmp_path, encoder, monkeypatch):
    folder = tmp_path / "my 'project' $HOME"
    shutil.copytree(encoder, folder / "encoder")
    for split in ("train", "dev", "test"):
        shutil.copy(Path(sample.__file__).with_name(f"{split}.jsonl"), folder)
    shutil.copy(folder / "test.jsonl", folder / "other $(dev).jsonl")
    for private in (".env", "encoder/token", "unused.jsonl"):
        (folder / private).write_text("hunter2")
    sweep = {
        "defaults": {
            "data": {"train": "train.jsonl", "test": "test.jsonl", "keep_leaked": True},
            "model": {"encoder": "encoder"},
        },
        "grid": {"prior.lambda": [0, 64]},
        "exclude": [{"data": {"dev": "dev.jsonl"}, "prior.lambda": 64}],
        "profiles": {"unused": {"data.train": "unused.jsonl"}, "p": {"train.epochs": 1}},
    }
    (folder / "s.yml").write_text(f"# hunter2\n{yaml.safe_dump(sweep)}")
    monkeypatch.chdir(folder)
    return folder


def test_the_files_of_cases_and_extra_tests_go_too(project, tmp_path, monkeypatch):
    cases = [{"if": {"data.dev": "dev.jsonl"}, "then": {"model": {"encoder": "encoder"}}}]
    data = {"train": "train.jsonl", "dev": "dev.jsonl", "test": "test.jsonl"}
    tests = {"a": "other $(dev).jsonl", "b": {"file": "test.jsonl"}, "c": "sample"}
    Path("t.yml").write_text(
        yaml.safe_dump({"defaults": {"data": data}, "cases": cases, "extra_tests": tests})
    )

    def analyses(*arguments):
        plan = make_plan(load_sweep(*arguments), Workspace(SHARED), DataStore(tmp_path))
        return plan.run.trials[0].analyses

    expected = analyses("t.yml", None, ["extra_tests.d=test.jsonl"])
    package, arguments = pack(tmp_path / "package", "t.yml", None, "extra_tests.d=test.jsonl")
    monkeypatch.chdir(package.runtime_env()["working_dir"])
    shutil.rmtree(project)
    assert analyses(*arguments) == expected
    assert len(expected) == 5


DEVS = "data.dev=[dev.jsonl, other $(dev).jsonl]"


def test_the_job_plans_the_same_trials_from_its_package_alone(project, tmp_path, monkeypatch):
    def keys(*arguments):
        plan = make_plan(load_sweep(*arguments), Workspace(SHARED), DataStore(tmp_path))
        return [(trial.key, trial.name) for trial in plan.run.trials]

    expected = keys("s.yml", "p", [DEVS])
    package, arguments = pack(tmp_path / "package", "s.yml", "p", DEVS)
    job = package.runtime_env()
    monkeypatch.chdir(job["working_dir"])
    monkeypatch.setenv(SUBMITTED_FILE_VARIABLE, job["env_vars"][SUBMITTED_FILE_VARIABLE])
    shutil.rmtree(project)
    assert keys(*arguments) == expected
    assert load_sweep(*arguments).origin.path == str(project / "s.yml")
    assert len(expected) == 3
    assert not [
        f for f in package.folder.rglob("*") if f.is_file() and b"hunter2" in f.read_bytes()
    ]


@pytest.mark.parametrize("name", shipped_sweeps())
def test_a_shipped_sweep_arrives_as_it_is(name, tmp_path, monkeypatch):
    for profile in (None, *load_sweep(name).profiles):
        package, arguments = pack(tmp_path / str(profile), name, profile)
        monkeypatch.chdir(package.folder / "job")
        assert replace(load_sweep(*arguments), profiles=()) == replace(package.sweep, profiles=())


def test_the_code_runs_from_its_package(tmp_path):
    package, _ = pack(tmp_path / "package", "lambda")
    code = Path(package.runtime_env()["py_modules"][0]).parent
    script = "import workloads.datasets.named.sample as s, orchestrator.sweeps as o; print(s, o)"
    shown = subprocess.check_output([sys.executable, "-c", script], cwd=code, text=True)
    assert shown.count(str(code)) == 2
    assert len(list(code.glob("workloads/datasets/named/sample/*.jsonl"))) == 3


def test_files_that_cannot_go_with_the_job(project, tmp_path):
    with pytest.raises(InputError, match=r"data\.dev: .*absent\.jsonl is not a file"):
        pack(tmp_path / "a", "s.yml", None, "data.dev=absent.jsonl")
    (project / "val.jsonl").write_text('{"annotation_id": "a", "evidences": []}')
    with pytest.raises(InputError, match=r"val\.jsonl needs the documents beside it"):
        pack(tmp_path / "d", "s.yml", None, "data.dev=val.jsonl")
    package, (*_, sets) = pack(tmp_path / "b", "s.yml", None, "data.dev=/on/the/cluster.jsonl")
    assert sets == ['data.dev="/on/the/cluster.jsonl"']
    assert "the head must have it" in package.notes[-1]
    with (project / "large.jsonl").open("wb") as file:
        file.truncate(submission.MOST_BYTES)
    package, (*_, sets) = pack(tmp_path / "c", "s.yml", None, "data.dev=large.jsonl")
    assert json.loads(sets[0].partition("=")[2]) == str(project / "large.jsonl")
    assert "too large to go with the job" in package.notes[-1]


def test_a_workspace_that_would_not_last_and_a_password_are_refused():
    for fleeting in ("runs", "./runs", "~/runs"):
        with pytest.raises(InputError, match="s3:// address, or the absolute path"):
            submission.lasting_workspace(fleeting)
    with pytest.raises(InputError, match="holds credentials") as caught:
        submission.refuse_credentials("postgresql://me:hunter2@db/mlflow")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "address", ["ray://head:10001", "http://me:hunter2@head:8265", "head", "a:b"]
)
def test_what_is_no_heads_address_is_refused(address):
    with pytest.raises(InputError, match="is not the address of a Ray head") as caught:
        check_before_planning(address, SHARED)
    assert "hunter2" not in str(caught.value)


def test_a_head_that_is_closed_or_silent_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for port in (free_port(), silent.getsockname()[1]):
            with pytest.raises(InputError, match="cannot reach a Ray head"):
                check_before_planning(f"127.0.0.1:{port}", SHARED)


def test_a_cluster_with_an_old_ray_or_none_is_refused(tmp_path):
    class OldDashboard(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"version": "4", "ray_version": "2.9.3"}')

    def refusal(port):
        options = f"--address=http://127.0.0.1:{port}", "--workspace=/shared/runs"
        return xstance(tmp_path, "submit", "lambda", *options, expected=2).stderr

    with HTTPServer(("127.0.0.1", 0), OldDashboard) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert "runs Ray 2.9.3; install ray>=2.61" in refusal(server.server_port)
        server.shutdown()
    assert "no Ray Jobs API answers" in refusal(server.server_port)
    assert not (tmp_path / "refused.log").exists()


@pytest.mark.parametrize(
    ("before", "message"),
    [("sys.version_info = (3, 9)", "with Python 3.11 or newer"), ("", "lacks huggingface_hub, ")],
)
def test_a_job_says_what_its_python_lacks(before, message):
    script = f"import runpy, sys; {before or 'pass'}; runpy.run_module('orchestrator')"
    root = Path(__file__).parents[3]
    job = subprocess.run(
        [sys.executable, "-S", "-c", script], cwd=root, capture_output=True, text=True
    )
    assert (job.returncode, message in job.stderr) == (2, True), job.stderr
