"""Wait out storage that is full or unreachable, instead of failing the trial that meets it."""

import errno
import os
import re
import socket
import time
from collections.abc import Callable
from typing import TypeVar

from orchestrator.workspace import Workspace
from workloads.errors import StorageError

Result = TypeVar("Result")

_SECONDS_BETWEEN_TRIES = 1.0
_SECONDS_OF_A_RECOVERY = 600  # a failure after this long a run counts as a new outage
_STORAGE_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ESTALE, errno.EROFS}


def retry_on_outage(workspace: Workspace, seconds: float, action: Callable[[], Result]) -> Result:
    """Do the action, and retry it for up to `seconds` while the storage is what makes it fail."""
    deadline = None
    while True:
        started = time.monotonic()
        try:
            workspace.require_present()
            return action()
        except Exception as error:
            if not (trouble := storage_trouble(workspace, error)):
                raise
            if deadline is None or time.monotonic() - started > _SECONDS_OF_A_RECOVERY:
                deadline = time.monotonic() + seconds
            if time.monotonic() >= deadline:
                where = f"on {socket.gethostname()}, the workspace {workspace.root.address}"
                raise StorageError(f"{where} {trouble}") from error
        time.sleep(_SECONDS_BETWEEN_TRIES)


def storage_trouble(workspace: Workspace, error: Exception) -> str | None:
    """Return what is wrong with the storage, if that explains the error."""
    if isinstance(error, StorageError):  # it has already been waited for
        return None
    number = error.errno if isinstance(error, OSError) else None
    if not number and (from_rust := re.search(r"\(os error (\d+)\)", str(error))):
        number = int(from_rust[1])  # safetensors and tokenizers give it only in their message
    if number and number in _STORAGE_ERRNOS:
        return f"cannot be written: {getattr(error, 'strerror', None) or os.strerror(number)}"
    try:
        workspace.require_present()
    except FileNotFoundError:
        return "is not there"
    except OSError as absence:
        return f"cannot be read: {absence.strerror}"
    if number == errno.ENOENT and workspace.root.address in str(error):  # it may be back already
        return f"has lost a file: {error}"
    return None
