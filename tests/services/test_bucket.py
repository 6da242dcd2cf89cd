"""A workspace on a real S3 server."""

import json
import shutil
import time
from pathlib import Path

import pytest

from orchestrator import worker
from orchestrator.storage import LockLostError, lease
from orchestrator.sweeps import load_sweep
from orchestrator.workspace import Workspace, data
from tests.support.commands import free_port, write_sweep, xstance
from tests.support.lab import EPOCHS, Lab, figures
from tests.support.plans import make_plan, task_of
from tests.support.services import everything_stored, wait_for
from tests.support.storage_contract import StorageContract
from tests.support.tracking import logged
from workloads.datasets.named import sample
from workloads.datasets.store import DataStore

pytestmark = pytest.mark.services


@pytest.mark.s3
class TestInBucket(StorageContract):
    pass


@pytest.fixture
def short_leases(monkeypatch):
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 3)


def test_a_lease_is_kept_by_its_heartbeat_and_lapses_without(root, short_leases):
    with (root / "lock").lock() as confirm:
        time.sleep(5)
        confirm()
        assert (root / "lock").is_locked()
    (root / "lock/of-a-dead-node").write_bytes(b"held")
    with (root / "lock").lock():
        assert len((root / "lock").files()) == 1
    with (root / "lock").lock() as confirm:
        (root / "lock").remove_folder()  # as its next holder would
        with pytest.raises(LockLostError):
            confirm()


def test_a_renewal_that_arrives_after_a_new_holder_does_not_win_the_lease_back(
    root, short_leases, monkeypatch
):
    first, second, write = lease._Lease(root), lease._Lease(root), type(root).write_bytes

    def late(file, content):
        monkeypatch.setattr(type(root), "write_bytes", write)
        wait_for(second.claim, "the lease to lapse")
        write(file, content)

    assert first.claim()
    monkeypatch.setattr(type(root), "write_bytes", late)
    with pytest.raises(LockLostError):
        first.renew()
    assert list(root.files()) == [second.file.name]


@pytest.mark.parametrize("during", ["an epoch", "the upload"])
def test_a_worker_that_was_cut_off_leaves_its_successors_results_alone(
    root, tmp_path, encoder, monkeypatch, during
):
    workspace = Workspace(root)
    workspace.create()
    sweep = load_sweep(str(write_sweep(tmp_path / "s.yaml", encoder)))
    plan = make_plan(sweep, workspace, DataStore(tmp_path))
    data.store(workspace, plan.splits, plan.pretrained.values())
    task, seen = task_of(workspace, plan.run.trials[0]), []
    folder = task.trial.folder

    def kept():
        return folder.training.result(), folder.kept_model().entries()

    def cut_off(*_):
        if not seen:
            seen.append(None)
            (folder.location / ".lock").remove_folder()
            assert worker.train(task)
            seen.append(kept())

    if during == "the upload":
        monkeypatch.setattr("orchestrator.workspace.trials.flush_to_disk", cut_off)
    assert worker.train(task, cut_off if during == "an epoch" else lambda _: None)
    assert seen[1] == kept()


@pytest.mark.s3
def test_a_sweep_goes_into_the_bucket_and_another_machine_has_nothing_left_to_do(
    root, s3_server, tmp_path, mlflow_runs
):
    lab, options = Lab(tmp_path), ["--workspace", root.address, "--set=train.epochs=2"]
    first = lab.start(*options).finish()
    assert [trial["status"] for trial in first.trials] == ["finished"] * 2
    assert not lab.workspace.exists()
    assert s3_server[0]["AWS_SECRET_ACCESS_KEY"].encode() not in everything_stored(root)

    before, laptop = (
        everything_stored(root / "trials"),
        {"XDG_CACHE_HOME": str(tmp_path / "laptop")},
    )
    again = xstance(tmp_path, "sweep", "s.yaml", "--json", *options, **laptop)
    assert [trial["reused"] for trial in again.trials] == [True] * 2
    assert figures(again.trials) == figures(first.trials)
    assert (first.started_ray, again.started_ray) == (True, False)
    assert everything_stored(root / "trials") == before

    (view,) = (tmp_path / "laptop").glob("xstance/workspaces/*")
    client, runs = mlflow_runs(view, "s")
    for trial in first.trials:
        assert logged(client, runs[trial["key"]]) == pytest.approx(trial["metrics"])
    assert not (tmp_path / "refused.log").exists()


