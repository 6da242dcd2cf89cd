import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator import worker
from orchestrator.comparison.summary import Spread, Summary
from orchestrator.reporting.wording import mean_and_sd, more_digits
from orchestrator.workspace import Workspace
from workloads.analyses import ANALYSES
from workloads.errors import InputError
from workloads.files import replacing


def summary(workspace):
    return Summary.read(workspace, workspace.latest_run("s")).document()["trials"][0]


def test_a_trial_is_finished_once_scored_and_stays_so_when_an_analysis_fails(record, monkeypatch):
    task = record()
    assert summary(task.workspace)["status"] == "planned"
    seen = []
    assert worker.train(task, lambda _: seen.append(summary(task.workspace)["status"]))
    assert seen == ["running"]
    assert worker.analyse(task, "scores")
    monkeypatch.setattr(ANALYSES["faithfulness"], "measure", lambda *_: 1 / 0)
    assert not worker.analyse(task, "faithfulness")
    trial = summary(task.workspace)
    assert (trial["status"], trial["analyses"]["faithfulness"]) == ("finished", "failed")
    assert trial["error"].startswith("faithfulness: ZeroDivisionError")
    assert "test.macro_f1" in trial["metrics"]


def test_two_workers_with_one_trial_train_it_once(record):
    task, epochs = record(), []
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(lambda _: worker.train(task, epochs.append), range(2)))
    assert len(epochs) == 1


def test_a_moved_workspace_still_analyses(record, tmp_path):
    task = record()
    worker.train(task)
    moved = task.model_copy(update={"root": str(shutil.move(task.root, tmp_path / "moved"))})
    assert worker.analyse(moved, "scores")
    assert summary(moved.workspace)["status"] == "finished"


def test_a_name_means_the_latest_run_and_a_profile_the_latest_with_it(record):
    tasks = [record("p", "seeds=1"), record("p", "seeds=2"), record(None, "seeds=3")]
    workspace = tasks[0].workspace
    assert workspace.latest_run("s").trials[0] == tasks[2].entry
    assert workspace.latest_run("s", "p").trials[0] == tasks[1].entry
    with pytest.raises(InputError, match="has not been run with the profile 'q'"):
        workspace.latest_run("s", "q")
    with pytest.raises(InputError, match="unknown sweep 'other'"):
        workspace.latest_run("other")


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "workspace.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="has format 2"):
        Workspace.open(tmp_path)


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    (tmp_path / "file").write_text("old")

    def write_half():
        with replacing(tmp_path / "file") as temporary:
            temporary.write_text("ne")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_half()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("spread", "text"),
    [
        (Spread(0.6123, 0.0041, 3), "0.612 ± 0.004"),
        (Spread(5.4e-4, 1.2e-5, 3), "(5.40 ± 0.12)e-4"),
        (Spread(5.4e-4, None, 1), "5.40e-4"),
        (Spread(0, 0, 2), "0.000 ± 0.000"),
    ],
)
def test_means_are_written_with_enough_digits(spread, text):
    assert mean_and_sd(spread) == text


@pytest.mark.parametrize(
    ("rows", "more"),
    [
        ([(0.5, 0.01), (0.6, 0.02)], 0),
        ([(0.5299, 0.0033), (0.4918, 0.0003)], 1),
        ([(0.50001, None), (0.50002, None)], 2),
        ([(0.61, 0.13), (0.000047, 0.000008), (0.000026, 0.000006)], 0),
    ],
)
def test_a_column_gets_the_digits_that_tell_its_rows_apart_and_no_noise(rows, more):
    assert more_digits([Spread(mean, sd, 3) for mean, sd in rows], 0.001) == more
