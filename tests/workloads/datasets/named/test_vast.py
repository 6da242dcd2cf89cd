import numpy as np
import pytest

from tests.support.vast_files import ANNOTATED, MAIN, TEXT, write_csv, write_vast
from workloads.datasets import DataSettings
from workloads.datasets.named.vast import align
from workloads.datasets.store import DataStore
from workloads.errors import InputError, NotDownloadedError
from workloads.text.examples import Span


@pytest.fixture
def folder(tmp_path):
    return write_vast(tmp_path / "vast")


def load(folder, **settings):
    return DataStore(folder.parent, download=False).load(DataSettings(name="vast", **settings))


def test_the_real_files_give_the_papers_sizes(real_vast):
    full, tenth = (real_vast.load(DataSettings(name="vast", fraction=f)) for f in (1, 0.1))
    assert [len(split) for split in full.splits.values()] == [13_438, 2_062, 3_006]
    assert (len(tenth.train), len(tenth.train.annotated)) == (1_788, 519)
    assert "the authors' own subset" in tenth.notes[-1]
    annotated = full.test.take(full.test.annotated)
    assert [len(annotated.by_tag()[tag]) for tag in ("zero_shot", "few_shot")] == [13, 30]
    assert not any("Warning" in note for note in full.notes)


def test_samples_of_the_real_files_nest_and_keep_every_rationale(real_vast):
    tenth, quarter, other = (
        real_vast.load(DataSettings(name="vast", fraction=fraction, seed=seed)).train
        for fraction, seed in ((0.1, 1), (0.25, 1), (0.1, 2))
    )
    assert (len(tenth), len(quarter), len(tenth.annotated)) == (1_811, 3_749, 519)
    assert set(tenth.column("id")) < set(quarter.column("id"))
    assert tenth.digest != other.digest


def test_rationales_are_held_out_by_whole_texts(real_vast):
    whole = real_vast.load(DataSettings(name="vast"))
    rest = real_vast.load(DataSettings(name="vast", rationale_holdout=0.2))
    assert len(rest.held_out) + len(rest.train.annotated) == 519
    assert len(rest.held_out.annotated) == len(rest.held_out) == pytest.approx(104, abs=15)
    texts = set(rest.held_out.column("text"))
    assert list(rest.train) == [each for each in whole.train if each.text not in texts]
    assert (rest.dev.digest, rest.test.digest) == (whole.dev.digest, whole.test.digest)


def test_one_rationale_is_too_few_to_hold_out(folder):
    with pytest.raises(InputError, match="needs two training texts with a rationale"):
        load(folder, rationale_holdout=0.5)


def test_annotated_rows_replace_the_listed_ones(folder):
    dataset = load(folder)
    train = {example.id: example for example in dataset.train}
    assert train.keys() == {str(i) for i in range(20)} - {"1"}
    assert (train["0"].label, train["0"].topic, train["0"].tags) == ("pro", "bans", ("zero_shot",))
    marked = [(TEXT[start:end], score) for start, end, score in train["0"].rationale]
    assert marked == [("Bans", 0.5), ("never", 2), ("work", 1)]
    assert (train["5"].label, train["5"].topic, train["5"].rationale) == (
        "neutral",
        "topic 5",
        None,
    )
    assert "the published data has 13,438" in dataset.notes[0]


def test_the_authors_subset_is_used_only_without_a_data_seed(folder):
    assert "sample drawn with data.seed 0" in load(folder, fraction=0.1).notes[-1]
    write_csv(
        folder / "vast_train_reduced_10.csv", MAIN, [[TEXT, "", 0, i, "t", 1] for i in (0, 1, 7)]
    )
    assert load(folder, fraction=0.1).train.column("id") == ["7", "0"]
    assert len(load(folder, fraction=0.1, seed=0).train) == 1 + 2


def test_files_read_alike_in_subfolders_and_as_a_spreadsheet_saves_them(folder):
    before = load(folder)
    (folder / "VAST").mkdir()
    for path in list(folder.glob("vast_*.csv")):
        (folder / "VAST" / path.name).write_bytes(
            b"\xef\xbb\xbf" + path.read_bytes() + b",,,,,\r\n"
        )
        path.unlink()
    assert [s.digest for s in load(folder).splits.values()] == [
        s.digest for s in before.splits.values()
    ]


