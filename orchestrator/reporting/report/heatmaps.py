"""Shade test examples by the oracle and each setting, as Jayaram and Allaway do, and draw PDFs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from orchestrator.comparison.design import Filters, distinct_cells
from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.summary import Summary
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.report.figures import missing_glyphs_ignored, saved
from orchestrator.workspace.records import SCORES
from orchestrator.workspace.trials import TrialState
from workloads.plotting import BLUE
from workloads.text.examples import Example
from workloads.text.highlights import Word, abridged, shaded

LEGEND = (
    "Dark words are clearly among the top eighth of a text's tokens by attention (for a "
    "transformer, MAW), and light ones are near that limit. Each setting is shown by its first "
    "seed. The examples are a random draw, of those with a rationale if any has one."
)
OF_MISTAKES = (
    "The test examples on which each model is wrong and most sure of itself, shaded by attention "
    "(MAW) and by gradient × input (GI). Dark words are clearly among a text's top eighth."
)
_MOST_SETTINGS = 16

# The layout of a PDF, in points.
_WIDTH, _MARGIN, _LINE, _SPACE, _PADDING = 455, 3, 11.5, 3, 1.2
_PLAIN, _BOLD = FontProperties(size=8), FontProperties(size=8, weight="bold")
_FILLS = {0.5: "#BFDDF0", 1.0: BLUE}


class Shading(NamedTuple):
    title: str
    outcome: str
    trial: str | None
    words: list[Word]


@dataclass(frozen=True)
class Heatmap:
    name: str
    title: str
    shadings: list[Shading]
    side_by_side: bool = False


def chosen(
    summary: Summary, reader: TableReader, count: int, only: Filters | None = None
) -> Iterator[Heatmap]:
    """Yield `count` heatmaps for each test set."""
    if not count:
        return
    labels, by_test = Labels(summary.run), defaultdict(list)
    for cell in distinct_cells(summary.run, only or {}):
        scored = (s for s in summary.trials(cell) if s.file(SCORES, "highlights.parquet"))
        if (state := next(scored, None)) and (data := state.trial.entry.data):
            by_test[data.digests["test"]].append((labels.setting(cell.values) or "Model", state))
    for digest, models in by_test.items():
        split, shown = reader.split(digest), models[:_MOST_SETTINGS]
        highlights = [_highlights(reader, state, count) for _, state in shown]
        places = {id_: place for place, id_ in enumerate(split.column("id"))}
        name = shown[0][1].config["data.name"] or "example"
        data_set = labels.value("data.name", name)
        is_cut = len(shown) < len(models)
        some = f" The first {len(shown)} of {len(models)} settings." if is_cut else ""
        for rows in zip(*highlights, strict=True):
            (example,) = split.take([places[rows[0]["id"]]])
            title = f"{data_set} {title_of(example)}"
            yield Heatmap(f"{name} {example.id}", title + some, _shadings(example, shown, rows))


def mistakes(summary: Summary, reader: TableReader, count: int, only: Filters) -> Iterator[Heatmap]:
    """Yield heatmaps of each given model's `count` most confident mistakes."""
    labels = Labels(summary.run)
    for cell in distinct_cells(summary.run, only):
        state = summary.trials(cell)[0]
        if not (state.file(SCORES, "mistakes.parquet") and (data := state.trial.entry.data)):
            continue
        split = reader.split(data.digests["test"])
        for row in _highlights(reader, state, count, "mistakes"):
            (example,) = split.take([split.column("id").index(row["id"])])
            said = f"Predicted: {row['predicted']}, with probability {row['confidence']:.3f}"
            said += f"{labels.in_brackets(cell.values)}."
            columns = {"Oracle": "oracle", "MAW": "attention", "GI": "gi"}
            shadings = [
                Shading(title, "", state.trial.key, _words_of(example, row, column, state))
                for title, column in columns.items()
                if row[column]
            ]
            yield Heatmap(f"mistake {example.id}", f"Row {title_of(example)} {said}", shadings)


def title_of(example: Example) -> str:
    topic = f" Topic: {example.topic_apart.rstrip('.')}." if example.topic_apart else ""
    return f"{example.id}.{topic} Label: {example.label}."


