from itertools import permutations

import captum.attr
import numpy as np
import pytest
import torch

from workloads.attributions.explanations import explain
from workloads.attributions.masking import Occlusion, Shapley
from workloads.attributions.paths import IntegratedGradients
from workloads.text.batching import Part
from workloads.text.examples import Example, Split

ROW = Split.of([Example("1", "the city is", "pro", "the")])


def batch_of(model):
    return model.tokenise(ROW).batch(np.arange(1), model.device)


@torch.no_grad()
def test_shapley_sampling_comes_to_the_mean_over_all_orders(any_model):
    batch = batch_of(any_model)
    places = torch.where(batch.parts != Part.SPECIAL)[0].tolist()
    predicted = any_model(batch).logits.argmax()

    def probability(kept):
        hidden = torch.tensor([n in places and n not in kept for n in range(len(batch.parts))])
        return float(any_model(any_model.masked(batch, hidden)).logits.softmax(1)[0, predicted])

    exact, orders = torch.zeros(len(batch.parts)), list(permutations(places))
    for order in orders:
        for turn, place in enumerate(order):
            gain = probability(order[: turn + 1]) - probability(order[:turn])
            exact[place] += gain / len(orders)
    sampled = Shapley(shapley_orders=2000).signed_scores(any_model, batch)
    torch.testing.assert_close(sampled, exact, atol=0.03 * float(exact.abs().max()), rtol=0)
    few = Shapley(shapley_orders=3).signed_scores(any_model, batch)
    assert float(few.sum()) == pytest.approx(float(exact.sum()), abs=1e-6)


def test_integrated_gradients_from_the_mask_token_are_captums(model):
    batch = batch_of(model)
    start = model.embed(model.masked(batch, batch.parts != Part.SPECIAL)).detach()
    method = captum.attr.IntegratedGradients(lambda e: model(batch, embeddings=e[0]).logits)
    inputs, target = model.embed(batch).detach()[None], int(model(batch).logits.argmax())
    theirs = method.attribute(inputs, start[None], target, n_steps=6, internal_batch_size=1)
    ours = IntegratedGradients(steps=6, ig_baseline="mask").signed_scores(model, batch)
    torch.testing.assert_close(ours, theirs[0].sum(1).float(), atol=1e-5, rtol=1e-3)


def test_explain_says_which_words_speak_against_the_prediction(make_lstm, sample):
    model, rows = make_lstm(), sample.dev.take([0])
    batch = model.tokenise(rows).batch(np.arange(1), model.device)
    signs = (Occlusion().signed_scores(model, batch)[batch.parts == Part.TEXT] < 0).tolist()
    (found,) = explain(model, rows, Occlusion())
    assert [word["against"] for word in found.document()["words"]] == signs
    assert len(set(signs)) == 2
    assert sum(word.score for word in found.words) == pytest.approx(1)
