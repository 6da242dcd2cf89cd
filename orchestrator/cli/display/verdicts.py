"""What `xstance compare` prints: one screen, or every test."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from rich.console import Console, RenderableType
from rich.text import Text

from orchestrator.cli.display.summaries import for_the_terminal
from orchestrator.reporting.answer import Answer
from orchestrator.reporting.main_table import main_table
from orchestrator.reporting.rankings import Rankings
from orchestrator.reporting.table import Row, Table
from orchestrator.reporting.terms import Glossary
from orchestrator.reporting.verdicts import METHOD
from orchestrator.reporting.wording import counted

_SCREEN = 44  # lines, which leaves a few of 50 for what follows
_MOST_ROWS = 12
_FEWEST_SENTENCES = 2  # these are shown even if they do not fit


def in_full(found: Answer | Rankings) -> Iterator[RenderableType]:
    glossary = Glossary()
    for table in found.tables():
        yield from _table(table, glossary)
    yield from _lines(found.sentences(), glossary)
    yield from _lines(found.caveats(), glossary, "yellow")
    yield Text(METHOD, "dim")


def one_screen(found: Answer | Rankings, console: Console) -> Iterator[RenderableType]:
    """Yield the main table, as many verdicts as fit, and every caveat."""
    glossary, parts, hidden = Glossary(), list[RenderableType](), 0
    if isinstance(found, Rankings):
        sentences = list(found.sentences())
    else:
        asked = found.on_the_question()
        sentences = [*asked, *found.on_choices(), *found.explored()]
        if table := main_table(found):
            shown = replace(table, blocks=list(_first_blocks(table)))
            parts, hidden = list(_table(shown, glossary)), len(table.rows) - len(shown.rows)

    def height(each: RenderableType) -> int:
        return len(console.render_lines(each, pad=False))

    room = _SCREEN - sum(map(height, [*parts, *map(Text, found.caveats())]))
    fitting = 0
    for sentence in sentences:
        room -= height(Text(sentence))
        if room < 0 and fitting >= _FEWEST_SENTENCES:
            break
        fitting += 1
    parts += _lines(sentences[:fitting], glossary)
    yield from parts
    yield from _lines(found.caveats(), glossary, "yellow")
    counts = (hidden, "more setting"), (len(sentences) - fitting, "more sentence")
    if rest := " and ".join(counted(*each) for each in counts if each[0]):
        yield Text(f"Not shown: {rest}.", "dim")
    yield Text("For every test, add --all. To choose, add --metric or --only KEY=VALUE.", "dim")


def _first_blocks(table: Table) -> Iterator[list[Row]]:
    room = _MOST_ROWS
    for number, block in enumerate(table.blocks):
        if number and len(block) > room:
            return
        yield block[:room]
        room -= len(block)


def _table(table: Table, glossary: Glossary) -> Iterator[RenderableType]:
    table = table.noting(glossary.notes(table.text))
    yield for_the_terminal(table)
    if notes := " ".join(f"{mark} {note}".strip() for mark, note in table.notes.items()):
        yield Text(notes, "dim")
    yield ""


def _lines(sentences: Iterable[str], glossary: Glossary, style: str = "") -> Iterator[Text]:
    return (Text(glossary.spelt_out(each), style) for each in sentences)
