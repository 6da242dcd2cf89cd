import json
import random
import shutil

import openpyxl
import pytest

from tests.support.tables import WAYS, read, save_lines
from workloads.errors import InputError
from workloads.text.examples import Example, Span

PIECES = [
    '"',
    '""',
    ",",
    ";",
    "\t",
    "|",
    "\n",
    "'",
    "\\",
    " ",
    "é",
    "🙂",
    "我",
    "=1+1",
    "NA",
    "007",
]


def random_examples(seed):
    rng = random.Random(seed)

    def text():
        return "".join(rng.choices([*PIECES, "a word"], k=rng.randint(1, 8))).strip() or "null"

    for number in range(rng.randint(2, 12)):
        own, label = text(), rng.choice(["0", "1", "None", "très"])
        spans = (Span(rng.randrange(len(own)), len(own)),) if rng.random() < 0.5 else None
        yield Example(f"0{number}", own, label, text(), spans)


@pytest.mark.parametrize("name", WAYS)
def test_any_table_reads_back_as_it_was_however_it_was_saved(tmp_path, name):
    for seed in range(25):
        examples = list(random_examples(seed))
        rows = [dict(zip(Example._fields[:5], each, strict=False)) for each in examples]
        for row in rows:
            row["rationale"] = row["rationale"] and [list(span[:2]) for span in row["rationale"]]
        WAYS[name](tmp_path / name, rows)
        assert read(tmp_path / name)[0] == examples, seed


@pytest.mark.parametrize("name", WAYS)
def test_a_damaged_file_is_read_or_refused_by_name_and_never_crashes(tmp_path, name):
    path, rng, refusals = tmp_path / name, random.Random(0), []
    WAYS[name](
        path, [{"text": e.text, "label": e.label, "spans": [[0, 1]]} for e in random_examples(1)]
    )
    whole = path.read_bytes()
    for _ in range(60):
        place = rng.randrange(len(whole))
        path.write_bytes(
            whole[:place] + rng.randbytes(2) + whole[place + rng.choice([0, 2, 9999]) :]
        )
        try:
            read(path)
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all(name in refusal for refusal in refusals)


@pytest.mark.parametrize(
    ("content", "texts", "remark"),
    [
        (
            b'text,label\nhe said "no,a\n"Fine" she said,b\n',
            ['he said "no', '"Fine" she said'],
            "stray",
        ),
        (b'text,label\n"a "big" deal, this",a\nnext,b\n', ['a "big" deal, this', "next"], "line 2"),
        (b'text,label\n"Best,a\nok,a\nhe is 6",a\n', ['"Best', "ok", 'he is 6"'], "stray"),
        (b'text\tlabel\n"so\ta\nit goes\tb\n', ['"so', "it goes"], ""),
        (b"text,label\rthe caf\xe9 is \x93open\x94,a\r", ["the café is “open”"], "Windows-1252"),
        (b"sep=;\ntext;label\n1,5;a\ntext;label\n2;b\n", ["1,5", "2"], "the header comes again"),
    ],
)
def test_a_file_that_breaks_the_rules_loses_no_row(tmp_path, content, texts, remark):
    (tmp_path / "t.csv").write_bytes(content)
    examples, remarks = read(tmp_path / "t.csv")
    assert [each.text for each in examples] == texts
    assert remark in remarks


@pytest.mark.parametrize(
    ("encoding", "text", "above"),
    [
        ("cp1252", "He wrote “…”–‘and’ no more", 0),
        ("cp1252", "Où est le café? Ça coûte 3 €", 30_000),
        ("cp1251", "Автобус опять опоздал на полчаса", 0),
        ("cp932", "バスはまた三十分も遅れました", 0),
        ("utf-8", "né 🙂", 30_000),
    ],
)
def test_the_encoding_is_found_however_late_it_shows(tmp_path, encoding, text, above):
    content = "text,label\n" + "a row with nothing odd in it,a\n" * above + f"{text},b\n" * 9
    (tmp_path / "t.csv").write_bytes(content.encode(encoding))
    examples, remarks = read(tmp_path / "t.csv")
    assert examples[-1].text == text
    assert (f"line {above + 2}: this is not UTF-8" in remarks) == (encoding != "utf-8")


