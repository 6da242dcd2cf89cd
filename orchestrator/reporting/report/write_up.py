"""Write the paragraph for a paper's methods section, and BibTeX for the works that it cites."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import NamedTuple, Self

import yaml

from orchestrator import __version__
from orchestrator.comparison.bootstrap import DRAWS
from orchestrator.comparison.design import LAMBDA
from orchestrator.comparison.metrics import Metric
from orchestrator.comparison.significance import (
    ALPHA,
    DECAY,
    EXAMPLES_SHARE,
    FIRST_LOOK_SHARE,
    TWO_TESTS_DIVISOR,
)
from orchestrator.comparison.summary import Summary
from orchestrator.comparison.verdicts import Outcome
from orchestrator.reporting.answer import Answer
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.question import question_in_words, when_asked
from orchestrator.reporting.rankings import Rankings
from orchestrator.reporting.report import latex
from orchestrator.reporting.wording import counted, duration, listed
from orchestrator.workspace.records import TrialEntry

_DIGITS = 12
_MOST_DATA_SETS = 16
_SOFTWARE = {
    "code.version": "xstance",
    "library.python": "Python",
    "library.torch": "PyTorch",
    "library.transformers": "transformers",
    "library.ray": "Ray",
}


class Work(NamedTuple):
    key: str
    name: str  # what the paragraph calls the thing that it describes
    used_by: list[str]
    author: str
    title: str
    year: int
    booktitle: str | None = None
    journal: str | None = None

    def citation(self) -> str:
        names = [name.partition(",")[0] for name in self.author.split(" and ")]
        authors = f"{names[0]} et al." if len(names) > 2 else listed(names)
        return f"{authors} {self.year}"

    def bibtex(self) -> str:
        fields = self._asdict() | {"title": f"{{{self.title}}}"}
        names = "author", "title", "booktitle", "journal", "year"
        lines = "".join(f"  {name} = {{{fields[name]}}},\n" for name in names if fields[name])
        return f"@{'article' if self.journal else 'inproceedings'}{{{self.key},\n{lines}}}\n"


@dataclass(frozen=True)
class WriteUp:
    sentences: list[str]
    works: list[Work]

    @classmethod
    def of(cls, summary: Summary, answer: Answer | None, rankings: Rankings | None) -> Self:
        tests: list[Outcome] = [*answer.comparisons] if answer else []
        tests += [test for each in rankings.rankings for test in each.tests] if rankings else []
        used = set(_components(summary))
        if tests:
            used.add("verdicts")
        sentences = [
            *_data(summary),
            *_seeds(summary),
            *_choices(summary, answer),
            *_test(summary, tests),
            *_compute(summary),
        ]
        return cls(sentences, [work for work in _works() if used.intersection(work.used_by)])

    def text(self) -> str:
        return self._joined(self.sentences, [f"{w.name} ({w.citation()})" for w in self.works])

    def latex(self) -> str:
        cited = [f"{latex.escaped(work.name)}~\\cite{{{work.key}}}" for work in self.works]
        return self._joined(map(latex.escaped, self.sentences), cited) + "\n"

    def bibtex(self) -> str:
        return "\n".join(work.bibtex() for work in self.works)

    @staticmethod
    def _joined(sentences: Iterable[str], cited: list[str]) -> str:
        text = " ".join(sentences)
        return f"{text} We used {listed(cited)}." if cited else text


@cache
def _works() -> list[Work]:
    text = (resources.files(__package__) / "references.yaml").read_text("utf-8")
    return [Work(key, **fields) for key, fields in yaml.safe_load(text).items()]


def _components(summary: Summary) -> Iterator[str]:
    """Yield the names by which references.yaml knows what the sweep used."""
    for entry in summary.run.trials:
        yield from (each.analysis for each in entry.analyses)
        for key, value in entry.config.items():
            if value:
                yield from (key, f"{key}={value}")
        if entry.config.get(LAMBDA):
            yield f"method={entry.config['prior.attribution']}"
    for names in summary.headlines().values():
        yield from (f"method={Metric.of(summary.run, name).method}" for name in names)


def _data(summary: Summary) -> Iterator[str]:
    labels = Labels(summary.run)
    described = list(dict.fromkeys(_data_set(e, labels) for e in summary.run.trials if e.data))
    if rest := described[_MOST_DATA_SETS:]:
        described[_MOST_DATA_SETS:] = [f"{len(rest):,} more"]
    yield f"The data, with the start of each split's SHA-256 digest, was {listed(described)}."
    versions = {
        entry.config["model.encoder"]: entry.pretrained.revision or entry.pretrained.digest
        for entry in summary.run.trials
        if entry.pretrained and entry.config.get("model.encoder")
    }
    if models := [f"{name} ({version[:_DIGITS]})" for name, version in versions.items()]:
        subject = "models were" if len(models) > 1 else "model was"
        yield f"The pretrained {subject} {listed(models)}."


def _data_set(entry: TrialEntry, labels: Labels) -> str:
    assert entry.data
    config, digests = entry.config, entry.data.digests
    files = (config.get(f"data.{name}") for name in ("file", "train", "test"))
    name = labels.value("data.name", config["data.name"] or next(filter(None, files), "own data"))
    if "data.fold" in config:
        name += f", fold {config['data.fold']}"
    if kind := config.get("data.shortcut"):
        name += f", with the {kind} shortcut"
    sides = ["test"] if digests["train"] == digests["test"] else ["train", "dev", "test"]
    splits = (
        f"{side} {entry.data.sizes[side]:,} rows, {digests[side][:_DIGITS]}" for side in sides
    )
    return f"{name} ({'; '.join(splits)})"


def _seeds(summary: Summary) -> Iterator[str]:
    run = summary.run
    if run.all_given:
        yield "The models were evaluated as they were given, with no training."
    elif counts := sorted({cell.seeds for cell in run.cells}):
        seeds = sorted({summary.states[key].config["seed"] for key in run.keys_in_cells})
        fewer = f"{counts[0]} to " if len(counts) > 1 else ""
        folds = f", each on {run.cells[0].folds} folds" if run.cells[0].folds > 1 else ""
        yield (
            f"Each setting was trained with {fewer}{counted(counts[-1], 'seed')} "
            f"({', '.join(map(str, seeds))}){folds}."
        )
    if run.question:
        yield f"The question was: {question_in_words(run)} {when_asked(run)}"
        if run.question.max_seeds:
            yield f"Seeds were added to undecided comparisons, up to {run.question.max_seeds}."


def _choices(summary: Summary, answer: Answer | None) -> Iterator[str]:
    if answer and answer.choices:
        rule = "lowest rationale loss among values whose macro-F1 was not clearly worse"
        on_rationales = all(each.on_rationales for each in answer.choices)
        yield f"λ was chosen on dev, for the {rule if on_rationales else 'highest macro-F1'}."
    if count := len(summary.not_learnt(summary.run.keys_in_cells)):
        yield (
            f"Comparisons of explanations leave out the {counted(count, 'trial')} that did no "
            "better than the majority baseline."
        )


def _test(summary: Summary, tests: list[Outcome]) -> Iterator[str]:
    if not tests:
        return
    bootstrap = f"a paired bootstrap of the test texts ({DRAWS:,} draws)"
    if not (seeded := [each for each in tests if each.has_seeds]):
        yield f"Each difference has a 95% interval from {bootstrap}."
    else:
        yield (
            "Each difference has a 95% interval that adds two margins in quadrature: one over "
            "seeds, from the narrower of the paired and Welch's t intervals at the level divided "
            f"by {TWO_TESTS_DIVISOR}, and one from {bootstrap}."
        )
        if all(each.rule.one_look for each in seeded):
            yield "The number of seeds was fixed beforehand."
        else:
            yield (
                "The level allows for a look after every seed: the seeds' margin takes "
                f"{ALPHA * FIRST_LOOK_SHARE:g} at three seeds and {ALPHA * DECAY:g} over the "
                f"{DECAY}th power of n at n, and the bootstrap {ALPHA * EXAMPLES_SHARE:g}."
            )
    most = max(each.rule.candidates for each in tests)
    yield (
        f"Bonferroni's correction covers the up to {most} comparisons within a setting of the "
        "other axes, and none covers metrics."
        if most > 1
        else "Each baseline has one candidate, and no correction covers metrics."
    )
    if any(each.rule.margin is not None for each in tests):
        yield "Staying within a margin was judged by the corresponding 90% interval."


def _compute(summary: Summary) -> Iterator[str]:
    done = [state for state in summary.states.values() if state.results]
    seconds, versions = Counter[str](), dict[str, dict[str, None]]()
    for state in done:
        facts = [result["provenance"] for result in state.results.values()]
        seconds[facts[0]["device.name"]] += round(state.seconds)
        for key, name in _SOFTWARE.items():
            versions.setdefault(name, {}).update({each[key]: None for each in facts if key in each})
    if done:
        times = [f"{duration(total)} on {device}" for device, total in seconds.items()]
        yield f"Running and analysing {counted(len(done), 'trial')} took {listed(times)} in all."
        versions["xstance"][__version__] = None  # this one computed the verdicts
        software = [f"{name} {' or '.join(each)}" for name, each in versions.items() if each]
        yield f"The software was {listed(software)}."
