"""Waiting out storage that is full or away, which is no fault of a trial's."""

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
_SECONDS_OF_A_RECOVERY = 600  # an action that ran for so long has met a new outage
_OF_STORAGE = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ESTALE, errno.EROFS}


def patiently(workspace: Workspace, seconds: float, action: Callable[[], Result]) -> Result:
    """Do the action, again and again for so long if the workspace's storage is what stops it."""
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
    """What is wrong with the storage, if that explains the error."""
    if isinstance(error, StorageError):  # that wait is over
        return None
    number = _errno(error)
    if number and number in _OF_STORAGE:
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


def _errno(error: Exception) -> int | None:
    if isinstance(error, OSError) and error.errno:
        return error.errno
    from_rust = re.search(r"\(os error (\d+)\)", str(error))  # safetensors and tokenizers
    return int(from_rust[1]) if from_rust else None
