"""Tables in which a column with the usual name is not the one that is meant."""

import pytest

from tests.support.tables import WAYS, read, save_lines
from workloads.datasets.files import read_own_files
from workloads.datasets.files.settings import OwnFiles
from workloads.errors import InputError


def dataset_with(tmp_path, target, **settings):
    rows = [
        {"text": f"remark {n}", "label": ["down", "up"][n % 2], "target": target(n), "by": "me"}
        for n in range(120)
    ]
    config = {f"data.columns.{role}": name for role, name in settings.items()}
    path = save_lines(tmp_path / "t.jsonl", rows)
    return read_own_files(OwnFiles.from_config("data", config | {"data.file": str(path)}))


@pytest.mark.parametrize("code", [lambda n: n % 2, lambda n: n % 2 == 0])
def test_the_labels_code_is_no_second_text(tmp_path, code):
    dataset = dataset_with(tmp_path, code)
    assert not dataset.paired
    assert (
        "In t.jsonl, text is 'text', label is 'label'; not read: 'target', 'by'." in dataset.notes
    )
    assert "'target' holds the label's code" in dataset.notes[-1]


@pytest.mark.parametrize(
    "target",
    [
        lambda n: ["bad", "good"][n % 2],
        lambda n: ["awful", "fine", "bad", "great"][n % 4],
        lambda n: n % 2 + n / 1000,
        lambda n: (n + (n % 9 == 0)) % 2,
        lambda n: ["one", None, "group", None][n % 4],
    ],
    ids=["renamed", "finer", "a score", "a noisy code", "for one class"],
)
def test_a_topic_that_gives_the_label_away_stops_until_a_setting_decides(tmp_path, target):
    with pytest.raises(InputError, match=r"line 1: 'target' .* gives the label away.*topic: false"):
        dataset_with(tmp_path, target)
    assert not dataset_with(tmp_path, target, topic=False).paired
    assert dataset_with(tmp_path, target, topic="target").paired


@pytest.mark.parametrize(
    "target",
    [lambda n: ["tolls", "parks", "rents"][n % 3], lambda n: n % 5, lambda n: f"claim {n % 40}"],
    ids=["topics", "their numbers", "claims with one label each"],
)
def test_a_real_topic_is_read_and_named_in_the_notes(tmp_path, target):
    dataset = dataset_with(tmp_path, target)
    assert dataset.paired
    assert any("topic is 'target'" in note for note in dataset.notes)


@pytest.mark.parametrize("other", ["question", "claim", "hypothesis", "target"])
def test_a_topic_does_not_win_over_another_second_text(tmp_path, other):
    row = {"text": "Too dear.", "label": "no", "topic": "Money", other: "Raise the toll?"}
    path = save_lines(tmp_path / "t.jsonl", [row])
    with pytest.raises(InputError, match=rf"'topic' and '{other}' could both.*columns\.topic"):
        read(path)
    assert read(path, columns__topic=other)[0][0].topic == "Raise the toll?"
    for same in ("money", None, 7):
        assert read(save_lines(path, [row | {other: same}]))[0][0].topic == "Money"


@pytest.mark.parametrize("way", ["lines.jsonl", "pandas.csv", "tabs.tsv", "pandas.parquet"])
def test_a_text_wins_over_lists_of_its_tokens(tmp_path, way):
    row = {"text": [["tolls", "help"], ["all"]], "topic": ["toll"], "label": "no"}
    WAYS[way](tmp_path / way, [row | {"post": "Tolls don't help. At all.", "topic_str": "tolls"}])
    assert read(tmp_path / way)[0][0][1:4] == ("Tolls don't help. At all.", "no", "tolls")
    WAYS[way](tmp_path / way, [{"text": ["tolls", "help"], "comment": "checked", "label": "no"}])
    assert read(tmp_path / way)[0][0].text == "tolls help"


def test_a_text_with_words_taken_out_does_not_win_over_the_whole(tmp_path):
    path, whole = tmp_path / "t.jsonl", "Tolls do not help. They never did."
    with pytest.raises(InputError, match=r"'text' looks like 'post' .*data\.columns\.text"):
        read(save_lines(path, [{"text": "tolls help", "post": whole, "label": "no"}]))
    for text in ("they never did", "I agree"):
        assert (
            read(save_lines(path, [{"text": text, "post": whole, "label": 1}]))[0][0].text == text
        )


@pytest.mark.parametrize("place", [0, 1, 60])
def test_a_row_without_its_label_does_not_take_another_columns(tmp_path, place):
    rows = [{"text": "a", "label": "up", "category": "news"}] * 61
    rows[place] = {"text": "a", "category": "news"}
    with pytest.raises(InputError, match=f"line {place + 1}: 'label' is missing"):
        read(save_lines(tmp_path / "t.jsonl", rows))


def test_joined_files_may_order_their_columns_differently(tmp_path):
    (tmp_path / "t.csv").write_text("text,label\nfine,up\nLabel,Text\ndown,poor\n")
    assert [each[1:3] for each in read(tmp_path / "t.csv")[0]] == [("fine", "up"), ("poor", "down")]


def test_the_label_cannot_be_named_as_an_input(tmp_path):
    (tmp_path / "t.csv").write_text("text,mood\nfine,up\n")
    with pytest.raises(InputError, match="'mood' cannot be both the topic and the label"):
        read(tmp_path / "t.csv", columns__label="mood", columns__topic="mood")
