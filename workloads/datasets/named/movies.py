"""Movies has film reviews of about 730 words with marked phrases, as ERASER splits them.

Its test rows have four times as much marked as its training rows.
"""

from dataclasses import replace
from pathlib import Path

from workloads.datasets.archives import is_archive
from workloads.datasets.download import RemoteFile
from workloads.datasets.files import read_own_files
from workloads.datasets.files.settings import OwnFiles
from workloads.datasets.relabelling import relabelled
from workloads.datasets.source import Source
from workloads.text.examples import Dataset

_ARCHIVE = RemoteFile(
    "http://www.eraserbenchmark.com/zipped/movies.tar.gz",
    sha256="66e18d4e6c9df9e9f5544572b0bfe92a39673f74ecbfc3859b46cedb2f5b2dee",
    holds="train.jsonl",
)


def _read(folder: Path) -> Dataset:
    found = _ARCHIVE.find(folder) or folder / _ARCHIVE.name
    dataset = read_own_files(OwnFiles(file=str(found if is_archive(found) else found.parent)))
    # The reader's notes are for a user's own file: which columns it took, and the like.
    return relabelled(replace(dataset, notes=()), '{"NEG": "negative", "POS": "positive"}')


SOURCE = Source(
    "movies",
    "Movies",
    credit="Zaidan, Eisner and Piatko 2007; Pang and Lee 2004; DeYoung et al. 2020",
    read=_read,
    files=(_ARCHIVE,),
    cuts_long_texts=False,
    sizes=(1_600, 200, 199),
)
