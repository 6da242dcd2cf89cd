"""Damaged files, lost workers and freed weights, a task at a time and without Ray."""

from types import SimpleNamespace

import numpy as np
import pytest

from orchestrator import worker
from orchestrator.engine.worker_failures import WorkerFailures
from orchestrator.running.schedules import Queue
from orchestrator.sweeps.resources import ResourceSettings
from orchestrator.worker import analysis, training
from orchestrator.workspace.gc import Inventory
from workloads.analyses import scores
from workloads.errors import InputError
from workloads.models.base import predict
from workloads.training.loop import Trainer
from workloads.training.steps import Stepper


class Killed(BaseException):
    pass


def finish(task):
    """Train and analyse the trial, and return the epochs that this took."""
    epochs = []
    assert worker.train(task, lambda epoch: epochs.append(epoch.number))
    assert all(worker.analyse(task, name) for name in task.missing_analyses())
    assert task.trial.state().complete
    return epochs


def figures(task):
    state = task.trial.state()
    return state.metrics | {"train.seconds": 0}, [epoch["metrics"] for epoch in state.history]


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def kill_after_epoch(task, number, checkpoint_seconds=0):
    def on_epoch(epoch):
        if epoch.number == number:
            raise Killed

    with pytest.raises(Killed):
        worker.train(task.model_copy(update={"checkpoint_seconds": checkpoint_seconds}), on_epoch)


def free(task, *names, profile=None):
    cleanup = Inventory(task.workspace).cleanup(names, [], profile, cache=False)
    cleanup.carry_out()
    return cleanup


@pytest.mark.parametrize(
    ("pattern", "epochs"),
    [
        ("result.json", []),
        ("history.json", []),
        ("analyses/scores-*/result.json", []),
        ("analyses/scores-*/predictions.parquet", []),
        ("analyses/faithfulness-*/faithfulness.png", []),
        ("model/weights.safetensors", [1, 2]),
        ("model/tokenizer.json", [1, 2]),
    ],
)
def test_a_file_that_is_cut_short_is_made_again(record, pattern, epochs):
    task = record(None, "train.epochs=2")
    finish(task)
    before = figures(task)
    (path,) = task.trial.folder.location.path.glob(pattern)
    size = path.stat().st_size
    cut(path)
    assert not task.trial.state().complete
    assert finish(task) == epochs
    assert figures(task) == before
    assert path.stat().st_size == pytest.approx(size, abs=20)  # times vary in their digits


@pytest.mark.parametrize(("damaged", "epochs"), [(0, [4]), (1, [3, 4]), (2, [1, 2, 3, 4])])
def test_the_checkpoint_before_serves_if_the_last_is_damaged(record, damaged, epochs):
    task = record(None, "train.epochs=4")
    kill_after_epoch(task, 3)
    saved = sorted(task.trial.folder.checkpoints.folder.path.iterdir(), reverse=True)
    assert len(saved) == 2
    for path in saved[:damaged]:
        cut(path)
    assert finish(task) == epochs


def test_a_kill_while_a_checkpoint_is_written_leaves_the_two_before(record):
    task = record(None, "train.epochs=4")
    kill_after_epoch(task, 2)

    def write(_):
        raise Killed

    with pytest.raises(Killed):
        task.trial.folder.checkpoints.save(3, 0, write)
    cut(max(task.trial.folder.checkpoints.folder.path.iterdir()))
    assert finish(task) == [2, 3, 4]


def test_a_long_epoch_goes_on_from_its_last_timed_checkpoint(record, monkeypatch):
    task = record(None, "train.epochs=2", "prior.lambda=64")
    finish(task)
    undisturbed, steps, step = figures(task), [], Stepper.step
    task.trial.folder.drop_model()
    task.trial.folder.training.reopen()

    def counted(self, *arguments):
        steps.append(None)
        if len(steps) in (4, 12):
            raise Killed
        return step(self, *arguments)

    monkeypatch.setattr(Stepper, "step", counted)
    task = task.model_copy(update={"checkpoint_seconds": 0})
    for _ in range(2):
        with pytest.raises(Killed):
            worker.train(task)
    finish(task)
    assert len(steps) == 2 * 8 + 2, "only the two steps that were cut short are taken again"
    assert figures(task) == undisturbed
    assert not list(task.trial.folder.location.path.glob("superseded-*")), "the weights differ"


def test_checkpoints_go_by_the_clock_and_not_by_epochs(record, monkeypatch):
    """Each of an epoch's 8 steps takes a second."""
    task, clock, step = (
        record(None, "train.epochs=9", "model.max_text_tokens=4"),
        SimpleNamespace(now=0),
        Stepper.step,
    )

    def slow(self, *arguments):
        clock.now += 1
        return step(self, *arguments)

    monkeypatch.setattr(Stepper, "step", slow)
    monkeypatch.setattr(training, "time", SimpleNamespace(monotonic=lambda: clock.now))
    seconds = ResourceSettings().checkpoint_seconds
    kill_after_epoch(task, 7, seconds)
    state = task.trial.state()
    assert (len(state.history), state.resumes_after, state.work_left.epochs) == (7, None, 9)
    kill_after_epoch(task, 8, seconds)
    assert task.trial.folder.checkpoints.folder.names() == ["000007-000000004.safetensors"]
    assert (task.trial.state().resumes_after, task.trial.state().work_left.epochs) == (7, 2)
    assert finish(task) == [8, 9]


