from dataclasses import replace

import numpy as np
import pytest
import torch

from workloads.analyses.faithfulness import Faithfulness, top_share
from workloads.batching import Part
from workloads.examples import Example, Split
from workloads.models.base import Output


@pytest.mark.parametrize("seed", range(5))
def test_the_top_share_equals_a_plain_sort(model, sample, seed):
    rng = np.random.default_rng(seed)
    batch = model.tokenise(sample.dev).batch(rng.permutation(54)[:6], model.device)
    scores = torch.from_numpy(rng.integers(0, 4, sum(batch.lengths))).float()  # many ties
    for percentage in range(0, 101, 10):
        columns = (scores, batch.parts, top_share(batch, scores, percentage))
        for each, parts, hidden in zip(*(c.split(batch.lengths) for c in columns), strict=True):
            ordinary = [i for i, part in enumerate(parts) if part != Part.SPECIAL]
            ranked = sorted(ordinary, key=lambda i, each=each: -each[i])
            expected = sorted(ranked[: len(ordinary) * percentage // 100])
            assert hidden.nonzero().flatten().tolist() == expected


def test_the_area_for_a_model_that_reads_one_word(model, sample, monkeypatch):
    """It says pro on seeing "zoos", and else con; its attention is on that word."""
    word = model.tokenizer.backend.token_to_id("zoos")

    def forward(batch, **_):
        present = (batch.token_ids == word).float()
        logits = torch.zeros(len(batch), 3)
        logits[:, 0], logits[:, 2] = 0.5, batch.sum_by_example(present)
        return Output(logits, None, present)

    monkeypatch.setattr(model, "forward", forward)
    assert model.labels == ("con", "neutral", "pro")
    pro = [Example(f"p{i}", "a " * i + "zoos " + "a " * (8 - i), "pro", "b") for i in range(9)]
    con = [Example(f"c{i}", "a " * 9, "con", "b") for i in range(9)]
    findings = Faithfulness(methods=["maw"]).run(model, replace(sample, test=Split.of(pro + con)))

    # Of ten tokens, the first 10% is the word: F1 is 1, then ⅔ for con and 0 for pro.
    assert findings.metrics["auc_tp.maw"] == pytest.approx(0.1 * (1 + 1 / 3) / 2 + 0.9 / 3)
    assert findings.metrics["auc_tp.random"] > findings.metrics["auc_tp.maw"] + 0.1
    (axes,) = findings.figures["faithfulness"].axes
    assert list(axes.lines[0].get_ydata()) == pytest.approx([1] + [1 / 3] * 10)


def test_a_cap_takes_a_seeded_sample_and_progress_adds_up(model, sample):
    def ids(seed):
        analysis, ticks = Faithfulness(methods=["random"], examples=12, seed=seed), []
        table = analysis.run(model, sample, ticks.append).tables["faithfulness"]
        assert sum(ticks) == analysis.passes(sample)
        return table["id"].to_pylist()

    assert len(ids(0)) == 12
    assert ids(0) == ids(0) != ids(1)
