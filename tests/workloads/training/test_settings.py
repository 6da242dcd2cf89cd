from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import get_scheduler

from workloads.hardware.devices import CPU
from workloads.training.loop import Trainer
from workloads.training.settings import TrainSettings

FINE_TUNING = {
    "train.optimizer": "adamw",
    "train.weight_decay": 0.5,
    "train.warmup": 0.25,
    "train.schedule": "linear",
    "train.clip_norm": 0.1,
    "train.epochs": 4,
    "train.batch_size": 8,
}


@pytest.fixture
def small(sample):
    return replace(sample, train=sample.train.take(range(20)), dev=sample.dev.take(range(12)))


@pytest.mark.parametrize("schedule", ["constant", "linear", "cosine"])
def test_learning_rates_are_those_of_transformers(schedule):
    settings = TrainSettings(epochs=4, learning_rate=2.0, warmup=0.2, schedule=schedule)
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 2.0)
    name = "constant_with_warmup" if schedule == "constant" else schedule
    theirs = get_scheduler(name, optimiser, num_warmup_steps=8, num_training_steps=40)
    for step in range(40):
        assert [settings.rate_at(step, 10)] == pytest.approx(theirs.get_last_lr())
        optimiser.step()
        theirs.step()


def test_fine_tuning_is_the_usual_loop_and_resumes(make_spec, small, tmp_path):
    spec = make_spec(FINE_TUNING | {"model.dropout": 0, "model.encoder_dropout": 0})
    plain = Trainer(spec, small, CPU)
    weights = dict(plain.model.double().named_parameters())
    exempt = [name for name in weights if "bias" in name or "LayerNorm" in name]
    groups = [
        {"params": [w for name, w in weights.items() if name not in exempt], "weight_decay": 0.5},
        {"params": [weights[name] for name in exempt], "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups, spec.train.learning_rate)
    scheduler = get_scheduler("linear", optimiser, num_warmup_steps=3, num_training_steps=12)
    for epoch in range(1, 5):
        for indices in plain.batches(np.random.default_rng([0, epoch])):
            plain.objective.backward(plain.objective.pieces(indices))
            assert torch.nn.utils.clip_grad_norm_(weights.values(), 0.1) > 0.1
            optimiser.step()
            scheduler.step()
            optimiser.zero_grad()

    for epoch in range(4):
        ours = Trainer(spec, small, CPU)
        ours.model.double()
        assert not epoch or ours.state.restore(tmp_path / "state")
        next(ours.epochs())
        ours.state.save(tmp_path / "state")
    torch.testing.assert_close(dict(ours.model.named_parameters()), weights, atol=1e-6, rtol=1e-5)


def test_patience_ends_training_also_after_a_restart(make_lstm_spec, small, tmp_path):
    def curve(trainer):
        return [epoch.metrics["dev.accuracy"] for epoch in trainer.epochs()]

    whole = curve(Trainer(make_lstm_spec({"train.epochs": 20}), small, CPU))
    spec = make_lstm_spec({"train.epochs": 20, "train.patience": 3})
    last = next(n for n in range(1, 20) if n - 1 - np.argmax(whole[:n]) == 3)
    stopped, resumed = Trainer(spec, small, CPU), Trainer(spec, small, CPU)
    assert curve(stopped) == whole[:last]
    stopped.state.save(tmp_path / "state")
    assert resumed.state.restore(tmp_path / "state")
    assert curve(resumed) == []
