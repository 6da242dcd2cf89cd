"""Shorten absolute paths, so that reports and exports do not reveal this machine's folders."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import PurePath
from typing import Any, Self

from orchestrator.workspace.records import SweepRun

# Matches the folders of an absolute path. They may contain spaces only if the path is quoted.
_FOLDERS = re.compile(r"""(?<=['"])/[^'"\n]+/|(?<![^\s(\[{=,])/(?:[^\s/'",]+/)+""")
_USUAL_TOPS = ("home", "Users", "mnt", "scratch")  # beside those of this machine


class ShortPaths:
    """Maps each absolute path in some settings to its shortest ending that is unique."""

    def __init__(self, settings: Any) -> None:
        paths = list(dict.fromkeys(_paths_in(settings)))
        every = {PurePath(path).parts for path in paths}
        # The longest come first, so that no path is replaced inside a longer one.
        self._short = {
            path: _unique_ending(PurePath(path).parts, every)
            for path in sorted(paths, key=len, reverse=True)
        }

    @classmethod
    def of_run(cls, run: SweepRun) -> Self:
        values = [cell.values for cell in run.cells]
        return cls([run.options, *values, *(trial.config for trial in run.trials)])

    @property
    def endings(self) -> list[str]:
        return sorted(self._short.values())

    def in_settings(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: self.in_settings(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.in_settings, value))
        return self._short.get(value, value) if isinstance(value, str) else value

    def in_text(self, text: str) -> str:
        """Shorten the paths in a message, where anything that looks like a path is one."""
        return without_folders(self._known_in(text))

    def in_source(self, text: str) -> str:
        """Shorten only what is surely a path, since a string such as "/r/" in code must stay."""
        return _places().sub(_last_part, self._known_in(text))

    def _known_in(self, text: str) -> str:
        for path, short in self._short.items():
            text = text.replace(path, short)
        return text

    def in_run(self, run: SweepRun) -> SweepRun:
        record = self.in_settings(run.model_dump())
        for field in ("notes", "overrides"):
            record[field] = list(map(self.in_text, record[field]))
        record["text"] = run.text and self.in_source(run.text)
        record["description"] = self.in_source(run.description)
        for trial in record["trials"]:
            trial["name"] = self.in_text(trial["name"])
        return SweepRun.model_validate(record)


def without_folders(text: str) -> str:
    return _FOLDERS.sub("", text)


def _unique_ending(parts: tuple[str, ...], every: set[tuple[str, ...]]) -> str:
    """Return the fewest last parts of a path that no other ends in, or else all but its root."""
    others = every - {parts}
    for count in range(1, len(parts)):
        if all(other[-count:] != parts[-count:] for other in others):
            return str(PurePath(*parts[-count:]))
    return str(PurePath(*parts[1:] or parts))


@cache
def _places() -> re.Pattern[str]:
    """Match a bucket's address, or a path under a top folder. A quoted one may have spaces."""
    tops = "|".join(map(re.escape, {*_USUAL_TOPS, *os.listdir("/")}))  # noqa: PTH208
    start = rf"(?:s3://|file://|~/|/(?:{tops})/)"
    return re.compile(rf"""(?<=['"`]){start}[^'"`\n]+|(?<![\w./~]){start}[^\s'"`,)\]}}]+""")


def _last_part(place: re.Match[str]) -> str:
    """Return a file's name. The last part of `/home/NAME` or `s3://BUCKET` is what is private."""
    parts = PurePath(place[0].removeprefix("file://")).parts
    if parts[:-1] in (("/", "home"), ("/", "Users"), ("s3:",)):  # even if the name has a dot
        return "FOLDER"
    depth = len(parts) - 1 if parts[0] == "/" else len(parts)
    return parts[-1] if depth > 2 or "." in parts[-1] else "FOLDER"


def _paths_in(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _paths_in(each)
    elif isinstance(value, str) and value.startswith(("/", "s3://")) and value.strip("/"):
        yield value
