"""A temporary folder for Ray's sockets and logs, which is cleaned up even if the command is killed.

Ray's head and workers die with the command, but its agents would linger for a minute. A cleanup
process kills them. It is this file, run as a script so that it loads nothing else.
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

_LONGEST_ROOT = 24  # Ray's sockets add up to 83 characters, and a socket's path may have 107


@contextmanager
def scratch_folder() -> Iterator[Path]:
    root = tempfile.gettempdir()
    if len(os.fsencode(root)) > _LONGEST_ROOT:
        root = "/tmp"
    folder = tempfile.mkdtemp(prefix="xs", dir=root)
    command = [sys.executable, "-P", __file__, folder, str(os.getpid())]
    # The cleanup starts when its input closes: when this block ends, or when this process dies.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield Path(folder)


def _clean_up(folder: Path, command: int) -> None:
    """Kill the processes that write in the folder, which can only be our Ray's, and delete it."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            written = (f.path for f in process.open_files() if getattr(f, "mode", "r") != "r")
            if process.pid != command and any(Path(p).is_relative_to(folder) for p in written):
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # SLURM sends it to every process
    sys.stdin.read()
    _clean_up(Path(sys.argv[1]).resolve(), int(sys.argv[2]))
