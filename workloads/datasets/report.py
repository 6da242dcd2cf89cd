"""The data report of `xstance data check`: sizes, problems, and what the rationales mark."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workloads.datasets.files import check_tables
from workloads.datasets.files.labels import are_mostly_distinct
from workloads.datasets.files.records import Remarks
from workloads.datasets.files.settings import OwnFiles
from workloads.datasets.files.table import Table
from workloads.datasets.overlaps import HashedSplit, leaks, some_ids
from workloads.datasets.wordlists import english_stopwords
from workloads.text.annotators import Agreement
from workloads.text.examples import Example, Indices, Split, by_part
from workloads.text.tags import parsed
from workloads.text.words import WORD_OR_MARK, splits_a_word, words_at, words_of

_MAX_PROFILED = 5_000
_MAX_TOKENISED = 20_000  # truncation is checked on this many rows, and as many annotated ones
_BATCH_ROWS = 8192
_QUANTILES = {"least": 0, "median": 0.5, "p95": 0.95, "most": 1}
_PROBLEMS = (
    *("duplicates", "conflicts", "leaked", "truncated", "truncated_topics"),
    *("misaligned_rationales", "empty_rationales", "lost_rationales", "partly_lost_rationales"),
)


@dataclass(frozen=True)
class WordLists:
    stopwords: Collection[str] | None = None  # None for English
    lexicon: Mapping[str, Container[str]] = field(default_factory=dict)  # by polarity


ENGLISH = WordLists()


def profile(split: Split, lists: WordLists) -> dict[str, float]:
    """Measure what kinds of word the rationales mark, as in Jayaram and Allaway's §3.2.

    Each figure is the mean of the examples' own shares. The result is empty if no word is marked.
    """
    if not len(split.annotated):
        return {}
    kinds = {"stopwords": set(lists.stopwords or english_stopwords()), **lists.lexicon}
    shares = defaultdict[str, list[float]](list)
    for example in split.take(split.annotated).sample(_MAX_PROFILED, 0):
        is_marked = np.zeros(len(example.passage), np.bool_)
        for start, end, _ in example.rationale or ():
            is_marked[start:end] = True
        before = [0, *is_marked.cumsum().tolist()]  # marked characters before each position
        tokens = [token.span() for token in WORD_OR_MARK.finditer(example.passage)]
        lasts = [end - 1 for start, end in tokens if before[end] > before[start]]
        marked = words_at(example.passage, lasts)  # each marked token's word; "" for punctuation
        if not marked:
            continue
        shares["tokens"].append(len(marked) / len(tokens))
        if topic := example.topic_apart:
            shares["topic"].append(not set(words_of(topic)).isdisjoint(marked))
        for name, words in kinds.items():
            shares[name].append(fmean(word in words for word in marked))
    return {name: fmean(each) for name, each in shares.items()}


class Reader(NamedTuple):
    """Describes how much of a text or a topic a model reads before it truncates."""

    name: str
    reach: Callable[[Example], int]  # in characters
    part: str = "text"

    def unread(self, example: Example) -> int:
        """Return how many characters are cut off."""
        return len((getattr(example, self.part) or "")[self.reach(example) :].strip())


@dataclass
class SplitFacts:
    rows: int
    annotated: int
    texts: int  # how many are distinct
    topics: int
    labels: dict[str, int]
    words: dict[str, int]  # quantiles of a text's length, in words between spaces
    marked: dict[str, float]  # the profile of its rationales
    agreement: dict[str, Any] | None  # of its annotators, on a sample
    slices: dict[str, int]


@dataclass
class DataReport:
    name: str
    columns: dict[str, str] = field(default_factory=dict)  # of one file, by role
    splits: dict[str, SplitFacts] = field(default_factory=dict)
    problems: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_PROBLEMS, 0))  # rows
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        name: str,
        splits: Mapping[str, Split],
        readers: Iterable[Reader],
        lists: WordLists = ENGLISH,
    ) -> Self:
        report, hashed = cls(name), {side: HashedSplit.of(split) for side, split in splits.items()}
        for side, each in hashed.items():
            report.splits[side] = _facts(each, lists)
            report._add(side, each.split, _problems(each))
        for count, warning in leaks(hashed):
            report.problems["leaked"] += count
            report.warnings.append(warning)
        for reader in readers:
            for side, split in splits.items():
                report._add_truncation(side, split, reader)
        return report

    @classmethod
    def of_file(cls, path: Path, settings: OwnFiles, lists: WordLists = ENGLISH) -> Self:
        remarks = Remarks()
        table = Table.read(path, settings, remarks, labels="if any")
        check_tables([table], remarks)
        table.check_slices()
        report = cls.of(path.name, table.by_side() or {"all": table.examples}, [], lists)
        report.columns = table.columns
        problem = _label_problem(table)
        report.warnings[:0] = [problem, *remarks] if problem else remarks
        return report

    def add_notes(self, notes: Iterable[str]) -> None:
        """Add the notes that a sweep's plan would show, moving their warnings to `warnings`."""
        for note in notes:
            plain, warns, warning = note.partition("Warning: ")
            if not warns or plain.rstrip().endswith("."):  # a sentence, not a data set's name
                self.notes.append(plain.rstrip())
            if warns and warning not in self.warnings:
                self.warnings.append(warning)

    def _add(self, side: str, split: Split, found: Iterable[tuple[str, Indices, str]]) -> None:
        for kind, rows, what in found:
            if len(rows):
                self.problems[kind] += len(rows)
                share = f"{len(rows):,} of {len(split):,}"
                among = share if side == "all" else f"{share} {side}"
                self.warnings.append(f"{among} {what} ({some_ids(split, rows)}).")

    def _add_truncation(self, side: str, split: Split, reader: Reader) -> None:
        def sampled(whole: Split) -> tuple[Split, str]:
            part = whole.sample(_MAX_TOKENISED, 0)
            return part, "sampled " if len(part) < len(whole) else ""

        cut = f"truncation at {reader.name}"
        texts, some = sampled(split)
        long = np.flatnonzero(list(map(reader.unread, texts)))
        kind = "truncated" if reader.part == "text" else "truncated_topics"
        self._add(side, texts, [(kind, long, f"{some}{reader.part}s are shortened by {cut}")])
        if reader.part != "text":
            return
        annotated, some = sampled(split.take(split.annotated))
        kept = np.array([_share_before(reader.reach(each), each) for each in annotated])
        lost, damaged = np.flatnonzero(kept == 0), np.flatnonzero((kept > 0) & (kept < 1))
        found = [
            ("lost_rationales", lost, f"{some}rationales are wholly lost to {cut}"),
            ("partly_lost_rationales", damaged, f"{some}rationales are partly lost to {cut}"),
        ]
        self._add(side, annotated, found)


