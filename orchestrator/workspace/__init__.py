"""The workspace: plain files under one folder that hold every result, and can be moved or copied.

`records` defines what a sweep's run stores, and `origins` which file it came from. `trials` is a
trial's folder, and `tasks` the part of it that training or one analysis writes. `data` holds their
inputs. Where the files are, on a disk or in a bucket, is left to `orchestrator.storage`.
"""

import errno
import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import psutil
from platformdirs import user_cache_path
from pydantic import ValidationError

from orchestrator.storage import Location, OnDisk, locate
from orchestrator.workspace.bundles import Bundle, refuse_a_bundle
from orchestrator.workspace.origins import Origins
from orchestrator.workspace.records import SweepRun, TrialEntry
from orchestrator.workspace.trials import Trial, TrialFolder, TrialState
from workloads.errors import InputError

FORMAT = 1

_NETWORK_FILE_SYSTEMS = {
    *("afs", "beegfs", "ceph", "cifs", "gpfs", "lustre", "nfs", "nfs4", "panfs", "smb3", "smbfs"),
    *("wekafs", "fuse.ceph-fuse", "fuse.gcsfuse", "fuse.glusterfs", "fuse.s3fs", "fuse.sshfs"),
}


@dataclass(frozen=True)
class Workspace:
    root: Location
    bundle: Bundle | None = None  # if it was unpacked from one, and so may only be read

    @classmethod
    def open_to_read(cls, address: str | Path) -> "Workspace":
        """Open a workspace in which a sweep has been run, or a bundle."""
        location = locate(address)
        if isinstance(location, OnDisk) and (bundle := Bundle.at(location.path)):
            return cls(OnDisk(bundle.results), bundle)
        return cls.open_used(address)

    @classmethod
    def open(cls, address: str | Path) -> "Workspace":
        """Open a workspace that need not exist yet. Nothing is written until `create`."""
        workspace = cls(locate(address))
        with workspace._refusing("opened"):
            if isinstance(workspace.root, OnDisk):
                refuse_a_bundle(workspace.root.path)
            found = (workspace._marker.read_json() or {}).get("format", FORMAT)
        if found != FORMAT:
            raise InputError(
                f"the workspace {workspace.root} has format {found}, and this release reads format "
                f"{FORMAT}; upgrade xstance"
            )
        return workspace

    @classmethod
    def open_used(cls, address: str | Path) -> "Workspace":
        """Open a workspace, and refuse it unless a sweep has been run in it."""
        workspace = cls.open(address)
        with workspace._refusing("opened"):
            if not workspace.sweep_names():
                raise InputError(f"no sweep has been run in the workspace {workspace.root}")
        return workspace

    def create(self) -> None:
        with self._refusing("written"):
            if isinstance(self.root, OnDisk):
                self.root.path.mkdir(parents=True, exist_ok=True)
            for folder in ("trials", "sweeps", "logs"):
                (self.root / folder).make_folder()
            # Only a write shows whether a bucket's keys allow one.
            if self._marker.read_json() is None or not isinstance(self.root, OnDisk):
                self._marker.write_json({"format": FORMAT})

    def require_present(self) -> None:
        if self._marker.size() is None:
            raise FileNotFoundError(errno.ENOENT, "No such file", self._marker.address)

    @property
    def has_texts(self) -> bool:
        return not self.bundle or self.bundle.texts

    @property
    def is_local(self) -> bool:
        """Whether it is on a disk of this machine's own."""
        return isinstance(self.root, OnDisk) and _is_on_a_local_disk(self.root.path)

    @cached_property
    def local_folder(self) -> Path:
        """A folder on this machine's own disk, for files such as SQLite's that need one."""
        if self.is_local:
            return self.root.local_copy()
        ours = user_cache_path("xstance")
        if not _is_on_a_local_disk(ours):  # a cluster's homes may be shared too
            ours = Path(tempfile.gettempdir(), f"xstance-{os.getuid()}")
            ours.mkdir(mode=0o700, exist_ok=True)
            if ours.lstat().st_uid != os.getuid():
                raise InputError(
                    f"{ours} belongs to another user; set TMPDIR to a folder of your own"
                )
        folder = ours / "workspaces" / hashlib.sha256(self.root.address.encode()).hexdigest()[:16]
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def cache_folder(self) -> Path:
        return (self.root.path if isinstance(self.root, OnDisk) else self.local_folder) / "cache"

    def trial(self, entry: TrialEntry) -> Trial:
        assert entry.key, "only a dry run has trials without keys"
        return Trial(entry, self.trial_folder(entry.key))

    def trial_folder(self, key: str) -> TrialFolder:
        return TrialFolder(self.root / f"trials/{key}")

    def started_keys(self) -> set[str]:
        return set((self.root / "trials").names())

    def states(self, trials: Iterable[Trial]) -> list[TrialState]:
        return self.root.each(Trial.state, trials)

    def table_file(self, digest: str) -> Location:
        """Return the file of a split or a vocabulary."""
        return self.root / f"data/{digest}.parquet"

    def search_file(self, key: str) -> Location:
        return self.root / f"searches/{key}.json"

    def log_folder(self, run: SweepRun) -> Location:
        return self.root / f"logs/{_stamp(run.started)}-{run.name}"

    def record(self, run: SweepRun) -> Location:
        record = self.record_file(run.name, run.started)
        record.write_bytes(run.model_dump_json().encode())
        return record

    def record_file(self, name: str, started: datetime) -> Location:
        return self.root / f"sweeps/{name}/{_stamp(started)}.json"

    def sweep_names(self) -> list[str]:
        """Return the sweeps' names, the most recently run last."""
        sweeps = (self.root / "sweeps").listed()
        records = {name: _records(sweeps / name) for name in sweeps.names()}
        latest = {name: own[0].name for name, own in records.items() if own}
        return sorted(latest, key=latest.__getitem__)  # a record is named by its time

    @property
    def origins(self) -> Origins:
        return Origins(self.root)

    def argument_for(self, run: SweepRun) -> str:
        """Return a name for the run's sweep that commands accept, even if its stem is shared."""
        return self.origins.shortest_name(run.name, self.sweep_names())

    def latest_run(self, argument: str, profile: str | None = None) -> SweepRun:
        """Return the latest run of the sweep that a user gave by its name or its file."""
        return self.latest_of(self.origins.find(argument, self.sweep_names()), profile)

    def latest_of(self, name: str, profile: str | None = None) -> SweepRun:
        """Return the sweep's latest run or, given a profile, its latest run with that profile."""
        for record in _records(self.root / f"sweeps/{name}"):
            run = read_run(record)
            if profile in (None, run.profile):
                return run
        raise InputError(f"'{name}' has not been run with the profile '{profile}' in {self.root}")

    def every_trial(self, name: str, profile: str | None = None) -> list[tuple[SweepRun, Trial]]:
        """Return the trials of all the sweep's runs, each with the latest run that had it."""
        found: dict[str | None, tuple[SweepRun, Trial]] = {}
        for run in self.runs(name):
            if profile in (None, run.profile):
                for entry in run.trials:
                    found.setdefault(entry.key, (run, self.trial(entry)))
        return list(found.values())

    def runs(self, name: str) -> Iterator[SweepRun]:
        """Yield the sweep's runs, the latest first."""
        for record in _records(self.root / f"sweeps/{name}"):
            with suppress(InputError):  # skip a damaged record: a later run has its trials
                yield read_run(record)

    @property
    def _marker(self) -> Location:
        return self.root / "workspace.json"

    @contextmanager
    def _refusing(self, done: str) -> Iterator[None]:
        """Report a storage error as bad input: the workspace cannot be "opened" or "written"."""
        try:
            yield
        except OSError as error:
            reason = error.strerror or error
            raise InputError(f"the workspace {self.root} cannot be {done}: {reason}") from None


def read_run(record: Location) -> SweepRun:
    try:
        return SweepRun.model_validate_json(record.read_bytes())
    except ValidationError:
        raise InputError(f"{record} is damaged; run the sweep again to record it anew") from None


def _is_on_a_local_disk(path: Path) -> bool:
    kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    path = path.resolve()
    kind = next((kinds[folder] for folder in (path, *path.parents) if folder in kinds), None)
    return kind not in _NETWORK_FILE_SYSTEMS


def _records(folder: Location) -> list[Location]:
    """Return the run records in a sweep's folder, the latest first."""
    names = reversed(folder.names())
    return [folder / name for name in names if name[0].isdigit() and name.endswith(".json")]


def _stamp(time: datetime) -> str:
    return f"{time:%Y%m%dT%H%M%S.%fZ}"
