"""Untuned BERT-base on VAST's annotated test rows, against values computed one row at a time."""

import json

import numpy as np
import pytest

from workloads.analyses.context import Context
from workloads.analyses.rationale_loss import RationaleLoss
from workloads.errors import InputError
from workloads.models.transformer.hub import locate_encoder
from workloads.models.transformer.model import TransformerClassifier
from workloads.training.spec import TrialSpec


@pytest.mark.parametrize("tokens_per_batch", [1, 4096])
def test_maw_and_omega(real_vast, golden_maw, tokens_per_batch, monkeypatch):
    monkeypatch.setitem(TransformerClassifier.token_budget, "cpu", tokens_per_batch)
    spec = TrialSpec.from_config({"data.name": "vast"})
    try:
        locate_encoder(spec.model.encoder)
    except InputError as error:
        pytest.skip(str(error))
    dataset = real_vast.load(spec.data)
    model = spec.model.build(dataset).eval()
    assert sum(weight.numel() for weight in model.parameters()) == 109_917_780

    findings = RationaleLoss(methods=["maw"]).run(Context(model, dataset))
    actual = {
        row["id"]: row
        for row in findings.tables["rationale_loss"].to_pylist()
        if row["method"] == "maw"
    }
    expected = [json.loads(line) for line in golden_maw.read_text().splitlines()]
    assert actual.keys() == {row["id"] for row in expected}
    for row in expected:
        ours = actual[row["id"]]
        assert (ours["tokens"], ours["gamma"]) == (row["tokens"], row["gamma"])
        for name, theirs in (("oracle", "oracle"), ("scores", "maw"), ("omega", "omega")):
            np.testing.assert_allclose(ours[name], row[theirs], rtol=1e-3)
    assert findings.metrics["rationale_loss.maw"] == pytest.approx(5.437e-4, rel=1e-3)
