"""Load the templates of our pages, and show explanations on a page or a terminal."""

import html
from collections.abc import Callable, Sequence
from importlib.resources import files
from importlib.resources.abc import Traversable
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup, escape
from rich.text import Text

from orchestrator.reporting.wording import listed, printable
from workloads.files import written
from workloads.text.highlights import Word, abridged

if TYPE_CHECKING:  # a report must not load torch
    from workloads.attributions.base import Method
    from workloads.attributions.explanations import Explanation

_STYLES = {0: "", 0.5: "black on #bfddf0", 1: "bold white on #0072b2"}
_STYLES_AGAINST = {0: "", 0.5: "black on #f7d9bf", 1: "bold white on #b34e00"}
_MOST_LABELS = 5
_MOST_WORDS = 8


def template(file: Traversable, **filters: Callable[[Any], str]) -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"shaded": _as_html, **filters}
    return environment.from_string(file.read_text("utf-8"))


def _as_html(words: Sequence[Word]) -> Markup:
    """Mark up a shaded text. A shaded word can take the focus, which shows its score."""
    parts = []
    for read, stretch in groupby(words, lambda word: word.read):
        text = Markup().join(map(_word_as_html, stretch))
        parts.append(text if read else Markup('<span class="unread">{}</span>').format(text))
    return Markup().join(parts)


def _word_as_html(word: Word) -> Markup:
    if not word.level:
        return escape(word.space + word.text)
    classes = ["dark"] if word.level == 1 else []
    if word.against:
        classes.append("against")
    mark = Markup('{}<mark class="{}" title="{}" tabindex="0">{}</mark>')
    return mark.format(word.space, " ".join(classes), _signed_score(word), word.text)


def _signed_score(word: Word) -> str:
    return f"{'−' if word.against else ''}{word.score:.3f}"


def legend(method: "Method") -> str:
    sign = "it does not say which label the word favours."
    if method.is_signed:
        sign = "blue words speak for the predicted label, and orange ones against it."
    return (
        f"Dark words are clearly among the top eighth of a text's tokens by {method.label}, and "
        f"light ones are near that limit. A word's score is its share of the text's; {sign}"
    )


def for_the_terminal(
    found: Sequence["Explanation"], names: Sequence[str], *, numbered: bool
) -> Text:
    """Show one example as each of the named models explains it."""
    example, parts = found[0].example, []
    for name, each in zip(names, found, strict=True):
        which = [example.id] if numbered else []
        if len(names) > 1:
            which.append(name)
        parts.append(_as_text(each, f"{', '.join(which)}: " if which else ""))
    return Text("\n").join(parts)


def _as_text(explanation: "Explanation", opening: str) -> Text:
    """Shade the text, and list the highest scores too, since a pipe or file loses the shading."""
    example, shown = explanation.example, Text()
    shown.append(printable(opening + explanation.predicted), "bold")
    label = f"; its label is {example.label}" if example.label else ""
    shown.append(f"  ({printable(_top_labels(explanation) + label)})\n")
    if example.topic_apart:
        shown.append(printable(f"Topic: {example.topic}") + "\n")
    for word in abridged(explanation.words):
        style = (_STYLES_AGAINST if word.against else _STYLES)[word.level]
        shown.append(word.space).append(printable(word.text), style)
    if explanation.truncated:
        shown.append(" (the model reads no further)", "dim")
    highest = sorted(explanation.words, key=lambda word: -word.score)[:_MOST_WORDS]
    scores = "  ".join(f"{word.text} {_signed_score(word)}" for word in highest if word.score)
    return shown.append("\n" + printable(f"Highest scores: {scores}") + "\n")


def write_page(
    path: Path, names: Sequence[str], method: "Method", examples: Sequence[Sequence["Explanation"]]
) -> None:
    here = files(__package__)
    page = template(here / "explanations.html", likeliest=_top_labels).stream(
        name=listed(names),
        names=names,
        legend=legend(method),
        examples=examples,
        style=(here / "report/page.css").read_text("utf-8"),
    )
    with written(path) as file:
        file.writelines(page)


def is_page_of(path: Path, names: Sequence[str]) -> bool:
    """Return whether `write_page` wrote this file for the models of these names."""
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            head = html.unescape(file.read(4096))
    except OSError:
        return False
    return f"<title>Explanations by {listed(names)}</title>" in head


def _top_labels(explanation: "Explanation") -> str:
    ranked = sorted(explanation.probabilities.items(), key=lambda each: -each[1])
    return ", ".join(f"{label} {probability:.2f}" for label, probability in ranked[:_MOST_LABELS])
