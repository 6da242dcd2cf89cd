"""VAST has news comments, each with a topic and a stance: con, pro or neutral.

Jayaram and Allaway (2021) had crowd workers mark the important words of some rows. The rows that
went to annotation leave the main files, and those that were annotated enter again with the
annotated file's label and topic. That gives 13,438 training rows, 2,062 dev rows and 3,006 test
rows, of which 519 training rows and 43 test rows have a rationale. Repeated rows and conflicting
labels are kept, as in the papers. The marked words are found in the text from left to right,
ignoring case, and one that is not there is passed over.

The files may lie in folders below the data set's. The two `reduced` ones are optional, and hold the
authors' tenth and quarter of the training rows. A file that ends inside a row, or lacks a row that
another refers to, is an error.

Test rows are sliced by five phenomena, and by their absence, as in `not_imp`. If the test file has
no columns for them, the first four are derived from their definitions.

- `imp`: the stance is not neutral, and the topic is not in the text.
- `mlt`: the text has several topics.
- `mls`: the text has both a pro and a con row.
- `qte`: the text has a quotation.
- `sarc`: the text is sarcastic.
"""

import ast
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from workloads.datasets.archives import open_lines
from workloads.datasets.download import RemoteFile
from workloads.datasets.source import Source, Subset
from workloads.errors import InputError, brief
from workloads.text.examples import Dataset, Example, Span, Split, without
from workloads.text.tags import FEW_SHOT, PHENOMENA, ZERO_SHOT

_LABELS = {"0": "con", "1": "pro", "2": "neutral"}
_SHOTS = {"0": ZERO_SHOT, "1": FEW_SHOT}

_GITHUB = "https://raw.githubusercontent.com"
_PRIORS = (
    f"{_GITHUB}/SahilJ97/Explainable-Stance-Detection/aa69b1f5db38d3ac15d104223ee089ddbd3c6773"
)
_ORIGINAL = f"{_GITHUB}/emilyallaway/zero-shot-stance/e7c4775182b184730f350995f8260579c9e066fe"
_STANCES = f"{_PRIORS}/data/VAST"
_RATIONALES = f"{_PRIORS}/data/VAST_word_importance"

# fmt: off
_REQUIRED = {
    f"{_STANCES}/vast_train.csv": "db7ca7da1f867b53ad3dd2a4cc84cacf0410d757",
    f"{_STANCES}/vast_dev.csv": "05d453240253cbf8b1cf9adb2b6c1a332d51a62f",
    f"{_ORIGINAL}/data/VAST/vast_test.csv": "2df470c60b546366ccc460896186146f36b1314e",
    f"{_RATIONALES}/processed_annotated_train.csv": "7bf17900607c6b6dfa3be50d71da793fc665cd16",
    f"{_RATIONALES}/processed_annotated_test.csv": "b9ef8a970680b35f9d716c8fc4962ec76d04de9e",
    f"{_RATIONALES}/special_datapoints_train.txt": "d0029e65e4b9bc2d709d03e28fce712499b74458",
    f"{_RATIONALES}/special_datapoints_test.txt": "3c47a0755ebb4f4547ca805d239fdc07416cc2e2",
}
_OPTIONAL = {
    f"{_STANCES}/vast_train_reduced_10.csv": "96c603dbfeaafa0715ac0ed03c76eefb4ae4f29e",
    f"{_STANCES}/vast_train_reduced_25.csv": "33a4388589c15f3919320425fe4ed163000b8bda",
}
# fmt: on
_FILES = {
    url.rpartition("/")[2]: RemoteFile(url, git_blob_id=blob_id, required=url in _REQUIRED)
    for url, blob_id in (_REQUIRED | _OPTIONAL).items()
}

# The papers' rows and annotated rows, by the file that a split is read from.
_PUBLISHED_SIZES = {
    "vast_train.csv": (13_438, 519),
    "vast_train_reduced_25.csv": (3_801, 519),
    "vast_train_reduced_10.csv": (1_788, 519),
    "vast_dev.csv": (2_062, 0),
    "vast_test.csv": (3_006, 43),
}
_REDUCED = {0.1: "vast_train_reduced_10.csv", 0.25: "vast_train_reduced_25.csv"}

_DERIVED = (
    "vast_test.csv has no columns for the five phenomena, so Imp, mlT, mlS and Qte are derived "
    "from their definitions, and Sarc is not available."
)

_ALIGNMENT_SLACK = 3  # how many characters may be skipped to find the next word

_QUOTATION = re.compile(r'["“][^"“”]+["”]')
_NEUTRAL = "neutral"


def _read(folder: Path) -> Dataset:
    test = _with_rationales(folder, "vast_test.csv", "test")
    derived = not test.by_tag().keys() & {*PHENOMENA, *map(without, PHENOMENA)}
    splits = {
        "vast_train.csv": _with_rationales(folder, "vast_train.csv", "train"),
        "vast_dev.csv": Split.of(_stances(_path(folder, "vast_dev.csv"))),
        "vast_test.csv": Split.of(_with_derived_phenomena(list(test))) if derived else test,
    }
    notes = [note for name, split in splits.items() for note in _size_notes(name, split)]
    notes += [_DERIVED] if derived else []
    train, dev, test = splits.values()
    return Dataset(tuple(_LABELS.values()), train, dev, test, tuple(notes))


def _published_subset(folder: Path, fraction: float) -> Subset | None:
    name = _REDUCED.get(fraction)
    if name is None or not _FILES[name].find(folder):
        return None
    train = _with_rationales(folder, name, "train")
    note = f"data.fraction {fraction:g} is the authors' own subset, {name}."
    return Subset(train, (note, *_size_notes(name, train)))


