"""Made-up files in each publisher's layout, by data set and then by path."""

import csv
import io
import json
import tarfile
import zipfile

GOOD, BAD = "a fine , warm and very clever film", "a dull , cold and very silly film"
ROOMS = ("garden", "kitchen")


def _csv(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _tree(label, text):
    return f"({label} {' '.join(f'(2 {word})' for word in text.split())})\n"


def _story(number):
    here, there = ROOMS[number % 2], ROOMS[1 - number % 2]
    return (
        f"1 Ann went to the {here}.\n2 Bo went to the {there}.\n3 Where is Ann? \t{here}\t1\n"
        f"4 Ann moved to the {there}.\n5 Where is Ann? \t{there}\t4 1\n"
    )


def _cloze(number):
    return f"@placeholder won\n@entity{number % 3}\n@entity{number % 3} beat @entity7 today\n\n"


def _pair(label):
    return json.dumps({"gold_label": label, "sentence1": GOOD, "sentence2": label + " it"}) + "\n"


_TREES = (_tree(4, f"-LRB- {GOOD} -RRB-") + _tree(0, BAD) + _tree(2, BAD) + _tree(1, "bad")) * 20
_POST = "From: nobody\nSubject: x\n\n> a quote\n{} in 1993 -- caf\xe9 !!!\n\n--\nsignature\n"
_STARS = [(5, GOOD + '\\n\\"yes\\"'), (1, BAD), (3, BAD), (4, "short")] * 50
_QUORA = "id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate\n" + "".join(
    f'{n}\t\t\tIs it "good?\tIs it {("bad", "fine")[n % 2]}?\t{n % 2}\n' for n in range(40)
)
_TABLE = _csv(
    [("text", "label", "split")]
    + [
        (f"{text} {number}" if number else text, n, split)
        for n, text in enumerate((BAD, GOOD))
        for number, split in enumerate(["train"] * 20 + ["test"])
    ]
)
_SPLITS = ("train", "dev", "test")

FILES = {
    "sst": {f"trees/{split}.txt": _TREES for split in _SPLITS},
    "imdb": {
        f"aclImdb/{split}/{kind}/{n}_7.txt": f"{text}<br /><br />really"
        for split in ("train", "test")
        for kind, text in (("pos", GOOD), ("neg", BAD), ("unsup", BAD))
        for n in range(30)
    },
    "20news": {
        f"20news-bydate-{('train', 'test')[n % 2]}/{group}/{n}": _POST.format(text)
        for group, text in (
            ("rec.sport.baseball", GOOD),
            ("rec.sport.hockey", BAD),
            ("sci.med", BAD),
        )
        for n in range(25)
    },
    "yelp": {f"yelp_review_full_csv/{split}.csv": _csv(_STARS) for split in ("train", "test")},
    "amazon": {
        f"amazon_review_full_csv/{split}.csv": _csv((s, "title", text) for s, text in _STARS)
        for split in ("train", "test")
    },
    "snli": {
        f"snli_1.0/snli_1.0_{split}.jsonl": "".join(map(_pair, ["neutral", "entailment", "-"] * 9))
        for split in _SPLITS
    },
    "qqp": {f"QQP/{split}.tsv": _QUORA for split in ("train", "dev")},
    **{
        f"babi{task}": {
            f"tasks_1-20_v1-2/{language}/qa{number}_some-facts_{split}.txt": text
            for split in ("train", "test")
            for language, number, text in (
                ("en", task, "the small set"),
                ("en-10k", f"{task}0", "another task"),
                ("en-10k", task, "".join(map(_story, range(20)))),
            )
        }
        for task in (1, 2, 3)
    },
    "cnn": {f"cnn/{split}.txt": "".join(map(_cloze, range(12))) for split in _SPLITS},
    **{name: {f"{name}.csv": _TABLE} for name in ("tweets", "anemia", "diabetes")},
}


def _post(label, targets, masks):
    people = [{"label": label, "target": each} for each in targets]
    people[-1]["label"] = "offensive"
    return {"post_tokens": ["a", "silly", "fool"], "annotators": people, "rationales": masks}


def _review(split, label):
    name = f"{split}_{label}.txt"
    evidence = {"docid": name, "start_token": 1, "end_token": 3}
    fields = {"annotation_id": name, "classification": label, "evidences": [[evidence]]}
    return json.dumps(fields | {"query": "What is the sentiment of this review?"}) + "\n"


_POSTS = [
    _post("normal", [["None"]] * 3, []),
    _post("hatespeech", [["Women", "Arab"], ["Women"], []], [[0, 1, 1], [0, 0, 1], [1], [1, 1]]),
]
_ERASERS = ("train", "val", "test")
_NLI = ["gold_label", "Sentence1", "Sentence2"]
_NLI += [f"Sentence{s}_marked_{n}" for n in (1, 2, 3) for s in (1, 2)]
_MARKS = ["A *dog* runs.", " A  *pet* *moves.*", "A dog runs.", "A *pet* moves.", "*Other*", ""]
_PAIRS = [[label, "A dog runs.", "A pet moves.", *_MARKS] for label in ("entailment", "neutral")]
_RATERS = [(f"{n}{r}", n, n % 2 == 0 or r == "c") for n in range(40) for r in "abc"]

WITH_RATIONALES = {
    "toxic-spans": {
        "comments.csv": _csv(
            [("comment_id", "comment_text"), *((n, f"You silly fool, {n}") for n in range(40))]
        ),
        "annotations.csv": _csv([("annotation", "comment_id", "not toxic"), *_RATERS]),
        "spans.csv": _csv(
            [("annotation", "start", "end"), ("1a", 4, 14), ("1b", 10, 14), ("1c", 0, 3)]
        ),
    },
    "hatexplain": {
        "dataset.json": json.dumps({f"{s}_{n}": _POSTS[n] for s in _ERASERS for n in (0, 1)}),
        "post_id_divisions.json": json.dumps({s: [f"{s}_0", f"{s}_1"] for s in _ERASERS}),
    },
    "esnli": {
        **{f"esnli_train_{n}.csv": _csv(row[:5] for row in [_NLI, *_PAIRS]) for n in (1, 2)},
        **{f"esnli_{split}.csv": _csv([_NLI, *_PAIRS]) for split in ("dev", "test")},
    },
    "movies": {
        **{f"movies/{s}.jsonl": _review(s, "POS") + _review(s, "NEG") for s in _ERASERS},
        **{
            f"movies/docs/{s}_{e}.txt": f"a fine film {s} {e}"
            for s in _ERASERS
            for e in ("POS", "NEG")
        },
    },
}


def write_files(folder, files, packing=None):
    """Loose, or in an archive whose ending is `packing`. Returns what was written."""
    folder.mkdir(parents=True, exist_ok=True)
    contents = {name: text.encode("latin-1") for name, text in files.items()}
    archive = folder / f"download.{packing}"
    if packing == "zip":
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
            for name, content in contents.items():
                packed.writestr(f"__MACOSX/{name}", b"\xff")
                packed.writestr(name, content)
    elif packing:
        with tarfile.open(archive, "w:gz") as packed:
            for name, content in reversed(contents.items()):
                member = tarfile.TarInfo(name)
                member.size = len(content)
                packed.addfile(member, io.BytesIO(content))
    else:
        for name, content in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    return archive if packing else folder
