from itertools import permutations

import numpy as np
import pytest
import torch
from scipy.special import expit

from workloads.analyses.context import Context
from workloads.analyses.naopc import Falls, Naopc, beam_limits, exact_limits, words_of_tokens
from workloads.text.batching import Part
from workloads.text.examples import Dataset, Example, Split


def falls_of(words, probability, asked=None):
    def probabilities(sets):
        if asked is not None:
            asked.extend(map(bytes, sets))
        return np.column_stack([first := probability(sets), 1 - first])

    return Falls(words, probabilities)


def at_random(words, seed, asked=None):
    table = np.append(1, np.random.default_rng(seed).random(2**words - 1))
    return falls_of(words, lambda sets: table[sets @ 2 ** np.arange(words)], asked)


@pytest.mark.parametrize("words", [1, 2, 4, 6])
def test_the_recursion_and_a_wide_beam_find_what_trying_every_order_does(words):
    every = at_random(words, words).areas(list(permutations(range(words))))
    assert exact_limits(at_random(words, words)) == pytest.approx((max(every), min(every)))
    assert beam_limits(at_random(words, words), 20) == pytest.approx((max(every), min(every)))


@pytest.mark.parametrize("seed", range(5))
def test_a_narrow_beam_comes_near_the_limits_from_few_sets_and_scores_none_twice(seed):
    rng, asked = np.random.default_rng(seed), []
    alone, pairs = rng.normal(size=12), rng.normal(0, 0.1, (12, 12))

    def probability(sets):
        return expit(3 - sets @ alone - ((sets @ pairs) * sets).sum(1))

    upper, lower = exact_limits(falls_of(12, probability))
    high, low = beam_limits(falls_of(12, probability, asked), 5)
    assert (high, low) == pytest.approx((upper, lower), abs=0.02)
    assert len(set(asked)) == len(asked) < 20 * 12


def test_for_an_additive_model_the_signed_order_is_the_best_and_the_unsigned_is_not():
    weights = np.array([0.2, -0.15, 0.05, 0.1])
    falls = falls_of(4, lambda sets: 0.8 - sets @ weights)
    orders = [np.argsort(each).tolist() for each in (weights, abs(weights))]
    upper, lower, signed, unsigned, sufficiency, _ = Naopc()._of_example(falls, orders)
    assert (upper, lower) == pytest.approx(((0.2 + 0.3 + 0.35 + 0.2) / 4, -0.05 / 4))
    assert (signed, sufficiency) == pytest.approx((1, 0))
    assert unsigned < 0.9
    assert np.isnan(Naopc()._of_example(falls_of(3, lambda s: 0.8 + 0 * s[:, 0]), [[0, 1, 2]])[2])


def test_words_are_masked_whole_and_a_long_texts_neighbours_together(model):
    text = "zq xxw, qq"
    tokens = model.tokenise(Split.of([Example("1", text, "pro", "zoos")])).located(0)
    assert words_of_tokens(text, tokens, 24).tolist() == [0, 0, 1, 1, 1, 2, 3, 3]
    assert words_of_tokens(text, tokens, 2).tolist() == [0, 0, 0, 0, 0, 1, 1, 1]


@torch.no_grad()
def test_a_models_limits_are_those_of_masking_in_every_order(any_model, sample):
    rows = Split.of([Example("1", "the city needs trams", "pro", "trams")])
    context = Context(any_model, Dataset.for_testing(sample.labels, rows))
    found = Naopc(methods=["occlusion"]).run(context)
    tokenised = any_model.tokenise(rows)
    batch = tokenised.batch(np.arange(1), any_model.device)
    words = torch.full_like(batch.token_ids, -1)
    of_text = words_of_tokens("the city needs trams", tokenised.located(0), 9)
    words[batch.parts == Part.TEXT] = torch.tensor(of_text)
    whole, predicted = any_model(batch).logits.softmax(1)[0].max(0)

    def fall(masked):
        hidden = torch.isin(words, torch.tensor(masked))
        probabilities = any_model(any_model.masked(batch, hidden)).logits.softmax(1)
        return float(whole - probabilities[0, predicted])

    areas = [np.mean([fall(order[: n + 1]) for n in range(4)]) for order in permutations(range(4))]
    limits = found.metrics["naopc.upper"], found.metrics["naopc.lower"]
    assert limits == pytest.approx((max(areas), min(areas)), abs=1e-6)
    assert 0.8 < found.metrics["naopc.comprehensiveness.occlusion"] <= 1
