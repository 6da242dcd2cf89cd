import pytest

from tests.support.commands import write_sweep, xstance


@pytest.mark.slow
def test_a_diverging_trial_fails_alone_and_is_named_with_its_log(tmp_path, encoder, mlflow_runs):
    write_sweep(tmp_path / "s.yaml", encoder, grid={"train.learning_rate": [1e30, 1e-3]})
    command = xstance(
        tmp_path, "sweep", "s.yaml", "--set", "resources.parallel=1", "--json", expected=1
    )
    bad, good = command.trials
    assert (bad["status"], good["status"]) == ("failed", "finished")
    assert "NaN" in bad["error"]
    log = f"{bad['path']}/log.txt"
    assert (tmp_path / log).read_text().count("Traceback") == 1, "it was retried"
    assert command.stderr.index(log) < command.stderr.index(f"finished {good['name']}")
    _, runs = mlflow_runs(tmp_path / "runs", "s")
    assert [runs[t["key"]].info.status for t in (bad, good)] == ["FAILED", "FINISHED"]