def _label_problem(table: Table) -> str | None:
    if table.lacks_labels:
        return f"No model can be trained on it: {table.lacks_labels}."
    if are_mostly_distinct([table]):
        return "Most rows have a label of their own; is that the right column?"
    if len(table.first_with) < 2:
        return "No model can be trained on it: every row has one label."
    return None


def _facts(hashed: HashedSplit, lists: WordLists) -> SplitFacts:
    split, table = hashed.split, hashed.split.table
    texts = (text for chunk in table["text"].chunks for text in chunk.to_pylist())
    lengths = np.fromiter((len(text.split()) for text in texts), np.int64)
    labels = table["label"].value_counts().to_pylist()
    people = pc.list_value_length(table["annotations"]).fill_null(0).to_numpy()
    agreement = Agreement.of(list(split.take(np.flatnonzero(people)).sample(_MAX_PROFILED, 0)))
    return SplitFacts(
        rows=len(split),
        annotated=len(split.annotated),
        texts=len(np.unique(hashed.texts)),
        topics=len(table["topic"].drop_null().unique()),
        labels=dict(sorted((each["values"], each["counts"]) for each in labels if each["values"])),
        words={name: round(np.quantile(lengths, q)) for name, q in _QUANTILES.items()},
        marked=profile(split, lists),
        agreement=agreement._asdict() if agreement else None,
        slices={tag: len(rows) for tag, rows in split.by_tag().items() if parsed(tag)},
    )


def _problems(hashed: HashedSplit) -> Iterator[tuple[str, Indices, str]]:
    """Yield each kind of problem, the rows that have it, and the words for its warning."""
    split = hashed.split
    duplicates, conflicts = hashed.repeats()
    same = "an earlier row's text and topic" if split.paired else "an earlier row's text"
    label = ", and its label" if split.table["label"][0].as_py() else ""
    yield "duplicates", duplicates, f"rows are duplicates: they have {same}{label}"
    yield "conflicts", conflicts, f"rows are in conflict: they have {same}, but another label"
    misaligned, empty = set[int](), set(split.annotated.tolist())
    for row, text, start, end in _spans(split):
        if splits_a_word(text, start) or splits_a_word(text, end):
            misaligned.add(row)
        if any(map(str.isalnum, text[start:end])):
            empty.discard(row)
    inside = "rows have a rationale that may be misaligned: it begins or ends inside a word"
    yield "misaligned_rationales", np.sort([*misaligned]), inside
    yield "empty_rationales", np.sort([*empty]), "rows have an empty rationale, which marks no word"


def _spans(split: Split) -> Iterator[tuple[int, str, int, int]]:
    """Yield each span's row, passage, start and end, several times faster than making examples."""
    first = 0
    for batch in split.table.to_batches(_BATCH_ROWS):
        rows, spans = pc.list_parent_indices(batch["rationale"]), batch["rationale"].flatten()
        texts = batch["text"].to_pylist() if len(spans) else []
        if len(spans) and split.marks_topics:
            texts = [each.passage for each in Split(pa.table(batch))]
        ends = (spans.field(name).to_numpy().tolist() for name in ("start", "end"))
        for row, start, end in zip(rows.to_numpy().tolist(), *ends, strict=True):
            yield first + row, texts[row], start, end
        first += len(batch)


def _share_before(reach: int, example: Example) -> float:
    """Return the share of the marked characters that are left when the text is cut at `reach`."""
    of_text, of_topic = by_part(example.text, example.rationale or ())
    marked = [(start, start + len(example.text[start:end].rstrip())) for start, end, _ in of_text]
    total = sum(end - start for start, end in marked) + sum(s.end - s.start for s in of_topic)
    lost = sum(max(end - max(start, reach), 0) for start, end in marked)
    return 1 - lost / total if total else 1.0
