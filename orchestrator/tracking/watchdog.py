"""Once the command is over, an MLflow that never answers must not keep it waiting."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SILENT_SECONDS = 120


class Watchdog:
    """The command closes standard input when it is over. Silence then ends this process."""

    def __init__(self) -> None:
        self.over = threading.Event()
        self._heard = time.monotonic()
        self._paused = False
        threading.Thread(target=self._watch, daemon=True).start()

    def heard(self) -> None:
        self._heard = time.monotonic()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For work of our own, which MLflow is not to blame for."""
        self._paused = True
        try:
            yield
        finally:
            self.heard()
            self._paused = False

    def _watch(self) -> None:
        os.read(sys.stdin.fileno(), 1)
        self.heard()
        self.over.set()
        while self._paused or time.monotonic() - self._heard < _SILENT_SECONDS:
            time.sleep(1)
        logging.error("MLflow did not answer for %d s", _SILENT_SECONDS)
        os._exit(1)
