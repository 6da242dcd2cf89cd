import json

import pytest

from workloads.datasets import DataSettings
from workloads.datasets.files import read_own_files
from workloads.errors import InputError
from workloads.text.examples import Example, Span

ROWS = [
    {"text": "Très 🙂 bien\u2028oui", "label": 1, "topic": "a", "rationale": [[7, 11, 2], [0, 4]]},
    {"text": "No.", "label": 0, "topic": "a", "id": "x", "rationale": []},
]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]


def read(tmp_path, test_content):
    (tmp_path / "train.jsonl").write_text("\n".join(LINES), encoding="utf-8")
    (tmp_path / "test.jsonl").write_bytes(test_content)
    train, test = (str(tmp_path / f"{name}.jsonl") for name in ("train", "test"))
    return read_own_files(DataSettings(train=train, dev=train, test=test))


def test_rows_become_examples_and_new_topics_are_zero_shot(tmp_path):
    dataset = read(tmp_path, b'{"text": "t", "label": "1", "topic": "b"}')
    assert dataset.labels == ("0", "1")
    assert list(dataset.dev) == [
        Example("1", ROWS[0]["text"], "1", "a", (Span(0, 4), Span(7, 11, 2)), ("few_shot",)),
        Example("x", "No.", "0", "a", None, ("few_shot",)),
    ]
    assert list(dataset.test) == [Example("1", "t", "1", "b", None, ("zero_shot",))]


def test_topics_in_one_file_and_none_in_another_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"test\.jsonl: no row has a topic"):
        read(tmp_path, b'{"text": "t", "label": "1"}')


def test_a_whole_number_is_one_label_with_or_without_its_point(tmp_path):
    dataset = read(tmp_path, b'{"text": "t", "label": "1.0", "topic": "b", "id": "7.0"}')
    assert [(each.id, each.label) for each in dataset.test] == [("7", "1")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", " \n\n"])
def test_the_way_of_saving_changes_no_digest(tmp_path, encoding, line_end):
    dataset = read(tmp_path, line_end.join(["", *LINES, ""]).encode(encoding))
    assert dataset.test.digest == dataset.dev.digest


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"text": "cut sh', "not a whole JSON object"),
        (b'{"text": "' + b"x" * 1_000_001 + b'"}', "at most 1,000,000 characters"),
        (b'{"text": " ", "label": 1}', "'text' is missing or empty"),
        (b'{"text": "t"}', "'label' is missing"),
        (b'{"text": "t", "label": 2}', "no such label"),
        (b'{"text": "t", "label": 1, "id": "x"}', "an earlier row has the id 'x'"),
        (b'{"text": "t", "label": 1, "rationale": [[0, 2]]}', "not within the 1 characters"),
        (b'{"text": "t", "label": 1, "rationale": [[0, 1, -1]]}', "a score of 0 or more"),
        (b'{"text": "t", "label": 1, "rationale": [[0, 1, NaN]]}', "a score of 0 or more"),
        (b'{"text": "caf\xc3\xa9 caf\xc3', "not UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_row_is_named(tmp_path, line, message):
    with pytest.raises(InputError, match=f"test.jsonl, line 2: .*{message}"):
        read(tmp_path, LINES[1].encode() + b"\n" + line)


def test_the_sample_has_a_dozen_topics_some_only_in_test(sample):
    topics = {name: set(split.column("topic")) for name, split in sample.splits.items()}
    assert len(topics["test"]) == 12
    assert len(topics["test"] - topics["train"] - topics["dev"]) == 3
    texts = [text for split in sample.splits.values() for text in split.column("text")]
    assert len(set(texts)) == len(texts) == 396
