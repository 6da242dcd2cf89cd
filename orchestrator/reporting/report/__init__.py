"""Assemble a sweep's report: one HTML page, with its tables and figures as files for a paper."""

import re
import shlex
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from importlib import resources
from itertools import chain, count
from typing import Self, TypeVar

from orchestrator import __version__
from orchestrator.comparison.design import common_values, format_value
from orchestrator.comparison.ratings import Results
from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.summary import Summary
from orchestrator.reporting import published, ratings
from orchestrator.reporting.answer import Answer
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.main_table import main_table
from orchestrator.reporting.pages import template
from orchestrator.reporting.question import when_asked
from orchestrator.reporting.rankings import Rankings
from orchestrator.reporting.report import changes, heatmaps, latex, plain, results
from orchestrator.reporting.report.figures import Figures, Picture
from orchestrator.reporting.report.heatmaps import Heatmap
from orchestrator.reporting.report.write_up import WriteUp
from orchestrator.reporting.request import Request
from orchestrator.reporting.short_paths import without_folders
from orchestrator.reporting.table import Entry, Table
from orchestrator.reporting.terms import Glossary
from orchestrator.reporting.verdicts import METHOD, Verdicts
from orchestrator.reporting.wording import listed, tally
from orchestrator.workspace import Workspace, studies
from orchestrator.workspace.trials import TrialState
from workloads.datasets.source import OFFENSIVE

PAGE = "report.html"
_MOST_MISSING = 40
_EXPLORED = (
    "The question did not ask about these other metrics. Each has its own 5% chance of a false "
    "verdict, so take a finding here as the question for another sweep."
)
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
    caveats: list[str] = field(default_factory=list)  # on the statements
    folded: bool = False  # whether its tables are hidden until the reader opens them

    @property
    def is_empty(self) -> bool:
        return not (self.statements or self.tables or self.pictures or self.heatmaps)


@dataclass(frozen=True)
class Report:
    summary: Summary
    missing: list[str]
    sections: list[Section]  # the verdicts first
    write_up: WriteUp

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        summary: Summary,
        request: Request | None = None,
        examples: int = 3,
        *,
        with_models: bool = False,
    ) -> Self:
        """`with_models` lets it load trained models, to shade the examples that changed most."""
        reader, request = TableReader(workspace), request or Request()
        answer, rankings = request.reported(summary, reader)
        only = request.filters(summary)
        figures = Figures(summary, reader, answer, only)
        rated = map(Results.of, studies.rated_in(workspace, summary.run))

        count = examples if workspace.has_texts else 0
        models = workspace if with_models and not workspace.bundle else None
        shaded = list(heatmaps.chosen(summary, reader, count, only))
        mistakes = list(heatmaps.mistakes(summary, reader, count, only))
        changed = list(changes.changed(answer, reader, count, models)) if answer else []

        sections = [
            *_verdicts(summary, answer, figures, rankings),
            Section("Results", tables=list(results.tables(summary, answer, only))),
            Section("Figures", pictures=list(figures.of_results())),
            Section("Changed most", remark=changes.legend(changed), heatmaps=changed),
            Section("Confident mistakes", remark=heatmaps.OF_MISTAKES, heatmaps=mistakes),
            Section("Heatmaps", remark=heatmaps.LEGEND, heatmaps=shaded),
            Section("Human ratings", tables=[t for each in rated for t in ratings.tables(each)]),
            Section("Published beside ours", tables=list(published.tables(summary, reader))),
            Section("Tests in full", remark=METHOD, tables=_tests(answer, rankings), folded=True),
        ]
        taken: set[tuple[type, str]] = set()
        limits = answer.limits() if answer else Labels(summary.run).limits
        warnings = [note for note in summary.run.notes if OFFENSIVE in note]
        for each in sections:
            each.tables = [_with_file_name(table.noting(limits), taken) for table in each.tables]
            each.pictures = [_with_file_name(picture, taken) for picture in each.pictures]
            each.remark = " ".join([*(warnings if each.heatmaps else ()), each.remark])
            each.heatmaps = [_with_file_name(heatmap, taken) for heatmap in each.heatmaps]
        kept = [sections[0], *(each for each in sections[1:] if not each.is_empty)]
        return cls(summary, list(_missing(summary)), kept, WriteUp.of(summary, answer, rankings))

    def files(self) -> dict[str, bytes]:
        """Return each file's content, by its path in the report's folder."""
        files = {}
        tables = [table for section in self.sections for table in section.tables]
        for table in tables:
            for ending, write in _TABLE_FORMATS.items():
                files[f"tables/{table.name}.{ending}"] = write(_standing_alone(table)).encode()
        files["tables.tex"] = latex.document(tables).encode()
        for section in self.sections:
            for picture in section.pictures:
                files[f"figures/{picture.name}.pdf"] = picture.pdf
                files[f"figures/{picture.name}.png"] = picture.png
            for heatmap in section.heatmaps:
                files[f"heatmaps/{heatmap.name}.pdf"] = heatmaps.as_pdf(heatmap)
        files["methods.tex"] = self.write_up.latex().encode()
        files["references.bib"] = self.write_up.bibtex().encode()
        return files | {PAGE: self._page().encode()}

    def _page(self) -> str:
        """Render the report as one self-contained HTML file without scripts."""
        summary, here = self.summary, resources.files(__package__)
        common = common_values([state.config for state in summary.states.values()])

        def sources(entry: Entry) -> str:
            return "\n".join(
                f"{summary.states[key].trial.entry.name} ({key})"
                + ("" if value is None else f": {value:.6g}")
                for key, value in entry.trials.items()
            )

        glossary = Glossary()
        page = template(
            here / "page.html",
            base64=lambda data: b64encode(data).decode(),
            quoted=shlex.quote,
            sources=sources,
            spelt_out=glossary.spelt_out,
            terms=lambda table: " ".join(glossary.notes(table.text)),
        )
        return page.render(
            report=self,
            missing=list(map(without_folders, self.missing)),
            run=summary.run,
            tally=tally(summary),
            labels=Labels(summary.run),
            common={key: format_value(value) for key, value in common.items() if value is not None},
            style=(here / "page.css").read_text("utf-8"),
            version=__version__,
        )


