"""A column that is named like a topic, but holds the label in another form."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import pyarrow as pa

from workloads.datasets.files.cells import is_number
from workloads.datasets.files.records import Remarks
from workloads.datasets.files.table import Table
from workloads.errors import InputError, brief

_SAMPLED_ROWS = 20_000
_ROWS_A_TOPIC = 8  # with fewer, a topic may well have one label, as a claim has


def settle_topics(tables: Sequence[Table], remarks: Remarks) -> None:
    """Drop a topic that is the label's code, and stop at one that gives the label away."""
    paired = [table for table in tables if table.examples.paired]
    if not paired or paired[0].settings.topic is not None:
        return
    by_topic = defaultdict[str, Counter[str]](Counter)
    for table in paired:
        sample = table.examples.sample(_SAMPLED_ROWS, 0)
        for topic, label in zip(sample.column("topic"), sample.column("label"), strict=True):
            if label:
                by_topic[topic or ""][label] += 1  # that it is missing may tell the label too
    labels = Counter[str]()
    for counts in by_topic.values():
        labels.update(counts)
    if len(labels) < 2 or not any(by_topic):
        return
    # Goodman and Kruskal's λ: the share of the majority label's errors that the topic mends.
    errors = sum(counts.total() - max(counts.values()) for counts in by_topic.values())
    mended = 1 - errors / (labels.total() - max(labels.values()))
    given = {topic: counts for topic, counts in by_topic.items() if topic}
    coded = all(is_number(topic) or topic.lower() in ("true", "false") for topic in given)
    is_one_each = all(len(counts) == 1 for counts in given.values())
    if coded and is_one_each and len(labels) in (len(given), len(by_topic) * (not errors)):
        for table in paired:
            name = brief(table.columns.pop("topic"))
            remarks.add(
                str(table.path),
                f"{name} holds the label's code, so it is not read as a topic (data.columns.topic)",
            )
            table.examples = table.examples.with_column("topic", pa.nulls(len(table.examples)))
        return
    repeated = labels.total() >= _ROWS_A_TOPIC * len(by_topic)
    restated = all(
        topic.casefold() == label.casefold() for topic, own in given.items() for label in own
    )
    if restated or (coded and mended >= 0.5) or (repeated and mended >= 0.9):
        name, (topic, counts) = paired[0].columns["topic"], next(iter(given.items()))
        raise InputError(
            f"{paired[0].first_row}: {brief(name)} would be the model's second text, but it gives "
            f"the label away: {brief(topic)} goes with {brief(counts.most_common(1)[0][0])}, and "
            f"so on in {1 - errors / labels.total():.0%} of rows. Set data.columns.topic: false to "
            f"leave it out, or data.columns.topic: {brief(name)} if it is a topic"
        )
