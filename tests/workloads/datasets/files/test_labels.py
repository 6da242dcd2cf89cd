"""Labels that are no classes, and classes that only look so."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.tables import save_lines
from workloads.datasets.files import check_tables, read_own_files
from workloads.datasets.files.records import Remarks
from workloads.datasets.files.settings import OwnFiles
from workloads.datasets.files.table import Table
from workloads.errors import InputError


def labels_in(path, **settings):
    remarks = Remarks()
    table = Table.read(path, OwnFiles(file=str(path), **settings), remarks)
    check_tables([table], remarks)
    return table.examples.column("label")


def saved(path, labels, **more):
    rows = [{"text": f"remark {n}", "label": label} for n, label in enumerate(labels)]
    return save_lines(
        path, [row | {name: more[name][n] for name in more} for n, row in enumerate(rows)]
    )


@pytest.fixture
def file(tmp_path):
    return tmp_path / "t.jsonl"


@pytest.mark.parametrize(
    "labels",
    [
        [-1, 1, 1, 1, 1],
        [-1, 0, 1] * 3,
        [-2, -1, 0, 0, 0, 1, 2],
        [1, 2, 3, 4, 5],
        list(range(100)),
        ["FAVOR", "AGAINST", "NONE"],
        ["yes", "no", "unknown"],
        ["+", "-", "0"],
        ["A+", "A", "A-", "C", "C#", "C++"],
        ["Sci/Tech", "World", "Arts, books", "Arts, film"],
        ["food#price", "food#taste", "staff#price"],
        ["good", "very good", "not good"],
        ["relevant"] * 20 + ["irrelevant"],
        ["label_1"] * 20 + ["label_2"],
        ["[0]", "[1]"],
        ["😀", "😡", "1-2", "3-4"],
    ],
    ids=lambda labels: " ".join(map(str, dict.fromkeys(labels)))[:30],
)
def test_ordinary_labels_stay_as_they_are(file, labels):
    assert labels_in(saved(file, labels)) == list(map(str, labels))


@pytest.mark.parametrize("mark", ["NA", "n/a", "NaN", "NULL", "#N/A", "<NA>", "\\N"])
def test_a_word_for_an_empty_cell_is_no_label(file, mark):
    saved(file, ["up", "down", mark])
    with pytest.raises(InputError, match=r"line 3: 'label' is missing.*data\.skip_incomplete"):
        labels_in(file)
    assert labels_in(file, skip_incomplete=True) == ["up", "down"]
    assert labels_in(file, keep_labels=mark) == ["up", "down", mark]


@pytest.mark.parametrize(
    ("classes", "mark"),
    [
        ("0 1 0 1", "-1"),
        ("0 1 2", "-1"),
        ("0 1", "-100"),
        ("up down", "-1"),
        ("up down", "-"),
        ("up down", "?"),
        ("0 1", "None"),
        ("up down", "TODO"),
        ("-1 0 1", "-99"),
        ("-1 1", "?"),
        ("1 2 3", "99"),
    ],
)
def test_a_mark_of_unlabelled_rows_stops_until_a_setting_decides(file, classes, mark):
    labels = classes.split() * 2
    saved(file, [mark, *labels])
    with pytest.raises(InputError, match=r"line 1: .* usually means unlabelled.*missing_labels"):
        labels_in(file)
    assert labels_in(file, missing_labels=mark) == labels
    assert labels_in(file, keep_labels=mark) == [mark, *labels]


@pytest.mark.parametrize("test", [[-1, -1, -1], [0, 1]])
def test_minus_one_is_no_class_if_it_fills_a_split_or_is_absent_from_one(tmp_path, test):
    train = saved(tmp_path / "a.jsonl", [-1, -1, -1, 0, 0, 1, 1, 0, 1])
    files = OwnFiles(train=str(train), test=str(saved(tmp_path / "b.jsonl", test)))
    with pytest.raises(InputError, match="'-1' usually means unlabelled"):
        read_own_files(files)


def test_keeping_one_label_does_not_excuse_another(file):
    saved(file, [0, 1, 2, -1, "?"])
    with pytest.raises(InputError, match=r"line 5: the label '\?'"):
        labels_in(file, keep_labels=-1)
    assert labels_in(file, missing_labels="-1, ?") == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([1, 4.0, 2.5], "score"),
        (["1", "4", "2,5"], "score"),
        *((["tax", "rent", f"tax{each}rent"], "several") for each in [*"#,;|/+ ", ", ", " and "]),
        (["tax", "rent", "tax#bus"], "several"),
        (["fare", "tax#rent", "rent#bus"][::-1], "several"),
        (["0", "1", "0,1"], "several"),
        (["[0]", "[1]", "[0, 1]"], "several"),
        (["a", "b", "{'x', 'y'}"], "several"),
        (["up", "up", "up?"], "very like 'up'"),
        (["1", "1", "01"], "very like '1'"),
        (["against", "against", "agaisnt"] + ["against"] * 8, "very like 'against'"),
    ],
    ids=str,
)
def test_a_cell_that_is_unlikely_to_be_a_class_stops_unless_it_is_meant(file, labels, cause):
    with pytest.raises(InputError, match=rf"line [123]: .*{cause}.*data\.keep_labels"):
        labels_in(saved(file, labels))
    assert labels_in(file, keep_labels=True)[2] == str(labels[2])


def test_label_studios_object_of_choices_is_a_list_of_labels(file):
    assert labels_in(saved(file, ["a", '{"choices": ["b"]}', {"choices": ["c"]}])) == list("abc")
    with pytest.raises(InputError, match="line 2: a row has one label"):
        labels_in(saved(file, ["a", '{"choices": ["a", "b"]}']))


@pytest.mark.parametrize("typed", ["Not Up", "not up.", "ｎｏｔ up", "not_up", "'not  up\u200b'"])
def test_a_label_typed_otherwise_is_the_same_class(file, typed):
    assert set(labels_in(saved(file, [typed, "not up", "not up", "up"]))) == {"not up", "up"}


def test_a_column_of_ids_is_not_trained_on(file):
    saved(file, [f"row-{n}" for n in range(30)])
    with pytest.raises(InputError, match=r"a label of their own in 'label'.*data\.columns\.label"):
        read_own_files(OwnFiles(file=str(file)))


def with_class_names(path, codes, wrapped=lambda feature: feature):
    features = {"label": wrapped({"names": ["down", "up"], "_type": "ClassLabel"})}
    table = pa.table({"text": [f"remark {n}" for n in range(len(codes))], "label": codes})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(metadata), path / "t.parquet")
    return path / "t.parquet"


def test_a_parquet_files_class_names_are_its_labels(tmp_path):
    path = with_class_names(tmp_path, [1, 0, -1])
    with pytest.raises(InputError, match=r"row 3: .*unlabelled; data\.skip_incomplete"):
        labels_in(path)
    assert labels_in(path, skip_incomplete=True) == ["up", "down"]
    assert labels_in(path, missing_labels=-1) == ["up", "down"]
    assert labels_in(path, keep_labels=True) == ["1", "0", "-1"]
    listed = with_class_names(tmp_path, [[1], [0]], lambda each: {"feature": each, "_type": "List"})
    assert labels_in(listed) == ["up", "down"]
    with pytest.raises(InputError, match="row 2: the class 2 is not one of the 2"):
        labels_in(with_class_names(tmp_path, [1, 2]))