@pytest.mark.parametrize(
    ("name", "keep", "message"),
    [
        ("vast_dev.csv", -3, r"vast_dev.csv, line 7: 'seen\?' is empty"),
        ("vast_dev.csv", -8, "vast_dev.csv, line 7: 5 cells under a header of 6"),
        ("vast_test.csv", -40, "vast_test.csv, line 7: unexpected end of data"),
        ("vast_train.csv", 0, "vast_train.csv: .* no column 'new_id'"),
        ("vast_train.csv", 45, "vast_train.csv: the file has no rows"),
        ("vast_train.csv", 103, "vast_train.csv lacks the row '1' of .*special_datapoints_train"),
        ("processed_annotated_train.csv", -30, "processed_annotated_train.csv, line 2"),
        ("special_datapoints_test.txt", 0, "special_datapoints_test.txt lacks the row of"),
    ],
)
def test_a_truncated_file_is_named(folder, name, keep, message):
    (folder / name).write_bytes((folder / name).read_bytes()[:keep])
    with pytest.raises(InputError, match=message):
        load(folder)


def test_a_missing_file_is_not_at_hand(folder):
    (folder / "vast_dev.csv").unlink()
    with pytest.raises(NotDownloadedError):
        load(folder)


def test_weights_are_parsed_and_never_run(folder, tmp_path):
    code = f"[(open({str(tmp_path / 'ran')!r}, 'w').name, 1)]"
    write_csv(folder / "processed_annotated_test.csv", ANNOTATED, [[200, TEXT, "t", 1, code, ""]])
    with pytest.raises(InputError, match="line 2: 'weights' is not a list"):
        load(folder)
    assert not (tmp_path / "ran").exists()


def test_alignment_survives_a_spreadsheets_changes():
    words = [("It", 0), ("'s", 1), ("TRUE", 2), ("'", 9), ("can", 3), ("not", 4), ("true", 5)]
    expected = (Span(2, 4, 1), Span(5, 9, 2), Span(11, 14, 3), Span(14, 17, 4), Span(18, 22, 5))
    assert align("It's true \"cannot true", words) == expected


@pytest.mark.parametrize("seed", range(20))
def test_alignment_recovers_any_spacing_of_repeated_words(seed):
    rng = np.random.default_rng(seed)
    text, words, expected = "", [], []
    for word in rng.choice(["a", "aa", "not", ".", "é", "n't"], 30).tolist():
        text += rng.choice(["", " ", "\n  "]) + word
        words.append((word, score := float(rng.integers(3))))
        expected += [Span(len(text) - len(word), len(text), score)] if score else []
    assert align(text, words) == tuple(expected)


def test_phenomena_are_read_from_the_file_or_else_derived(folder):
    rows = [
        ['Zoos are "fine".', "", 1, 200, "zoos", 0],
        ["Cages hurt.", "", 0, 201, "zoos", 0],
        ["Cages hurt.", "", 1, 202, "cages", 0],
        ["It rains.", "", 2, 203, "zoos", 0],
        ["It rains.", "", 1, 204, "rain", 0],
        ['Zoos are "fine".', "", 1, 205, "zoos", 0],
    ]

    def present():
        dataset = DataStore(folder.parent, download=False).load(DataSettings(name="vast"))
        tags = {e.id: {tag for tag in e.tags[1:] if "not_" not in tag} for e in dataset.test}
        return [
            tags[str(id_)] for id_ in range(201, 206)
        ], "Sarc is not available" in dataset.notes[-1]

    write_csv(folder / "vast_test.csv", MAIN, rows)
    assert present() == ([{"imp", "mlt", "mls"}, {"mlt", "mls"}, {"mlt"}, {"mlt"}, {"qte"}], True)
    header = [*MAIN, "Imp", "mlT", "mlS", "Qte", "Sarc"]
    write_csv(folder / "vast_test.csv", header, [[*row, 0, 0, 0, 0, 1] for row in rows])
    assert present() == ([{"sarc"}] * 5, False)
