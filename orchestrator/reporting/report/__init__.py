"""A sweep's report: one page, and its tables and figures in formats for a paper."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import Self, TypeVar

from orchestrator.comparison.evidence import Evidence
from orchestrator.comparison.summary import Summary
from orchestrator.reporting import choices, published, ratings
from orchestrator.reporting.answer import Answer
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.report import gaps, heatmaps, latex, page, plain, results
from orchestrator.reporting.report.figures import Figures, Picture
from orchestrator.reporting.report.heatmaps import Heatmap
from orchestrator.reporting.report.heatmaps_pdf import as_pdf
from orchestrator.reporting.table import Table
from orchestrator.reporting.verdicts import METHOD, Verdicts
from orchestrator.workspace import Workspace
from workloads.errors import InputError

PAGE = "report.html"
EXAMPLES = 3
_TABLE_FORMATS = {"csv": plain.csv, "md": plain.markdown, "tex": latex.table}

Part = TypeVar("Part", Table, Picture, Heatmap)


@dataclass
class Section:
    title: str
    statements: list[str] = field(default_factory=list)
    remark: str = ""
    tables: list[Table] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    heatmaps: list[Heatmap] = field(default_factory=list)


@dataclass(frozen=True)
class Report:
    summary: Summary
    missing: list[str]
    sections: list[Section]  # the verdicts first

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        summary: Summary,
        by: str | None = None,
        baseline: str | None = None,
        examples: int = EXAMPLES,
    ) -> Self:
        evidence = Evidence(workspace)
        answer = Answer.of(summary, evidence, by, baseline)
        if baseline and not answer:
            raise InputError(f"{summary.run.title} has no axis that --baseline could be a value of")
        figures = Figures(summary, evidence, answer)
        sections = [
            _verdicts(summary, answer, figures),
            Section("Results", tables=list(results.tables(summary, answer))),
            Section("Figures", pictures=list(figures.of_results())),
            Section(
                "Heatmaps",
                remark=heatmaps.LEGEND,
                heatmaps=list(heatmaps.chosen(summary, evidence, examples)),
            ),
            Section("Human ratings", tables=list(ratings.tables_of_run(workspace, summary.run))),
            Section("Published beside ours", tables=list(published.tables(summary, evidence))),
            Section(
                "Tests in full",
                remark=METHOD,
                tables=[t for each in answer.everything for t in Verdicts(each).tables()]
                if answer
                else [],
            ),
        ]
        taken: set[tuple[type, str]] = set()
        for each in sections:
            each.tables = [_with_file_name(table, taken) for table in each.tables]
            each.pictures = [_with_file_name(picture, taken) for picture in each.pictures]
            each.heatmaps = [_with_file_name(heatmap, taken) for heatmap in each.heatmaps]
        kept = [s for s in sections if s.statements or s.tables or s.pictures or s.heatmaps]
        return cls(summary, list(gaps.described(summary)), kept)

    def files(self) -> dict[str, bytes]:
        """By their paths in the report's folder."""
        return dict(self._files())

    def _files(self) -> Iterator[tuple[str, bytes]]:
        tables = [table for section in self.sections for table in section.tables]
        for table in tables:
            for ending, write in _TABLE_FORMATS.items():
                yield f"tables/{table.name}.{ending}", write(table).encode()
        yield "tables.tex", latex.document(tables).encode()
        for section in self.sections:
            for picture in section.pictures:
                yield f"figures/{picture.name}.pdf", picture.pdf
                yield f"figures/{picture.name}.png", picture.png
            for heatmap in section.heatmaps:
                yield f"heatmaps/{heatmap.name}.pdf", as_pdf(heatmap)
        yield PAGE, page.render(self).encode()


def _verdicts(summary: Summary, answer: Answer | None, figures: Figures) -> Section:
    if not answer:
        return Section("Verdicts", ["None: the sweep has no settings to compare on one test set."])
    verdicts = Verdicts(answer.comparisons)
    statements = [
        *answer.on_choices(),
        *verdicts.sentences(),
        *answer.on_controls(),
        *verdicts.caveats(),
    ]
    tables = [table for each in answer.everything for table in Verdicts(each).overview()]
    if answer.choices:
        tables.append(choices.table(answer.choices, summary, Labels(summary.run)))
    pictures = list(figures.of_choices())
    return Section("Verdicts", statements, "", tables, pictures)


def _with_file_name(part: Part, taken: set[tuple[type, str]]) -> Part:
    """Its name in letters that every file system, and LaTeX's `\\input`, will take."""
    stem = re.sub(r"[^a-z0-9]+", "-", part.name.lower().replace("λ", "lambda"))[:80].strip("-")
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    name = next(each for each in names if (type(part), each) not in taken)
    taken.add((type(part), name))
    return replace(part, name=name)
