"""A report's folder. Writing it again replaces the earlier report's files, and no others."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from orchestrator.reporting.report import PAGE
from orchestrator.storage import OnDisk
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun
from workloads.errors import InputError

_LIST = ".report.json"


@dataclass(frozen=True)
class ReportFolder:
    path: Path

    @classmethod
    def at(cls, given: Path | None, workspace: Workspace, run: SweepRun) -> Self:
        """Unless it is given: in the workspace; or here, if that is in a bucket."""
        above = workspace.root.path if isinstance(workspace.root, OnDisk) else Path()
        name = re.sub(r"[^\w.-]+", "-", "-".join(filter(None, [run.name, run.profile])))
        path = given.expanduser() if given else above / "reports" / name
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; --out takes a folder")
        return cls(path)

    def write(self, files: Mapping[str, bytes]) -> Path:
        """Gives the page."""
        try:
            self._replace(files)
        except OSError as error:
            reason = f"{error.filename or self.path} cannot be written: {error.strerror}"
            raise InputError(f"{reason}; name another folder with --out") from None
        return self.path / PAGE

    def _replace(self, files: Mapping[str, bytes]) -> None:
        earlier = set(OnDisk(self.path / _LIST).read_json() or ())
        if foreign := [name for name in files.keys() - earlier if (self.path / name).exists()]:
            raise InputError(
                f"{self.path / min(foreign)} is not from a report, and would be overwritten; "
                "name another folder with --out"
            )
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / _LIST).write_text(json.dumps(sorted(earlier | files.keys())))
        for name, content in files.items():
            (self.path / name).parent.mkdir(exist_ok=True)
            (self.path / name).write_bytes(content)
        for file in self.path.glob("*/*"):
            if (name := file.relative_to(self.path).as_posix()) in earlier and name not in files:
                file.unlink()
        (self.path / _LIST).write_text(json.dumps(sorted(files)))
