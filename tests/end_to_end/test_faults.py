import json
import signal
import socket

from tests.support.commands import Command, write_sweep, xstance


def results(trial):
    return {name: value for name, value in trial["metrics"].items() if name != "train.seconds"}


def test_a_diverging_trial_fails_alone_and_is_named_with_its_log(tmp_path, encoder, mlflow_runs):
    write_sweep(tmp_path / "s.yaml", encoder, grid={"train.learning_rate": [1e30, 1e-3]})
    command = xstance(
        tmp_path, "sweep", "s.yaml", "--set", "resources.max_trials=1", "--json", expected=1
    )
    bad, good = command.trials
    assert (bad["status"], good["status"]) == ("failed", "finished")
    assert "NaN" in bad["error"]
    log = f"{bad['path']}/log.txt"
    assert (tmp_path / log).read_text().count("DivergedError") == 1, "it was retried"
    assert command.stderr.index(log) < command.stderr.index(f"finished {good['name']}")
    _, runs = mlflow_runs(tmp_path / "runs", "s")
    assert [runs[t["key"]].info.status for t in (bad, good)] == ["FAILED", "FINISHED"]


def test_an_interrupted_sweep_resumes_from_its_last_epoch(tmp_path, encoder, mlflow_runs):
    write_sweep(tmp_path / "s.yaml", encoder, grid={"prior.lambda": [64]})
    arguments = [
        "sweep",
        "s.yaml",
        "--set",
        "train.epochs=24",
        "--set",
        "resources.cpus=1",
        "--json",
    ]

    def history():
        paths = list(tmp_path.glob("runs/trials/*/history.json"))
        return json.loads(paths[0].read_text()) if paths else []

    for number, status in ((signal.SIGINT, 130), (signal.SIGTERM, 143)):
        command, epochs = Command(tmp_path, arguments), len(history())
        command.watch_until(lambda: len(history()) > epochs)  # noqa: B023
        command.process.send_signal(number)
        command.finish(status)
        assert "Traceback" not in command.stderr
        assert command.survivors() == []
        (run,) = mlflow_runs(tmp_path / "runs", "s")[1].values()
        assert run.info.status == "KILLED"

    so_far = history()
    assert 2 <= len(so_far) < 24
    (resumed,) = xstance(tmp_path, *arguments).trials
    assert history()[: len(so_far)] == so_far, "an epoch was trained again"
    client, runs = mlflow_runs(tmp_path / "runs", "s")
    curve = client.get_metric_history(runs[resumed["key"]].info.run_id, "epoch.train.loss")
    assert [point.step for point in curve] == list(range(1, 25))

    # The undisturbed twin has no MLflow: its server's port is taken, and refuses connections.
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        uri = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        twin = xstance(tmp_path, *arguments, "--workspace", "twin", "--tracking-uri", uri)
    assert "MLflow could not be updated" in twin.stderr
    assert results(twin.trials[0]) == results(resumed)
    assert not (tmp_path / "refused.log").exists()
