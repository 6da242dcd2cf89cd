"""Keep the source of a sweep's plug-ins in the workspace, and decide who may run it.

Workers import this copy, so they need none of the user's folders. Whether the code is the user's
own is noted outside the workspace, since whoever made a workspace could write anything in it.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from platformdirs import user_state_path

from orchestrator.keys import key_of
from orchestrator.storage import Location, OnDisk
from orchestrator.workspace.records import PluginsEntry
from workloads.errors import InputError
from workloads.plugins import registration
from workloads.plugins.registration import Plugins
from workloads.plugins.source import digest_of, exists

EXPORTED = "plugins.json"


def describe(plugins: Plugins) -> PluginsEntry | None:
    if not plugins.functions:
        return None
    return PluginsEntry(
        digest=plugins.digest,
        modules=tuple(plugins.source.entries),
        kinds={name: each.declaration.kind for name, each in plugins.functions.items()},
        settings=plugins.settings,
    )


def store(root: Location, plugins: Plugins) -> None:
    """Copy the plug-ins into a workspace, and note them as the user's own if they are."""
    folder = root / f"plugins/{plugins.digest}"
    if _read(folder) != plugins.files:
        (root / "plugins").make_folder()
        write_files(folder, plugins.files)
    trust(root, plugins)


def export(root: Location, entry: PluginsEntry, target: Path) -> None:
    """Copy stored plug-ins into an export, without running them, unless they carry data files."""
    files = stored_files(root, entry)
    if all(name.endswith(".py") for name in files):
        (target / "plugins").mkdir()
        write_files(OnDisk(target / "plugins" / entry.digest), files)
        (target / EXPORTED).write_text(entry.model_dump_json(indent=2))


def write_files(folder: Location, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        for parent in reversed(Path(name).parents):
            (folder / parent.as_posix() if parent.parts else folder).make_folder()
        (folder / name).write_bytes(content)


def trust(root: Location, plugins: Plugins) -> None:
    if not plugins.source.origin:
        return
    names, folder = plugins.source.origin
    with suppress(OSError):  # without the note, later commands only need --trust-remote-code
        note = _note(root, plugins.digest)
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(json.dumps({"names": names, "folder": folder and str(folder)}))


def is_trusted(root: Location, entry: PluginsEntry) -> bool:
    return _note(root, entry.digest).is_file()


def untrusted(root: Location, entry: PluginsEntry, name: str) -> InputError:
    return InputError(
        f"{name} is a plug-in whose code came with {root}. Read it in plugins/{entry.digest} "
        "there; --trust-remote-code runs it"
    )


def load_recorded(root: Location, entry: PluginsEntry) -> Plugins:
    """Activate a run's plug-ins: the user's own files if they are still there, or else the copy."""
    with suppress(OSError, ValueError, KeyError):
        note = json.loads(_note(root, entry.digest).read_text())
        names, folder = note["names"], Path(note["folder"])
        if folder.is_dir() and all(exists(name, folder) for name in names):
            plugins = registration.load(names, folder)
            plugins.configure(entry.settings)
            return plugins
    return load_stored(root, entry)


def load_stored(root: Location, entry: PluginsEntry) -> Plugins:
    """Import the copy afresh, so that no global that one trial has changed reaches the next."""
    folder = Path(_scratch().name, entry.digest)
    if not folder.exists():
        partial = Path(mkdtemp(dir=_scratch().name))
        write_files(OnDisk(partial), stored_files(root, entry))
        partial.rename(folder)
    plugins = registration.load(entry.modules, folder, is_a_copy=True)
    plugins.configure(entry.settings)
    return plugins


def stored_files(root: Location, entry: PluginsEntry) -> dict[str, bytes]:
    folder = root / f"plugins/{entry.digest}"
    if digest_of(files := _read(folder)) != entry.digest:
        raise InputError(
            f"the plug-ins in {folder} are missing or changed; delete any that are "
            "there, and run their sweep again"
        )
    return files


def _read(folder: Location) -> dict[str, bytes]:
    names = (name for name in folder.files() if "__pycache__" not in name)
    return {
        name: (folder / name).read_bytes() for name in names if not Path(name).name.startswith(".")
    }


def _note(root: Location, digest: str) -> Path:
    return user_state_path("xstance") / "own-plugins" / key_of({"in": root.address, "code": digest})


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="xstance-plugins-")
