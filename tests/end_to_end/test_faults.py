"""Inject each fault into a real sweep. `make test-faults` runs these tests ten times."""

import os
import resource
import signal
import socket
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.lab import EPOCHS, Lab, cut_short, figures


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("undisturbed"))
    return figures(lab.start().finish().trials), lab.histories()


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()


@pytest.fixture
def keeps_its_promises(lab, undisturbed, mlflow_runs):
    def check(last, redone=1):
        expected, histories = undisturbed
        client, runs = mlflow_runs(lab.workspace, "s")
        assert runs.keys() == expected.keys() == figures(last.trials).keys()
        for key, metrics in figures(last.trials).items():
            assert metrics.items() >= expected[key].items()
            assert lab.epochs_trained(key) <= EPOCHS + redone
            assert runs[key].info.status == "FINISHED"
            assert runs[key].data.metrics["test.macro_f1"] == metrics["test.macro_f1"]
            for name in ("train.loss", "dev.macro_f1"):
                curve = client.get_metric_history(runs[key].info.run_id, f"epoch.{name}")
                wanted = [(epoch["number"], epoch["metrics"][name]) for epoch in histories[key]]
                assert sorted((point.step, point.value) for point in curve) == wanted
        (parent,) = {run.data.tags["mlflow.parentRunId"] for run in runs.values()}
        everything = client.search_runs([client.get_run(parent).info.experiment_id])
        assert [run.info.status for run in everything] == ["FINISHED"] * 4, "with mean and summary"
        assert client.get_run(parent).data.metrics["n"] == 2
        assert any(command.started_ray for command in lab.commands)
        for command in lab.commands:
            assert command.survivors() == []
            assert "Traceback" not in command.stderr
        assert not list(lab.workspace.glob("trials/*/checkpoint"))
        assert not (lab.folder / "refused.log").exists()

    return check


def statuses(mlflow_runs, lab):
    client, _ = mlflow_runs(lab.workspace, "s")
    runs = client.search_runs([client.get_experiment_by_name("s").experiment_id])
    return {run.info.status for run in runs}


def test_the_driver_is_killed_and_then_the_workers_of_the_next_command(
    lab, keeps_its_promises, mlflow_runs
):
    """Both faults share one sweep, to be quick enough for `make test`. Each may cost an epoch."""

    def epochs():
        return sum(map(len, lab.histories().values()))

    first = lab.midway()
    running = first.survivors(seconds=0)
    first.process.kill()
    for name in ("raylet", "gcs_server", "ray::"):
        assert any(name in title for title in running), f"{name} could be left running unseen"
    assert first.finish(-9).survivors() == []
    assert statuses(mlflow_runs, lab) == {"KILLED"}

    before, second = epochs(), lab.start()
    for worker in second.watch_until(lambda: epochs() >= before + 3 and second.workers("train")):
        worker.kill()
    assert epochs() < 2 * EPOCHS, "the workers were killed too late to matter"
    keeps_its_promises(second.finish(), redone=2)


@pytest.mark.slow
def test_killed_workers_are_replaced(lab, keeps_its_promises):
    command = lab.midway(
        "--set", "analyses=[extracted-rationales]", "--set", "extracted-rationales.epochs=20"
    )
    for title in ("train", "analyse"):
        command.watch_until(lambda title=title: command.workers(title))[0].kill()
    keeps_its_promises(command.finish())
    assert {trial["analyses"]["extracted-rationales"] for trial in command.trials} == {"finished"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number", "status"),
    [
        (os.kill, signal.SIGKILL, -9),
        (os.killpg, signal.SIGINT, 130),
        (os.kill, signal.SIGTERM, 143),
    ],
    ids=["kill -9", "Ctrl-C", "SIGTERM"],
)
def test_the_driver_is_ended(lab, keeps_its_promises, mlflow_runs, send, number, status):
    command = lab.midway()
    send(command.process.pid, number)
    assert command.finish(status).survivors() == []
    assert statuses(mlflow_runs, lab) == {"KILLED"}
    keeps_its_promises(lab.start().finish())


@pytest.mark.slow
def test_epochs_since_the_last_checkpoint_are_trained_again_alike(lab, keeps_its_promises):
    command = lab.midway("--set", "resources.checkpoint_seconds=600")
    command.process.terminate()
    command.finish(143)
    again = lab.start().finish()
    assert "from a checkpoint" not in again.stderr
    keeps_its_promises(again, redone=EPOCHS)


@pytest.mark.slow
def test_a_checkpoint_and_a_result_are_cut_short(lab, keeps_its_promises):
    command = lab.midway("--set", "resources.parallel=1")
    command.watch_until(lambda: sum(map(len, lab.histories().values())) >= EPOCHS + 3)
    for process in [command.process, *command.process.children(recursive=True)]:
        process.kill()  # as when the power fails: nothing gets to tidy up
    assert command.finish(-9).survivors() == []
    cut_short(max(lab.workspace.glob("trials/*/checkpoint/[0-9]*")))
    for pattern in ("result.json", "analyses/scores-*/predictions.parquet"):
        (path,) = lab.workspace.glob(f"trials/*/{pattern}")
        cut_short(path)
    keeps_its_promises(lab.start().finish())


@pytest.mark.slow
def test_mlflow_never_answers(lab, keeps_its_promises):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        command = lab.start("--tracking-uri", f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert "MLflow could not be updated" in command.finish().stderr
    keeps_its_promises(lab.start().finish(), redone=0)


@pytest.mark.slow
def test_mlflows_database_is_deleted(lab, keeps_its_promises):
    command = lab.midway()
    command.watch_until((lab.workspace / "mlflow.db").exists)
    (lab.workspace / "mlflow.db").unlink()
    keeps_its_promises(command.finish(), redone=0)


@pytest.mark.slow
def test_the_storage_is_briefly_away(lab, keeps_its_promises):
    command = lab.midway()
    away = lab.workspace.rename(lab.folder / "away")
    time.sleep(4)
    assert not lab.workspace.exists(), "something made an empty workspace in its place"
    away.rename(lab.workspace)
    keeps_its_promises(command.finish(), redone=0)


@pytest.mark.slow
def test_the_storage_is_full(lab, keeps_its_promises):
    """Limit the workers' files to 100 bytes, which needs no root."""
    short_wait = ["--set", "resources.storage_wait_seconds=2"]
    command = lab.midway(*short_wait)
    for worker in command.watch_until(lambda: command.workers("train")):
        worker.rlimit(psutil.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
    assert "cannot be written: File too large" in command.finish(1).stderr
    keeps_its_promises(lab.start(*short_wait).finish())


@pytest.mark.root
def test_a_real_disk_fills_and_is_freed(lab, keeps_its_promises):
    lab.workspace.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", lab.workspace], check=True)
    try:
        command, filler = lab.midway(), lab.workspace / "filler"
        with filler.open("wb", buffering=0) as file:
            deadline = time.monotonic() + 5
            while time.monotonic() < deadline:  # trials free room as they replace their checkpoints
                with suppress(OSError):
                    file.write(bytes(2**16))
        assert max(map(len, lab.histories().values())) < EPOCHS
        filler.unlink()
        keeps_its_promises(command.finish(), redone=0)
    finally:
        subprocess.run(["umount", "--lazy", lab.workspace], check=True)


@pytest.mark.slow
def test_two_commands_share_a_workspace(lab, keeps_its_promises):
    first, second = lab.start(), lab.start()
    first.watch_until(lambda: second.sample() or first.process.poll() is not None)
    for command in (first.finish(), second.finish()):
        keeps_its_promises(command, redone=0)
