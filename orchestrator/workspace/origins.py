"""Track which file each sweep came from, so that files with the same stem are kept apart.

The first such file's sweep is named by the stem, and the later ones' STEM@2, STEM@3 and so on.
"""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from orchestrator.conventions import RAY_JOB_FOLDER
from orchestrator.storage import Location, OnDisk
from orchestrator.workspace.records import Record
from search_spaces import shipped_sweeps
from workloads.errors import InputError, brief, unknown

SUBMITTED_FILE_VARIABLE = "XSTANCE_SUBMITTED_FILE"
"""Tells a submitted job where its sweep's file is on the submitter's machine."""

_SHIPPED = "the shipped sweep"
_NUMBER = re.compile(r"@\d+$")


class Origin(Record, frozen=True):
    stem: str
    path: str
    digest: str | None = None  # of the file's content, to recognise it after a move
    from_workspace: str | None = None  # the same path, for a project that moves with its workspace

    @classmethod
    def of(cls, file: Path) -> Self:
        file = file.parent.resolve() / file.name
        if (shipped := shipped_sweeps().get(file.stem)) and file == shipped.resolve():
            return cls(stem=file.stem, path=_SHIPPED)
        digest = hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None
        if RAY_JOB_FOLDER in file.parts:  # each job gets a folder with a new name
            file = Path(os.path.relpath(file))
        path = os.environ.get(SUBMITTED_FILE_VARIABLE) or str(file)
        return cls(stem=file.stem, path=path, digest=None if path == _SHIPPED else digest)


class _History(Record, frozen=True):
    origins: tuple[Origin, ...] = ()  # every origin that the file has had, the latest last
    inherited: tuple[str, ...] = ()  # the records of runs whose file is unknown


@dataclass(frozen=True)
class Origins:
    root: Location

    def name_for(self, origin: Origin) -> str:
        """Return the name under which a run of this file would be recorded."""
        histories = self._histories(origin.stem, (self.root / "sweeps").names())
        names = chain([origin.stem], (f"{origin.stem}@{number}" for number in count(2)))
        free = (name for name in names if not histories.get(name, _History()).origins)
        return self._match(origin, histories) or next(free)

    def claim(self, origin: Origin) -> str:
        """Take the file's name under a lock, since another command may be starting too."""
        if isinstance(self.root, OnDisk) and Path(origin.path).is_absolute():
            relative = os.path.relpath(origin.path, self.root.path.resolve())
            origin = origin.model_copy(update={"from_workspace": relative})
        with (self.root / "logs/.sweeps.lock").lock():
            name = self.name_for(origin)
            history = self._history(name)
            origins = (*(each for each in history.origins if each != origin), origin)
            updated = _History(origins=origins, inherited=self.inherited(name))
            self._file(name).write_json(updated.model_dump())
        return name

    def inherited(self, name: str) -> tuple[str, ...]:
        """Return the records from before the sweep's file was known, which may be another's."""
        history = self._history(name)
        folder = self.root / f"sweeps/{name}"
        return history.inherited if history.origins else tuple(folder.names())

    def find(self, argument: str, names: Sequence[str]) -> str:
        """Return the sweep that a user means by a name or a file. `names` has the latest last."""
        if argument in names:
            return argument if _NUMBER.search(argument) else self._only(argument, names)
        if argument.removesuffix("@1") in names:
            return argument.removesuffix("@1")
        file = Path(os.path.expanduser(argument))  # noqa: PTH111 (pathlib raises on an unknown user)
        if not (histories := self._histories(file.stem, names)):
            raise InputError(f"in the workspace {self.root}: {unknown('sweep', file.stem, names)}")
        if name := self._match(Origin.of(file), histories):
            return name
        # Otherwise guess: a sweep whose file is unknown, or one whose path ends as the argument.
        likely = [name for name, each in histories.items() if not each.origins]
        if not file.exists():
            paths = {
                name: each.origins[-1].path for name, each in histories.items() if each.origins
            }
            ending = len(file.parts)
            likely += (name for name in paths if Path(paths[name]).parts[-ending:] == file.parts)
        if len(likely) == 1:
            return likely[0]
        raise InputError(
            f"the workspace {self.root} has no run of the file {argument}. Run it with xstance "
            f"sweep, which reuses finished trials, or name one of these: {self._listed(histories)}"
        )

    def shortest_name(self, name: str, names: Sequence[str]) -> str:
        """Return the shortest name that tells the sweep from others with its stem."""
        return f"{name}@1" if len(self._histories(name, names)) > 1 else name

    def _only(self, stem: str, names: Sequence[str]) -> str:
        """Return the one sweep with this stem, or the shipped one if that was run last."""
        histories = self._histories(stem, names)
        latest, history = next(reversed(histories.items()))
        if len(histories) == 1 or history.origins == (Origin(stem=stem, path=_SHIPPED),):
            return latest
        raise InputError(
            f"the workspace {self.root} has {len(histories)} sweeps named {brief(stem)}. Give the "
            f"path of the file, or one of these names: {self._listed(histories)}"
        )

    def _match(self, origin: Origin, histories: dict[str, _History]) -> str | None:
        """Return the sweep last run from this path, or else one whose file has moved here."""
        known = {name: each.origins for name, each in histories.items() if each.origins}
        here, readings = _recorded_path(origin), (_recorded_path, self._path_from_workspace)
        for path_of in readings:
            for name, origins in known.items():
                if path_of(origins[-1]) == here:
                    return name

        def is_gone(last: Origin) -> bool:
            paths = (path_of(last) for path_of in readings)
            return last.path != _SHIPPED and not any(map(os.path.exists, paths))

        def is_this_file(earlier: Origin) -> bool:
            same_content = earlier.digest is not None and earlier.digest == origin.digest
            return same_content or earlier.path == origin.path

        moved = {
            name: _common_ending(origins[-1].path, here)
            for name, origins in known.items()
            if is_gone(origins[-1]) and any(map(is_this_file, origins))
        }
        return max(moved, key=moved.__getitem__, default=None)

    def _path_from_workspace(self, origin: Origin) -> str:
        """Return where the file would be if it has moved together with the workspace."""
        if not (origin.from_workspace and isinstance(self.root, OnDisk)):
            return _recorded_path(origin)
        return os.path.normpath(self.root.path.resolve() / origin.from_workspace)

    def _listed(self, histories: dict[str, _History]) -> str:
        return ", ".join(
            self.shortest_name(name, list(histories))
            + "".join(f" ({origin.path})" for origin in history.origins[-1:])
            for name, history in sorted(histories.items())
        )

    def _histories(self, stem: str, names: Sequence[str]) -> dict[str, _History]:
        alike = (name for name in names if stem in (name, _NUMBER.sub("", name)))
        return {name: self._history(name) for name in alike}

    def _history(self, name: str) -> _History:
        try:
            return _History.model_validate(self._file(name).read_json())
        except ValidationError:  # it is absent or damaged
            return _History()

    def _file(self, name: str) -> Location:
        return self.root / f"sweeps/{name}/origin.json"


def _recorded_path(origin: Origin) -> str:
    return os.path.abspath(origin.path)  # noqa: PTH100 (a linked file is not its target)


def _common_ending(*paths: str) -> int:
    """Return how many parts the paths have in common at their ends."""
    return len(os.path.commonprefix([Path(path).parts[::-1] for path in paths]))  # noqa: RUF071
