"""A lock in an object store: a folder in which each claimant keeps a file fresh.

A claimant writes its file and then lists the folder. Of two that do so at once, at least one sees
the other's, so one that sees no other has the lock. A holder that is cut off loses it.
"""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol
from uuid import uuid4

from orchestrator.storage.location import Location, LockLostError
from orchestrator.storage.s3 import Entry

LAPSE_SECONDS = 30.0
_BEATS_IN_A_LAPSE = 6


class Folder(Protocol):
    """What a lease needs of a bucket's folder."""

    def entries(self) -> dict[str, Entry]: ...

    def __truediv__(self, relative: str) -> Location: ...


def is_held(folder: Folder) -> bool:
    """Return whether a lease is fresh by this machine's clock, which is good enough for display."""
    return any(time.time() - each.modified < LAPSE_SECONDS for each in folder.entries().values())


@contextmanager
def held(folder: Folder) -> Iterator[Callable[[], None]]:
    """Wait for the lease, and keep renewing it. Yield a function that renews it or raises."""
    lease = _Lease(folder)
    try:
        while not lease.claim():
            time.sleep(random.SystemRandom().uniform(0.2, 2))  # or two would collide for ever
        with repeating(lease.renew, LAPSE_SECONDS / _BEATS_IN_A_LAPSE):
            yield lease.renew
    finally:
        with suppress(OSError):  # it will lapse
            lease.file.remove_file()


@contextmanager
def repeating(write: Callable[[], None], seconds: float) -> Iterator[None]:
    """Call `write` from a thread at intervals, through outages, until its lock is lost."""
    over = threading.Event()

    def repeat() -> None:
        with suppress(LockLostError):
            while not over.wait(seconds):
                with suppress(OSError):
                    write()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


class _Lease:
    def __init__(self, folder: Folder) -> None:
        self.file = folder / uuid4().hex
        self._folder = folder
        self._renewed = 0.0  # by the wall clock, which also runs while a machine is suspended
        self._renewing = threading.Lock()

    def claim(self) -> bool:
        """Try to take the lease. The server's clock alone decides which others have lapsed."""
        asked = time.time()
        self.file.write_bytes(b"held")
        others = self._folder.entries()
        own = others.pop(self.file.name, None)
        if not own or any(own.modified - each.modified < LAPSE_SECONDS for each in others.values()):
            self.file.remove_file()
            return False
        for name in others:
            (self._folder / name).remove_file()
        self._renewed = asked
        return True

    def renew(self) -> None:
        with self._renewing:
            asked = time.time()
            if self.file.size() is None:
                raise LockLostError
            self.file.write_bytes(b"held")
            # A write that came late may have put back the file that a new holder had removed.
            if time.time() - self._renewed < LAPSE_SECONDS * 2 / 3:
                self._renewed = asked
            elif not self.claim():
                raise LockLostError
