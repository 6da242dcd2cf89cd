"""Tables with no header, and fastText's format."""

import csv

import openpyxl
import pytest

from tests.support.tables import read, save_lines
from workloads.errors import InputError

ROWS = [
    ("query", "Who pays for the new bridge, then?"),
    ("comment", 'They call it "progress"; I do not'),
    ("query", "Review"),
    ("comment", "It rained all through the opening"),
]
POSITIONS = {"columns__label": 1, "columns__text": 2}


def saved(path, rows):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter="," if path.suffix == ".csv" else "\t").writerows(rows)
    return path


def pairs(path, **settings):
    return [(each.label, each.text) for each in read(path, **settings)[0]]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.txt", "t", "t.xlsx"])
@pytest.mark.parametrize("prefix", ["", "a "], ids=["labels that name columns", "others"])
def test_a_missing_header_is_named_and_positions_lose_no_row(tmp_path, name, prefix):
    rows = [(prefix + label, text) for label, text in ROWS]
    path = saved(tmp_path / name, rows)
    advice = r" 1: the table has no header.*data\.columns: \{label: 1, text: 2\}"
    for names in ({}, {"columns__label": rows[0][0], "columns__text": rows[0][1]}):
        with pytest.raises(InputError, match=advice):
            read(path, **names)
    assert pairs(path, **POSITIONS) == rows


def test_texts_of_several_lines_and_other_columns_are_read_by_position(tmp_path):
    rows = [(f"One, two;\nthree\nand {n}", n % 2, f"r{n}", "tolls") for n in range(4)]
    path = saved(tmp_path / "t.csv", rows)
    examples, _ = read(path, columns__text=1, columns__label=2, columns__id=3, columns__topic=4)
    assert [(e.text, int(e.label), e.id, e.topic) for e in examples] == rows
    with pytest.raises(InputError, match=r"no column 5 \(data\.columns\.label\)"):
        read(path, columns__text=1, columns__label=5)


@pytest.mark.parametrize("header", [("v1", "v2"), ("0", "1"), ("Kind", "What did you write?")])
def test_positions_do_not_make_a_row_of_a_header(tmp_path, header):
    path = saved(tmp_path / "t.csv", [header, *ROWS])
    with pytest.raises(InputError, match=r"line 1: .* looks like a header.*data\.header"):
        read(path, **POSITIONS)
    assert pairs(path, header=True, **POSITIONS) == ROWS
    assert pairs(path, header=False, **POSITIONS) == [header, *ROWS]
    assert pairs(path, columns__label=header[0], columns__text=header[1]) == ROWS


def test_a_header_of_usual_names_is_skipped_and_one_that_names_a_label_is_a_header(tmp_path):
    assert pairs(saved(tmp_path / "t.csv", [("label", "text"), *ROWS]), **POSITIONS) == ROWS
    path = saved(tmp_path / "t.csv", [("query", "Message"), *ROWS])
    assert pairs(path, columns__label="query", columns__text="Message") == ROWS


def test_sheets_that_are_splits_have_the_same_positions(tmp_path):
    book = openpyxl.Workbook(write_only=True)
    for sheet in map(book.create_sheet, ("train", "test")):
        for row in ROWS:
            sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert pairs(tmp_path / "t.xlsx", **POSITIONS) == ROWS * 2


def test_a_title_is_not_called_a_header(tmp_path):
    with pytest.raises(InputError, match=r"line 1: .* looks like a title"):
        read(saved(tmp_path / "t.csv", [("Replies", ""), *ROWS]), **POSITIONS)


def test_a_separator_in_a_text_cuts_nothing_off(tmp_path):
    (tmp_path / "t.csv").write_text("up,Well, it is fine\ndown,It is not\nup,It will do\n")
    with pytest.raises(InputError, match="line 2: 2 cells where the first row has 3"):
        read(tmp_path / "t.csv", **POSITIONS)


def test_positions_count_from_one_and_are_not_for_json(tmp_path):
    path = save_lines(tmp_path / "t.jsonl", [{"label": "up", "text": "fine"}])
    with pytest.raises(InputError, match=r"data\.columns\.text is a position"):
        read(path, **POSITIONS)
    with pytest.raises(InputError, match=r"data\.columns\.topic: .*counts from 1"):
        read(path, columns__topic=0)


@pytest.mark.parametrize("form", ["__label__{} {}", "__label__{}\t{}", "{1} __label__{0}"])
@pytest.mark.parametrize("name", ["t.train", "t.txt"])
def test_fasttexts_format(tmp_path, name, form):
    (tmp_path / name).write_text("".join(form.format(*row) + "\n" for row in ROWS))
    assert pairs(tmp_path / name) == ROWS


@pytest.mark.parametrize(
    ("line", "cause"), [("__label__a __label__b two", "a row has one label"), ("none", "missing")]
)
def test_a_fasttext_line_has_one_label(tmp_path, line, cause):
    (tmp_path / "t.train").write_text(f"__label__a one\n{line}\n")
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        read(tmp_path / "t.train")


def test_fasttexts_prefix_under_a_header_is_part_of_the_label(tmp_path):
    rows = [(f"__label__{label}", text) for label, text in ROWS]
    assert (
        pairs(saved(tmp_path / "t.tsv", [("kind", "text"), *rows]), columns__label="kind") == rows
    )


def test_long_names_are_a_header_and_a_short_text_is_not(tmp_path):
    rows = [("abc"[n % 3], f"It was late again, for the {n}th time") for n in range(150)]
    named = saved(tmp_path / "t.csv", [("Kind", "What the customer had to say"), ("z", "?"), *rows])
    with pytest.raises(InputError, match="there is no column 'text'"):
        read(named)
    with pytest.raises(InputError, match="looks like a header"):
        read(named, **POSITIONS)
    with pytest.raises(InputError, match="has no header"):
        read(saved(tmp_path / "t.csv", [("a", "Fine"), *rows]))
