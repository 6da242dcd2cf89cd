import numpy as np
import pytest
import torch

from workloads.analyses.context import Context
from workloads.analyses.scores import Scores
from workloads.hardware.devices import CPU
from workloads.text.batching import Part
from workloads.training.loop import Trainer
from workloads.training.masking import randomly_masked


def test_a_share_of_the_rows_is_masked_at_rates_from_none_to_all(model, sample):
    batch = model.tokenise(sample.train).batch(np.arange(200), CPU)
    hidden = randomly_masked(model, batch, 0.5, seed=0).token_ids == model.mask_id
    assert not hidden[batch.parts == Part.SPECIAL].any()
    ordinary = batch.sum_by_example((batch.parts != Part.SPECIAL).float())
    rates = (batch.sum_by_example(hidden.float()) / ordinary).sort().values
    assert not rates[:100].any()
    assert rates[100:].quantile(torch.tensor([0.25, 0.75])).tolist() == pytest.approx(
        [0.25, 0.75], abs=0.1
    )
    assert torch.equal(hidden, randomly_masked(model, batch, 0.5, 0).token_ids == model.mask_id)


def test_the_prior_sees_the_whole_text_and_the_cross_entropy_the_masked_one(make_spec, sample):
    def losses(share):
        trainer = Trainer(make_spec({"prior.lambda": 1, "train.masking": share}), sample, CPU)
        trainer.model.eval()
        return trainer.objective.compute(trainer.objective.prepare(sample.train.annotated).send())

    plain, masked = losses(0), losses(1)
    assert torch.equal(plain["prior"], masked["prior"])
    assert not torch.equal(plain["cross_entropy"], masked["cross_entropy"])


def test_the_epoch_is_chosen_with_a_masked_dev_set_and_both_checks_are_scored(
    make_lstm_spec, sample
):
    changes = {"train.masking": 0.5, "train.epochs": 8, "train.learning_rate": 0.02}
    trainer = Trainer(make_lstm_spec(changes), sample, CPU)
    scores = [epoch.metrics["dev.with_masked.accuracy"] for epoch in trainer.epochs()]
    assert trainer.state.kept_epoch == np.argmax(scores) + 1
    found = Scores(masked=True).run(Context(trainer.kept_model(), sample))
    assert {"test.accuracy", "test.masked_accuracy"} <= set(found.headline)
    floor = found.majority["test.masked_accuracy"]
    assert floor - 0.1 < found.metrics["test.masked_accuracy"] < floor + 0.1
    assert found.metrics["test.accuracy"] > floor + 0.1
