"""The data sets that are known for their rationales."""

import json

import pytest

from tests.support.published_files import WITH_RATIONALES, write_files
from tests.support.tables import save_lines
from workloads.datasets import DataSettings
from workloads.datasets.store import DataStore
from workloads.errors import InputError


@pytest.fixture
def load(tmp_path_factory):
    def load(name, files=None, packing=None, **settings):
        store = DataStore(tmp_path_factory.mktemp("data"), download=False)
        write_files(store.folder(name), WITH_RATIONALES.get(name, {}) | (files or {}), packing)
        return store.load(DataSettings(name=name, **settings))

    return load


def marked(example):
    return {example.passage[start:end]: score for start, end, score in example.rationale or ()}


def row(dataset, id_):
    return next(each for split in dataset.splits.values() for each in split if each.id == id_)


@pytest.mark.parametrize(
    ("merge", "expected"),
    [
        (None, {"silly ": 0.5, "fool": 1}),
        ("union", {"silly fool": 1}),
        ("majority", {"fool": 1}),
    ],
)
def test_toxic_spans_has_its_raters_majority_and_their_marks(load, merge, expected):
    dataset = load("toxic-spans", merge=merge)
    assert (row(dataset, "1").label, marked(row(dataset, "1"))) == ("toxic", expected)
    assert len(row(dataset, "1").annotations) == 2
    assert (row(dataset, "0").label, row(dataset, "0").rationale) == ("non-toxic", None)
    assert [len(each) for each in dataset.splits.values()] == [32, 4, 4]


def test_hatexplain_has_majority_labels_groups_and_every_fitting_mask(load):
    dataset = load("hatexplain")
    post = row(dataset, "test_1")
    assert (post.label, post.tags) == ("hatespeech", ("by_target-women",))
    assert marked(post) == {"silly": 0.5, "fool": 1}
    assert row(dataset, "train_1").tags == ()
    assert "6 rationales are left out" in dataset.notes[1]
    binary = load("hatexplain", labels={"HateSpeech": "toxic"})
    assert (binary.labels, row(binary, "test_1").label) == (("normal", "toxic"), "toxic")


def test_a_table_stands_in_for_hatexplains_files(tmp_path):
    sides = enumerate(["train", "train", "val", "test"])
    rows = [{"text": f"post {n}", "label": "ab"[n % 2], "split": side} for n, side in sides]
    (tmp_path / "hatexplain").mkdir()
    save_lines(tmp_path / "hatexplain/posts.jsonl", rows)
    dataset = DataStore(tmp_path, download=False).load(DataSettings(name="hatexplain"))
    assert len(dataset.train) == 2
    assert "results are approximate" in dataset.notes[1]


def test_esnli_reads_the_stars_of_both_sentences(load):
    dataset = load("esnli")
    assert marked(row(dataset, "train-1")) == {"dog": 1, "pet": 1, "moves": 1}
    assert marked(row(dataset, "test-1")) == {"dog": 0.5, "pet": 1, "moves": 0.5}
    assert len(dataset.train) == 4
    assert "highlights are left out" in dataset.notes[0]


@pytest.mark.parametrize("packing", [None, "tar.gz"])
def test_movies(load, packing):
    review = row(load("movies", packing=packing), "test_POS.txt")
    assert (review.label, review.topic, marked(review)) == ("positive", None, {"fine film": 1})


def test_sst_marks_the_largest_phrases_that_are_stronger_than_their_parts(load):
    trees = [
        "(4 (2 (2 it) (2 is)) (4 (4 (2 very) (3 good)) (2 (2 ,) (2 (2 all) (1 told)))))",
        "(0 (2 (2 it) (2 is)) (1 (1 not) (3 (3 good) (2 (2 at) (2 all)))))",
    ]
    dataset = load("sst", {f"{side}.txt": "\n".join(trees) for side in ("train", "dev", "test")})
    first, second = map(marked, dataset.test)
    assert first == {"very": 1, "good": 1, "told": 0.5}
    assert second == dict.fromkeys(["it", "is", "not", "good", "at", "all"], 1)


@pytest.mark.parametrize(
    ("name", "file", "change", "message"),
    [
        ("toxic-spans", "comments.csv", lambda t: t[: t.index("39,")], "lacks the comment '39'"),
        ("toxic-spans", "spans.csv", lambda t: t.replace(",4,", ",x,"), "line 2: 'x' is not a pos"),
        ("hatexplain", "dataset.json", lambda t: t[:-9], "dataset.json: .* cut short"),
        ("hatexplain", "dataset.json", lambda t: t.replace("post_tokens", "w"), "post 'train_0'"),
        ("hatexplain", "post_id_divisions.json", lambda _: json.dumps({}), "no list 'train'"),
        (
            "esnli",
            "esnli_dev.csv",
            lambda t: t.replace("Sentence2,", "x,"),
            "no column 'sentence2'",
        ),
    ],
)
def test_a_damaged_file_is_named(load, name, file, change, message):
    with pytest.raises(InputError, match=message):
        load(name, {file: change(WITH_RATIONALES[name][file])})


def test_the_real_toxic_spans(real_data):
    dataset = real_data("toxic-spans")
    labels = [label for split in dataset.splits.values() for label in split.column("label")]
    assert (len(labels), labels.count("non-toxic")) == (16_100 - 29, 4_796)
    assert len(dataset.test.annotated) > 1_000
    texts = [set(split.column("text")) for split in dataset.splits.values()]
    assert sum(map(len, texts)) == len(set().union(*texts))


def test_the_real_sst_is_the_first_releases_apart_from_its_rationales(real_data):
    assert real_data("sst").train.unannotated.digest.startswith("49f48ae5a5664f36155a4dff")
