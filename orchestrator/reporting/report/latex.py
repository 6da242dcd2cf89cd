"""Write a table as LaTeX. It needs booktabs, and longtable if it is longer than a page."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from orchestrator.reporting.table import Column, Entry, Table, trials_of


def _greek(letter: str) -> str:
    """Return TeX's name for a letter. Unicode spells one of them otherwise."""
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return name.title() if letter.isupper() else name.lower()


_MOST_ROWS_ON_A_PAGE = 44
_MOST_FLOATS = 6  # between page breaks, since LaTeX can queue only a few
_COMMANDS = {
    **{special: f"\\{special}" for special in "&%$#{}"},
    **{special: f"{{{special}}}" for special in "[]*"},  # which `\\` would take as an option
    "_": r"\_",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "–": "--",
    "—": "---",
    "’": "'",
    "…": r"\dots{}",
    "†": r"$\dagger$",
    "‡": r"$\ddagger$",
    "−": "$-$",
    "+": "$+$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "·": r"$\cdot$",
    "√": r"$\surd$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "§": r"\S{}",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "‘": "`",
    "“": "``",
    "”": "''",
    **{letter: f"$\\{_greek(letter)}$" for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"},
}
_PIECE = re.compile("(?P<power>[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+)|--|.")
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0303\u0308\u030c]|[cC]\u0327|[aA]\u030a|[ßæÆøØłŁ]")


def table(table: Table) -> str:
    kinds = (r"p{0.28\textwidth}" if c.prose else "r" if c.numeric else "l" for c in table.columns)
    alignment = f"{{{''.join(kinds)}}}"
    notes = (f"{_raised(mark)}{escaped(note)}" for mark, note in table.notes.items())
    caption = rf"\caption{{{' '.join([escaped(table.caption), *notes])}}}\label{{tab:{table.name}}}"
    head, body = [r"\toprule", *_head(table), r"\midrule"], [*_body(table), r"\bottomrule"]
    if len(table.rows) > _MOST_ROWS_ON_A_PAGE:
        opening = [r"{\small", rf"\begin{{longtable}}{alignment}", rf"{caption}\\"]
        lines = [*opening, *head, r"\endfirsthead", *head, r"\endhead", *body, r"\end{longtable}}"]
    else:
        opening = [r"\begin{table*}[tp]", r"\centering\small", rf"\begin{{tabular}}{alignment}"]
        lines = [*opening, *head, *body, r"\end{tabular}", caption, r"\end{table*}"]
    return "\n".join([*lines, ""])


def document(tables: Sequence[Table]) -> str:
    """Return a document that typesets all the tables."""
    preamble = [
        r"\documentclass{article}",
        r"\usepackage[a4paper,margin=2cm]{geometry}",
        r"\usepackage{booktabs,longtable}",
        r"\renewcommand\topfraction{1}\renewcommand\textfraction{0}",
        r"\begin{document}",
    ]
    inputs = [
        rf"\input{{tables/{each.name}}}" + ("" if number % _MOST_FLOATS else r"\clearpage")
        for number, each in enumerate(tables, start=1)
    ]
    return "\n".join([*preamble, *inputs, r"\end{document}", ""])


def escaped(text: str) -> str:
    """Return LaTeX that prints the text as it is, on one line."""
    return _PIECE.sub(_piece, " ".join(unicodedata.normalize("NFC", text).split()))


def _piece(found: re.Match[str]) -> str:
    if power := found["power"]:
        return f"$^{{{unicodedata.normalize('NFKC', power).replace('−', '-')}}}$"
    if found[0] == "--":  # which TeX would join into a dash
        return "-{}-{}"
    return _character(found[0])


def _character(character: str) -> str:
    if character in _COMMANDS:
        return _COMMANDS[character]
    decomposed = unicodedata.normalize("NFD", character)
    if " " <= character <= "~" or (character < "\u0180" and _ACCENTED.fullmatch(decomposed)):
        return character
    code = f"{{[}}U+{ord(character):04X}{{]}}"
    # XeTeX and LuaTeX accept any character. pdfTeX would fail, so it gets the code point.
    either = rf"\ifdefined\Umathcode {character}\else{code}\fi{{}}"
    return either if character.isprintable() else code


def _head(table: Table) -> Iterator[str]:
    if spans := table.headings():
        yield _line([rf"\multicolumn{{{width}}}{{c}}{{{escaped(text)}}}" for text, width in spans])
        end = 0
        for text, width in spans:
            end += width
            if text:
                yield rf"\cmidrule(lr){{{end - width + 1}-{end}}}"
    yield _line([escaped(column.title) for column in table.columns])


def _body(table: Table) -> Iterator[str]:
    marked = [any(each.marks for each in column) for column in zip(*table.rows, strict=True)]
    for number, block in enumerate(table.shown_blocks()):
        if number:
            yield r"\midrule"
        for row in block:
            cells = list(map(_entry, row, table.columns, marked))
            yield f"{_line(cells)} % {' '.join(trials_of(row))}".removesuffix(" % ")


def _entry(entry: Entry, column: Column, column_has_marks: bool) -> str:
    text = escaped(entry.text)
    text = rf"\textbf{{{text}}}" if entry.strong and text else text
    if column.numeric and column_has_marks:  # marks hang to the right, so that digits line up
        return rf"{text}\makebox[0.5em][l]{{{_raised(entry.marks)}}}"
    return text + _raised(entry.marks)


def _raised(marks: str) -> str:
    return rf"\textsuperscript{{{escaped(marks)}}}" if marks else ""


def _line(cells: Sequence[str]) -> str:
    return rf"{' & '.join(cells)} \\"