def test_scoring_takes_the_kept_epochs_predictions_on_dev(record, monkeypatch):
    task, sizes = record(None, "train.epochs=3", "analyses=[]"), []
    monkeypatch.setattr(
        scores, "predict", lambda m, rows, t: sizes.append(len(rows)) or predict(m, rows)
    )
    finish(task)
    reused = task.trial.state().file("scores", "predictions.parquet").path
    before = reused.read_bytes()
    assert sizes == [99]

    monkeypatch.setattr(analysis, "load_dev_probabilities", lambda _: None)  # as in older trials
    cut(reused)
    finish(task)
    assert sizes == [99, 54, 99]
    assert reused.read_bytes() == before


def test_worker_failures_count_only_while_a_trial_makes_no_progress(record):
    task, failures = record(None, "train.epochs=4"), WorkerFailures()
    for epoch in (1, 2, 3):
        kill_after_epoch(task, epoch)
        assert failures.should_retry(task, None)
        assert failures.should_retry(task, None)
    assert not failures.should_retry(task, None)
    assert "lost 3 times in a row" in task.trial.state().errors["training"]


def test_a_trial_that_a_search_stopped_is_not_trained_again_for_it_but_is_for_a_grid(record):
    task, epochs = record(None, "train.epochs=3"), []
    for _ in range(2):
        assert not worker.train(task, epochs.append, should_stop=lambda history: len(history) >= 2)
    assert len(epochs) == 2
    assert not list(task.trial.folder.location.path.rglob("*.safetensors"))
    assert finish(task) == [1, 2, 3]


def test_a_trial_that_another_command_is_training_goes_last(record):
    tasks = [record(None, f"seeds={seed}") for seed in range(3)]
    queue = Queue(tasks)
    with tasks[0].trial.folder.training.claim():
        assert list(iter(queue.next_task, None)) == [tasks[1], tasks[2], tasks[0]]


def test_the_last_trials_analyses_are_shared_out_among_the_slots(record):
    tasks = [record(None, f"seeds={seed}", "analyses=[conicity,faithfulness]") for seed in range(3)]
    queue = Queue(tasks, slots=2)
    first, untrained, last = iter(queue.next_task, None)
    assert first == tasks[0]
    assert last.missing_analyses() == ["scores"]
    assert worker.train(last)
    assert worker.analyse(last, "scores")
    for task in (untrained, last):
        queue.ended(task)
    long, short = iter(queue.next_task, None)
    assert [each.missing_analyses() for each in (long, short)] == [["faithfulness"], ["conicity"]]

    failures = WorkerFailures()
    assert [failures.should_retry(long, None) for _ in range(3)] == [True, True, False]
    assert list(last.trial.state().errors) == ["faithfulness"]
    queue.ended(long)
    assert queue.next_task() is None


def test_freed_weights_leave_the_results_and_are_trained_again_only_when_needed(record):
    task = record()
    finish(task)
    before, weights = figures(task), task.trial.folder.model.path / "weights.safetensors"
    usage, size = Inventory(task.workspace).usage(), weights.stat().st_size
    assert sum(usage.workspace.values()) == sum(task.workspace.root.files().values())
    assert free(task, "sweeps/s.yaml").bytes == usage.sweeps["s"]["weights"] > size
    assert not weights.exists()
    assert Inventory(task.workspace).usage().workspace == usage.workspace | {"weights": 0}
    assert (finish(task), figures(task)) == ([], before)
    wants_more = record(None, "analyses=[conicity]")
    kill_after_epoch(wants_more, 1)
    assert figures(task) == before
    assert finish(wants_more) == [1]
    assert task.trial.state().complete


def test_results_of_other_weights_are_set_aside(record, monkeypatch):
    task = record()
    finish(task)
    cut(task.trial.folder.model.path / "weights.safetensors")
    monkeypatch.setattr(
        Trainer, "batches", lambda *_: [np.arange(9)]
    )  # as another processor might differ
    assert worker.train(task)
    assert task.missing_analyses() == ["scores", "faithfulness"]
    assert len(list(task.trial.folder.location.path.glob("superseded-*/*/result.json"))) == 2


def test_gc_frees_only_what_is_named_and_nobody_else_needs(record):
    tasks = shared, profiled, unanalysed, busy = [
        record("p" if n == 1 else None, f"seeds={n}") for n in range(4)
    ]
    record(None, "seeds=0", name="other")
    for task in tasks:
        worker.train(task) if task is unanalysed else finish(task)

    def left():
        return [task for task in tasks if task.trial.folder.model.exists()]

    with pytest.raises(InputError, match="unknown sweep or trial 'othr'; did you mean 'other'"):
        free(shared, "s", "othr")
    assert (free(shared).bytes, left()) == (0, tasks)
    free(shared, "s", profile="p")
    assert left() == [task for task in tasks if task is not profiled]
    with busy.trial.folder.training.claim():
        kept = free(shared, "s").kept
    assert kept == {"shared": 1, "unanalysed": 1, "busy": 1}
    free(shared, shared.trial.key[:8])
    assert left() == [unanalysed, busy]
