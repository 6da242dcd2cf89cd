"""Toxic Spans has comments in which raters marked what is toxic.

**Its texts are offensive, and reports quote some of them.**

It has no published classes, so its labels and splits are xstance's, and its scores are not
SemEval's. A comment is `toxic` or `non-toxic` by its raters' majority, and its rationales are those
of the raters who found it toxic. A hash of its text decides its split, which gives 13,021 training,
1,439 dev and 1,611 test rows. The 29 comments with tied raters are left out, and so are the marks
of 60 judgements that reach past the comment's end.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from workloads.datasets.archives import Lines, open_member
from workloads.datasets.download import RemoteFile
from workloads.datasets.files.spans import clean_with_spans
from workloads.datasets.source import OFFENSIVE, Located, RowFilter, Source, hold_out, labels_of
from workloads.errors import InputError, brief
from workloads.text.annotators import with_annotations
from workloads.text.examples import Dataset, Example, Span

_ADDRESS = (
    "https://raw.githubusercontent.com/ipavlopoulos/toxic_spans/"
    "beaf170538df8275c3447b2e26070f2f82e55272/data"
)
_CHECKSUMS = {
    "comments.csv": "76cd6ebd10a890d269c0a7e5e451f3da12375219906f314fd9cfb1e18b1a905f",
    "annotations.csv": "f67725aa9de73cd4ef9050222f6ae985ef0e33e8da89cb8137ffeb9a1d0fc32b",
    "spans.csv": "389c6964db5d96d79ecfe038aa4ffe04abafd64b6d6427fbad4ec7fb2c7672aa",
}
_TEST_SHARE, _DEV_SHARE = 0.1, 0.1  # the second is of the rest

Judgement = list[Span] | None
"""A rater's marks, or None if they found the comment not toxic."""


def _read(folder: Path) -> Dataset:
    judgements, source, row_filter = _judgements(folder), folder / "comments.csv", RowFilter()
    tied, misplaced = list[str](), list[str]()

    def comments() -> Iterator[Located]:
        with open_member(folder, source.name) as lines:
            for row in lines.records(["comment_id", "comment_text"]):
                id_, raw = row["comment_id"].strip(), row["comment_text"]
                if not (raters := judgements.pop(id_, None)):
                    raise lines.error("annotations.csv has no row of this comment; it is cut short")
                toxic = [spans for spans in raters if spans is not None]
                example = Example(id_, clean_with_spans(raw)[0], "non-toxic")
                if 2 * len(toxic) == len(raters):
                    tied.append(id_)
                    continue
                if 2 * len(toxic) > len(raters):
                    fitting = [e for e in toxic if all(span.end <= len(raw) for span in e)]
                    misplaced.extend([id_] * (len(toxic) - len(fitting)))
                    marks = [clean_with_spans(raw, spans)[1] for spans in fitting]
                    example = with_annotations(example._replace(label="toxic"), marks)
                yield lines.where, example

    rows = row_filter.split(comments(), source)
    if judgements:
        raise InputError(f"{source} lacks the comment {brief(min(judgements))}; it is cut short")
    rest, test = hold_out(rows, _TEST_SHARE, source, groups=_plain(rows.column("text")))
    groups = [f"dev {text}" for text in _plain(rest.column("text"))]  # a draw of its own
    train, dev = hold_out(rest, _DEV_SHARE, source, groups=groups)
    note = (
        f"{len(tied):,} comments on which the raters are tied are left out, as are the marks of "
        f"{len(misplaced):,} judgements that reach past their comment's end."
    )
    return Dataset(labels_of(train, source), train, dev, test, (OFFENSIVE, note, *row_filter.notes))


def _plain(texts: list[str]) -> list[str]:
    return [" ".join(text.casefold().split()) for text in texts]


def _judgements(folder: Path) -> dict[str, list[Judgement]]:
    """Return each rater's judgement, by the comment's id."""
    spans, judgements = defaultdict(list), defaultdict[str, list[Judgement]](list)
    with open_member(folder, "spans.csv") as lines:
        for row in lines.records(["annotation", "start", "end"]):
            span = Span(_position(row["start"], lines), _position(row["end"], lines))
            spans[row["annotation"].strip()].append(span)
    with open_member(folder, "annotations.csv") as lines:
        for row in lines.records(["annotation", "comment_id", "not toxic"]):
            if (harmless := row["not toxic"].strip().lower()) not in ("true", "false"):
                raise lines.error(f"'not toxic' should be True or False, not {brief(harmless)}")
            marks = None if harmless == "true" else spans[row["annotation"].strip()]
            judgements[row["comment_id"].strip()].append(marks)
    return judgements


def _position(cell: str, lines: Lines) -> int:
    if not (cell.strip().isdecimal() and len(cell) < 10):
        raise lines.error(f"{brief(cell)} is not a position in a comment")
    return int(cell)


SOURCE = Source(
    "toxic-spans",
    "Toxic Spans",
    credit="Pavlopoulos et al. 2021 and their crowd workers (CC0)",
    read=_read,
    files=tuple(
        RemoteFile(f"{_ADDRESS}/{name}", sha256, holds=name) for name, sha256 in _CHECKSUMS.items()
    ),
    shared_folder="toxic_spans",
    cuts_long_texts=False,
)
