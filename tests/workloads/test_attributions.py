from dataclasses import replace

import numpy as np
import pytest
import torch
from captum.attr import InputXGradient

from workloads.attributions import METHODS


def test_gi_is_the_norm_of_captums_input_times_gradient_over_classes(model, sample):
    rows = model.tokenise(sample.dev)
    batch = rows.batch(np.arange(3), model.device)
    for index, ours in enumerate(METHODS["gi"](model, batch, 0).split(batch.lengths)):
        alone = rows.batch(np.array([index]), model.device)
        captum = InputXGradient(lambda e, alone=alone: model(alone, embeddings=e[0]).logits)
        embeddings = model.embed(alone).detach()[None].requires_grad_()
        by_class = torch.cat([captum.attribute(embeddings, target=label) for label in range(3)])
        torch.testing.assert_close(ours, by_class.square().sum((0, 2)).sqrt(), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_scores_do_not_depend_on_the_batch(model, sample, method):
    rows = model.tokenise(sample.dev)

    def scores_of(indices):
        batch = rows.batch(np.array(indices), model.device)
        return dict(
            zip(indices, METHODS[method](model, batch, 0).split(batch.lengths), strict=True)
        )

    together = scores_of([7, 2, 30, 11])
    for index, scores in together.items():
        torch.testing.assert_close(scores, scores_of([index])[index], rtol=1e-3, atol=1e-6)
        assert (scores >= 0).all()


def test_random_scores_follow_the_seed_and_differ_between_examples(model, sample):
    batch = model.tokenise(sample.dev).batch(np.array([0]), model.device)
    other = replace(batch, token_ids=batch.token_ids.flip(0))
    first, reseeded, elsewhere = (
        METHODS["random"](model, *a) for a in ((batch, 0), (batch, 1), (other, 0))
    )
    assert not torch.equal(first, reseeded)
    assert not torch.equal(first, elsewhere)
