"""Each file of cluster/ and mlflow/, by its tool's own schema or checker."""

import copy
import json
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml
from typer.main import get_command

from orchestrator.cli import app
from orchestrator.sweeps import load_sweep
from tests.support.services import ROOT, program

pytestmark = pytest.mark.cluster


def read(name):
    return yaml.safe_load((ROOT / name).read_text())


def declared(kind):
    return "nodes={},cpus={CPU},gpus={GPU}".format(kind["max_workers"], **kind["resources"])


def test_the_launchers_file_fits_rays_schema():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(read("cluster/aws.yaml"))
    validate_config(config)
    assert declared(config["available_node_types"]["gpu"]) in " ".join(
        config["docker"]["run_options"]
    )
    with pytest.raises(Exception, match="max_wrkers"):
        validate_config(config | {"max_wrkers": 1})


def test_the_rayjobs_pods_fit_the_schema_of_kubernetes():
    cluster = read("cluster/kubernetes.yaml")["spec"]["rayClusterSpec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, **group["template"]}
        kubernetes_validate.validate(pod, "1.35", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(pod | {"spec": {"containrs": []}}, "1.35", strict=True)


def test_rays_autoscaler_finds_gpu_workers_in_the_rayjob():
    import ray
    from ray.autoscaler._private.kuberay import autoscaling_config

    job = read("cluster/kubernetes.yaml")["spec"]
    cluster = {
        "metadata": {"name": "a", "namespace": "b"},
        "spec": copy.deepcopy(job["rayClusterSpec"]),
    }
    kinds = autoscaling_config._derive_autoscaling_config_from_ray_cr(cluster)[
        "available_node_types"
    ]
    assert kinds["headgroup"]["resources"]["CPU"] == 0
    assert (kinds["gpu"]["min_workers"], kinds["gpu"]["max_workers"]) == (0, 8)
    assert kinds["gpu"]["resources"].items() >= {"CPU": 4, "GPU": 1}.items()

    (head,) = job["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"]
    assert head["env"] == [
        {"name": "XSTANCE_AUTOSCALER", "value": declared(kinds["gpu"])},
        {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"},
    ]

    _, command, *arguments = job["entrypoint"].split()
    given = get_command(app).commands[command].make_context(command, arguments).params
    assert load_sweep(given["name"]).specs
    assert cluster["spec"]["rayVersion"] == ray.__version__
    assert f"ARG RAY={ray.__version__}" in (ROOT / "cluster/Dockerfile").read_text()


@pytest.mark.parametrize("folder", ["cluster", "mlflow"])
def test_the_dockerfiles_pass_their_linter(folder):
    linter = ROOT / ".services/node_modules/.bin/dockerfile-utils"
    result = subprocess.run([linter, "lint", ROOT / folder / "Dockerfile"], capture_output=True)
    assert (result.returncode, result.stdout) == (0, b"")


def test_the_scripts_pass_shellcheck():
    scripts = [*ROOT.glob("cluster/*.sh"), *ROOT.glob("mlflow/*.sh")]
    result = subprocess.run(["shellcheck", *scripts], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_compose_needs_secrets_and_opens_one_port_to_this_machine(tmp_path):
    folder = shutil.copytree(ROOT / "mlflow", tmp_path / "m", ignore=shutil.ignore_patterns(".env"))

    def run(*command):
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    check = program("docker-compose"), "config", "--format=json"
    assert "run ./make-secrets.sh" in run(*check).stderr
    assert [run("./make-secrets.sh").returncode for _ in range(2)] == [0, 1]
    assert (folder / ".env").stat().st_mode & 0o077 == 0
    services = json.loads(run(*check).stdout)["services"]
    ports = [
        (name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", ())
    ]
    assert ports == [("mlflow", "127.0.0.1")]
