"""Tables that pandas, Spark and spreadsheets save in ways that are easy to misread."""

import openpyxl
import pandas as pd
import pytest

from workloads.datasets.files.records import Remarks
from workloads.datasets.files.settings import OwnFiles
from workloads.datasets.files.table import Table
from workloads.errors import InputError
from workloads.text.examples import Span


def read(path, content=None, labels="required"):
    if content is not None:
        path.write_text(content)
    remarks = Remarks()
    table = Table.read(path, OwnFiles(file=str(path)), remarks, labels)
    return table, " ".join(remarks)


def test_lists_and_floats_in_cells_read_alike_in_every_format(tmp_path):
    frame = pd.DataFrame(
        {
            "id": [1.0, 2.0],
            "tokens": [["good", "film"], ["it's", "bad"]],
            "labels": [["pos"], ["neg"]],
            "spans": [[[0, 4]], [[5, 8]]],
        },
        index=["a", "b"],
    )
    frame.to_parquet(tmp_path / "t.parquet", index=False)
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    frame.to_json(tmp_path / "t.json")
    arrays = pd.read_parquet(tmp_path / "t.parquet")["spans"].to_numpy()
    frame.assign(spans=arrays).to_csv(tmp_path / "arrays.csv", index=False)
    for path in tmp_path.iterdir():
        assert [each[:5] for each in read(path)[0].examples] == [
            ("1", "good film", "pos", None, (Span(0, 4),)),
            ("2", "it's bad", "neg", None, (Span(5, 8),)),
        ], path.name


def test_backslashes_escape_only_where_they_must(tmp_path):
    frame = pd.DataFrame({"text": ['a "b", c\nd', 'say \\"no\\"', '"e"'], "label": list("xyx")})
    frame.to_csv(tmp_path / "spark.csv", index=False, doublequote=False, escapechar="\\")
    frame.to_csv(tmp_path / "usual.csv", index=False)
    for path in tmp_path.iterdir():
        assert read(path)[0].examples.column("text") == frame["text"].tolist()


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ('text,label\n"Dear all,\n\nwell, fine\nBye",p\nlast,n\n', "line 2: quotes make one row"),
        ("label,text,\np,Good,checked\nn,bad,\n", "line 2: a cell under no header"),
        ("text,topic,label\na,cats,p\nb,,n\n", "line 3: a row has no topic"),
    ],
)
def test_what_may_have_been_lost_is_warned_of(tmp_path, content, warning):
    assert warning in read(tmp_path / "t.csv", content)[1]


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ("Message,Label\ngood,p\ncomment,n\n", r"among \['Message', 'Label'\]"),
        ("text,labels\na,\"['n', 'p']\"\n", "line 2: a row has one label"),
        ("text,label,split\na,p,\nb,n,train\n", "line 3: an earlier row has no split"),
    ],
)
def test_the_error_names_the_cause(tmp_path, content, error):
    with pytest.raises(InputError, match=error):
        read(tmp_path / "t.csv", content)


def test_lines_of_text_that_happen_to_name_a_column_are_texts(tmp_path):
    lines = ["I love it", "Review", "Great idea, comment, like and share", "Question 1"]
    table, _ = read(tmp_path / "t.txt", "\n".join(lines), "ignored")
    assert table.examples.column("text") == lines


def test_labels_that_are_ignored_may_be_ambiguous(tmp_path):
    table, _ = read(tmp_path / "t.csv", "Tweet,Stance,Sentiment\na,b,c\n", "ignored")
    assert table.columns == {"text": "Tweet"}


def test_one_json_row_with_span_objects_is_a_row(tmp_path):
    row = '{"tweet": "ab", "label": 1, "spans": [{"start": 0, "end": 2}]}'
    (example,) = read(tmp_path / "t.jsonl", row)[0].examples
    assert example.rationale == (Span(0, 2),)


def test_no_sheet_is_skipped_silently(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook(write_only=True)
        for title, header in sheets.items():
            sheet = book.create_sheet(title)
            sheet.append(header)
            sheet.append(["a", "b"])
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    _, warnings = read(workbook(Data=["Message", "Verdict"], Codes=["Label", "Comment"]))
    assert "['Codes'] are read and ['Data'] are not" in warnings
    with pytest.raises(InputError, match="sheet 'test', row 2: 'text' is missing"):
        read(workbook(train=["text", "label"], test=["Message", "label"]))
