"""The contract that every analysis keeps, on every kind of model that it applies to."""

import json
import math
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from sklearn.metrics import f1_score

from workloads.analyses import ANALYSES
from workloads.analyses.context import Context
from workloads.analyses.scores import Scores
from workloads.attributions import METHODS
from workloads.text.examples import Example, Span, Split

SMALL = {"steps": 2, "lime_samples": 8, "epochs": 1, "training_examples": 32, "units": 4}
SMALL |= {"shapley_orders": 2, "max_words": 4}
AWKWARD = [
    Example("one token", "zoos", "pro", None, (Span(0, 4),)),
    Example("ties", "a a a a", "con", "a", (Span(0, 7),)),
    Example("no letters", "? !", "pro", "?", (Span(0, 1),)),
    Example("unreadable", "\u200b", "neutral", "zoos", ()),
]


def configured(name, **settings):
    fields = ANALYSES[name].model_fields
    return ANALYSES[name](**{k: v for k, v in (SMALL | settings).items() if k in fields})


# Planted shortcuts and groups need data of their own, and are tested beside it.
@pytest.fixture(params=[name for name in ANALYSES if name not in ("shortcut", "bias")])
def name(request, any_model, sample):
    if reason := configured(request.param).why_not_applicable(any_model.settings, sample):
        assert (any_model.settings.kind, request.param[:4]) in {
            ("transformer", "eras"),
            ("transformer", "perm"),
        }
        pytest.skip(reason)
    return request.param


def values(findings):
    rows = findings.tables["examples"].to_pylist()
    return {(row["id"], row["metric"]): row["value"] for row in rows}


def test_awkward_examples_give_a_value_or_are_counted(any_model, sample, name):
    dataset = replace(sample, test=Split.of(AWKWARD))
    methods = [key for key, each in METHODS.items() if not each().why_not_applicable(any_model)]
    analysis, reported = configured(name, methods=methods), []
    findings = analysis.run(Context(any_model, dataset, reported.append))
    json.dumps(findings.metrics, allow_nan=False)
    assert sum(reported) == analysis.passes(dataset)
    assert set(findings.headline) <= findings.metrics.keys() | {"agreement.pearson.uniform"}
    for metric, rows in findings.tables["examples"].to_pandas().groupby("metric"):
        assert findings.metrics.get(f"{metric}.undefined", 0) == rows.value.isna().sum()
        if rows.value.notna().any():
            median = metric.startswith(("erasure", "permutation.tvd"))
            expected = rows.value.median() if median else rows.value.mean()
            assert findings.metrics[metric] == pytest.approx(expected)
    assert findings.figures
    for figure in findings.figures.values():
        figure.savefig(BytesIO(), dpi=20)


def test_results_depend_on_neither_batches_nor_order(any_model, sample, name, monkeypatch):
    if name == "erasure":  # the states must outweigh the biases for a decision to flip
        any_model.output.document.weight.data *= 20
    test = sample.test.take(sample.test.annotated[:8])
    first = configured(name).run(Context(any_model, replace(sample, test=test)))
    assert len(set(values(first).values())) > 2, "constants would prove nothing"
    monkeypatch.setitem(any_model.token_budget, "cpu", 1)
    backwards = replace(sample, test=test.take(range(7, -1, -1)))
    second = configured(name).run(Context(any_model, backwards))
    assert values(second) == pytest.approx(values(first), rel=1e-2, abs=1e-4)
    assert second.metrics == pytest.approx(first.metrics, rel=1e-2, abs=1e-4)


def test_a_cap_takes_a_seeded_sample_and_costly_methods_have_one_by_default(make_lstm, sample):
    def ids(seed):
        findings = configured("conicity", examples=12, seed=seed).run(Context(make_lstm(), sample))
        return {id_ for id_, _ in values(findings)}

    assert len(ids(0)) == 12
    assert ids(0) == ids(0) != ids(1)
    caps = [configured("faithfulness", methods=["maw", each]).cap for each in ("gi", "lime")]
    assert caps == [None, 200]


def test_slices(make_lstm, sample):
    tagged = (
        e._replace(tags=(*e.tags, "qte" if n % 4 else "not_qte")) for n, e in enumerate(sample.test)
    )
    context = Context(make_lstm(), replace(sample, test=Split.of(tagged)))
    scores, findings = Scores().run(context), configured("conicity").run(context)
    rows = scores.tables["predictions"].to_pandas().query("split == 'test'")
    rows["value"] = [values(findings)[id_, "conicity"] for id_ in rows.id]
    masks = {
        "zero_shot": ["zero_shot" in example.tags for example in sample.test],
        "not_qte": np.arange(len(rows)) % 4 == 0,
        "class_pro": rows.label == "pro",
        "wrong": rows.label != rows.predicted,
    }
    table = findings.tables["slices"].to_pandas().set_index(["metric", "slice"])
    for name, mask in masks.items():
        assert findings.metrics[f"conicity.{name}"] == pytest.approx(rows[mask].value.mean())
        assert table.examples["conicity", name] == sum(mask)
    for name in ("zero_shot", "not_qte"):
        expected = f1_score(rows[masks[name]].label, rows[masks[name]].predicted, average="macro")
        assert scores.metrics[f"test.{name}.macro_f1"] == pytest.approx(expected)


def test_analyses_share_stored_attributions(make_lstm, sample, tmp_path, monkeypatch):
    def run(name, **settings):
        analysis = configured(name, methods=["ig"], examples=5, **settings)
        return analysis.run(Context(make_lstm(), sample, folder=tmp_path)).metrics

    alone = configured("agreement", methods=["ig"], examples=5).run(Context(make_lstm(), sample))
    run("faithfulness")
    with monkeypatch.context() as patch:
        patch.setattr(METHODS["ig"], "signed_scores", None)
        assert run("agreement", lime_samples=99) == alone.metrics
    assert run("agreement", steps=9) != alone.metrics
    for path in tmp_path.glob("*.parquet"):
        path.write_bytes(path.read_bytes()[:-9])
    assert run("agreement") == alone.metrics


def test_attributions_that_are_all_zero_are_undefined_and_never_zero(make_lstm, sample):
    model = make_lstm()
    model.output.linear.weight.data.zero_()
    measures = {
        "rationale-loss": "rationale_loss",
        "plausibility": "plausibility.token_f1",
        "agreement": "agreement.js",
    }
    for name, measure in measures.items():
        analysis = configured(name, methods=["gi", "lime"], examples=6)
        metrics = analysis.run(Context(model, sample)).metrics
        for metric in (f"{measure}.gi", f"{measure}.lime"):
            assert (metric in metrics, metrics[f"{metric}.undefined"]) == (False, 6)
        assert all(map(math.isfinite, metrics.values()))
