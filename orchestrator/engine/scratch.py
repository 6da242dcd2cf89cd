"""A temporary folder for Ray's sockets and logs, with a janitor in case the command is killed.

Ray's head and workers die with the command, but its agents would linger for a minute.
The janitor is this file, run as a script so that it loads nothing else.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_LONGEST_ROOT = 26  # what follows it has about 80 characters, and a socket's path may have 107


@contextmanager
def scratch_folder() -> Iterator[Path]:
    root = tempfile.gettempdir()
    folder = tempfile.mkdtemp("", "xs", root if len(os.fsencode(root)) <= _LONGEST_ROOT else "/tmp")
    command = [sys.executable, "-P", __file__, folder, str(os.getpid())]
    # Leaving the block closes the janitor's input, as dying does, and waits for it.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield Path(folder)


def _tidy_up(folder: Path, command: int) -> None:
    """Only the command, and the Ray that it started, write in the folder."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != command and _writes_in(folder, process):
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


def _writes_in(folder: Path, process: psutil.Process) -> bool:
    written = (file.path for file in process.open_files() if getattr(file, "mode", "r") != "r")
    return any(Path(path).is_relative_to(folder) for path in written)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # SLURM sends it to every process
    sys.stdin.read()
    _tidy_up(Path(sys.argv[1]).resolve(), int(sys.argv[2]))
