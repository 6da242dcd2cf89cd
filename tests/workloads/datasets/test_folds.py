from collections import Counter

import pytest

from workloads.datasets import DataSettings
from workloads.datasets.store import DataStore
from workloads.errors import InputError


def folds_of(count, **settings):
    store = DataStore(download=False)
    return [store.load(DataSettings(folds=count, fold=n + 1, **settings)) for n in range(count)]


@pytest.fixture
def table(tmp_path):
    rows = (f"text {n // 2},topic {n % 23},{'aaab'[n // 2 % 4]}\n" for n in range(400))
    (tmp_path / "rows.csv").write_text("".join(["text,topic,label\n", *rows]))
    return str(tmp_path / "rows.csv")


def test_each_row_is_tested_once_and_no_text_is_on_two_sides(table, sample):
    for folds, size in (
        (folds_of(5, file=table), 400),
        (folds_of(3, name="sample"), sum(map(len, sample.splits.values()))),
    ):
        tested = Counter(id_ for each in folds for id_ in each.test.column("id"))
        assert (len(tested), max(tested.values())) == (size, 1)
        for each in folds:
            texts = [set(split.column("text")) for split in each.splits.values()]
            assert len(set.union(*texts)) == sum(map(len, texts))
            assert sum(map(len, each.splits.values())) == size


def test_folds_keep_the_labels_proportions_and_follow_the_split_seed(table):
    folds = folds_of(5, file=table)
    assert [Counter(each.test.column("label")) for each in folds] == [{"a": 60, "b": 20}] * 5
    assert folds_of(5, file=table, split_seed=1)[0].test.digest != folds[0].test.digest


def test_folds_by_topic_test_on_unseen_topics(tmp_path):
    rows = (f"text {n},topic {n % 23},{'ab'[n % 2]}\n" for n in range(400))
    (tmp_path / "rows.csv").write_text("".join(["text,topic,label\n", *rows]))
    for each in folds_of(4, file=str(tmp_path / "rows.csv"), split_by="topic"):
        assert set(each.test.column("topic")).isdisjoint(each.train.column("topic"))
        assert list(each.test.by_tag()) == ["zero_shot"]


def test_files_whose_ids_overlap_are_pooled(tmp_path):
    files = {}
    for side in ("train", "test"):
        rows = (f"{n},{side} text {n},{'ab'[n % 2]}\n" for n in range(40))
        (tmp_path / f"{side}.csv").write_text("".join(["id,text,label\n", *rows]))
        files[side] = str(tmp_path / f"{side}.csv")
    assert len({id_ for each in folds_of(2, **files) for id_ in each.test.column("id")}) == 80


def test_a_fraction_is_of_each_folds_training_rows(table):
    whole, half = folds_of(2, file=table)[0], folds_of(2, file=table, fraction=0.5)[0]
    assert (len(half.train), half.test.digest) == (len(whole.train) // 2, whole.test.digest)


def test_too_many_folds_are_refused(table):
    with pytest.raises(InputError, match="too many for 23 distinct topics"):
        folds_of(30, file=table, split_by="topic")
    with pytest.raises(InputError, match=r"data\.folds must be at least that"):
        DataSettings.from_config("data", {"data.name": "sample", "data.fold": 2})
