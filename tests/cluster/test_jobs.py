"""Every way of sending a sweep to one cluster, and everything that it refuses."""

import json
import sys

import pytest
import yaml

from orchestrator.storage import locate
from tests.support import network, services
from tests.support.commands import Command
from tests.support.lab import SWEEP

pytestmark = pytest.mark.cluster

SHORT = "--set=train.epochs=2"


@pytest.fixture(scope="module")
def cluster(s3, tmp_path_factory):
    cluster = network.Cluster(tmp_path_factory.mktemp("cluster"), s3, installed=True)
    with cluster.machines:
        cluster.start_head()
        cluster.start_worker(cpus=2, gpus=1)
        sweep = SWEEP | {"resources": {"checkpoint_seconds": 1}, "analyses": ["conicity"]}
        (cluster.head.home / "s.yaml").write_text(yaml.safe_dump(sweep))
        yield cluster


@pytest.fixture
def workspace(request):
    return locate(f"s3://{services.BUCKET}/{request.node.originalname}")


@pytest.fixture
def laptop(cluster, workspace, tmp_path):
    (tmp_path / "s.yaml").write_text((cluster.head.home / "s.yaml").read_text())

    def run(*arguments, expected=0, **changes):
        variables = {
            "RAY_ADDRESS": cluster.dashboard,
            "RAY_AUTH_TOKEN": cluster.token,
            "XSTANCE_WORKSPACE": workspace.address,
            "PYTHONPATH": "",
        }
        alone = "unshare", "--pid", "--fork", "--mount-proc"  # or Ray sees the nodes' processes
        return Command(tmp_path, list(arguments), variables | changes, alone).finish(expected)

    return run


def test_a_job_is_detached_shown_stopped_and_taken_up_again(laptop, workspace):
    endless = "submit", "s.yaml", "--set=train.epochs=10000", "--json"
    job = json.loads(laptop(*endless, "--detach").stdout)["id"]
    services.wait_for(lambda: any("/checkpoint/" in name for name in workspace.files()), "a trial")
    assert (
        json.loads(laptop("jobs", "status", job, "--json").stdout)["jobs"][0]["status"] == "running"
    )
    assert "2 trials at a time, each with 0.5 GPU" in laptop("jobs", "logs").stdout
    assert f"{job} has stopped" in laptop("jobs", "stop", job).stdout
    assert "Interrupted" in laptop("jobs", "logs", job, "--follow", expected=143).stdout
    assert {trial["status"] for trial in laptop("status", "--json").trials} == {"planned"}
    assert "unknown job" in laptop("jobs", "stop", "other", expected=2).stderr


def test_the_exit_status_is_the_sweeps(laptop):
    diverging = laptop("submit", "s.yaml", SHORT, "--set=train.learning_rate=1e30", expected=1)
    assert "2 failed" in diverging.stdout
    greedy = laptop("submit", "s.yaml", "--set=resources.cpus=3", "--json", expected=2)
    assert "no node with a GPU has more than 2; set it lower" in greedy.stderr
    assert json.loads(greedy.stdout)["exit_status"] == 2


def test_rays_own_submission_and_a_later_analysis_on_the_one_gpu(cluster, laptop, workspace):
    job = [services.BIN / "ray", "job", "submit", "--address", cluster.dashboard]
    sweep = ["--", "xstance", "sweep", "s.yaml", SHORT]
    (cluster.head.home / "job").mkdir()
    (cluster.head.home / "job/s.yaml").write_text((cluster.head.home / "s.yaml").read_text())
    fleeting = cluster.head.run(*job, "--working-dir=job", *sweep)
    assert "which Ray deletes" in fleeting.stdout
    done = cluster.head.run(*job, "--working-dir=job", *sweep, "--workspace", workspace)
    assert done.returncode == 0, done.stdout
    analyse = "xstance", "analyze", "s", "erasure", "--address=auto", f"--workspace={workspace}"
    done = cluster.head.run(*analyse)
    assert done.returncode == 0, done.stderr
    for trial in laptop("status", "--json").trials:
        assert trial["analyses"] == dict.fromkeys(["scores", "conicity", "erasure"], "finished")
    results = [
        (workspace / name).read_json() for name in workspace.files() if "result.json" in name
    ]
    assert {result["provenance"]["device.visible_gpus"] for result in results} == {"0"}


def test_a_wrong_token_is_refused(cluster, laptop, workspace):
    assert "RAY_AUTH_TOKEN" in laptop("submit", "s.yaml", expected=2, RAY_AUTH_TOKEN="wrong").stderr
    sweep = "xstance", "sweep", "s.yaml", f"--address={cluster.head.address}:6379"
    refused = cluster.head.run(*sweep, RAY_AUTH_TOKEN="wrong")
    assert (refused.returncode, "refuses this token" in refused.stderr) == (2, True), refused.stderr


def test_the_wrong_kind_of_address_is_refused(cluster, laptop):
    head = cluster.head.address
    assert (
        "such as Ray's dashboard"
        in laptop("sweep", "s.yaml", f"--address={head}:8265", expected=2).stderr
    )
    assert (
        "no Ray Jobs API"
        in laptop("submit", "s.yaml", f"--address=http://{head}:6379", expected=2).stderr
    )
    assert (
        "not one of its nodes"
        in laptop("sweep", "s.yaml", f"--address={head}:6379", expected=2).stderr
    )


def test_another_version_of_ray_is_refused(cluster):
    (cluster.head.home / "old").mkdir()
    (cluster.head.home / "old/older.py").write_text(
        "import ray, orchestrator.cli\nray.__version__ = '2.60.0'\norchestrator.cli.main()"
    )
    refused = cluster.head.run(sys.executable, "old/older.py", "sweep", "s.yaml", "--address=auto")
    assert refused.returncode == 2
    assert "and this is Ray 2.60.0 and Python 3." in refused.stderr


def test_a_node_that_cannot_see_the_storage_is_named(cluster, laptop):
    unshared = laptop("submit", "s.yaml", "--workspace=/mnt/runs", expected=2)
    assert "cannot see the workspace /mnt/runs; mount it there" in unshared.stdout
    keyless = cluster.start_worker(gpus=1, AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
    refused = laptop("submit", "s.yaml", expected=2).stdout
    assert f"the node {keyless.name} cannot use the workspace" in refused
    assert "set AWS_ACCESS_KEY_ID" in refused
    keyless.process.kill()


def test_a_users_plugins_reach_nodes_that_share_no_folder(laptop, tmp_path):
    laptop("init", "study")
    idea = tmp_path / "study/idea.py"
    idea.write_text(
        idea.read_text().replace("** power", "** power * SCALE") + "from mine import SCALE\n"
    )
    (tmp_path / "study/mine.py").write_text("SCALE = 1\n")
    small = "--set=seeds=0", "--set=faithfulness.examples=10", "--set=resources.gpus=0"
    laptop("submit", "study/study.yaml", *small)
    plain, sharpened = laptop("status", "--json").trials
    assert sharpened["metrics"]["focus"] > plain["metrics"]["focus"]
    assert "auc_tp.norm" in sharpened["metrics"]
    asked = "--text=Zoos help", "--topic=zoos", "--method=norm", "--json"
    assert json.loads(laptop("explain", plain["key"], *asked).stdout)["method"] == "norm"
