import numpy as np
import pytest
import torch

from tests.support.known_model import known_data, known_model
from workloads.analyses.context import Context
from workloads.analyses.faithfulness import Faithfulness, top_share
from workloads.models.base import predict
from workloads.text.batching import Part
from workloads.text.examples import Example, Split


@pytest.mark.parametrize("seed", range(5))
def test_the_top_share_equals_a_plain_sort(model, sample, seed):
    rng = np.random.default_rng(seed)
    batch = model.tokenise(sample.dev).batch(rng.permutation(54)[:6], model.device)
    scores = torch.from_numpy(rng.integers(0, 4, sum(batch.lengths))).float()  # many ties
    for percentage in range(0, 101, 10):
        top = top_share(batch, scores, percentage, batch.parts != Part.SPECIAL)
        columns = (column.split(batch.lengths) for column in (scores, batch.parts, top))
        for each, parts, hidden in zip(*columns, strict=True):
            ordinary = [i for i, part in enumerate(parts) if part != Part.SPECIAL]
            ranked = sorted(ordinary, key=lambda i, each=each: -each[i])
            expected = sorted(ranked[: len(ordinary) * percentage // 100])
            assert hidden.nonzero().flatten().tolist() == expected


def test_the_known_model_by_hand():
    model, data = known_model(focus=30), known_data()
    findings = Faithfulness(methods=["attention"]).run(Context(model, data))
    metrics = findings.metrics

    # Of ten tokens, the first 10% is the word: F1 is 1, then ⅔ for "no" and 0 for "yes".
    assert metrics["auc_tp.maw"] == pytest.approx(0.1 * (1 + 1 / 3) / 2 + 0.9 / 3)
    assert metrics["auc_tp.class_no.maw"] == 1
    (axes,) = findings.figures["faithfulness"].axes
    assert list(axes.lines[0].get_ydata()) == pytest.approx([1] + [1 / 3] * 10)

    # Without the word only the bias is left; with it alone, nothing changes.
    logit, bias = 6 * np.tanh(np.tanh(2)), -0.1
    sigmoid = lambda x: 1 / (1 + np.exp(-x))  # noqa: E731
    for label, sign in (("yes", 1), ("no", -1)):
        expected = sigmoid(logit + sign * bias) - sigmoid(sign * bias)
        assert metrics[f"comprehensiveness.class_{label}.maw"] == pytest.approx(expected, abs=1e-4)
    assert metrics["sufficiency.maw"] == pytest.approx(0, abs=1e-4)

    assert metrics["auc_tp.random"] > metrics["auc_tp.maw"] + 0.1
    assert metrics["comprehensiveness.random"] < metrics["comprehensiveness.maw"] - 0.2
    assert metrics["sufficiency.random"] > 0.2


def test_deleting_tokens_is_as_if_they_were_never_written(any_model):
    def rows(*texts):
        return any_model.tokenise(Split.of(Example("", text, "pro", "zoos") for text in texts))

    batch = rows("zoos are cruel", "the animals are").batch(np.arange(2), any_model.device)
    words = np.array(any_model.spell(batch.token_ids.tolist()))
    deleted = torch.from_numpy(np.isin(words, ["zoos", "animals"])) & (batch.parts == Part.TEXT)
    ours = any_model(batch.without(deleted)).logits.softmax(1).detach()
    np.testing.assert_allclose(ours, predict(any_model, rows("are cruel", "the are")), atol=1e-6)
