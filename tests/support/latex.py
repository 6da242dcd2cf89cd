"""Compile a report's LaTeX with a real TeX."""

import re
import subprocess


def typeset(folder):
    """Compile every `.tex` of a report as a paper would use it, and return the paper's text."""
    document = (folder / "tables.tex").read_text()
    tables = {f"tables/{each.stem}" for each in folder.glob("tables/*.tex")}
    assert {each.removesuffix(".tex") for each in re.findall(r"\\input{(.+?)}", document)} == tables
    assert {each.name for each in folder.glob("*.tex")} == {"tables.tex", "methods.tex"}
    methods = r"\input{methods}\bibliographystyle{plainnat}\bibliography{references}"
    document = document.replace(r"\begin{document}", r"\usepackage{natbib}\begin{document}")
    (folder / "paper.tex").write_text(document.replace(r"\end{doc", methods + r"\end{doc"))
    latex = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    for command in (latex, ["bibtex", "paper"], latex, latex):
        done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
    assert "undefined" not in done.stdout
    return subprocess.check_output(["pdftotext", "paper.pdf", "-"], cwd=folder, text=True)