def _with_rationales(folder: Path, name: str, split: str) -> Split:
    """Read a main file, replacing its listed rows with those of them that were annotated."""
    main = _path(folder, name)
    listing = _path(folder, f"special_datapoints_{split}.txt")
    annotations = _path(folder, f"processed_annotated_{split}.csv")
    examples = {example.id: example for example in _stances(main)}
    listed = {}
    with open_lines(listing) as lines:
        for id_ in lines.filled():
            if id_ not in examples:
                raise InputError(
                    f"{main} lacks the row {brief(id_)} of {lines.where}; one is cut short"
                )
            listed[id_] = examples[id_]
    kept = [example for id_, example in examples.items() if id_ not in listed]
    for where, row in _rows(annotations, ["new_id", "argument", "topic", "label", "weights"]):
        original = listed.get(row["new_id"].strip())
        if original is None:
            raise InputError(f"{listing} lacks the row of {where}; it is cut short")
        annotated = original._replace(
            text=row["argument"],
            topic=row["topic"],
            label=_coded(row, "label", _LABELS, where),
            rationale=align(row["argument"], _word_scores(row["weights"], where)),
        )
        kept.append(annotated)
    return Split.of(kept)


def _stances(path: Path) -> Iterator[Example]:
    ids: set[str] = set()
    marked = PHENOMENA if path.name == "vast_test.csv" else ()
    for where, row in _rows(path, ["new_id", "post", "topic_str", "label", "seen?"], marked):
        if empty := [name for name, cell in row.items() if not cell.strip()]:
            raise InputError(f"{where}: '{empty[0]}' is empty; the file is cut short or damaged")
        id_ = row["new_id"].strip()
        if id_ in ids:
            raise InputError(f"{where}: an earlier row has the new_id {brief(id_)} too")
        ids.add(id_)
        label, shot = _coded(row, "label", _LABELS, where), _coded(row, "seen?", _SHOTS, where)
        phenomena = (
            _coded(row, name, {"0": without(name), "1": name}, where)
            for name in marked
            if name in row
        )
        yield Example(id_, row["post"], label, row["topic_str"], tags=(shot, *phenomena))
    if not ids:
        raise InputError(f"{path}: the file has no rows")


def _rows(
    path: Path, columns: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[tuple[str, dict[str, str]]]:
    with open_lines(path) as lines:
        for row in lines.records(columns, optional):
            yield lines.where, row


def align(text: str, word_scores: Iterable[tuple[str, float]]) -> tuple[Span, ...]:
    """Find each word in the text, from left to right, skipping any that is not there.

    Case is ignored, because the word lists went through a spreadsheet that wrote `true` as `TRUE`.
    """
    spans, position = [], 0
    for word, score in word_scores:
        start = position
        while text[start : start + 1].isspace():
            start += 1
        if text.startswith(word, start):
            end = start + len(word)
        else:
            reach = start + _ALIGNMENT_SLACK + len(word)
            match = re.compile(re.escape(word), re.IGNORECASE).search(text, start, reach)
            if match is None:
                continue
            start, end = match.span()
        position = end
        if score > 0 and word:
            spans.append(Span(start, end, score))
    return tuple(spans)


def _word_scores(cell: str, where: str) -> list[tuple[str, float]]:
    try:
        pairs = [(word.strip(), float(score)) for word, score in ast.literal_eval(cell.strip())]
    except (ValueError, TypeError, SyntaxError, AttributeError, MemoryError, RecursionError):
        pairs = []
    if not pairs or not all(math.isfinite(score) for _, score in pairs):
        raise InputError(f"{where}: 'weights' is not a list of (word, score) pairs")
    return pairs


def _coded(row: dict[str, str], column: str, codes: dict[str, str], where: str) -> str:
    cell = row[column].strip()
    if cell not in codes:
        raise InputError(f"{where}: '{column}' is {brief(cell)}, not one of {', '.join(codes)}")
    return codes[cell]


def _size_notes(name: str, split: Split) -> Iterator[str]:
    found, published = (len(split), len(split.annotated)), _PUBLISHED_SIZES[name]
    if found != published:
        yield (
            f"Warning: {name} gives {found[0]:,} rows ({found[1]:,} annotated), but the published "
            f"data has {published[0]:,} ({published[1]:,}). Is a file cut short?"
        )


def _path(folder: Path, name: str) -> Path:
    return _FILES[name].find(folder) or folder / name


def _with_derived_phenomena(examples: Sequence[Example]) -> Iterator[Example]:
    """Tag the examples with the four phenomena that can be derived from their definitions."""
    topics, stances = defaultdict(set), defaultdict(set)
    for example in examples:
        topics[example.text].add(example.topic)
        stances[example.text].add(example.label)
    for example in examples:
        text = example.text
        found = {
            "imp": example.label != _NEUTRAL and str(example.topic).lower() not in text.lower(),
            "mlt": len(topics[text]) > 1,
            "mls": len(stances[text] - {_NEUTRAL}) > 1,
            "qte": bool(_QUOTATION.search(text)),
        }
        tags = (name if present else without(name) for name, present in found.items())
        yield example._replace(tags=(*example.tags, *tags))


SOURCE = Source(
    "vast",
    "VAST",
    credit="Allaway and McKeown 2020; rationales: Jayaram and Allaway 2021 and their crowd workers",
    read=_read,
    files=tuple(_FILES.values()),
    like_vast=True,
    published_subset=_published_subset,
)
