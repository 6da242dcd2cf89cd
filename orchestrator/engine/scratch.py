"""A temporary folder for Ray's sockets and logs, which a later command clears if this is killed."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from workloads.files import is_locked, locked

_LONGEST_ROOT = 28  # Ray adds about 75 characters, and a socket's path may have 107
_LOCK = "xstance.lock"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    root = tempfile.gettempdir()
    root = root if len(os.fsencode(root)) <= _LONGEST_ROOT else "/tmp"
    _clear_abandoned(Path(root))
    with tempfile.TemporaryDirectory(prefix="xs", dir=root, ignore_cleanup_errors=True) as name:
        unnamed = Path(name, "lock")
        with locked(unnamed):
            unnamed.rename(Path(name, _LOCK))  # so that nobody sees it before it is held
            yield Path(name)


def _clear_abandoned(root: Path) -> None:
    for folder in root.glob("xs????????"):
        with suppress(OSError):
            if (folder / _LOCK).stat().st_uid == os.getuid() and not is_locked(folder / _LOCK):
                shutil.rmtree(folder)
