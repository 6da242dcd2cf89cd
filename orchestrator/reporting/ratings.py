"""Rating studies as tables, in the layout of Jayaram and Allaway's Tables 6 and 7."""

from collections.abc import Iterator

from orchestrator.comparison.ratings import Results
from orchestrator.reporting.table import ABSENT, Column, Entry, NumberFormat, Table
from orchestrator.reporting.wording import counted, listed

_FORMAT = NumberFormat(digits=2)
_CAPTIONS = {
    "quality": "Mean ratings from 0 to 2",
    "preference": "The share of examples on which each model was preferred, neither counting half",
    "errors": "The share of each model's wrong predictions that show a fault",
}
_ARROWS = {"congruity": " ↑", "sufficiency": " ↑", "irrelevance": " ↓"}
_PAIRS_NOTE = (
    "The means are over the pairs: the examples that one rater has rated under both models."
)
_SAME_RATER_NOTE = (
    "{} count as one rater, because their answers are the same. If they are not one, import their "
    "files again with --raters different."
)
_TEST_NOTE = (
    "The test is a paired t-test over examples, uncorrected, and speaks only of these two trials "
    "and these raters. It takes three examples, not all of which differ by the same amount."
)
_PUBLISHED_ON_VAST = {
    "quality": "Jayaram and Allaway (Table 6; BERT-base on a quarter of VAST) report, without and "
    "with the prior: congruity 0.18 and 1.12, sufficiency 0.18 and 1.18, irrelevance 1.71 and "
    "1.06; α was 0.316, 0.311 and 0.136.",
    "errors": "Jayaram and Allaway (§5.5; BERT-base with the prior) report: amount 0.46, content "
    "0.32, complex 0.36, data 0.30.",
    "correlation": "Jayaram and Allaway (Table 7) report, for MAW and GI: congruity 0.241 and "
    "0.317, sufficiency 0.296 and 0.328, irrelevance −0.310 and −0.175. They give the opposite "
    "signs as the preferred ones.",
}


def tables(results: Results) -> Iterator[Table]:
    yield _means(results)
    outcomes = results.outcomes.values()
    if methods := list(dict.fromkeys(name for each in outcomes for name in each.correlations)):
        yield _correlations(results, methods)


def _means(results: Results) -> Table:
    study = results.study
    columns = [
        Column("question", "Question", numeric=False),
        *(Column(f"trial_{n}", name) for n, name in enumerate(study.names, start=1)),
        Column("difference", "Second − first"),
        Column("interval", "95% interval"),
        Column("p", "p"),
        Column("pairs", "Pairs"),
        Column("alpha", "α"),
        Column("items", "Items"),
    ]

    rows = []
    for name, outcome in results.outcomes.items():
        means = map(_number, outcome.means, study.keys)
        test = [ABSENT] * 3
        if outcome.difference:
            mean, bounds, p = outcome.difference
            difference = Entry(_FORMAT.signed(mean), {"": mean})
            test = [difference, _FORMAT.interval(bounds), Entry.p_value(p)]
        test.append(_count(outcome.pairs if study.kind == "quality" else None))
        rows.append([_question(name), *means, *test, _number(outcome.alpha), _count(outcome.items)])

    caption = (
        f"{_CAPTIONS[study.kind]}: study {study.id}, shaded by {study.method}, with "
        f"{counted(len(study.items), 'item')} and {counted(len(results.raters), 'rater')}."
    )
    table = Table(f"{study.kind} ratings {study.id}", caption, columns, [rows])
    return table.noting(_notes_on_means(results)).without_empty_columns()


def _notes_on_means(results: Results) -> Iterator[str]:
    study, outcomes = results.study, results.outcomes.values()
    if any(each.alpha is not None for each in outcomes):
        yield "α is Krippendorff's agreement between raters."
    else:
        yield "There is no α: it takes two raters of an item, and answers that vary."
    if study.kind == "quality" and len(study.keys) == 2:
        yield _PAIRS_NOTE
    for names in results.counted_as_one:
        yield _SAME_RATER_NOTE.format(listed(names))
    if any(each.difference for each in outcomes):
        yield _TEST_NOTE
    yield from _published(results, study.kind)


def _correlations(results: Results, methods: list[str]) -> Table:
    rows = []
    for name, outcome in results.outcomes.items():
        found = [outcome.correlations.get(method, (None, 0)) for method in methods]
        rows.append([_question(name), *(_number(r) for r, _ in found), _count(found[0][1])])
    columns = [
        Column("question", "Question", numeric=False),
        *(Column(f"r_{method}", f"√Ω of {method.upper()}") for method in methods),
        Column("items", "Items"),
    ]
    caption = f"Pearson's r between an item's mean rating and its √Ω: study {results.study.id}."
    note = (
        "Only examples with a rationale have an Ω. A lower Ω is closer to it, so raters agree with "
        "Ω where r is negative for congruity and sufficiency, and positive for irrelevance."
    )
    table = Table(f"ratings against omega {results.study.id}", caption, columns, [rows])
    return table.noting([note, *_published(results, "correlation")])


def _question(name: str) -> Entry:
    return Entry(name + _ARROWS.get(name, ""), {"": name})


def _number(value: float | None, trial: str | None = None) -> Entry:
    if value is None:
        return ABSENT
    return Entry(_FORMAT.number(value), {"": value}, {trial: value} if trial else {})


def _count(value: int | None) -> Entry:
    return ABSENT if value is None else Entry(str(value), {"": value})


def _published(results: Results, what: str) -> list[str]:
    on_vast = results.study.data == "vast" and what in _PUBLISHED_ON_VAST
    return [_PUBLISHED_ON_VAST[what]] if on_vast else []
