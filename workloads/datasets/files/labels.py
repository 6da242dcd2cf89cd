"""Check that a user's labels are classes, each spelt one way, and that no topic reveals them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

import pyarrow as pa
import pyarrow.compute as pc

from workloads.datasets.files.records import Remarks, bare_label, is_number
from workloads.datasets.files.table import Table
from workloads.errors import InputError, brief

Suspects = Iterator[tuple[str, str]]
"""Labels that may not be classes, each with a message that says why and what to do."""

_MANY_LABELS = 10
_MAX_COMPARED = 200  # with more labels than this, misspellings are not looked for
_WRAPPING = " \"'[](){}"
_DASHES = re.compile(r"[-–—?._]+")
_NO_CLASS = {"missing", "undefined", "skipped", "tbd", "todo"}
_NO_NUMBER = {"none", "unknown", "skip", *_NO_CLASS}
_NINES = re.compile("99+")
_LISTING = re.compile(r"[#,;|\n]")
_JOINING = re.compile(r"\s+and\s+|[\s/+&]")
_ALL_KEPT = "If each such cell is a class, set data.keep_labels: true"

_SAMPLED_ROWS = 20_000  # for checking topics
_ROWS_PER_TOPIC = 8  # with fewer rows, a real topic such as a claim may well have one label


def check_labels(tables: Sequence[Table], remarks: Remarks) -> None:
    """Give each label one spelling, and refuse any that is unlikely to be a class."""
    _respell(tables, remarks)
    counts, settings = _counts(tables), tables[0].settings
    checks = _scores(counts), _placeholders(counts, tables), _lists(counts), _misspellings(counts)
    for suspects in checks:
        for label, reason in suspects:
            if not settings.keeps(label):
                where = next(t.first_with[label] for t in tables if label in t.first_with)
                raise InputError(f"{where}: the label {brief(label)} {reason}")


def are_mostly_distinct(tables: Sequence[Table]) -> bool:
    """Whether most rows have a label of their own, as when the column holds ids or texts."""
    labels = {label for table in tables for label in table.first_with}
    return len(labels) > max(sum(len(table.examples) for table in tables) / 2, _MANY_LABELS)


def _counts(tables: Sequence[Table]) -> Counter[str]:
    counts = Counter[str]()
    for table in tables:
        for each in table.examples.table["label"].value_counts().to_pylist():
            counts[each["values"]] += each["counts"]
    del counts[""]
    return counts


def _respell(tables: Sequence[Table], remarks: Remarks) -> None:
    """Give labels that differ only in how they are typed their commonest spelling."""
    counts, settings = _counts(tables), tables[0].settings
    usual: dict[str, str] = {}
    respelt = {}
    for label in sorted(counts, key=lambda label: (-counts[label], len(label), label)):
        folded = label.casefold() if settings.keeps(label) else bare_label(label)
        respelt[label] = usual.setdefault(folded, label)
    for table in tables:
        changed = [label for label in table.first_with if respelt.get(label, label) != label]
        for label in changed:
            where = table.first_with.pop(label)
            table.first_with.setdefault(respelt[label], where)
            remarks.add(where, f"the label {brief(label)} is read as {brief(respelt[label])}")
        if changed:
            labels = [respelt.get(label, label) for label in table.examples.column("label")]
            table.examples = table.examples.with_column("label", pa.array(labels))


def _placeholders(counts: Counter[str], tables: Sequence[Table]) -> Suspects:
    """Yield labels that usually mean unlabelled, such as `?` or -1, if two classes remain."""
    numbers = {label: float(bare) for label in counts if is_number(bare := bare_label(label))}
    words = [label for label in counts if label not in numbers]
    marks = [label for label in words if _DASHES.fullmatch(label) and "+" not in counts]
    marks += [label for label in words if label.casefold() in _NO_CLASS]
    if len(numbers) > 1 and all(word.casefold() in _NO_NUMBER or word in marks for word in words):
        marks = words  # among numbers, even `none` and `unknown` are no classes
    negative = [label for label, number in numbers.items() if number < 0]
    if len(negative) > 1 and max(numbers.values()) >= 0:  # a real scale is symmetric about 0
        marks += [label for label in negative if -numbers[label] > max(numbers.values())]
    is_lone = len(negative) == 1 and len(counts) - len(marks) > 2
    if is_lone and not _is_the_end_of_a_scale(negative[0], numbers, counts, tables):
        marks = negative + marks
    if numbers:  # a survey's 99, far above the real codes
        top = max(numbers, key=numbers.__getitem__)
        others = (number for label, number in numbers.items() if label != top)
        if _NINES.fullmatch(top) and all(number < numbers[top] / 5 for number in others):
            marks.append(top)
    if len(counts.keys() - marks) > 1:
        for label in marks:
            yield (
                label,
                f"usually means unlabelled ({counts[label]:,} of {counts.total():,} rows have it); "
                f"data.missing_labels: {brief(label)} leaves those rows out, and "
                f"data.keep_labels: {brief(label)} makes it a class",
            )


def _is_the_end_of_a_scale(
    label: str, numbers: dict[str, float], counts: Counter[str], tables: Sequence[Table]
) -> bool:
    """Whether -1 is a real class beside 0 and 1: it has a fair share, and is in every split."""
    if sorted(numbers.values()) != [numbers[label], 0, -numbers[label]]:
        return False
    splits = (split for t in tables for split in (t.by_side() or {"": t.examples}).values())
    seen = (set(pc.unique(split.table["label"]).to_pylist()) for split in splits)
    apart = any(labels in ({label}, counts.keys() - {label}) for labels in seen)
    return not apart and 1 / 4 < counts[label] / counts.total() <= 1 / 2


def _scores(counts: Counter[str]) -> Suspects:
    """Yield labels that are fractions, if most labels are numbers."""
    numbers = {label: text for label in counts if is_number(text := label.replace(",", "."))}
    if 2 * len(numbers) > len(counts):
        for label, text in numbers.items():
            if float(text) % 1:
                also = ", or as several labels" if "," in label else ""
                yield (
                    label,
                    f"reads as a score{also}, but a row has one label, which is a class, and this "
                    f"column would make {len(counts):,} classes. Name another with "
                    f"data.columns.label, or group its values. {_ALL_KEPT}",
                )


def _lists(counts: Counter[str]) -> Suspects:
    """Yield cells of several labels. `food#price` is one class if neither part occurs otherwise."""

    def parts(label: str, separator: re.Pattern[str]) -> list[str]:
        each = (part.strip(_WRAPPING) for part in separator.split(label.casefold()))
        return [part for part in each if part]

    listed = {label: parts(label, _LISTING) for label in counts}
    alone = {own[0] for own in listed.values() if len(own) == 1}
    places = defaultdict[str, set[int]](set)
    for own in listed.values():
        for place, part in enumerate(own):
            places[part].add(place)
    for label, own in listed.items():
        bracketed = label[0] + label[-1] in ("[]", "()", "{}")
        if len(own) > 1:
            reused = any(part in alone or len(places[part]) > 1 for part in own)
            several = bracketed or reused or all(map(is_number, own))
        else:
            own = parts(label, _JOINING)
            numbers = all(map(is_number, own)) and " " in label
            several = len(set(own)) > 1 and (numbers or alone.issuperset(own))
        if several:
            yield label, f"looks like several labels, but a row has one label. {_ALL_KEPT}"


def _misspellings(counts: Counter[str]) -> Suspects:
    """Yield labels that may be typos of a commoner one. `A+` beside `A` is not, nor is `C#`."""
    first: dict[str | float, str] = {}
    words: list[str] = []
    for label, count in counts.most_common():
        folded = re.sub(r"[?!\s]", "", bare_label(label)) or label
        other = first.setdefault(float(label) if is_number(label) else folded, label)
        if label.isalpha() and len(label) > 4 and len(counts) <= _MAX_COMPARED:
            common = (w for w in words if w[0] == label[0] and counts[w] >= 10 * count)
            other = next(iter(get_close_matches(label, list(common), 1, 0.85)), other)
            words.append(label)
        if other != label:
            yield (
                label,
                f"is very like {brief(other)}; correct it, or make it a class of its own with "
                f"data.keep_labels: {brief(label)}",
            )


def check_topics(tables: Sequence[Table], remarks: Remarks) -> None:
    """Drop a topic column that is the label's code, and refuse one that gives the label away."""
    paired = [table for table in tables if table.examples.paired]
    if not paired or paired[0].settings.topic is not None:
        return
    by_topic = defaultdict[str, Counter[str]](Counter)
    for table in paired:
        sample = table.examples.sample(_SAMPLED_ROWS, 0)
        for topic, label in zip(sample.column("topic"), sample.column("label"), strict=True):
            if label:
                by_topic[topic or ""][label] += 1  # a missing topic may reveal the label too
    labels = Counter(label for counts in by_topic.values() for label in counts.elements())
    if len(labels) < 2 or not any(by_topic):
        return
    # Goodman and Kruskal's λ: the share of the majority label's errors that the topic corrects.
    errors = sum(counts.total() - max(counts.values()) for counts in by_topic.values())
    corrected = 1 - errors / (labels.total() - max(labels.values()))
    given = {topic: counts for topic, counts in by_topic.items() if topic}
    coded = all(is_number(topic) or topic.lower() in ("true", "false") for topic in given)
    is_one_each = all(len(counts) == 1 for counts in given.values())
    # An empty cell may be the code of one label.
    has_a_code_each = len(labels) == len(given) or (not errors and len(labels) == len(by_topic))
    if coded and is_one_each and has_a_code_each:
        for table in paired:
            name = brief(table.columns.pop("topic"))
            remarks.add(
                str(table.path),
                f"{name} holds the label's code, so it is not read as a topic (data.columns.topic)",
            )
            table.examples = table.examples.with_column("topic", pa.nulls(len(table.examples)))
        return
    repeated = labels.total() >= _ROWS_PER_TOPIC * len(by_topic)
    restated = all(
        topic.casefold() == label.casefold() for topic, own in given.items() for label in own
    )
    if restated or (coded and corrected >= 0.5) or (repeated and corrected >= 0.9):
        name = paired[0].columns["topic"]
        topic, counts = next(iter(given.items()))
        raise InputError(
            f"{paired[0].first_row}: {brief(name)} would be the model's second text, but it gives "
            f"the label away: {brief(topic)} goes with {brief(counts.most_common(1)[0][0])}, and "
            f"so on in {1 - errors / labels.total():.0%} of rows. Set data.columns.topic: false to "
            f"leave it out, or data.columns.topic: {brief(name)} if it is a topic"
        )