def _highlights(
    reader: TableReader, state: TrialState, count: int, name: str = "highlights"
) -> list[dict[str, Any]]:
    table = reader.table(state, SCORES, name)
    predictions = reader.table(state, SCORES, "predictions", split="test")
    assert table is not None
    assert predictions is not None
    ids, rows = predictions["id"].to_pylist(), table[:count].to_pylist()
    for row in rows:
        (own,) = predictions.slice(ids.index(row["id"]), 1).to_pylist()
        row |= {"predicted": own["predicted"], "confidence": max(own["probabilities"])}
    return rows


def _words_of(example: Example, row: dict[str, Any], column: str, state: TrialState) -> list[Word]:
    whole = state.config.get("model.long_texts") == "windows"
    limit = np.inf if whole else state.config["model.max_text_tokens"]
    return abridged(shaded(example, row["starts"], row["ends"], np.array(row[column]), limit))


def _shadings(
    example: Example, models: Sequence[tuple[str, TrialState]], rows: Sequence[dict[str, Any]]
) -> list[Shading]:
    each_model, shadings = list(zip(models, rows, strict=True)), []
    # The oracle is shown on the tokens of the model that reads the most of them.
    (_, state), row = max(each_model, key=lambda each: len(each[1]["oracle"] or ()))
    if row["oracle"]:
        shadings.append(Shading("Oracle", "", None, _words_of(example, row, "oracle", state)))
    for (title, state), row in each_model:
        predicted = row["predicted"]
        outcome = f"{predicted} ({'right' if predicted == example.label else 'wrong'})"
        words = _words_of(example, row, "attention", state)
        shadings.append(Shading(title, outcome, state.trial.key, words))
    return shadings


class _Placed(NamedTuple):
    word: Word
    font: FontProperties
    left: float
    below_top: float
    width: float


class _Page(Artist):
    """One artist for all the words, which is far quicker than thousands of `Text` artists."""

    def __init__(self) -> None:
        super().__init__()
        self.placed: list[_Placed] = []
        self.height = 0.0

    def add(self, words: Iterable[Word], font: FontProperties, above: float = 0) -> None:
        left, self.height = float(_MARGIN), self.height + above + _LINE
        for word in words:
            left, width = left + _SPACE * len(word.space), _width(word.text, font)
            may_wrap = word.space or width > _LINE or left > _WIDTH
            if "\n" in word.space or (left + width > _WIDTH - _MARGIN and may_wrap):
                left, self.height = _MARGIN, self.height + _LINE
            self.placed.append(_Placed(word, font, left, self.height, width))
            left += width + 0.6

    def draw(self, renderer: RendererBase) -> None:
        ink, top = renderer.new_gc(), self.height + _LINE / 2
        ink.set_linewidth(0)
        for word, _, left, below_top, width in self.placed:
            if word.level:
                box = Affine2D().scale(width + 2 * _PADDING, _LINE - 1.5)
                box.translate(left - _PADDING, top - below_top - 2.5)
                renderer.draw_path(ink, Path.unit_rectangle(), box, to_rgb(_FILLS[word.level]))
        for word, font, left, below_top, _ in self.placed:
            ink.set_foreground("white" if word.level == 1 else "black")
            renderer.draw_text(ink, left, top - below_top, word.text, font, 0)
        ink.restore()


def as_pdf(heatmap: Heatmap) -> bytes:
    """Draw the heatmap on a PDF page of its own size, to include in a paper."""
    page = _Page()
    with missing_glyphs_ignored():
        page.add(_words(heatmap.title), _PLAIN)
        for title, outcome, _, words in heatmap.shadings:
            page.add(_words(f"{title}: {outcome}" if outcome else title), _BOLD, above=_LINE / 2)
            page.add(words, _PLAIN)
    figure = Figure(figsize=(_WIDTH / 72, (page.height + _LINE / 2) / 72))
    figure.add_artist(page)
    return saved(figure, "pdf")


def _words(text: str) -> list[Word]:
    return [Word(word, " " if place else "", 0) for place, word in enumerate(text.split())]


@lru_cache(maxsize=20_000)
def _width(text: str, font: FontProperties) -> float:
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
