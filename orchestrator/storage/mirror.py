"""A file or folder of a bucket, worked on as a copy on this machine's disk."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.storage.bucket import InBucket

_SECONDS_BETWEEN_SAVES = 15


class Mirror:
    def __init__(self, original: "InBucket", copy: Path) -> None:
        self._original, self._copy = original, copy
        with suppress(FileNotFoundError):
            original.copy_to(copy)
        self._saved = self._stamps()

    def save(self) -> None:
        for path, stamp in self._stamps().items():
            if self._saved.get(path) != stamp:
                (self._original / "/".join(path.relative_to(self._copy).parts)).copy_from(path)
                self._saved[path] = stamp

    @contextmanager
    def saving_meanwhile(self) -> Iterator[None]:
        over = threading.Event()

        def keep_saving() -> None:
            last = False
            while not last:
                last = over.wait(_SECONDS_BETWEEN_SAVES)
                with suppress(OSError):
                    self.save()

        saver = threading.Thread(target=keep_saving, daemon=True)
        saver.start()
        try:
            yield
        finally:
            over.set()
            saver.join()

    def _stamps(self) -> dict[Path, tuple[int, int]]:
        """Hidden files are locks, or are still being written."""
        paths = (path for path in (self._copy, *self._copy.rglob("[!.]*")) if path.is_file())
        return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in paths}
