"""Run a sweep from Python. A dict, its tables and its functions are first written as files."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import pyarrow as pa

from orchestrator.conventions import BAD_INPUT, FOLDER_VARIABLE
from orchestrator.workspace import Workspace
from orchestrator.workspace.origins import SUBMITTED_FILE_VARIABLE
from workloads.errors import InputError, brief
from workloads.files import replacing
from workloads.plugins.source import digest_of
from workloads.plugins.tables import is_table, write_splits, write_table
from xstance import notebook
from xstance.reading import Place, as_yaml, trials_table, workspace_root


class SweepError(Exception):
    """Some of a sweep's work failed or was stopped. `results` holds the results so far."""

    def __init__(self, message: str, results: pa.Table) -> None:
        super().__init__(message)
        self.results = results


def sweep(
    sweep: Place | Mapping[str, Any],
    *,
    name: str | None = None,
    data: Any = None,
    plugins: Sequence[Place | Callable[..., Any]] | None = None,
    profile: str | None = None,
    settings: Mapping[str, Any] | None = None,
    workspace: Place | None = None,
    data_dir: Place | None = None,
    tracking_uri: str | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> pa.Table:
    """Run a sweep as `xstance sweep` does, and return the table that `results` gives.

    It runs in a process of its own, so the caller's Ray, signals and environment are left alone. An
    interrupt stops it, and the same call goes on from there.

    - `sweep` is a shipped name, a file, or a dict with the sections of a sweep file. A dict's paths
      are relative to the current folder, and later calls know it by `name`, or as "sweep".
    - `data` is one table, or a dict of `train`, `test` and any `dev` or `validation`. A table may
      come from pandas, Arrow or Hugging Face's `datasets`, and may also stand wherever the dict
      would name a data file.
    - `plugins` lists functions, files or modules. A dict that lists none gets the decorated
      functions that it names.
    - `settings` maps keys to values, as `--set` does, and `quiet` hides the progress.
    """
    inputs, variables = _Inputs(workspace_root(workspace)), {}
    given = {"data": data, "plugins": plugins}
    given = {key: value for key, value in given.items() if value is not None}
    settings = {**given, **(settings or {})}
    if isinstance(sweep, Mapping):
        document = dict(sweep)
        name = name or document.get("name") or "sweep"
        document.pop("name", None)
        if "plugins" not in document | settings:
            document["plugins"] = notebook.functions_named_in([document, settings])
        sweep = inputs.sweep_file(name, document)
        variables[FOLDER_VARIABLE] = str(Path.cwd())
        # The file's path changes with its content, and this keeps it one sweep all the same.
        variables[SUBMITTED_FILE_VARIABLE] = f"{name}, from Python"
    elif name:
        raise InputError("name is for a sweep that is given as a dict; a file's name is its own")
    options = {"profile": profile, "workspace": workspace, "data-dir": data_dir, "address": address}
    arguments = [f"--{option}={value}" for option, value in options.items() if value is not None]
    arguments += [f"--set={key}={as_yaml(value)}" for key, value in inputs.plain(settings).items()]
    command = [sys.executable, "-P", "-m", "orchestrator", "sweep", "--json", *arguments]
    if tracking_uri:  # it may be secret, so it is no argument
        variables["MLFLOW_TRACKING_URI"] = tracking_uri
    if inputs.import_path:
        folders = [*inputs.import_path, os.environ.get("PYTHONPATH")]
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    return _results_of(*_run([*command, "--", os.fspath(sweep)], variables, quiet))


def _results_of(status: int, output: str, stderr: str) -> pa.Table:
    """Return the trials that the command printed, or raise what its exit status means."""
    reason = re.split("^Error: ", stderr, flags=re.MULTILINE)[-1].strip()
    if status == BAD_INPUT:
        raise InputError(reason)
    trials = json.loads(output)["trials"] if output else []
    if status:
        errors = "; ".join(f"{each['name']}: {each['error']}" for each in trials if each["error"])
        raise SweepError(errors or reason[-2000:], trials_table(trials))
    return trials_table(trials)


@dataclass
class _Inputs:
    """Writes Python's objects into the workspace's cache, each under a digest of its content."""

    root: str
    import_path: set[str] = field(default_factory=set)  # where the caller's own modules are

    def sweep_file(self, name: str, document: Mapping[str, Any]) -> str:
        if not re.fullmatch(r"\w[\w -]*", name):
            raise InputError(f"the name {brief(name)} should have only letters, digits, _ and -")
        return self._keep(f"{name}.yaml", as_yaml(self.plain(document)).encode())

    def plain(self, value: Any, key: str = "") -> Any:
        """Replace each table and function in some settings with the path of a file."""
        if key == "data" and _is_data(value):
            with TemporaryDirectory() as scratch:
                files = write_splits(value, Path(scratch))
                return {side: self._keep_file(Path(file)) for side, file in files.items()}
        if is_table(value):
            with TemporaryDirectory() as scratch:
                return self._keep_file(write_table(value, Path(scratch, "rows.parquet")))
        if isinstance(value, Mapping):
            return {name: self.plain(each, str(name)) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.plain(each) for each in value]
        if not callable(value):
            return value
        if listed := notebook.file_of(value):
            return listed
        module = notebook.Module.of(value)
        self.import_path |= module.import_path
        return self._keep(f"notebook_{value.__name__}.py", module.text.encode(), module.files())

    def _keep_file(self, file: Path) -> str:
        return self._keep(file.name, file.read_bytes())

    def _keep(self, name: str, content: bytes, beside: Mapping[Path, bytes] = {}) -> str:
        files = {Path(name): content, **beside}
        folder = self._folder() / digest_of({str(path): each for path, each in files.items()})
        for path, each in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            with replacing(folder / path) as temporary:
                temporary.write_bytes(each)
        return str(folder / name)

    def _folder(self) -> Path:
        workspace = Workspace.open(self.root)
        workspace.create()
        folder = workspace.cache_folder / "python"
        folder.mkdir(parents=True, exist_ok=True)
        return folder


def _is_data(value: Any) -> bool:
    """Return whether it is rows or splits of rows, and not a section of settings."""
    if isinstance(value, Mapping):
        return "train" in value and all(is_table(each) or _is_rows(each) for each in value.values())
    return is_table(value) or _is_rows(value)


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], Mapping)


def _run(command: list[str], variables: dict[str, str], quiet: bool) -> tuple[int, str, str]:
    """Run the command, and return its exit status, its stdout and the end of its stderr.

    Progress is copied to `sys.stderr`, so that a notebook shows it.
    """
    stderr = []
    with (
        TemporaryFile("w+", encoding="utf-8") as output,
        subprocess.Popen(
            command,
            env=os.environ | variables | {"PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            process_group=0,  # otherwise Ctrl-C reaches it twice, and interrupts its clean-up
        ) as process,
    ):
        try:
            for line in process.stderr or ():
                stderr.append(line)
                if not quiet:
                    sys.stderr.write(line)
        except BaseException:
            process.terminate()
            process.communicate()
            raise
        process.wait()
        output.seek(0)
        return process.returncode, output.read(), "".join(stderr[-50:])
