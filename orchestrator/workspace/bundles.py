"""Open a bundle: a zip file with a copy of one sweep's results, which may only be read.

Its splits keep their digests without their texts, so nothing may be trained or analysed in it.
"""

import zipfile
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Self

from orchestrator.storage import OnDisk
from workloads.errors import InputError

FORMAT = "bundle-1"
RESULTS = "results"
MARKER = f"{RESULTS}/workspace.json"

_MOST_BYTES = 8 * 2**30


@dataclass(frozen=True)
class Bundle:
    results: Path  # a workspace
    texts: bool

    @classmethod
    def at(cls, path: Path) -> Self | None:
        """Open the file, or the folder that it was unpacked to. Return None for other folders."""
        folder = _unpacked(path) if path.is_file() else path
        if not (marker := _marker(folder)):
            if path.is_file():
                raise InputError(f"{path} is not a bundle of xstance, nor a workspace's folder")
            return None
        if marker["format"] != FORMAT:
            raise InputError(f"{path} has the format {marker['format']}; upgrade xstance")
        return cls(folder / RESULTS, bool(marker.get("texts")))


def refuse_a_bundle(path: Path) -> None:
    if zipfile.is_zipfile(path) or _marker(path) or (path.name == RESULTS and _marker(path.parent)):
        raise InputError(
            f"{path} is a bundle, which only compare, report and status read. "
            "Its README.md says how to run the sweep again"
        )


def _marker(folder: Path) -> dict[str, object] | None:
    found = OnDisk(folder / MARKER).read_json() if (folder / MARKER).is_file() else None
    is_ours = isinstance(found, dict) and str(found.get("format")).startswith("bundle-")
    return found if is_ours else None


def _unpacked(file: Path) -> Path:
    folder = Path(mkdtemp(dir=_scratch().name), file.name)
    try:
        with zipfile.ZipFile(file) as archive:
            wanted = [e for e in archive.infolist() if e.filename.split("/")[1:2] == [RESULTS]]
            if sum(each.file_size for each in wanted) > _MOST_BYTES:
                raise InputError(f"{file} unpacks to over {_MOST_BYTES >> 30} GiB; unzip it first")
            archive.extractall(folder, wanted)
    except (zipfile.BadZipFile, zlib.error, OSError) as error:
        raise InputError(f"{file} cannot be read as a bundle: {error}") from None
    return next(folder.glob("*"), folder)  # the archive's one top folder


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="xstance-bundles-")
