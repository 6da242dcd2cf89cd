from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tests.support.objectives import losses_of
from workloads.hardware.devices import CPU, PLAIN, ComputePath
from workloads.models import save_classifier
from workloads.models.base import predict
from workloads.models.transformer.model import FLASH
from workloads.text.batching import Part, shuffled_batches
from workloads.text.examples import Span, Split
from workloads.training.checkpoints import EpochProgress
from workloads.training.dry_run import dry_run
from workloads.training.loop import DivergedError, Trainer
from workloads.training.metrics import macro_f1

SPAN = (Span(0, 1),)


@pytest.fixture
def small(sample):
    return replace(sample, train=sample.train.take(range(70)))


def trained(spec, dataset, device=CPU):
    trainer = Trainer(spec, dataset, device)
    return trainer, [epoch.metrics for epoch in trainer.epochs()]


def same_weights(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


def test_the_same_seed_gives_the_same_result_and_another_does_not(make_spec, small):
    runs = [trained(make_spec({"prior.lambda": 64, "seed": seed}), small) for seed in (3, 3, 4)]
    (first, first_curve), (second, second_curve), (_, other_curve) = runs
    assert first_curve == second_curve != other_curve
    assert same_weights(first.kept_model(), second.kept_model())


def test_the_best_dev_epoch_is_kept_and_survives_a_restart_at_any_epoch(make_spec, small, tmp_path):
    for seed in range(20):  # until a run peaks early
        spec = make_spec({"prior.lambda": 64, "train.epochs": 6, "seed": seed})
        whole, curve = trained(spec, small)
        scores = [metrics["dev.macro_f1"] for metrics in curve]
        if np.argmax(scores) < 5:
            break
    assert whole.state.kept_epoch == 1 + np.argmax(scores) < 6
    kept = whole.kept_model()
    predicted = predict(kept, whole.dev_rows).argmax(1)
    assert macro_f1(whole.dev_rows.labels, predicted) == pytest.approx(max(scores))

    checkpoint = tmp_path / "state.safetensors"
    for _ in range(7):
        resumed = Trainer(spec, small, CPU)
        assert not checkpoint.exists() or resumed.state.restore(checkpoint)
        if next(resumed.epochs(), None):
            resumed.state.save(checkpoint)
    assert [epoch.metrics for epoch in resumed.state.history] == curve
    assert same_weights(resumed.kept_model(), kept)
    assert np.array_equal(resumed.state.kept_dev_probabilities, predict(kept, whole.dev_rows))

    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    assert not Trainer(spec, small, CPU).state.restore(checkpoint)


def test_the_loss_is_cross_entropy_plus_lambda_omega_over_the_whole_batch(make_spec, small):
    trainer = Trainer(make_spec({"prior.lambda": 1000}), small, CPU)
    model, rows = trainer.model.eval(), trainer.train_rows
    targets = trainer.objective.penalties["prior"].targets.by_row
    assert 0 < sum(index in targets for index in range(10)) < 10
    total = 0.0
    for index in range(10):
        alone = rows.batch(np.array([index]), CPU)
        output = model(alone, attention_for=[0])
        total += F.cross_entropy(output.logits, alone.labels).item()
        if index in targets:
            maw = output.attention.detach().numpy() * (rows[index].parts == Part.TEXT)
            oracle, gamma = targets[index]
            total += 1000 * np.average((maw / maw.sum() - oracle) ** 2, weights=gamma)
    loss = losses_of(trainer.objective, np.arange(10))["loss"]
    assert loss.item() == pytest.approx(total / 10, rel=1e-5)


def test_a_batch_in_pieces_has_the_gradient_of_the_whole(make_spec, small, monkeypatch):
    trainer = Trainer(make_spec({"prior.lambda": 1000}), small, CPU)
    model, indices = trainer.model.eval(), np.arange(32)
    outcomes = {}
    for budget in (100_000, 300, 1):
        monkeypatch.setitem(model.token_budget, "cpu", budget)
        model.zero_grad()
        losses = trainer.objective.backward(trainer.objective.pieces(indices))
        pieces = len(list(model.batches(trainer.train_rows, indices)))
        outcomes[pieces] = losses, [w.grad for w in model.parameters() if w.grad is not None]
    assert len(outcomes) == 3
    for outcome in outcomes.values():
        torch.testing.assert_close(outcome, outcomes[1], atol=1e-5, rtol=1e-3)


def first_gradient(spec, dataset, fitting):
    """Memory runs out in the backward pass, when the head already has part of its gradient."""
    trainer, gradients = Trainer(spec, dataset, CPU), []

    def refuse(gradient):
        if len(gradient) > fitting:
            raise torch.OutOfMemoryError

    def watch(_module, _inputs, output):
        output.register_hook(refuse)

    trainer.model.encoder.transformer.get_input_embeddings().register_forward_hook(watch)
    trainer.state.optimiser.register_step_pre_hook(
        lambda *_: gradients.extend(w.grad for w in trainer.model.parameters())
    )
    next(trainer.steps(1, EpochProgress()))
    return gradients, trainer.model.tokens_at_once


def test_running_out_of_memory_splits_the_batch_and_keeps_its_gradient(make_spec, small):
    spec = make_spec({"model.dropout": 0, "model.encoder_dropout": 0, "prior.lambda": 1000})
    (whole, roomy), (pieces, cramped) = (first_gradient(spec, small, n) for n in (10**6, 300))
    assert cramped <= 300 < roomy
    torch.testing.assert_close(pieces, whole, atol=1e-5, rtol=1e-3)
    with pytest.raises(torch.OutOfMemoryError):
        first_gradient(spec, small, fitting=0)


@pytest.mark.gpu
def test_a_gpu_that_is_too_small_for_the_batch_trains_on(make_spec, sample):
    gpu, spec = torch.device("cuda"), make_spec({"train.batch_size": 10**6})
    dataset = replace(sample, train=sample.train.take(np.tile(np.arange(243), 40)))
    trainer = Trainer(spec, dataset, gpu, fast_paths=False)
    trainer.model.token_budget = {"cuda": 2**22}
    torch.cuda.reset_peak_memory_stats()
    next(trainer.steps(1, EpochProgress()))
    torch.cuda.empty_cache()
    share = torch.cuda.max_memory_allocated() / 2 / torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction(share)
    try:
        next(trainer.steps(2, EpochProgress()))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert trainer.model.tokens_at_once < 2**22
    assert "ran out of" in trainer.model.fallbacks[0]


def test_training_fits_the_training_set(make_spec, small):
    _, curve = trained(make_spec({"train.epochs": 30, "model.encoder_dropout": 0}), small)
    assert curve[-1]["train.loss"] < 0.2 * curve[0]["train.loss"]


def test_no_epochs_keeps_the_untuned_model(make_spec, small, model):
    trainer, curve = trained(make_spec({"train.epochs": 0}), small)
    assert curve == []
    assert same_weights(trainer.kept_model(), model)


def test_a_nan_loss_stops_the_training(make_spec, small):
    with pytest.raises(DivergedError, match="epoch 1, became NaN"):
        trained(make_spec({"train.learning_rate": 1e30}), small)


@pytest.mark.parametrize(("size", "batch_size"), [(1, 32), (32, 32), (33, 32), (100, 7)])
def test_an_epoch_has_every_example_once(size, batch_size):
    batches = shuffled_batches(size, batch_size, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(size))
    assert all(len(batch) == batch_size for batch in batches[:-1])
    assert 0 < len(batches[-1]) <= batch_size


def test_a_dry_run_reports_rationales_that_cutting_loses(make_spec, sample):
    def notes(spec):
        return dry_run([spec], spec.model.build(sample), sample).notes

    assert notes(make_spec({"model.max_topic_tokens": 40})) == ()
    cut = " ".join(notes(make_spec({"model.max_text_tokens": 3})))
    assert "396 of 396 texts are cut" in cut
    assert "of 133 train rationales mark nothing" in cut


@pytest.mark.parametrize("kind", ["transformer", "bert-joint", "lstm"])
def test_a_dry_run_estimates_the_size_of_weights_and_checkpoints(
    make_spec, make_lstm_spec, small, tmp_path, kind
):
    spec = make_lstm_spec() if kind == "lstm" else make_spec({"model.kind": kind})
    estimated = dry_run([spec], spec.model.build(small), small)
    trainer = Trainer(spec, small, CPU)
    next(trainer.epochs())
    next(trainer.steps(2, trainer.state.current))  # so that the kept epoch is not the latest
    trainer.state.save(tmp_path / "checkpoint")
    save_classifier(trainer.model, tmp_path)

    def tensor_bytes(name):
        return sum(each.nbytes for each in load_file(tmp_path / name).values())

    assert estimated.checkpoint_bytes == pytest.approx(tensor_bytes("checkpoint"), rel=0.01)
    assert estimated.weight_bytes == pytest.approx(tensor_bytes("weights.safetensors"), rel=0.01)


class Transfers(TorchDispatchMode):
    """Counts the operators that take a tensor of the host to the meta device."""

    count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        output = operator(*args, **kwargs or {})
        given, made = ([t for t in tree_leaves(x) if torch.is_tensor(t)] for x in (args, output))
        from_host = any(t.is_cpu and t.ndim for t in given)
        self.count += from_host and any(t.is_meta for t in made)
        return output


@pytest.mark.parametrize(
    ("kind", "path", "attribution"),
    [
        ("transformer", ComputePath(kernel=FLASH), "maw"),
        *(("transformer", PLAIN, each) for each in ("maw", "rollout", "gi", "ig", "eg")),
        *(("lstm", PLAIN, each) for each in ("maw", "gi")),
    ],
)
def test_a_step_never_waits_for_its_device(
    make_spec, make_lstm_spec, small, kind, path, attribution
):
    """The meta device takes a GPU's route and holds no values, so reading one would raise."""
    settings = {"prior.lambda": 1, "prior.attribution": attribution, "prior.steps": 1}
    settings |= {"diversity.weight": 1, "train.clip_norm": 1}
    lstm = make_lstm_spec(settings | {"model.variant": "orthogonal"})
    few = small.train.take(small.train.annotated[:2])
    short = Split.of(
        e._replace(text="a b", candidates=("pro", e.label), rationale=SPAN) for e in few
    )
    spec, meta = lstm if kind == "lstm" else make_spec(settings), torch.device("meta")
    objective = Trainer(spec, replace(small, train=short), meta).objective
    objective.model.path = path
    inputs = objective.prepare(np.arange(2), bucketed=objective.capturable)
    with Transfers() as transfers:
        assert objective.backward([inputs])["loss"].is_meta
    assert sum(weight.grad is not None for weight in objective.model.parameters()) > 10
    if (kind, attribution) == ("transformer", "maw"):
        assert transfers.count == 1


def test_the_next_batch_is_prepared_before_the_loss_is_read(make_spec, small):
    trainer, prepared = Trainer(make_spec(), small, CPU), []
    prepare = trainer.stepper.prepare
    trainer.stepper.prepare = lambda indices: prepared.append(indices) or prepare(indices)
    assert [len(prepared) for _ in trainer.steps(1, EpochProgress())] == [2, 3, 3]


@pytest.mark.gpu
def test_a_gpu_trains_and_resumes(make_spec, small, tmp_path):
    spec, gpu = make_spec({"prior.lambda": 64, "train.epochs": 8}), torch.device("cuda")
    trainer = Trainer(spec, small, gpu)
    first = next(trainer.epochs())
    trainer.state.save(tmp_path / "state")
    resumed = Trainer(spec, small, gpu)
    assert resumed.state.restore(tmp_path / "state")
    *_, last = resumed.epochs()
    assert last.metrics["train.loss"] < first.metrics["train.loss"]
