"""Split one table into train, dev and test (its sides), so that no text is on two of them."""

from collections.abc import Sequence

import numpy as np

from workloads.datasets.files.settings import OwnFiles
from workloads.datasets.overlaps import text_hashes
from workloads.errors import InputError
from workloads.text.examples import Indices, Split

SIDES = ("train", "dev", "test")
TRAIN, DEV, TEST = range(3)
LEFT_OUT = -1

_MAX_DRAWS = 50

_OTHER_NAMES = {"training": "train", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation", "development"), "dev"
)


def side_named(name: str) -> str | None:
    name = name.strip().lower()
    return name if name in SIDES else _OTHER_NAMES.get(name)


def draw_sides(examples: Split, settings: OwnFiles, shares: Sequence[float]) -> Indices:
    """Return each row's side. `shares` are those of dev and test."""
    texts = text_hashes(examples.table["text"], settings.split_seed)
    if settings.split_by != "topic":
        if settings.stratify:
            return _assign_by_label(texts, examples, shares)
        return _assign(texts, shares, "texts")
    if examples.table["topic"].null_count:
        raise InputError("data.split_by is topic, but not every row has a topic")
    topics = text_hashes(examples.table["topic"], settings.split_seed)
    if not settings.stratify:
        return _assign_by_topic(texts, topics, shares)
    labels = np.unique(examples.column("label"), return_inverse=True)[1]
    return _assign_by_topic_and_label(texts, topics, labels, shares, settings.split_seed)


def _assign_by_topic_and_label(
    texts: Indices, topics: Indices, labels: Indices, shares: Sequence[float], seed: int
) -> Indices:
    """Deal the topics in one order after another, until every side has every label.

    Failing that, return the draw with the most labels in train, and then in its poorest side.
    """
    distinct, topic_of = np.unique(topics, return_inverse=True)
    drawn = TRAIN, *(side for side, _ in _wanted(shares))
    draws = []
    for number in range(_MAX_DRAWS):
        rng = np.random.default_rng([seed, number])
        order = rng.permutation(distinct)[topic_of] if number else topics
        sides = _assign_by_topic(texts, order, shares)
        classes = [len(np.unique(labels[sides == side])) for side in drawn]
        if min(classes) == labels.max() + 1:
            return sides
        draws.append(((classes[0], min(classes), sum(classes)), sides))
    (_, fewest, _), sides = max(draws, key=lambda draw: draw[0])
    if fewest == 1:
        raise InputError(
            "data.split_by is topic, but its topics cannot be dealt so that each side has two "
            "labels; set data.split_by: text, or give a split column"
        )
    return sides


def _assign_by_topic(texts: Indices, topics: Indices, shares: Sequence[float]) -> Indices:
    linked = _linked(texts, topics)
    largest = np.unique(linked, return_counts=True)[1].max()
    if largest <= len(linked) * min(filter(None, shares)):
        return _assign(linked, shares, "topics")
    # Shared texts tie too many topics together. Keep each text on one side: test, or else dev.
    sides = _assign(topics, shares, "topics")
    distinct, text_of = np.unique(texts, return_inverse=True)
    kept_on = np.zeros(len(distinct), np.int64)
    np.maximum.at(kept_on, text_of, sides)
    return np.where(sides == kept_on[text_of], sides, LEFT_OUT)


def _assign_by_label(texts: Indices, examples: Split, shares: Sequence[float]) -> Indices:
    """Split each label's texts separately. A label with too few of them goes to train alone."""
    _, labels, sizes = np.unique(examples.column("label"), return_inverse=True, return_counts=True)
    rarity = np.argsort(np.argsort(sizes, kind="stable"))[labels]
    distinct, text_of = np.unique(texts, return_inverse=True)
    rarest = np.full(len(distinct), len(sizes))  # a text counts under its rarest label
    np.minimum.at(rarest, text_of, rarity)
    order = np.argsort(rarest[text_of], kind="stable")
    sides = np.full(len(texts), TRAIN)
    for rows in np.split(order, np.flatnonzero(np.diff(rarest[text_of][order])) + 1):
        if len(np.unique(texts[rows])) > np.count_nonzero(shares):
            sides[rows] = _assign(texts[rows], shares, "texts")
    return sides if sides.any() else _assign(texts, shares, "texts")


def _assign(groups: Indices, shares: Sequence[float], what: str) -> Indices:
    """Assign whole groups, in sorted order, to test and then dev until each has its share."""
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    wanted = _wanted(shares)
    if len(sizes) <= len(wanted):
        raise InputError(f"{len(sizes)} distinct {what} are too few to split")
    sides, start = np.full(len(sizes), TRAIN), 0
    for later, (side, share) in reversed(list(enumerate(wanted, start=1))):
        totals = np.cumsum(sizes[start : len(sizes) - later])  # each later side needs a group
        end = start + 1 + int(np.abs(totals - share * len(groups)).argmin())
        sides[start:end], start = side, end
    return sides[group_of]


def _wanted(shares: Sequence[float]) -> list[tuple[int, float]]:
    """Return the sides that are to be drawn, each with its share."""
    return [(side, share) for side, share in zip((DEV, TEST), shares, strict=True) if share]


def _linked(texts: Indices, topics: Indices) -> Indices:
    """Group topics that shared texts connect. Return each row's group, as its smallest topic."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    distinct, topic_of = np.unique(topics, return_inverse=True)
    text_of = np.unique(texts, return_inverse=True)[1] + len(distinct)
    size = int(text_of.max()) + 1
    edges = coo_array((np.ones(len(texts)), (topic_of, text_of)), shape=(size, size))
    component = connected_components(edges, directed=False)[1][: len(distinct)]
    smallest = distinct[np.unique(component, return_index=True)[1]]  # of each component
    return smallest[component[topic_of]]
