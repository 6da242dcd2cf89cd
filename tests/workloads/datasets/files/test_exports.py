"""What annotation tools write that is easy to misread."""

import pytest

from tests.support.tables import read, save_lines
from workloads.errors import InputError


@pytest.fixture
def file(tmp_path):
    return tmp_path / "t.jsonl"


def marked(path, rows, **settings):
    examples, _ = read(save_lines(path, rows), **settings)
    return [each.text[start:end] for each in examples for start, end, _ in each.rationale]


def doccano(text, start, end, **more):
    return {"text": text, "entities": [[start, end, "cue"]], "cats": ["up"], **more}


UNCLEAR = "🚲🚲🚲🚲 big old van"  # 9 to 12 is "big" to a browser, and "old" to Python


def test_the_rows_that_tell_what_positions_count_decide_for_the_file(file):
    unclear = doccano(UNCLEAR, 9, 12)
    assert marked(file, [unclear, doccano("🚲🚲 so cheap", 8, 13)]) == ["big", "cheap"]
    assert marked(file, [unclear, doccano("🚲🚲 so cheap", 6, 11)]) == ["old", "cheap"]
    assert marked(file, [unclear | {"Comments": []}]) == ["big"]
    assert marked(file, [{"text": UNCLEAR, "label": "up", "rationale": [[9, 12]]}]) == ["old"]


@pytest.mark.parametrize(
    "row",
    [doccano(UNCLEAR, 9, 12), {"text": "🚲🚲🚲🚲 big vans", "label": "up", "spans": [[9, 12]]}],
)
def test_where_no_row_tells_a_setting_decides(file, row):
    with pytest.raises(InputError, match=r"line 1: a span follows an emoji.*data\.offsets"):
        marked(file, [row])
    assert marked(file, [row], offsets="utf16") == ["big"]
    assert marked(file, [row], offsets="code_points") == [row["text"][9:12]]
    with pytest.raises(InputError, match="not within"):
        marked(file, [doccano(UNCLEAR, 9, 21)], offsets="utf16")


def test_positions_of_words_are_not_taken_for_those_of_characters(file):
    rows = [{"text": "Bridges cost money", "label": "up", "spans": [[1, 3]]}] * 10
    with pytest.raises(InputError, match=r"line 1: .*inside a word, as in 10 .*data\.offsets"):
        marked(file, rows)
    assert set(marked(file, rows, offsets="code_points")) == {"ri"}


def test_a_span_that_quotes_other_words_is_moved_if_line_ends_explain_it_or_else_stops(file):
    def quoting(start, end, quoted):
        span = {"start": start, "end": end, "text": quoted}
        return {"text": "A\nB\nso cheap", "label": "up", "spans": [span]}

    assert marked(file, [quoting(9, 14, "cheap"), quoting(7, 12, "Cheap")]) == ["cheap"] * 2
    rows = [quoting(4, 6, "dear"), quoting(7, 12, "cheap")]
    with pytest.raises(InputError, match=r"line 1: .*quotes 'dear', but .* 'so'.*data\.offsets"):
        marked(file, rows)
    assert marked(file, rows, skip_incomplete=True) == ["cheap"]
    assert marked(file, rows, offsets="code_points") == ["so", "cheap"]


@pytest.mark.parametrize("labels", ["required", "if any"])
@pytest.mark.parametrize(
    ("untouched", "done"),
    [
        ({"label": []}, {"label": ["up"]}),
        ({"entities": [], "cats": []}, {"entities": [], "cats": ["up"]}),
        ({"label": "", "Comments": []}, {"label": "up", "Comments": []}),
        ({"label": "", "annotation_id": ""}, {"label": "up", "annotation_id": 3}),
    ],
)
def test_a_row_that_nobody_annotated_is_left_out(file, labels, untouched, done):
    rows = [{"text": "skipped"} | untouched, {"text": "read"} | done] * 2
    examples, remarks = read(save_lines(file, rows), labels)
    assert [each.text for each in examples] == ["read"] * 2
    assert "line 1 (and 1 more): a task that nobody has annotated" in remarks


def test_a_row_with_spans_still_needs_its_label(file):
    with pytest.raises(InputError, match="line 1: 'label' is missing"):
        read(save_lines(file, [doccano("so cheap", 3, 8, cats=[])]))


def task(data=(), **answers):
    results = [{"from_name": name, "value": {"choices": [own]}} for name, own in answers.items()]
    return {"data": {"text": "so cheap", **dict(data)}, "annotations": [{"result": results}]}


@pytest.mark.parametrize("first", [{"mood": "up", "about": "fares"}, {"mood": "up"}])
def test_of_label_studios_questions_one_must_be_named(file, first):
    save_lines(file, [task(**first), task(about="tolls")])
    with pytest.raises(InputError, match=r"questions, \['mood', 'about'\].*data\.columns\.label"):
        read(file)
    with pytest.raises(InputError, match="line 2: 'label' is missing"):
        read(file, columns__label="mood")
    assert len(read(file, "ignored")[0]) == 2


def test_a_named_question_is_read_and_not_the_tasks_field_of_that_name(file):
    save_lines(file, [task({"mood": "old"}, mood="up", about="fares")])
    (example,), _ = read(file, columns__label="mood", columns__topic="about")
    assert (example.label, example.topic) == ("up", "fares")
    save_lines(file, [task({"mood": "old"}, mood="up")])
    assert read(file)[0][0].label == "up"
    assert read(file, columns__label="mood")[0][0].label == "old"


@pytest.mark.parametrize(("other", "labels"), [("up", ["up", "not up"]), ("down", ["down"])])
def test_prodigys_reject_is_a_label_only_where_one_label_was_asked_about(file, other, labels):
    asked = {"text": "so cheap", "_task_hash": 1, "_view_id": "classification"}
    rows = [
        asked | {"label": other, "answer": "accept"},
        asked | {"label": "up", "answer": "reject"},
    ]
    assert [each.label for each in read(save_lines(file, rows))[0]] == labels
    assert [each.label for each in read(file, columns__label="answer")[0]] == ["accept", "reject"]


@pytest.mark.parametrize(
    ("votes", "truth", "label"), [("aab", None, "a"), ("ab", None, "b"), ("baa", 0, "b")]
)
def test_of_several_annotations_the_ground_truth_or_the_majority_counts(file, votes, truth, label):
    annotations = [
        {"result": [{"from_name": "q", "value": {"choices": [vote]}}], "ground_truth": n == truth}
        for n, vote in enumerate(votes)
    ]
    examples, _ = read(save_lines(file, [{"data": {"text": "Trams"}, "annotations": annotations}]))
    assert [each.label for each in examples] == [label]
