"""Write a report's folder, replacing the same sweep's earlier report and no other files."""

import html
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

from orchestrator.reporting.report import PAGE
from orchestrator.storage import OnDisk
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun
from workloads.errors import InputError

_MANIFEST = ".report.json"
_OWNER = ".report-of.json"
_TITLE = re.compile("<title>(.*): xstance report</title>")


@dataclass(frozen=True)
class ReportFolder:
    path: Path
    run: SweepRun | None = None

    @classmethod
    def at(
        cls, given: Path | None, workspace: Workspace, run: SweepRun, *, overwrite: bool = False
    ) -> Self:
        """Choose the folder: `given`, or under the workspace, or else here."""
        root = workspace.root
        above = root.path if isinstance(root, OnDisk) and not workspace.bundle else Path()
        name = re.sub(r"[^\w.@-]+", "-", "-".join(filter(None, [run.name, run.profile])))
        path = given.expanduser() if given else above / "reports" / name
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; --out takes a folder")
        if not overwrite and (other := _another_report(path, workspace, run)):
            raise InputError(
                f"{path} holds the report of {other}, which would be lost; name another folder "
                "with --out, or add --overwrite"
            )
        return cls(path, run)

    def write(self, files: Mapping[str, bytes]) -> Path:
        """Write the files, and return the path of the page."""
        try:
            self._replace(files)
        except OSError as error:
            reason = f"{error.filename or self.path} cannot be written: {error.strerror}"
            raise InputError(f"{reason}; name another folder with --out") from None
        return self.path / PAGE

    def _replace(self, files: Mapping[str, bytes]) -> None:
        earlier = set(OnDisk(self.path / _MANIFEST).read_json() or ())
        if foreign := [name for name in files.keys() - earlier if (self.path / name).exists()]:
            raise InputError(
                f"{self.path / min(foreign)} is not from a report, and would be overwritten; "
                "name another folder with --out"
            )
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / _MANIFEST).write_text(json.dumps(sorted(earlier | files.keys())))
        if run := self.run:
            owner = {"title": run.title, "grid": run.grid, "started": run.started.isoformat()}
            OnDisk(self.path / _OWNER).write_json(owner)
        for name, content in files.items():
            (self.path / name).parent.mkdir(exist_ok=True)
            (self.path / name).write_bytes(content)
        for file in self.path.glob("*/*"):
            if (name := file.relative_to(self.path).as_posix()) in earlier and name not in files:
                file.unlink()
        (self.path / _MANIFEST).write_text(json.dumps(sorted(files)))


def _another_report(folder: Path, workspace: Workspace, run: SweepRun) -> str | None:
    """Return the title of the report in the folder, if it is of another sweep or profile."""
    if not any((folder / name).exists() for name in OnDisk(folder / _MANIFEST).read_json() or ()):
        return None
    if owner := OnDisk(folder / _OWNER).read_json():
        title = owner["title"]
    else:  # the first release recorded no owner
        page = folder / PAGE
        found = page.is_file() and _TITLE.search(page.read_text("utf-8", "replace"))
        title = html.unescape(found[1]) if found else "an unknown sweep"
    if title != run.title:
        return title
    # Another workspace may have a sweep of this name. One with the same settings is a rerun.
    if not owner or owner["grid"] == run.grid:
        return None
    record = workspace.record_file(run.name, datetime.fromisoformat(owner["started"]))
    return None if record.exists() else f"{title} in another workspace"
