"""What a named data set provides."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from workloads.datasets.download import RemoteFile
from workloads.examples import Dataset, Split


class Subset(NamedTuple):
    train: Split
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Source:
    credit: str
    read: Callable[[Path], Dataset]
    files: tuple[RemoteFile, ...] = ()
    shared_folder: str | None = None  # if its folder does not have its own name
    sizes: tuple[int, int, int] = (0, 0, 0)  # of the splits in the paper, to tell a partial copy by
    published_subset: Callable[[Path, float], Subset | None] = lambda _folder, _fraction: None
    """The publisher's own reduced training set for a fraction, if there is one in the folder."""
