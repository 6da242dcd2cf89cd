"""Write tasks for crowd workers, and write their combined judgements back as a data file."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self

from orchestrator.planning.data_check import file_settings, is_a_sweep
from orchestrator.reporting.table import escape_formula
from workloads.datasets.files import check_tables
from workloads.datasets.files.records import Remarks
from workloads.datasets.files.table import Table
from workloads.datasets.store import DataStore
from workloads.errors import InputError, unknown
from workloads.files import written
from workloads.humans import collection
from workloads.humans.judgements import Judgement
from workloads.humans.oracle import Oracle
from workloads.text.examples import Example, Rationale, Split, by_part

_AMBIGUOUS = (
    "rows of {} with this text differ in label or split, and none has the judgement's id, so the "
    "first is taken"
)


@dataclass(frozen=True)
class WholeData:
    """The data set that tasks are drawn from, and that oracles go back into."""

    name: str
    splits: Mapping[str, Split]  # a file that names no splits has one, under ""

    @classmethod
    def named(
        cls,
        name: str,
        profile: str | None,
        overrides: Sequence[str],
        store: DataStore,
        remarks: Remarks,
    ) -> Self:
        """Load the data of a sweep, or one data file, with no row sampled out or dropped."""
        if not is_a_sweep(name, profile):
            path = Path(name).expanduser()
            table = Table.read(path, file_settings(path, overrides), remarks, labels="if any")
            check_tables([table], remarks)
            return cls(name, table.by_side() or {"": table.examples})
        from orchestrator.sweeps import load_sweep

        specs = load_sweep(name, profile, overrides).specs
        settings, *others = {spec.data.whole().unfolded() for spec in specs}
        if others:
            raise InputError(f"{name} has several data sets; choose one with --set data.name=NAME")
        return cls(name, store.load(settings.model_copy(update={"keep_leaked": True})).splits)

    @cached_property
    def labels(self) -> list[str]:
        labels = {label for split in self.splits.values() for label in split.column("label")}
        return sorted(labels - {""})

    def matched(self, judgements: Iterable[Judgement], remarks: Remarks) -> Iterator[Judgement]:
        """Yield each judgement with the id, label and split of the row that it judges."""
        rows, any_matched = defaultdict(list), False
        for side, example in self.rows():
            rows[example.text, example.topic].append((side, example))
        for each in judgements:
            if not (alike := rows.get((each.example.text, each.example.topic))):
                remarks.add(each.where, f"no row of {self.name} has this text, so it is left out")
                continue
            # Of rows with this text and topic, take the best match by label, then split, then id.
            label, by_fit = each.example.label.casefold(), defaultdict(list)
            for side, row in alike:
                fit = row.label.casefold() == label, side == each.side, row.id == each.example.id
                by_fit[fit].append((side, row))
            (side, row), *others = by_fit[max(by_fit)]
            if any((side, row.label) != (its_side, other.label) for its_side, other in others):
                remarks.add(each.where, _AMBIGUOUS.format(self.name))
            example = each.example._replace(id=row.id, label=row.label or each.example.label)
            yield each._replace(example=example, side=side)
            any_matched = True
        if not any_matched:
            raise InputError(f"no row of {self.name} has the text and topic of any judgement")

    def rows(self) -> Iterator[tuple[str, Example]]:
        return ((side, example) for side, split in self.splits.items() for example in split)


def collect(
    data: WholeData,
    side: str,
    size: int,
    seed: int,
    labels: Sequence[str],
    skipped: Sequence[str],
    out: Path,
    *,
    mark_topics: bool = False,
) -> int:
    """Write Label Studio's two files, and return the number of tasks."""
    split = data.splits.get(side) or (data.splits.get("") if side == "train" else None)
    if split is None:
        raise InputError(f"{data.name} has no {side} split")
    if mark_topics and not split.paired:
        raise InputError(f"--mark-topics: no {side} row of {data.name} has a topic")
    split = split.marking_topics(mark_topics)
    known = {label.casefold(): label for label in [*labels, *data.labels]}
    for label in skipped:
        if label.casefold() not in known:
            raise InputError(f"--skip-label: {unknown('label', label, known.values())}")
    left_out = {known[label.casefold()] for label in skipped}
    offered = [label for label in known.values() if label not in left_out]
    if len(offered) < 2:
        raise InputError("workers need two labels to choose from; add any with --label")
    if odd := [label for label in offered if "$" in label]:
        raise InputError(f"Label Studio would take the label {odd[0]!r} for a variable; rename it")
    if not (tasks := list(islice(collection.tasks(split, seed, left_out), size))):
        raise InputError(f"{data.name} has no {side} row with a word to mark")
    with written(out / "tasks.json") as file:
        json.dump(tasks, file, ensure_ascii=False, indent=1)
    with written(out / "config.xml") as file:
        file.write(collection.configuration(offered, paired=split.paired, mark_topics=mark_topics))
    return len(tasks)


