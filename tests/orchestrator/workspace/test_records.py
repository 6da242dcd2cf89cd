"""What a trial records, and the command says, of the path that it took."""

import io

import pytest
import torch
from rich.console import Console

from orchestrator import worker
from orchestrator.cli.display.progress import Progress
from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.summary import Summary
from orchestrator.planning.estimate import Estimator
from orchestrator.planning.slots import this_machine
from orchestrator.reporting.answer import Answer
from orchestrator.sweeps import load_sweep
from orchestrator.workspace import Workspace, data
from tests.support.commands import write_sweep
from tests.support.drivers import with_a_cpu_torch
from tests.support.plans import make_plan, task_of
from tests.support.simulated_gpu import simulate_gpu
from workloads.datasets.store import DataStore
from workloads.errors import GpuError
from workloads.models.transformer.packing import Packing


@pytest.fixture
def sweep(tmp_path, encoder, monkeypatch):
    simulate_gpu(monkeypatch)
    path = write_sweep(tmp_path / "s.yaml", encoder, grid={"prior.lambda": [0, 64]})
    workspace, settings = Workspace.open(tmp_path / "runs"), ["model.max_text_tokens=9"]
    workspace.create()
    plan = make_plan(load_sweep(str(path), None, settings), workspace, DataStore(tmp_path))
    data.store(workspace, plan.splits, plan.pretrained.values())
    return workspace, plan


def paths(task):
    assert worker.train(task)
    assert worker.analyse(task, "scores")
    records = (each["provenance"] for each in task.trial.state().results.values())
    return [(each["device.path"], each["device.precision"]) for each in records]


def test_a_record_names_the_path_and_a_comparison_names_mixed_precisions(sweep):
    workspace, plan = sweep
    first, second = plan.run.trials
    assert paths(task_of(workspace, first, fast_paths=False)) == [("plain", "float32")] * 2

    def notes():
        answer = Answer.of(Summary.read(workspace, plan.run), TableReader(workspace))
        return [note for note in answer.document()["notes"] if "precision" in note]

    assert notes() == []
    assert paths(task_of(workspace, second)) == [
        ("flash attention, CUDA graphs", "bfloat16"),
        ("flash attention", "bfloat16"),
    ]
    assert "1 in bfloat16 and 1 in float32" in notes()[0]


def test_a_fall_back_is_said_once_for_the_whole_sweep(sweep, monkeypatch):
    def fails(*_):
        raise RuntimeError("FlashAttention only supports Ampere GPUs or newer.")

    (workspace, plan), screen = sweep, io.StringIO()
    estimate = Estimator(plan, workspace).estimate([this_machine()])
    monkeypatch.setattr(Packing, "attend_by_flash", fails)
    with Progress(Console(file=screen, width=500), workspace, estimate) as progress:
        progress.follow(plan)
        for task in (task_of(workspace, entry) for entry in plan.run.trials):
            progress.started(task)
            assert paths(task) == [("plain", "bfloat16")] * 2
    said = "tiny uses the plain path in bfloat16, because flash attention in bfloat16 failed"
    assert screen.getvalue().count(said) == 1
    assert "Ampere" in task.trial.state().results["training"]["fallbacks"][0]


@with_a_cpu_torch
def test_a_trial_that_cannot_use_its_gpu_does_nothing(record):
    task = record().model_copy(update={"gpus": 0.5})
    with pytest.raises(GpuError, match=f"torch {torch.__version__[:4]}.* is a build for CPUs"):
        worker.train(task)
    assert task.trial.state().untouched
