"""The workspace is the truth: plain files under one folder, which can be moved or copied."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from orchestrator.workspace.records import SweepRun, TrialEntry
from orchestrator.workspace.trials import Trial, TrialFolder
from workloads.errors import InputError, unknown
from workloads.files import read_json, replacing, write_json

FORMAT = 1


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def open(cls, root: Path) -> "Workspace":
        """A workspace that need not exist yet. Nothing is written until `create`."""
        root = root.expanduser().absolute()
        try:
            found = (read_json(root / "workspace.json") or {}).get("format", FORMAT)
        except OSError as error:
            raise InputError(f"the workspace {root} cannot be opened: {error.strerror}") from None
        if found != FORMAT:
            raise InputError(
                f"the workspace {root} has format {found}, and this release reads format {FORMAT}; "
                "upgrade xstance"
            )
        return cls(root)

    @classmethod
    def open_used(cls, root: Path) -> "Workspace":
        workspace = cls.open(root)
        if not workspace.sweep_names():
            raise InputError(f"no sweep has been run in the workspace {shown(workspace.root)}")
        return workspace

    def create(self) -> None:
        try:
            for folder in ("trials", "sweeps", "logs"):
                (self.root / folder).mkdir(parents=True, exist_ok=True)
            if read_json(self.marker) is None:
                write_json(self.marker, {"format": FORMAT})
        except OSError as error:
            raise InputError(
                f"the workspace {self.root} cannot be written: {error.strerror}"
            ) from None

    @property
    def marker(self) -> Path:
        return self.root / "workspace.json"

    @property
    def present(self) -> bool:
        return os.path.exists(self.marker)  # noqa: PTH110 (this one raises no error of the storage)

    def trial(self, entry: TrialEntry) -> Trial:
        assert entry.key, "only a dry run has trials without keys"
        return Trial(entry, self.trial_folder(entry.key))

    def trial_folder(self, key: str) -> TrialFolder:
        return TrialFolder(self.root / "trials" / key)

    def search_file(self, key: str) -> Path:
        return self.root / "searches" / f"{key}.json"

    def data_file(self, digest: str) -> Path:
        return self.root / "data" / f"{digest}.parquet"

    @property
    def cache_folder(self) -> Path:
        return self.root / "cache"

    def log_folder(self, run: SweepRun) -> Path:
        folder = self.root / "logs" / f"{_stamp(run)}-{run.name}"
        folder.mkdir(exist_ok=True)
        return folder

    def record(self, run: SweepRun) -> Path:
        path = self.root / "sweeps" / run.name / f"{_stamp(run)}.json"
        with replacing(path) as temporary:
            temporary.write_text(run.model_dump_json(), encoding="utf-8")
        return path

    def sweep_names(self) -> list[str]:
        """The most recently run comes last."""
        records = sorted(self.root.glob("sweeps/*/[0-9]*.json"), key=lambda path: path.name)
        return list(dict.fromkeys(path.parent.name for path in reversed(records)))[::-1]

    def latest_run(self, name: str, profile: str | None = None) -> SweepRun:
        """The sweep's latest run; with a profile, the latest that had it."""
        names = self.sweep_names()
        name = name if name in names else Path(name).stem  # it may be the sweep's file
        if name not in names:
            raise InputError(
                f"in the workspace {shown(self.root)}: {unknown('sweep', name, names)}"
            )
        for path in self._records(name):
            run = read_run(path)
            if profile in (None, run.profile):
                return run
        raise InputError(f"'{name}' has not been run with the profile '{profile}' in {self.root}")

    def every_trial(self, name: str, profile: str | None = None) -> list[tuple[SweepRun, Trial]]:
        """Of all the sweep's runs, each with the latest run that had it."""
        found: dict[str | None, tuple[SweepRun, Trial]] = {}
        for path in self._records(name):
            with suppress(InputError):  # the run that mended a damaged record has its trials
                run = read_run(path)
                for entry in run.trials if profile in (None, run.profile) else ():
                    found.setdefault(entry.key, (run, self.trial(entry)))
        return list(found.values())

    def _records(self, name: str) -> list[Path]:
        """The latest first."""
        return sorted((self.root / "sweeps" / name).glob("[0-9]*.json"), reverse=True)


def read_run(path: Path) -> SweepRun:
    try:
        return SweepRun.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(f"{path} is damaged; run the sweep again to record it anew") from None


def shown(path: Path) -> str:
    """A path as users would type it: relative, if it lies under the current folder."""
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def _stamp(run: SweepRun) -> str:
    return f"{run.started:%Y%m%dT%H%M%S.%fZ}"
