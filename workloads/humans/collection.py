"""Make annotation tasks for Label Studio, by the rules in Jayaram and Allaway's Appendix A."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from workloads.text.examples import Split
from workloads.text.words import has_a_letter, markable_words

_INSTRUCTION = (
    "A word is important if hiding it would make the label harder to choose. Mark a small word "
    "such as “the” or “in” only where the meaning turns on it. Numbers do not count."
)


def allowed_marks(words_with_a_letter: int) -> tuple[int, int]:
    """Return the fewest and the most words that a worker should mark, each at least 1."""
    return max(round(words_with_a_letter / 11), 1), max(round(words_with_a_letter / 5.5), 1)


def tasks(split: Split, seed: int, skipped_labels: Collection[str]) -> Iterator[dict[str, Any]]:
    """Yield tasks without their labels, shuffled so that a larger sample extends a smaller."""
    seen = set()
    for row in np.random.default_rng(seed).permutation(len(split)):
        (example,) = Split(split.table.slice(row, 1))
        text, identity = example.passage, (example.text, example.topic)
        count = sum(has_a_letter(text[start:end]) for start, end in markable_words(text))
        if count and example.label not in skipped_labels and identity not in seen:
            seen.add(identity)
            least, most = allowed_marks(count)
            number = f"{least} to {most}" if least < most else most
            how_many = f"Mark {number} {'words' if most > 1 else 'word'}."
            topic = {"topic": example.topic or ""} if split.paired else {}
            shown = {"text": example.text, **topic, "how_many": how_many}
            yield {"data": {"example_id": example.id, **shown}}


def configuration(labels: Sequence[str], *, paired: bool, mark_topics: bool = False) -> str:
    """Return Label Studio's XML. Its controls' names become the CSV columns that we read back."""
    view = Element("View")
    SubElement(view, "Style").text = ".htx-text, .lsf-htx-richtext { white-space: pre-wrap; }"
    if paired:
        SubElement(view, "Header", value="Topic")
        topic = SubElement(view, "Text", name="shown_topic", value="$topic")
        if mark_topics:
            topic.set("granularity", "word")
    SubElement(view, "Header", value="Text")
    SubElement(view, "Text", name="shown_text", value="$text", granularity="word")
    given = ", given its topic" if paired else ""
    SubElement(view, "Header", value=f"1. Which label fits the text{given}?")
    choices = SubElement(
        view, "Choices", name="choice", toName="shown_text", choice="single-radio", required="true"
    )
    for label in labels:
        SubElement(choices, "Choice", value=label)
    SubElement(view, "Header", value="2. Which words are the most important for that label?")
    SubElement(view, "Text", name="shown_range", value="$how_many")
    SubElement(view, "Text", name="instruction", value=_INSTRUCTION)

    def add_marker(name: str, part: str, label: str, **attributes: str) -> None:
        marks = SubElement(view, "Labels", {"name": name, "toName": f"shown_{part}"} | attributes)
        SubElement(marks, "Label", value=label, background="#0072b2", selected="true")

    if mark_topics:  # neither is required, since one of the two parts may have no marks
        add_marker("rationale", "text", "important in the text")
        add_marker("topic_rationale", "topic", "important in the topic")
    else:
        add_marker("rationale", "text", "important", required="true")
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"
