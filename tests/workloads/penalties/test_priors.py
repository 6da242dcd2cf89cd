from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from scipy.special import rel_entr
from transformers import AutoModel

from tests.support.encoders import save_tiny_encoder
from tests.support.objectives import losses_of
from workloads.attributions import METHODS
from workloads.errors import InputError
from workloads.hardware.devices import CPU
from workloads.penalties.prior import PriorSettings
from workloads.text.batching import Part
from workloads.text.examples import Example, Span, Split
from workloads.text.rationales import DISTANCES, Targets
from workloads.training.balance import Balance, Scales, Term
from workloads.training.loop import Trainer
from workloads.training.objective import Objective

ATTRIBUTIONS = ("maw", "rollout", "gi", "ig", "eg")


def prior(**settings):
    return PriorSettings.model_validate({"lambda": 1, "steps": 2} | settings)


@pytest.fixture
def few(sample):
    """Three annotated rows among two that are not."""
    plain = np.setdiff1d(np.arange(len(sample.train)), sample.train.annotated)
    return sample.train.take(np.union1d(sample.train.annotated[:3], plain[:2]))


@pytest.fixture(params=["transformer", "padded", "lstm", "orthogonal", "frozen embeddings"])
def exact_model(request, make_lstm, make_spec, sample, tmp_path):
    if request.param in ("transformer", "padded"):
        padded = {"model.encoder": str(tmp_path)} if request.param == "padded" else {}
        if padded:
            save_tiny_encoder(tmp_path, sample, "mpnet")
        torch.manual_seed(0)
        return make_spec(padded).model.build(sample).double()
    settings = {
        "lstm": {},
        "orthogonal": {"variant": "orthogonal", "bidirectional": True},
        "frozen embeddings": {"freeze_embeddings": True},
    }
    return make_lstm(**settings[request.param]).double()


def agrees_with_finite_differences(model, examples, settings):
    """Along a random direction in the encoder's weights, and in the embeddings alone."""
    rows = model.train().tokenise(examples)
    objective, batch = Objective(model, rows, {"prior": settings}), np.arange(len(rows))

    def loss():
        torch.manual_seed(1)
        return losses_of(objective, batch)["prior"]

    loss().backward()
    for part in ("encoder.layer.0", "document.directions", "embedding"):
        named = model.named_parameters()
        if not (weights := [w for name, w in named if part in name and w.grad is not None]):
            continue
        torch.manual_seed(2)
        direction = [torch.randn_like(weight) for weight in weights]
        sides = []
        for step in (1e-6, -2e-6, 1e-6):
            with torch.no_grad():
                torch._foreach_add_(weights, direction, alpha=step)
            sides.append(loss().item())
        slope = sum((w.grad * d).sum() for w, d in zip(weights, direction, strict=True)).item()
        assert abs(slope) > 1e-8
        yield slope == pytest.approx((sides[0] - sides[1]) / 2e-6, rel=1e-3)


@pytest.mark.parametrize("attribution", ATTRIBUTIONS)
def test_the_priors_gradient_is_that_of_finite_differences(exact_model, few, attribution):
    checks = list(agrees_with_finite_differences(exact_model, few, prior(attribution=attribution)))
    frozen = getattr(exact_model.settings, "freeze_embeddings", False)
    assert checks == [True] * (1 if frozen else 2)


@pytest.mark.parametrize("loss", DISTANCES)
def test_each_loss_has_the_gradient_of_finite_differences(model, few, loss):
    settings = prior(attribution="gi", loss=loss)
    assert list(agrees_with_finite_differences(model.double(), few, settings)) == [True, True]


@pytest.mark.parametrize("attribution", ["rollout", "gi", "ig"])
def test_a_prior_scores_as_the_analyses_do_and_only_annotated_rows_pay(any_model, few, attribution):
    rows, seen = any_model.tokenise(few), []
    batch = rows.batch(np.arange(len(rows)), CPU)
    method = METHODS[attribution](**({"steps": 2} if attribution == "ig" else {}))
    with torch.no_grad():
        expected = Targets.of(rows).omega(batch, method.attribute(any_model, batch, batch.labels))
    penalty, output = prior(attribution=attribution).build(any_model, rows), any_model(batch)
    embed = any_model.embed
    any_model.embed = lambda batch: seen.extend(batch.indices) or embed(batch)
    any_model.train()
    omega = penalty.compute(batch, output, penalty.prepare(batch))
    assert omega.item() == pytest.approx(expected.mean().item(), rel=1e-3)
    assert set(seen) == set(few.annotated)
    assert any_model.training


@pytest.mark.parametrize(("layers", "chosen"), [("last", [1]), (1, [0]), ("2, 1", [0, 1])])
def test_maw_of_chosen_layers_is_that_of_the_eager_model(model, few, encoder, layers, chosen):
    rows = model.tokenise(few)
    alone = rows.batch(few.annotated[:1], CPU)
    eager = AutoModel.from_pretrained(encoder, attn_implementation="eager").eval()
    maps = eager(alone.token_ids[None], None, alone.segments[None], output_attentions=True)
    maw = sum(maps.attentions[layer].mean((0, 1, 2)) for layer in chosen)
    objective = Objective(model, rows, {"prior": prior(layers=layers)})
    ours = losses_of(objective, alone.indices)["prior"]
    assert ours.item() == pytest.approx(Targets.of(rows).omega(alone, maw).item(), rel=1e-4)


