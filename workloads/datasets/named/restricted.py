"""Tweets, Anemia and Diabetes cannot be downloaded.

The makers of Tweets give it out on request, and MIMIC-III needs a credentialed PhysioNet account.
Put one table in the data set's folder, with the columns `text`, `label` and `split`. If it has no
dev rows, 15% of train is held out. Tweets are kept if they have 6 to 99 words, and clinical notes
if they have under 4,000.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

from workloads.datasets.files import read_own_files
from workloads.datasets.files.settings import OwnFiles
from workloads.datasets.source import RowFilter, Source
from workloads.errors import InputError, NotDownloadedError
from workloads.text.examples import Dataset

_TABLES = {".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx"}
_ON_REQUEST = (
    "Its makers give it out on request: ask the authors of Nikfarjam et al. (2015), "
    "'Pharmacovigilance from social media', for their tweets labelled for adverse drug reactions."
)
_CREDENTIALED = (
    "It is discharge summaries from MIMIC-III, which needs a credentialed PhysioNet account: "
    "https://physionet.org/content/mimiciii/."
)


def _read(folder: Path, *, access: str, shortest: int, longest: int) -> Dataset:
    files = sorted(
        path
        for path in folder.glob("[!.~]*")  # skip the lock files of editors and Excel
        if _TABLES.intersection(map(str.lower, path.suffixes))
    )
    if not files:
        raise NotDownloadedError(
            f"the data set '{folder.name}' cannot be downloaded. {access} Then save it as "
            f"{folder / folder.name}.csv, with the columns text, label and split"
        )
    if len(files) > 1:
        raise InputError(f"{folder} should hold one table, not {files[0].name} and {files[1].name}")
    whole = read_own_files(OwnFiles(file=str(files[0]), split_by="column"))
    row_filter = RowFilter(shortest, longest)
    train, dev, test = (
        row_filter.split(((each.id, each) for each in split), f"{files[0]}, split {name}")
        for name, split in whole.splits.items()
    )
    return Dataset(whole.labels, train, dev, test, whole.notes + row_filter.notes)


TWEETS = Source(
    "tweets",
    "Tweets",
    credit="Nikfarjam et al. 2015",
    read=partial(_read, access=_ON_REQUEST, shortest=6, longest=99),
)
ANEMIA = Source(
    "anemia",
    "Anemia",
    credit="MIMIC-III (Johnson et al. 2016)",
    read=partial(_read, access=_CREDENTIALED, shortest=1, longest=3_999),
)
DIABETES = replace(ANEMIA, name="diabetes", label="Diabetes")
