"""Measure the share of attention on each part of speech. The tagger handles only English."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from workloads import plotting
from workloads.analyses.base import ExampleAnalysis, Measured
from workloads.analyses.context import Context
from workloads.analyses.measures import Measure, by_method
from workloads.attributions.attention import MeanAttention
from workloads.registry import MetricKind
from workloads.text.batching import Rows
from workloads.text.examples import Indices
from workloads.text.words import WORD_OR_MARK

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The universal tags of Petrov, Das and McDonald (2012), and the Penn Treebank tags of each.
_PENN = {
    "NOUN": "NN NNS NNP NNPS",
    "VERB": "VB VBD VBG VBN VBP VBZ MD",
    "ADJ": "JJ JJR JJS",
    "ADV": "RB RBR RBS WRB",
    "PRON": "PRP PRP$ WP WP$",
    "DET": "DT EX PDT WDT",
    "ADP": "IN",
    "CONJ": "CC",
    "NUM": "CD",
    "PRT": "POS RP TO",
    "PUNCT": "",
    "X": "",
}
TAGS = tuple(_PENN)
_UNIVERSAL = {penn: TAGS.index(tag) for tag, members in _PENN.items() for penn in members.split()}
_HEADLINE = ("NOUN", "ADJ", "PUNCT")


class PartOfSpeech(ExampleAnalysis):
    """Which kinds of word get the attention?

    It sums each example's attention by universal tag (Petrov, Das and McDonald 2012), as in
    `part_of_speech.attention.TAG`, and gives each tag's share of the tokens beside it. TextBlob's
    pattern tagger knows only English and ignores context, so it errs on words such as *like* and
    *travelled*.
    """

    name = "part-of-speech"
    metrics: ClassVar = {
        "part_of_speech.attention": MetricKind("Share of attention"),
        "part_of_speech.tokens": MetricKind("Share of tokens"),
    }

    def passes_per_example(self) -> int:
        return MeanAttention().passes

    def measure(self, context: Context, rows: Rows) -> Measured:
        attention = rows.of_passages(context.attributions(MeanAttention(), rows))
        of_attention, of_tokens = np.full((2, len(TAGS), len(rows)), np.nan)
        for row, (example, weights) in enumerate(zip(rows.examples, attention, strict=True)):
            if weights.any():
                tags = tags_at(example.passage, rows.located(row).starts)
                of_attention[:, row] = np.bincount(tags, weights, len(TAGS)) / weights.sum()
                of_tokens[:, row] = np.bincount(tags, minlength=len(TAGS)) / len(tags)
        attended = by_method("part_of_speech.attention", TAGS, of_attention)
        present = by_method("part_of_speech.tokens", TAGS, of_tokens)
        headline = [measure for measure in attended + present if measure.method in _HEADLINE]
        return Measured(attended + present, headline, {"part_of_speech": _draw(attended, present)})


def tags_at(text: str, positions: np.ndarray) -> Indices:
    """Return the index in `TAGS` of the word at each character position."""
    from textblob.en import parser

    words = list(WORD_OR_MARK.finditer(text))
    tagged = parser.find_tags(_as_in_the_lexicon([word[0].replace("’", "'") for word in words]))
    tags = np.array([_universal(word, penn) for word, penn in tagged])
    return tags[np.searchsorted([word.start() for word in words], positions, "right").clip(1) - 1]


def _as_in_the_lexicon(words: list[str]) -> list[str]:
    """Lower-case each sentence's first word, and restore the apostrophes that SST has lost."""
    spelt = []
    for before, word, after in zip([".", *words], words, [*words[1:], ""], strict=False):
        if (word, after) == ("n", "t") or (before, word) == ("n", "t"):
            word = "n't"
        elif word in ("s", "re", "ve", "ll"):
            word = f"'{word}"
        spelt.append(word.lower() if before[0] in ".!?" else word)
    return spelt


def _universal(word: str, penn: str) -> int:
    if not any(map(str.isalnum, word)):  # the tagger takes a mark that it does not know for a noun
        return TAGS.index("PUNCT")
    return _UNIVERSAL.get(penn.partition("|")[0].partition("-")[0], TAGS.index("X"))


def _draw(attended: list[Measure], present: list[Measure]) -> "Figure":
    everyone = np.arange(len(attended[0].values))
    title = f"Attention by part of speech, mean of {len(everyone):,} test examples"
    figure, (axes,) = plotting.new_figure(title, width=8)
    for shift, label, colour, measures in (
        (-0.2, "of the attention", plotting.BLUE, attended),
        (0.2, "of the tokens", "#BBBBBB", present),
    ):
        shares = [100 * (measure.over(everyone) or 0) for measure in measures]
        axes.bar(np.arange(len(TAGS)) + shift, shares, 0.4, label=label, color=colour)
    axes.set_xticks(range(len(TAGS)), TAGS)
    axes.set_ylabel("Share (%)")
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False)
    return figure