def test_layers_have_one_spelling_and_must_exist(model, few):
    spelt = [prior(layers=each).layers for each in ("3,1-2", "4", "9-12, 1", 7)]
    assert spelt == ["1-3", 4, "1,9,10,11,12", 7]
    for wrong in (0, -1, "2-1", "first", "", True, 1.5):
        with pytest.raises(InputError, match=r"prior\.layers: .* counted from 1"):
            PriorSettings.from_config("prior", {"prior.layers": wrong})
    with pytest.raises(InputError, match="names layer 3, but the encoder has 2"):
        prior(layers="2-3").build(model, model.tokenise(few))


def test_each_loss_by_hand(make_lstm):
    model, spans = make_lstm(), (Span(0, 1, 3.0), Span(4, 5, 1.0))
    examples = [Example("1", "a b c ,", "pro", "t", spans), Example("2", "a b", "pro", "t")]
    rows = model.tokenise(Split.of(examples))
    batch, targets = rows.batch(np.arange(2), CPU), Targets.of(rows)
    scores = torch.tensor([5.0, 2, 1, 2, 9, 1, 1, 9])  # the topic's 9 plays no part
    expected = {
        "mse": (0.25**2 + 0.2**2 + 0.15**2) / 3,
        "mae": (0.25 + 0.2 + 0.15) / 3,
        "kl": rel_entr([0.75, 0, 0.25, 0], [0.5, 0.2, 0.1, 0.2]).sum(),
        "order": (0.1 / 0.2 - 1) ** 2,
    }
    for loss, value in expected.items():
        assert targets.omega(batch, scores, loss).tolist() == pytest.approx([value, 0])
        nothing = torch.zeros(8, requires_grad=True)
        targets.omega(batch, nothing, loss).sum().backward()
        assert nothing.grad.isfinite().all()


def test_controls_keep_the_rows_and_lose_the_knowledge(model, sample):
    rows = model.tokenise(sample.train)
    gold, shuffled, again, reseeded, uniform = (
        prior(oracle=oracle, seed=seed).targets(rows).by_row
        for oracle, seed in [("gold", 0), *(("shuffled", s) for s in (0, 0, 1)), ("uniform", 0)]
    )
    assert gold.keys() == shuffled.keys() == uniform.keys()
    for row, (oracle, gamma) in gold.items():
        text = rows[row].parts == Part.TEXT
        assert sorted(shuffled[row].oracle[text]) == pytest.approx(sorted(oracle[text]))
        assert shuffled[row].oracle @ gamma == pytest.approx(oracle @ gamma)
        assert shuffled[row].oracle.tolist() == again[row].oracle.tolist()
        assert uniform[row].oracle == pytest.approx(text / text.sum())
    for other in (gold, reseeded):
        assert np.mean([np.allclose(other[r].oracle, shuffled[r].oracle) for r in gold]) < 0.1


def test_budgets_nest_whatever_else_is_in_the_training_set(model, sample):
    def ids(train, **settings):
        chosen = prior(**settings).targets(model.tokenise(train)).by_row
        return set(train.take(sorted(chosen)).column("id"))

    small, large = (ids(sample.train, budget=n) for n in (10, 40))
    assert (len(small), len(large)) == (10, 40)
    assert small < large
    assert small == ids(sample.train.take(sample.train.annotated), budget=10)
    assert small != ids(sample.train, budget=10, seed=1)


@pytest.mark.parametrize(
    ("attribution", "loss"),
    [*product(ATTRIBUTIONS, ["mse"]), *product(["maw", "gi"], ["mae", "kl", "order"])],
)
def test_training_lowers_the_prior(make_spec, make_lstm_spec, sample, few, attribution, loss):
    settings = {"prior.attribution": attribution, "prior.loss": loss, "prior.steps": 2}
    settings |= {"prior.lambda": 1e6, "train.epochs": 4, "train.learning_rate": 1e-3}
    for make in (make_spec, make_lstm_spec):
        trainer = Trainer(make(settings), replace(sample, train=few, dev=few), CPU)

        def measured(trainer=trainer):
            torch.manual_seed(0)
            batch = trainer.train_rows.batch(few.annotated, CPU)
            with trainer.model.evaluating(), torch.no_grad():
                draws = range(20 if attribution == "eg" else 1)
                return sum(
                    losses_of(trainer.objective, batch.indices)["prior"].item() for _ in draws
                )

        before = measured()
        assert len(list(trainer.epochs())) == 4
        assert measured() < before


def test_at_the_balanced_weight_the_two_gradients_are_as_long(make_lstm_spec, sample):
    spec, settings = make_lstm_spec({"train.batch_size": 4}), prior(loss="kl", budget=9)
    balance = Scales(spec, sample, CPU, None, batches=1000).balance(settings)
    trainer = Trainer(spec, sample, CPU)
    objective = Objective(trainer.model, trainer.train_rows, {"prior": settings})
    weights, squares = list(trainer.model.parameters()), {"cross_entropy": 0, "prior": 0}
    sums = dict(squares)
    for indices in trainer.batches(np.random.default_rng(0)):
        losses = losses_of(objective, indices)
        sums = {name: total + losses[name].item() for name, total in sums.items()}
        for name in (each for each in squares if losses[each].requires_grad):
            slopes = torch.autograd.grad(
                losses[name], weights, retain_graph=True, allow_unused=True
            )
            squares[name] += sum(each.square().sum().item() for each in slopes if each is not None)
    ratio = squares["cross_entropy"] / squares["prior"]
    assert balance.equal_gradients**2 == pytest.approx(ratio, rel=1e-3)
    assert balance.equal_losses == pytest.approx(sums["cross_entropy"] / sums["prior"], rel=1e-3)


@pytest.mark.parametrize("prior", [Term(loss=0.003, gradient=1e-5), Term(1e-5, 0.003)])
def test_the_range_lies_around_the_smaller_of_the_two_weights(prior):
    assert Balance(Term(3.0, 3.0), prior).range == (128, 8192)
