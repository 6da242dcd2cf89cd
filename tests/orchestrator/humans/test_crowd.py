import csv
import json
from xml.etree import ElementTree

import pytest

from orchestrator.humans import crowd
from workloads.datasets.files.records import Remarks
from workloads.errors import InputError
from workloads.humans.judgements import Judgement
from workloads.humans.oracle import Oracle, group_judgements
from workloads.text.examples import Example, Span, Split


def collected(data, out, size=1000, seed=0, skipped=()):
    crowd.collect(data, "train", size, seed, [], skipped, out)
    return [task["data"] for task in json.loads((out / "tasks.json").read_text())]


def test_a_sample_is_seeded_and_nested_and_hides_the_labels(sample, tmp_path):
    data = crowd.WholeData("sample", sample.splits)
    tasks = collected(data, tmp_path, 20, skipped=["Neutral"])
    assert collected(data, tmp_path, 30, skipped=["Neutral"])[:20] == tasks
    labels = {each.id: each.label for each in sample.train}
    assert {labels[task["example_id"]] for task in tasks} == {"con", "pro"}
    assert set(tasks[0]) == {"example_id", "text", "topic", "how_many"}
    choices = ElementTree.parse(tmp_path / "config.xml").iter("Choice")
    assert [choice.get("value") for choice in choices] == ["con", "pro"]
    assert collected(data, tmp_path, 20, seed=1, skipped=["neutral"]) != tasks


def test_the_range_counts_words_with_a_letter_and_labels_stay_text(tmp_path):
    texts = ["word " * 187 + "1 2 3 , . !" * 9, "Zoos", "Zoos", "1 + 1"]
    labels = ['<a href="x">&', "b", "b", "b"]
    rows = Split.of(map(Example, "1234", texts, labels))
    tasks = collected(crowd.WholeData("mine", {"": rows}), tmp_path)
    assert sorted(task["how_many"] for task in tasks) == ["Mark 1 word.", "Mark 17 to 34 words."]
    config = ElementTree.parse(tmp_path / "config.xml")
    assert [choice.get("value") for choice in config.iter("Choice")] == labels[:2]
    used = {each.get("value", "")[1:] for each in config.iter() if "$" in each.get("value", "")}
    assert used <= tasks[0].keys()


def judged(text, worker, choice):
    return Judgement(
        "j, line 1", Example("", text, "", None, (Span(1, 2),)), worker, choice, "", False
    )


def test_oracles_go_back_into_the_whole_data(tmp_path):
    train = Split.of(
        [Example("1", "=Zoos", "con"), Example("2", "Trams", "pro", None, (Span(0, 5),))]
    )
    data = crowd.WholeData(
        "mine", {"train": train, "test": Split.of([Example("1", "Cats", "pro")])}
    )
    judgements = [judged("=Zoos", *each) for each in [("a", "CON"), ("b", "pro"), ("@c", "pro")]]
    remarks, out = Remarks(), tmp_path / "out.jsonl"
    oracle = Oracle.of(
        group_judgements(data.matched(judgements, remarks), data.labels, remarks), remarks
    )
    crowd.write_oracle(oracle, data, out, remarks)
    assert list(map(json.loads, out.read_text().splitlines())) == [
        {
            "id": "train-1",
            "split": "train",
            "text": "=Zoos",
            "label": "con",
            "rationale": [[1, 5, 1]],
        },
        {
            "id": "train-2",
            "split": "train",
            "text": "Trams",
            "label": "pro",
            "rationale": [[0, 5, 1]],
        },
        {"id": "test-1", "split": "test", "text": "Cats", "label": "pro"},
    ]
    with (tmp_path / "out.disputed.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file))[1:] == [["1", "train", "con", "con: 1, pro: 2", "", "'=Zoos"]]


def test_judgements_of_a_removed_row_are_left_out_unless_that_leaves_none():
    data = crowd.WholeData("mine", {"": Split.of([Example("1", "Cats", "pro")])})
    cats, dogs, remarks = judged("Cats", "a", "pro"), judged("Dogs", "a", "pro"), Remarks()
    assert [each.example.text for each in data.matched([dogs, cats], remarks)] == ["Cats"]
    assert "line 1: no row of mine has this text" in " ".join(remarks)
    with pytest.raises(InputError, match="no row of mine has the text and topic of any"):
        list(data.matched([dogs], remarks))


@pytest.mark.parametrize(
    ("known", "row"), [({"id": "2"}, "2"), ({"id": "1", "label": "CON"}, "2"), ({"id": "9"}, "1")]
)
def test_among_rows_that_read_alike_the_gold_label_and_then_the_id_decide(known, row):
    alike = Split.of([Example("1", "Cats", "pro"), Example("2", "Cats", "con")])
    judgement, remarks = judged("Cats", "a", "con"), Remarks()
    judgement = judgement._replace(example=judgement.example._replace(**known))
    (matched,) = crowd.WholeData("mine", {"": alike}).matched([judgement], remarks)
    assert matched.example.id == row
    assert ("the first is taken" in " ".join(remarks)) == (row == "1")
