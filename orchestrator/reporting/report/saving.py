"""Figures as files that publishers accept."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.text import Text


def saved(figure: Figure, format: str) -> bytes:
    """With no Type 3 font, no date, and no `$` taken for mathematics."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    file, metadata = BytesIO(), {"CreationDate": None} if format == "pdf" else {}
    with rc_context({"pdf.fonttype": 42}), with_any_glyphs():
        figure.savefig(file, format=format, dpi=200, metadata=metadata)
    return file.getvalue()


@contextmanager
def with_any_glyphs() -> Iterator[None]:
    """One that the font lacks is drawn as a box, without a warning for each."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield
