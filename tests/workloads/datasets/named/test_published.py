"""The LSTM paper's fourteen data sets."""

import gzip
import math

import pytest
import torch

from tests.support.published_files import FILES, WITH_RATIONALES, write_files
from workloads.cache import Cache
from workloads.datasets import DATASETS, DataSettings
from workloads.datasets.store import DataStore
from workloads.errors import InputError, NotDownloadedError
from workloads.text.examples import Span
from workloads.training.loop import Trainer
from workloads.training.spec import TrialSpec


@pytest.fixture
def load(tmp_path_factory):
    def load(name, change=None, packing=None):
        store = DataStore(tmp_path_factory.mktemp("data"), download=False)
        files = {
            path: (change or {}).get(path.split("/")[-1], str)(text)
            for path, text in FILES[name].items()
        }
        write_files(store.folder(name), files, packing)
        return store.load(DataSettings(name=name))

    return load


def digests(dataset):
    return [split.digest for split in dataset.splits.values()]


def test_every_data_set_has_a_made_up_copy():
    assert FILES.keys() | WITH_RATIONALES.keys() == DATASETS.keys() - {"vast", "sample"}
    assert len(FILES) == 14


@pytest.mark.parametrize("name", FILES)
def test_it_reads_alike_packed_or_not_and_trains_with_the_papers_settings(load, name):
    dataset = load(name)
    if name not in ("tweets", "anemia", "diabetes"):
        for packing in ("zip", "tar.gz"):
            assert digests(load(name, packing=packing)) == digests(dataset)
        assert "partial copy" in dataset.notes[-1]
    ids = [id_ for split in dataset.splits.values() for id_ in split.column("id")]
    assert len(ids) == len(set(ids))
    config = {"model.kind": "lstm", "model.variant": "orthogonal", "model.vectors": None}
    spec = TrialSpec.from_config(config | {"data.name": name, "train.epochs": 1})
    spec.check(dataset)
    (epoch,) = Trainer(spec, dataset, torch.device("cpu")).epochs()
    assert 0 < epoch.metrics["train.loss"] < 2 * math.log(len(dataset.labels))


@pytest.mark.parametrize(
    ("name", "sizes", "text"),
    [
        ("sst", [40, 40, 40], "a fine warm and very clever film"),
        ("imdb", [48, 12, 12], "a fine , warm and very clever film really"),
        ("20news", [32, 8, 10], "a fine , warm and very clever film in 0 - café !"),
        ("yelp", [90, 10, 100], 'a fine , warm and very clever film\n"yes"'),
        ("snli", [18, 18, 18], "a fine , warm and very clever film"),
        ("qqp", [36, 4, 40], 'Is it "good?'),
        ("tweets", [34, 6, 2], "a fine , warm and very clever film"),
    ],
)
def test_preparation(load, name, sizes, text):
    dataset = load(name)
    assert [len(split) for split in dataset.splits.values()] == sizes
    assert text in dataset.train.column("text")


def test_babi_keeps_supporting_facts_and_holds_out_whole_stories(load):
    dataset = load("babi2")
    first, second = dataset.test.take([0, 1])
    assert (first.text, first.topic) == (
        "Ann went to the garden. Bo went to the kitchen.",
        "Where is Ann?",
    )
    assert (first.label, first.rationale) == ("garden", (Span(0, 23),))
    facts = [second.text[start:end] for start, end, _ in second.rationale]
    assert facts == ["Ann went to the garden.", "Ann moved to the kitchen."]
    train, dev = (
        {id_.split("-")[1] for id_ in s.column("id")} for s in (dataset.train, dataset.dev)
    )
    assert (len(train), len(dev), train & dev) == (17, 3, set())


def test_cnn_answers_among_the_articles_entities(load):
    dataset = load("cnn")
    assert dataset.labels == ("@entity0", "@entity1", "@entity2", "@entity7")
    assert next(iter(dataset.test)).candidates == ("@entity0", "@entity7")


def cut(count):
    return lambda text: text[:-count]


def swap(old, new, count=1):
    return lambda text: text.replace(old, new, count)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("sst", {"dev.txt": cut(3)}, r"dev.txt, line 80: .* cut short"),
        (
            "sst",
            {"train.txt": swap("(0 ", "(4 ", -1)},
            "train.txt: every training row has the label",
        ),
        ("sst", {"test.txt": lambda _: ""}, "test.txt: there are no rows"),
        ("yelp", {"train.csv": swap("5,", "five,")}, "train.csv, line 1: .* not 'five'"),
        ("amazon", {"test.csv": swap(",title", "")}, "test.csv, line 1: 2 cells, not 3"),
        ("snli", {"snli_1.0_dev.jsonl": swap("neutral", "odd")}, "dev.jsonl, line 1: .* 'odd'"),
        ("snli", {"snli_1.0_test.jsonl": cut(9)}, "test.jsonl, line 27: this is not a whole JSON"),
        ("qqp", {"dev.tsv": cut(3)}, "dev.tsv, line 41: 5 cells"),
        ("babi1", {"qa1_some-facts_test.txt": swap("\tgarden", "\tattic")}, "line 3: .* 'attic'"),
        ("babi1", {"qa1_some-facts_test.txt": swap("\t4 1", "\t9")}, "line 5: .* no fact 9"),
        ("cnn", {"dev.txt": swap("@entity0", "@entity5", 2)}, "dev.txt, line 1: .* '@entity5'"),
        ("cnn", {"test.txt": cut(30)}, "test.txt, line 45: expected a question"),
        ("tweets", {"tweets.csv": lambda text: text + ",1,test\n"}, "line 44: 'text' is missing"),
        ("anemia", {"anemia.csv": swap("split", "part")}, "anemia.csv: .* no column 'split'"),
    ],
)
def test_bad_input_names_the_file_and_row(load, name, change, message):
    with pytest.raises(InputError, match=message):
        load(name, change)


