"""Process-wide settings: where output goes, masking secrets in it, and garbage collection."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from orchestrator.credentials import redacted

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def output_to(path: Path) -> Iterator[None]:
    """Append all output to a file, including that of native libraries and child processes."""
    _flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with path.open("ab") as log:
        for descriptor in saved:
            os.dup2(log.fileno(), descriptor)
    try:
        yield
    finally:
        _flush()
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)


def redact_output() -> None:
    """Mask secrets in all output, since libraries' errors quote addresses with their passwords."""
    sys.stdout, sys.stderr = _Redacting(sys.stdout), _Redacting(sys.stderr)


class _Redacting:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(redacted(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):  # a log on a full disk must not stop the work
            stream.flush()


def collect_garbage_rarely() -> None:
    """Collect less often: our libraries make a million lasting objects, slow to scan each time."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(_skip_the_last_collection)


def _skip_the_last_collection() -> None:
    """Exit sooner, unless Triton is loaded: it reports whatever is not freed as a leak."""
    (gc.unfreeze if "triton" in sys.modules else gc.freeze)()
