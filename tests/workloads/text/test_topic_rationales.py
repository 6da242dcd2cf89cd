"""Rationales that cover a pair's second text, from a file to a heatmap."""

import json

import numpy as np
import pytest
import torch

from orchestrator.humans import crowd
from tests.support.tables import WAYS, read, save_lines
from workloads.analyses import ANALYSES
from workloads.analyses.context import Context
from workloads.attributions import MeanAttention, Occlusion
from workloads.attributions.explanations import explain
from workloads.datasets.files.records import Remarks
from workloads.datasets.files.settings import OwnFiles
from workloads.errors import InputError
from workloads.humans.judgements import JudgementFile
from workloads.humans.oracle import Oracle, group_judgements
from workloads.models import load_classifier, save_classifier
from workloads.penalties.prior import PriorSettings
from workloads.text.examples import Dataset, Example, Span, Split
from workloads.text.rationales import Targets

ROWS = [
    {"text": " a b c", "topic": " d e", "label": "pro", "rationale": [[3, 4]]}
    | {"topic_rationale": [0, 1]},
    {"text": "f g", "topic": "h i j", "label": "con", "rationale": None}
    | {"topic_rationale": [1, 0, 1]},
    {"text": "k l", "topic": "m", "label": "con", "rationale": None, "topic_rationale": None},
]


def marked(example, spans=None):
    return [example.passage[start:end] for start, end, _ in spans or example.rationale or ()]


@pytest.fixture
def pairs(tmp_path, sample):
    examples, _ = read(save_lines(tmp_path / "pairs.jsonl", ROWS))
    return Dataset.for_testing(sample.labels, Split.of(examples))


@pytest.mark.parametrize("name", WAYS)
def test_a_file_marks_both_texts_however_it_was_saved(tmp_path, name):
    WAYS[name](tmp_path / name, ROWS)
    examples, _ = read(tmp_path / name)
    assert list(map(marked, examples)) == [["b", "e"], ["h", "j"], []]
    assert all(each.marks_topic for each in examples)
    examples, _ = read(tmp_path / name, columns__topic_rationale=False)
    assert [each.passage for each in examples] == ["a b c", "f g", "k l"]


def test_a_span_outside_the_topic_is_refused(tmp_path):
    path = save_lines(tmp_path / "f.jsonl", [ROWS[0] | {"topic_rationale": [[2, 9]]}])
    with pytest.raises(InputError, match=r"line 1: in the topic's rationale, the span .* 4 char"):
        read(path)


def test_the_target_is_shared_between_both_texts(pairs, model, make_lstm):
    targets = Targets.of(model.tokenise(pairs.train)).by_row  # [CLS] a b c [SEP] d e [SEP]
    assert targets[0].oracle.tolist() == [0, 0, 0.5, 0, 0, 0, 0.5, 0]
    assert targets[0].gamma.tolist() == [0, 1, 1, 1, 0, 1, 1, 0]
    lstm = make_lstm()
    rows = lstm.tokenise(pairs.train)
    on_attention, on_gradients = (
        PriorSettings(**{"lambda": 1.0, "attribution": name}).build(lstm, rows).targets.by_row
        for name in ("maw", "gi")
    )
    assert {row: t.oracle.tolist() for row, t in on_attention.items()} == {0: [0, 1, 0, 0, 0]}
    assert on_gradients[1].oracle.tolist() == [0, 0, 0.5, 0, 0.5]


def test_analyses_rank_and_remove_the_topics_words(pairs, model):
    context, rows = Context(model, pairs), model.tokenise(pairs.test.take([1]))
    uniform = ANALYSES["plausibility"]().run(context).metrics
    assert uniform["plausibility.average_precision.uniform"] == pytest.approx(2 / 5)

    batch = rows.batch(np.arange(1), torch.device("cpu"))
    everything = model.logits(model.masked(batch, batch.parts > 0)).softmax(1)[0]
    confidence, predicted = model.logits(batch).softmax(1)[0].max(0)
    naopc = ANALYSES["naopc"](max_words=2).measure(context, rows)
    upper, lower = (each.values[0] for each in naopc.measures[-2:])
    halves = [batch.parts == 2, batch.parts == 1]
    halves[0][4], halves[1][4] = False, True  # five words make groups of three and two
    falls = [
        confidence - model.logits(model.masked(batch, e)).softmax(1)[0, predicted] for e in halves
    ]
    expected = sorted((each + confidence - everything[predicted]).item() / 2 for each in falls)
    assert [lower, upper] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("method", [MeanAttention(), Occlusion()], ids=lambda each: each.name)
