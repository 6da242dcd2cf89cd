import pytest

from orchestrator.planning import data_check
from tests.support.commands import write_sweep
from tests.support.tables import save_lines
from workloads.datasets.report import DataReport
from workloads.datasets.store import DataStore
from workloads.errors import InputError

LONG = "word " * 250 + "late words"
ROWS = [
    ("train", "Zoos are cruel", "con", [[9, 14]]),
    ("train", "zoos  are cruel", "con", None),
    ("train", "ZOOS are cruel", "pro", None),
    ("train", "Trams, sadly", "con", [[8, 12]]),
    ("train", "So, what", "pro", [[2, 3]]),
    ("train", LONG, "pro", [[1250, 1254]]),
    ("dev", LONG + "!", "pro", [[0, 4], [1250, 1254]]),
    ("test", "Trams, sadly", "Con", []),
]


@pytest.fixture
def file(tmp_path):
    rows = (dict(zip(("split", "text", "label", "spans"), row, strict=True)) for row in ROWS)
    return save_lines(tmp_path / "t.jsonl", rows)


def check(path, *sets):
    return data_check.document(data_check.check(str(path), None, sets, DataStore(download=False)))


def test_each_flaw_of_a_file_is_counted_and_named(file):
    found = check(file)
    assert (found["rows"], found["annotated"], found["labels"]) == (8, 5, {"con": 4, "pro": 4})
    (dataset,) = found["datasets"]
    assert dataset["splits"]["train"]["words"] == {"least": 2, "median": 3, "p95": 190, "most": 252}
    for words, place in {
        "duplicates": "id '2'",
        "conflict": "id '3'",
        "misaligned": "id '4'",
        "marks no word": "id '5'",
        "leak": "id '8'",
        "counts as none": "line 8",
        "'Con' is read as 'con'": "line 8",
    }.items():
        (warning,) = (each for each in found["warnings"] if words in each)
        assert place in warning
    assert not dataset["problems"].get("truncated")  # long texts are read whole


def test_a_sweep_is_checked_with_its_own_tokenizer_and_limit(file, encoder):
    sweep = write_sweep(file.with_name("s.yaml"), encoder)
    assert check(sweep, "model.max_text_tokens=400", "model.max_topic_tokens=99")["warnings"] == []
    found = check(
        sweep, f"data.file={file}", "model.max_text_tokens=[1, 20]", "model.long_texts=cut"
    )
    assert any("partly lost" in each and "'7'" in each for each in found["warnings"])
    lost = [warning.split()[0] for warning in found["warnings"] if "wholly lost" in warning]
    assert lost == ["4", "1"]
    assert sum("leak" in warning for warning in found["warnings"]) == 1


def test_a_file_without_labels_is_described_but_a_row_without_one_is_an_error(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("text,verdict\none,a\ntwo,\n")
    assert "no column 'label'" in check(path)["warnings"][0]
    with pytest.raises(InputError, match="line 3: 'label' is missing"):
        check(path, "data.columns.label=verdict")
    skipping = check(path, "data.columns.label=verdict", "data.skip_incomplete=true")
    assert skipping["rows"] == 1
    assert any("line 3" in warning and "left out" in warning for warning in skipping["warnings"])


def test_no_note_is_lost_and_warnings_are_told_apart():
    data_report = DataReport("x")
    data_report.add_notes(
        ["sst: no full stop", "sst: Warning: short.", "Split. Warning: rows left."]
    )
    assert data_report.notes == ["sst: no full stop", "Split."]
    assert data_report.warnings == ["short.", "rows left."]