@pytest.mark.parametrize(
    "content",
    [
        "Größe “so” groß,a\n".encode() * 40 + b"caf\xe9,b\n",
        b"plain words in a row,a\n" * 400 + "it’s “so”,a\n".encode() + b"caf\xe9,b\n",
        "Автобус опять опоздал на полчаса,a\n".encode("koi8-r") * 9,
    ],
    ids=["damaged", "damaged English", "unknown"],
)
def test_a_file_that_would_be_garbled_is_refused(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(b"text,label\n" + content)
    with pytest.raises(InputError, match=r"this is not UTF-8.*data\.encoding"):
        read(tmp_path / "t.csv")


def test_an_encoding_that_is_named_is_taken_or_refused(tmp_path):
    (tmp_path / "t.csv").write_bytes("text,label\nżółw,a\n".encode("cp1250"))
    assert read(tmp_path / "t.csv", encoding="cp1250") == ([Example("1", "żółw", "a")], "")
    with pytest.raises(InputError, match=r"t\.csv, line 2: this is not UTF-8.*data\.encoding"):
        read(tmp_path / "t.csv", encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "text,label\none, two,a\n", "line 2: 3 cells under a header of 2"),
        ("t.csv", 'text,label\nfine,a\n"cut sh', "line 3: a quote is never closed"),
        ("t.csv", f"text,label\n{'x' * 1_000_001},a", "line 2: .* at most 1,000,000 characters"),
        ("t.csv", "tweet,post,label\na,b,c\n", "'tweet' and 'post' could both be the text"),
        ("t.csv", "words of it,label\na,b\n", "no column 'text' among .*data.columns.text"),
        ("t.csv", "text,label\n", "no rows"),
        ("t.csv", "label,text,\na,Good, really\n", "line 2: a text runs on .*skip_incomplete"),
        ("t.json", '[{"text": "a", "label": 1},', "the list never ends"),
        ("t.json", '{"text": ' + "[" * 101 + "]" * 101 + "}", "nested at most 100 deep"),
        ("t.json", "[" * 100_000, "nested at most 100 deep"),
        ("t.ods", "", "save it as CSV"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path / name)


def test_columns_are_recognised_or_mapped(tmp_path):
    (tmp_path / "t.csv").write_text("Tweet,Target 1,Stance 1,Mine\nt,zoos,FAVOR,m\n")
    assert read(tmp_path / "t.csv")[0] == [Example("1", "t", "FAVOR", "zoos")]
    mapped = read(tmp_path / "t.csv", columns__label="mine", columns__topic=False)
    assert mapped[0] == [Example("1", "t", "m")]
    with pytest.raises(InputError, match=r"no column 'Yours' \(data\.columns\.topic\)"):
        read(tmp_path / "t.csv", columns__topic="Yours")


def test_of_two_sheets_one_must_be_named_and_excels_errors_are_not_text(tmp_path):
    book = openpyxl.Workbook()
    for sheet, text in ((book.active, "#NAME?"), (book.create_sheet("Clean"), 12)):
        sheet.append(["text", "label"])
        sheet.append([text, 1.0])
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=r"both hold a table; name one with data\.sheet"):
        read(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=r"sheet 'Sheet', row 2: .*Excel's error #NAME"):
        read(tmp_path / "t.xlsx", sheet="sheet")
    assert read(tmp_path / "t.xlsx", sheet="clean")[0] == [Example("1", "12", "1")]


TEXT = "🙂 Zoos are cruel"
CRUEL = [Example("7", TEXT, "con", None, (Span(11, 16),))]
IN_A_BROWSER = {"start": 12, "end": 17, "text": "cruel", "labels": ["why"]}


@pytest.mark.parametrize(
    "row",
    [
        {"id": 7, "text": TEXT, "label": [[11, 16, "why"]], "cats": ["con"]},
        {
            "id": 7,
            "text": TEXT,
            "entities": [{"start_offset": 11, "end_offset": 16}],
            "cats": ["con"],
        },
        {
            "id": 7,
            "text": TEXT,
            "spans": [{"start": 11, "end": 16}],
            "accept": ["con"],
            "answer": "accept",
        },
        {"id": 7, "text": TEXT, "label": [IN_A_BROWSER], "sentiment": "con"},
        {
            "id": 7,
            "data": {"text": TEXT},
            "annotations": [
                {"result": [{"value": IN_A_BROWSER}, {"value": {"choices": ["con"]}}]},
                {"result": [], "was_cancelled": True},
            ],
        },
    ],
    ids=["doccano", "doccano's entities", "Prodigy", "Label Studio's JSON-MIN", "Label Studio"],
)
def test_annotation_tools_exports(tmp_path, row):
    assert read(save_lines(tmp_path / "t.jsonl", [row]))[0] == CRUEL


def test_erasers_layout_as_a_folder_an_archive_or_one_split(tmp_path):
    (tmp_path / "set/docs").mkdir(parents=True)
    for split in ("train", "val", "test"):
        (tmp_path / "set/docs" / split).write_text(f"in {split} .\nit is dull .\n")
        reader = {"docid": split, "start_token": 4, "end_token": 6, "text": "is dull"}
        row = {"annotation_id": split, "classification": "NEG", "query": "Is it good?"}
        groups = [[reader], [reader | {"end_token": 4, "text": ""}]]
        save_lines(tmp_path / f"set/{split}.jsonl", [row | {"evidences": groups}])
    examples, remarks = read(tmp_path / "set")
    assert [e.text[slice(*e.rationale[0][:2])] for e in examples] == ["is dull"] * 3
    assert "the same query" in remarks
    assert "line 1 (and 2 more): an evidence that has no tokens" in remarks
    archive = shutil.make_archive(tmp_path / "set", "gztar", tmp_path, "set")
    assert read(tmp_path / archive)[0] == examples
    assert read(tmp_path / "set/val.jsonl")[0][0].rationale == examples[1].rationale
    (tmp_path / "set/docs/val").unlink()
    with pytest.raises(InputError, match=r"val\.jsonl, line 1: the document 'val' is in neither"):
        read(tmp_path / "set")


@pytest.mark.parametrize("name", ["doccano.jsonl", "label_studio.json", "prodigy.jsonl"])
def test_real_exports_mark_the_words_that_they_quote(real_file, name):
    path = real_file(f"own/exports/{name}")
    examples, remarks = read(path, "if any")
    marked = {e.text[span.start : span.end] for e in examples for span in e.rationale or ()}
    assert len(marked) > 10
    assert "misaligned" not in remarks
    if name == "label_studio.json":
        tasks = json.loads(path.read_text("utf-8"))
        results = (r for task in tasks for each in task["annotations"] for r in each["result"])
        assert marked <= {result["value"]["text"] for result in results if "value" in result}