def test_a_model_of_such_data_explains_new_topics(pairs, make_spec, tmp_path, method):
    save_classifier(make_spec().model.build(pairs), tmp_path)
    new = Split.of([Example("1", "a b", "", "c d e")])
    (found,) = explain(load_classifier(tmp_path), new, method)
    document = found.document()
    assert [(e["text"], e["start"]) for e in document["topic_words"]] == [
        ("c", 0),
        ("d", 2),
        ("e", 4),
    ]
    assert sum(e["score"] for e in document["words"] + document["topic_words"]) == pytest.approx(1)
    assert "".join(word.space + word.text for word in found.words) == "a b\nTopic: c d e"


def through_the_oracle(path, out):
    remarks = Remarks()
    source = JudgementFile(path, OwnFiles(file=str(path)), {}, remarks)
    crowd.write_oracle(
        Oracle.of(group_judgements(source, (), remarks), remarks), None, out, remarks
    )
    return read(out)[0]


def test_the_oracle_keeps_both_sentences_and_every_worker(tmp_path):
    pair = {"premise": "A dog runs.", "hypothesis": "A pet moves.", "gold_label": "entailment"}
    marks = [("1", "1,2"), ("{}", "1")]
    rows = [pair | {"Sentence1_Highlighted": a, "Sentence2_Highlighted": b} for a, b in marks]
    (example,) = through_the_oracle(save_lines(tmp_path / "e.jsonl", rows), tmp_path / "o.jsonl")
    assert marked(example) == ["dog", "pet", "moves"]
    assert [span.score for span in example.rationale] == [1, 2, 1]
    assert [marked(example, each) for each in example.annotations] == [
        ["dog", "pet", "moves."],
        ["pet"],
    ]


def test_label_studios_marks_go_to_the_text_that_they_were_made_in(tmp_path):
    data = crowd.WholeData("d", {"": Split.of([Example("7", "Zoos are cruel", "con", "the zoos")])})
    crowd.collect(data, "train", 1, 0, ["pro"], [], tmp_path, mark_topics=True)
    assert 'name="topic_rationale" toName="shown_topic"' in (tmp_path / "config.xml").read_text()
    (task,) = json.loads((tmp_path / "tasks.json").read_text())
    results = [
        {"from_name": "choice", "to_name": "shown_text", "value": {"choices": ["con"]}},
        {"from_name": "rationale", "to_name": "shown_text", "value": {"start": 9, "end": 14}},
        {"from_name": "topic_rationale", "to_name": "shown_topic", "value": {"start": 4, "end": 8}},
    ]
    export = tmp_path / "export.json"
    export.write_text(
        json.dumps([task | {"annotations": [{"completed_by": 1, "result": results}]}])
    )
    for (example,) in (read(export)[0], through_the_oracle(export, tmp_path / "o.jsonl")):
        assert example.rationale == (Span(9, 14), Span(19, 23))


def test_real_esnli_highlights(real_file, tmp_path):
    examples = through_the_oracle(
        real_file("own/esnli/annotations_esnli.jsonl"), tmp_path / "o.jsonl"
    )
    neutral = [each for each in examples if each.label == "neutral" and each.rationale]
    assert len(neutral) > 100
    assert all(span.start > len(each.text) for each in neutral for span in each.rationale)


def test_a_column_that_is_turned_off_is_not_read_from_the_workers_either(tmp_path):
    people = [{"rationale": [[0, 1]], "topic_rationale": [[0, 1]]}] * 2
    path = save_lines(tmp_path / "f.jsonl", [ROWS[2] | {"worker_rationales": people}])
    for column, expected in (
        ("id", "km"),
        ("topic", "k"),
        ("topic_rationale", "k"),
        ("rationale", ""),
    ):
        (example,), _ = read(path, **{f"columns__{column}": False})
        assert ("".join(marked(example)), example.marks_topic) == (expected, "m" in expected)


@pytest.mark.parametrize(
    "marks", [{"worker_rationales": [[[18, 23]]]}, {"topic_rationale": [[18, 23]]}], ids=str
)
def test_positions_after_an_emoji_are_checked_in_every_column(tmp_path, marks):
    text = "😀😀😀 you are an idiot ok then"
    path = save_lines(tmp_path / "f.jsonl", [{"text": text, "topic": text, "label": "a"} | marks])
    with pytest.raises(InputError, match=r"data\.offsets"):
        read(path)
    assert marked(read(path, offsets="utf16")[0][0]) == ["idiot"]