def test_an_empty_text_in_a_publishers_file_is_named_and_left_out(load):
    dataset = load("qqp", {"dev.tsv": swap("Is it bad?", "")})
    assert len(dataset.test) == 39
    assert "dev.tsv, line 2 has an empty text" in dataset.notes[0]


@pytest.mark.parametrize("packing", ["zip", "tar.gz"])
@pytest.mark.parametrize("name", ["sst", "imdb"])
def test_a_truncated_or_wrong_archive_is_named_and_nothing_is_cached(tmp_path, name, packing):
    store = DataStore(tmp_path, download=False, cache=Cache(tmp_path / "cache"))
    archive = write_files(tmp_path / name, FILES[name], packing)
    whole = archive.read_bytes()
    for content in (whole[: len(whole) // 2], whole[:-5], b"<html>Not found</html>", b""):
        archive.write_bytes(content)
        with pytest.raises(InputError, match=f"{archive.name}: .*cut short or damaged"):
            store.load(DataSettings(name=name))
    write_files(tmp_path / name, FILES["qqp"], packing)
    with pytest.raises(InputError, match=f"none is in {archive.name}: is that the right archive"):
        store.load(DataSettings(name=name))
    assert not (tmp_path / "cache").exists()


def test_reading_an_archive_writes_nothing_anywhere(tmp_path):
    files = FILES["sst"] | {"../../escaped.txt": "x", f"{tmp_path}/absolute.txt": "x"}
    archive = write_files(tmp_path / "data" / "sst", files, "tar.gz")
    assert (
        len(DataStore(tmp_path / "data", download=False).load(DataSettings(name="sst")).dev) == 40
    )
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [archive]


def test_files_may_lie_in_the_folder_itself_and_be_compressed(tmp_path, load):
    (tmp_path / "babi").mkdir()
    for path, text in FILES["babi1"].items():
        if "en-10k" in path:
            (tmp_path / "babi" / f"{path.split('/')[-1]}.gz").write_bytes(
                gzip.compress(text.encode())
            )
    found = DataStore(tmp_path, download=False).load(DataSettings(name="babi1"))
    assert digests(found) == digests(load("babi1"))


@pytest.mark.parametrize(("name", "access"), [("tweets", "on request"), ("diabetes", "PhysioNet")])
def test_a_restricted_set_says_how_to_get_it(tmp_path, name, access):
    with pytest.raises(
        NotDownloadedError, match=f"{access}.*{name}.csv, with the columns text, label"
    ):
        DataStore(tmp_path).load(DataSettings(name=name))


def test_cnn_says_which_files_the_user_must_supply(tmp_path):
    with pytest.raises(NotDownloadedError, match=r"no longer published.* train\.txt.*cnn\.tar\.gz"):
        DataStore(tmp_path).load(DataSettings(name="cnn"))
    write_files(tmp_path / "cnn", {"train.txt": FILES["cnn"]["cnn/train.txt"]}, None)
    with pytest.raises(NotDownloadedError, match=r"lacks dev\.txt, test\.txt"):
        DataStore(tmp_path).load(DataSettings(name="cnn"))


@pytest.mark.parametrize("linked", [False, True], ids=["in the folder", "behind a link"])
def test_parsing_is_cached_until_a_file_changes(tmp_path, monkeypatch, linked):
    def load():
        store = DataStore(tmp_path, download=False, cache=Cache(tmp_path / "cache"))
        return store.load(DataSettings(name="sst"))

    write_files(tmp_path / "sst", FILES["sst"])
    if linked:
        trees = tmp_path / "sst/trees"
        trees.symlink_to(trees.rename(tmp_path / "elsewhere"))
    first = load()
    with monkeypatch.context() as patch:
        patch.delattr(DataStore, "_read")
        again = load()
    assert (list(again.train), again.labels, again.notes) == (
        list(first.train),
        first.labels,
        first.notes,
    )
    (tmp_path / "sst/trees/dev.txt").write_text(FILES["sst"]["trees/dev.txt"] * 2)
    assert len(load().dev) == 80


@pytest.mark.parametrize(
    ("name", "sizes"), [("sst", [6356, 822, 1726]), ("babi1", [8500, 1500, 1000])]
)
def test_the_real_files_give_the_papers_sizes(real_data, name, sizes):
    assert [len(split) for split in real_data(name).splits.values()] == sizes