def _standing_alone(table: Table) -> Table:
    """Spell out a table's abbreviations, since its file is read without the rest of the report."""
    return table.noting(Glossary().notes(table.text))


def _verdicts(
    summary: Summary, answer: Answer | None, figures: Figures, rankings: Rankings | None
) -> Iterator[Section]:
    """Yield the answer to the question, if there is one, apart from what was only explored."""
    if not (answer or rankings):
        none = ["None: the sweep has no settings to compare on one test set."]
        yield Section("Verdicts", none, caveats=Labels(summary.run).limits)
    if answer:
        verdicts, asked = answer.verdicts, answer.on_the_question()
        first = Section("Verdicts", pictures=[*figures.of_choices()], caveats=[*answer.caveats()])
        main, chosen = list(filter(None, [main_table(answer)])), list(answer.on_choices())
        others = [*verdicts.sentences(), *answer.on_controls()]
        overviews = [table for each in answer.everything for table in Verdicts(each).overview()]
        choices = list(answer.choice_tables())
        if asked:
            statements = [f"{asked[0]} {when_asked(summary.run)}", *asked[1:], *chosen]
            tables = [*main, *verdicts.tables(explored=False), *choices]
            yield replace(first, title="The question", statements=statements, tables=tables)
            yield Section("Explored", others, _EXPLORED, overviews)
        else:
            tables = [*main, *overviews, *choices]
            yield replace(first, statements=[*chosen, *others], tables=tables)
    if rankings:
        caveats = [] if answer else [*rankings.caveats()]
        yield Section("Attribution methods", [*rankings.sentences()], caveats=caveats)


def _tests(answer: Answer | None, rankings: Rankings | None) -> list[Table]:
    """Return a table for each metric's tests, but for the question's, which come first."""
    tables: list[Table] = []
    for comparisons in answer.everything if answer else ():
        tables += Verdicts(comparisons).tables(explored=True)
    return [*tables, *rankings.tables()] if rankings else tables


def _missing(summary: Summary) -> Iterator[str]:
    """Yield a line for each thing that an unfinished sweep still lacks."""
    if not all(search.over for search in summary.run.searches):
        yield "the search is not over, so its best points are not known"
    labels, lines = Labels(summary.run), []
    for cell in summary.run.cells:
        seeds = defaultdict[str, dict[str, None]](dict)
        for state in summary.trials(cell):
            if not state.complete:
                seeds[_why_incomplete(state)][str(state.config["seed"])] = None
        setting = f"{labels.setting(cell.values)}, " if cell.values else ""
        lines += [
            f"{setting}{'seeds' if len(each) > 1 else 'seed'} {listed([*each])}: {reason}"
            for reason, each in seeds.items()
        ]
    yield from lines[:_MOST_MISSING]
    if len(lines) > _MOST_MISSING:
        yield f"and {len(lines) - _MOST_MISSING:,} more"


def _why_incomplete(state: TrialState) -> str:
    if state.errors:
        return "; ".join(f"{task} failed with {error}" for task, error in state.errors.items())
    if not state.trained:
        return "in training" if state.running else "not trained yet"
    return f"no {listed([task for task in state.tasks if task not in state.results])} yet"


def _with_file_name(part: Part, taken: set[tuple[type, str]]) -> Part:
    """Give a part a unique name that is valid on every file system and in LaTeX."""
    stem = re.sub(r"[^a-z0-9]+", "-", part.name.lower().replace("λ", "lambda"))[:80].strip("-")
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    name = next(each for each in names if (type(part), each) not in taken)
    taken.add((type(part), name))
    return replace(part, name=name)