def test_a_sweep_on_files_in_the_bucket_and_every_command_after_it(
    root, s3_server, tmp_path, encoder, mlflow_runs
):
    inputs = {"model.encoder": (root / "mine/encoder").address}
    for file in encoder.iterdir():
        (root / f"mine/encoder/{file.name}").copy_from(file)
    for split in ("train", "dev", "test"):
        (root / f"mine/{split}.jsonl").copy_from(Path(sample.__file__).with_name(f"{split}.jsonl"))
        inputs[f"data.{split}"] = (root / f"mine/{split}.jsonl").address
    write_sweep(tmp_path / "s.yaml", "none", seeds=[0, 1], analyses=["faithfulness"])
    options = [f"--set={key}={value}" for key, value in inputs.items()]

    def run(*arguments, **more):
        return xstance(tmp_path, *arguments, XSTANCE_WORKSPACE=root.address, **more)

    first = run("sweep", "s.yaml", *options, "--json")
    assert [trial["status"] for trial in first.trials] == ["finished"] * 2
    assert first.trials[0]["path"] == f"{root}/trials/{first.trials[0]['key']}"
    assert not (tmp_path / "refused.log").exists()
    assert not any("mlflow.db" in name or "/checkpoint/" in name for name in root.files())
    assert s3_server[0]["AWS_SECRET_ACCESS_KEY"].encode() not in everything_stored(root)

    laptop = {"XDG_CACHE_HOME": str(tmp_path / "laptop")}
    assert figures(run("status", "--json", **laptop).trials) == figures(first.trials)
    grid = ["--set=train.epochs=[2, 1]", "--set=seeds=[0]"]
    shutil.copy(tmp_path / "s.yaml", tmp_path / "grid.yaml")
    run("sweep", "grid.yaml", *options, *grid)
    compared = json.loads(run("compare", "grid", "--json", **laptop).stdout)["comparisons"]
    assert {each["verdict"] for each in compared} == {"too few seeds"}
    run("report", "grid", **laptop)
    assert list(tmp_path.glob("reports/grid/heatmaps/*.pdf"))
    analysed = run("analyze", "s", "conicity", "--json", **laptop)
    assert all("conicity" in trial["metrics"] for trial in analysed.trials)
    (view,) = (tmp_path / "laptop").glob("xstance/workspaces/*")
    client, runs = mlflow_runs(view, "s")
    for each in runs.values():
        assert "scores/predictions.parquet" in {
            file.path for file in client.list_artifacts(each.info.run_id, "scores")
        }

    copy = shutil.copytree(root.local_copy(), tmp_path / "downloaded")
    more = xstance(tmp_path, "analyze", "s", "plausibility", "--workspace", copy, "--json")
    assert all(
        trial["metrics"].keys() > analysed.trials[0]["metrics"].keys() for trial in more.trials
    )

    assert json.loads(run("gc", "--weights=s", "--weights=grid", "--json").stdout)["freed"] > 0
    assert not any(name.startswith("trials") and "/model/" in name for name in root.files())
    again = run("sweep", "s.yaml", *options, "--json")
    assert figures(again.trials) == figures(analysed.trials)
    assert (first.started_ray, again.started_ray) == (True, False)


def test_two_commands_and_an_outage_cost_no_epoch(root, s3_server, tmp_path):
    lab, (_, server) = Lab(tmp_path), s3_server
    try:
        commands = [lab.start("--workspace", root.address) for _ in range(2)]
        wait_for(lambda: any("/checkpoint/" in name for name in root.files()), "a checkpoint")
        server.suspend()
        time.sleep(15)
        server.resume()
        first, second = (figures(command.finish().trials) for command in commands)
        assert first == second == figures(lab.start().finish().trials)  # the last is on a disk
    finally:
        lab.close()
    for key in first:
        assert (root / f"trials/{key}/log.txt").read_bytes().count(b"Z epoch ") == EPOCHS


def test_storage_that_cannot_be_used_is_refused(root, tmp_path):
    def refusal(**changes):
        arguments = "sweep", "lambda", "--workspace", root.address
        return xstance(tmp_path, *arguments, expected=2, **changes).stderr

    wrong_key = refusal(AWS_SECRET_ACCESS_KEY="not-the-secret")
    assert "refuses access; set AWS_ACCESS_KEY_ID" in wrong_key
    assert "not-the-secret" not in wrong_key
    closed = refusal(AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}")
    assert "does not answer; check AWS_ENDPOINT_URL" in closed
