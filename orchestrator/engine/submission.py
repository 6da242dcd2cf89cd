"""Turn a sweep into a Ray job: a command, and a package of the code and the sweep's files."""

import hashlib
import re
import secrets
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from orchestrator.credentials import has_credentials
from orchestrator.engine.ray_private import JOB_SETUP_HOOK_VARIABLE, JOB_STOP_SECONDS_VARIABLE
from orchestrator.provenance import COMMIT_VARIABLE, commit, copy_code
from orchestrator.storage import Location, OnDisk, locate
from orchestrator.sweeps import Sweep
from orchestrator.sweeps.layers import SweepFile, portable
from orchestrator.tracking.address import check_host
from orchestrator.workspace import Workspace, plugins
from orchestrator.workspace.origins import SUBMITTED_FILE_VARIABLE
from orchestrator.workspace.tasks import intact
from workloads.datasets.extra import names_a_file
from workloads.datasets.files import eraser
from workloads.errors import InputError
from workloads.files import absolute, is_address
from workloads.models.transformer.hub import locate_files
from workloads.training.spec import anchored, may_be_a_path

MOST_BYTES = 90 * 2**20  # Ray's Jobs API takes 100 MiB
_SECONDS_TO_STOP = 120  # Ray's default of 3 would leave MLflow's runs open


def lasting_workspace(address: str) -> Location:
    """Locate the workspace, and refuse one that would be deleted with the job."""
    if not (address.startswith("/") or "://" in address):
        raise InputError(
            f"the workspace '{address}' would be in the job's own folder, which Ray deletes; give "
            "--workspace an s3:// address, or the absolute path of a folder that all nodes share"
        )
    return locate(address)


def refuse_credentials(tracking_uri: str | None) -> None:
    if tracking_uri and has_credentials(tracking_uri):
        raise InputError(
            "the tracking URI holds credentials, which a job would show to all who can see the "
            "cluster. Leave them out, and where the head's Ray is started set "
            "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_URI itself"
        )
    if tracking_uri and "://" in tracking_uri:
        check_host(tracking_uri)  # a password that lacks its @ looks like a port


@dataclass
class JobPackage:
    """A job's files, gathered in an empty `folder`. Nothing is sent until `upload_large_files`."""

    folder: Path
    sweep: Sweep
    workspace: Location
    notes: list[str] = field(default_factory=list)
    _places: dict[str, str] = field(default_factory=dict)  # local path -> path on the cluster
    _uploads: list[tuple[Location, list[Path]]] = field(default_factory=list)
    _bytes_left: int = MOST_BYTES

    def pack(self, argument: str, options: Sequence[str]) -> str:
        """Gather the sweep and the files that it uses, and return the job's command."""
        sweep, name = self.sweep, f"{self.sweep.name}.yaml"
        used = _paths_used_by(sweep)

        def place(key: str, given: str, folder: Path) -> str:
            path = (absolute if names_a_file(key, given) else anchored)(key, given, folder)
            if path in used and Path(path).is_absolute() and path not in self._places:
                self._places[path] = self._send(key, Path(path), given)
            return self._places.get(path, path)

        self._job_folder.mkdir()
        own = sweep.plugins  # beside the sweep file, where they are found by their modules' names
        plugins.write_files(OnDisk(self._job_folder), own.copy(own.functions))
        file = SweepFile.read(argument)
        text, overrides = portable(file, sweep.profile, sweep.overrides, place, own.source.entries)
        (self._job_folder / name).write_text(text, encoding="utf-8")
        arguments = [f"./{name}", f"--workspace={self.workspace.address}", *options]
        arguments += [f"--profile={sweep.profile}"] if sweep.profile else []
        arguments += [f"--set={each}" for each in overrides]
        return f"exec python -m orchestrator sweep {shlex.join(arguments)}"

    def upload_large_files(self) -> None:
        if self._uploads:
            Workspace.open(self.workspace.address).create()
        for folder, files in self._uploads:
            for file in files:
                try:
                    if not intact(folder, {file.name: file.stat().st_size}):
                        (folder / file.name).copy_from(file)
                except OSError as error:
                    raise InputError(
                        f"{file} cannot be put in {folder}: {error.strerror}"
                    ) from None

    def runtime_env(self) -> dict[str, Any]:
        return {
            "working_dir": str(self._job_folder),
            "py_modules": copy_code(self.folder / "code"),
            "env_vars": {
                COMMIT_VARIABLE: commit(),
                SUBMITTED_FILE_VARIABLE: self.sweep.origin.path if self.sweep.origin else "",
                JOB_SETUP_HOOK_VARIABLE: "orchestrator.engine.node_checks.put_this_python_first",
                JOB_STOP_SECONDS_VARIABLE: str(_SECONDS_TO_STOP),
            },
        }

    def job_name(self) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "-", self.sweep.name)[:40]
        return f"{stem}-{secrets.token_hex(3)}".lstrip("-")

    @property
    def _job_folder(self) -> Path:
        return self.folder / "job"

    def _send(self, key: str, path: Path, given: str) -> str:
        """Add a file or an encoder's folder, and return where the job will find it."""
        if not path.exists() and Path(given).is_absolute():
            self.notes.append(f"{given} is not on this machine, so the head must have it.")
            return given
        is_encoder = key == "model.encoder"
        if not (is_encoder or path.is_file()):
            raise InputError(f"{key}: {path} is not a file; pack a folder of data as an archive")
        if path.suffix == ".jsonl" and not is_encoder and eraser.needs_documents(path):
            raise InputError(
                f"{key}: {path} needs the documents beside it; pack its folder as an archive, "
                "and give that as data.file"
            )
        files = locate_files(str(path)) if is_encoder else [path]
        size = sum(file.stat().st_size for file in files)
        if size > self._bytes_left and not is_address(self.workspace.address):
            self.notes.append(
                f"{path} ({decimal(size)}) is too large to go with the job, so the head must have "
                "it at that path."
            )
            return str(path)
        inside = f"inputs/{_digest(files)}/{path.name if is_encoder else ''}"
        name = "" if is_encoder else path.name
        if size > self._bytes_left:
            self._uploads.append((self.workspace / inside, files))
            self.notes.append(f"Sending {path} ({decimal(size)}) by way of the workspace.")
            return (self.workspace / inside / name).address
        self._bytes_left -= size
        (self._job_folder / inside).mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copyfile(file, self._job_folder / inside / file.name)
        self.notes.append(f"Sending {path} ({decimal(size)}) with the job.")
        return inside + name


def _paths_used_by(sweep: Sweep) -> set[str]:
    """Return the paths that this run reads. Its file may name others, which are not sent."""
    configs = [spec.to_config() for spec in sweep.specs]
    if sweep.search:
        configs += sweep.search.baselines
    paths = {value for each in configs for key, value in each.items() if may_be_a_path(key, value)}
    sources = (test.source for test in sweep.extra_tests.values() if test)
    return paths | {source.file for source in sources if source.file}


def _digest(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        try:
            with path.open("rb") as file:
                digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}") from None
    return digest.hexdigest()[:16]
