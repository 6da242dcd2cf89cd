"""Tweets, Anemia and Diabetes, which cannot be downloaded: the user brings a table."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from workloads.datasets.archives import holders, is_archive, member_names, open_member
from workloads.datasets.assembly import Located, Sieve, hold_out, known_labels, labels_of
from workloads.datasets.source import Source
from workloads.errors import InputError, NotAtHandError, unknown
from workloads.examples import Dataset, Example

_COLUMNS = ("text", "label", "split")
_SPLITS = {"train": "train", "dev": "dev", "val": "dev", "validation": "dev", "test": "test"}

_ON_REQUEST = (
    "Its makers give it out on request: ask the authors of Nikfarjam et al. (2015), "
    "'Pharmacovigilance from social media', for their tweets labelled for adverse drug reactions."
)
_CREDENTIALED = (
    "It is discharge summaries from MIMIC-III, which needs a credentialed PhysioNet account: "
    "https://physionet.org/content/mimiciii/."
)


def _read(folder: Path, *, access: str, shortest: int, longest: int) -> Dataset:
    files = holders(folder, "*.csv")
    if not files:
        raise NotAtHandError(
            f"the data set '{folder.name}' cannot be downloaded. {access} Then save it as "
            f"{folder / folder.name}.csv, with the columns text, label and split (train, dev or "
            "test; with no dev rows, 15% of train is held out)"
        )
    names = [
        n for f in files for n in (member_names(f) if is_archive(f) else [f.name]) if ".csv" in n
    ]
    if len(names) > 1:
        raise InputError(f"{folder} should hold one table, not {names[0]} and {names[1]}")
    rows: dict[str, list[Located]] = {"train": [], "dev": [], "test": []}
    for split, row in _rows(folder):
        rows[split].append(row)

    sieve, source = Sieve(shortest, longest), files[0]
    train = sieve.split(rows["train"], f"{source}, split train")
    labels = labels_of(train, source)
    if rows["dev"]:
        dev = sieve.split(known_labels(rows["dev"], labels), f"{source}, split dev")
    else:
        train, dev = hold_out(train, 0.15, source, stratified=True)
    test = sieve.split(known_labels(rows["test"], labels), f"{source}, split test")
    return Dataset(labels, train, dev, test, sieve.notes)


def _rows(folder: Path) -> Iterator[tuple[str, Located]]:
    with open_member(folder, "*.csv") as lines:
        for number, row in enumerate(lines.records(_COLUMNS), start=1):
            if empty := [name for name, cell in row.items() if not cell.strip()]:
                raise lines.error(f"'{empty[0]}' is empty")
            text, label, split = (row[name].strip() for name in _COLUMNS)
            if split.lower() not in _SPLITS:
                raise lines.error(unknown("split", split, _SPLITS))
            yield _SPLITS[split.lower()], (lines.where, Example(str(number), text, label))


TWEETS = Source(
    credit="Nikfarjam et al. 2015",
    read=partial(_read, access=_ON_REQUEST, shortest=6, longest=99),
)
MIMIC = Source(
    credit="MIMIC-III (Johnson et al. 2016)",
    read=partial(_read, access=_CREDENTIALED, shortest=1, longest=3_999),
)