def oracle_files(out: Path) -> dict[str, Path]:
    tables = {name: out.with_suffix(f".{name}.csv") for name in ("disputed", "workers")}
    return {"data": out, **tables}


def write_oracle(oracle: Oracle, into: WholeData | None, out: Path, remarks: Remarks) -> int:
    """Write the data file, the disputed examples and the workers. Return the number of rows."""
    judged = [(unit.side, each) for unit, each in zip(oracle.units, oracle.examples, strict=True)]
    every_row = _merged(judged, into, remarks) if into else judged
    rows = [(side, example) for side, example in every_row if example.label]
    ids, files = _distinct_ids(rows), oracle_files(out)
    with written(files["data"]) as file:
        for id_, (side, example) in zip(ids, rows, strict=True):
            print(json.dumps(_record(id_, side, example), ensure_ascii=False), file=file)
    disputed = []
    for unit in (each for each in oracle.units if each.disputed):
        votes = ", ".join(f"{label}: {count}" for label, count in sorted(unit.votes.items()))
        example = unit.example
        disputed.append((example.id, unit.side, unit.label, votes, example.topic, example.text))
    _write_csv(files["disputed"], ("id", "split", "label", "votes", "topic", "text"), disputed)
    _write_csv(files["workers"], ("worker", "judgements", "dropped", "quality"), oracle.workers)
    return len(rows)


def _record(id_: str, side: str, example: Example) -> dict[str, Any]:
    """Return one row of the data file, without its empty columns."""
    columns = {
        "id": id_,
        "split": side,
        "text": example.text,
        "topic": example.topic,
        "label": example.label,
        **_marks(example, example.rationale or ()),
        "worker_rationales": [_marks(example, each) for each in example.annotations],
    }
    return {name: value for name, value in columns.items() if value}


def _marks(example: Example, rationale: Rationale) -> dict[str, Any]:
    """Return the columns of a rationale, with positions counted within each part."""
    parts = zip(("rationale", "topic_rationale"), by_part(example.text, rationale), strict=True)
    return {column: spans for column, spans in parts if spans}


def _merged(
    judged: Sequence[tuple[str, Example]], into: WholeData, remarks: Remarks
) -> Iterator[tuple[str, Example]]:
    """Yield every row of the data set, replaced by its judged version if it has one."""
    by_row = {(side, example.id): example for side, example in judged}
    for side, row in into.rows():
        new = by_row.get((side, row.id), row)
        if new is not row and row.rationale:
            remarks.add(into.name, "a row's earlier rationale is replaced")
        if new is row and not row.label:
            remarks.add(into.name, "a row with no label and no judgement is left out")
        yield side, new


def _distinct_ids(rows: Sequence[tuple[str, Example]]) -> list[str]:
    """Return unique ids: the rows' own, else those prefixed by the split, else row numbers."""
    own = [example.id for _, example in rows]
    with_sides = [f"{side}-{example.id}" for side, example in rows]
    for ids in (own, with_sides):
        if all(own) and len(set(ids)) == len(rows):
            return ids
    return [str(number) for number in range(1, len(rows) + 1)]


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with written(path) as file:
        file.write("\ufeff")  # Excel needs a byte order mark to recognise UTF-8
        csv.writer(file).writerows([header, *(map(escape_formula, row) for row in rows)])
