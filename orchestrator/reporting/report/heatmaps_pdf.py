"""A heatmap as a PDF page of its own size, to include in a paper."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from orchestrator.reporting.report.heatmaps import Heatmap
from orchestrator.reporting.report.saving import saved, with_any_glyphs
from workloads.plotting import BLUE
from workloads.text.highlights import Word

# In points.
_WIDTH, _MARGIN, _LINE, _SPACE, _PADDING = 455, 3, 11.5, 3, 1.2
_PLAIN, _BOLD = FontProperties(size=8), FontProperties(size=8, weight="bold")
_FILLS = {0.5: "#BFDDF0", 1.0: BLUE}


class _Placed(NamedTuple):
    word: Word
    font: FontProperties
    left: float
    below_top: float
    width: float


class _Page(Artist):
    """Thousands of words are drawn far sooner by one artist than by one each."""

    def __init__(self) -> None:
        super().__init__()
        self.placed: list[_Placed] = []
        self.height = 0.0

    def add(self, words: Iterable[Word], font: FontProperties, above: float = 0) -> None:
        left, self.height = float(_MARGIN), self.height + above + _LINE
        for word in words:
            left, width = left + _SPACE * len(word.space), _width(word.text, font)
            if left + width > _WIDTH - _MARGIN and (word.space or width > _LINE or left > _WIDTH):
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
    page = _Page()
    with with_any_glyphs():
        page.add(_words(heatmap.title), _PLAIN)
        for title, outcome, _, words in heatmap.shadings:
            page.add(_words(f"{title}: {outcome}" if outcome else title), _BOLD, above=_LINE / 2)
            page.add(words, _PLAIN)
    figure = Figure(figsize=(_WIDTH / 72, (page.height + _LINE / 2) / 72))
    figure.add_artist(page)
    return saved(figure, "pdf")


def _words(text: str) -> list[Word]:
    return [Word(word, " " * (place > 0), 0) for place, word in enumerate(text.split())]


@lru_cache(maxsize=20_000)
def _width(text: str, font: FontProperties) -> float:
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
