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
    """By this machine's clock, which is good enough for showing it."""
    return any(time.time() - each.modified < LAPSE_SECONDS for each in folder.entries().values())


@contextmanager
def held(folder: Folder) -> Iterator[Callable[[], None]]:
    lease, released = _Lease(folder), threading.Event()

    def beat() -> None:
        with suppress(LockLostError):
            while not released.wait(LAPSE_SECONDS / _BEATS_IN_A_LAPSE):
                with suppress(OSError):
                    lease.renew()

    heart = threading.Thread(target=beat, daemon=True)
    try:
        while not lease.claim():
            time.sleep(random.SystemRandom().uniform(0.2, 2))  # or two would collide for ever
        heart.start()
        yield lease.renew
    finally:
        released.set()
        if heart.is_alive():
            heart.join()
        with suppress(OSError):  # it will lapse
            lease.file.remove_file()


class _Lease:
    def __init__(self, folder: Folder) -> None:
        self.file = folder / uuid4().hex
        self._folder = folder
        self._renewed = 0.0  # by the wall clock, which also runs while a machine is suspended
        self._turn = threading.Lock()

    def claim(self) -> bool:
        """The server's clock alone decides which others have lapsed."""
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
        with self._turn:
            asked = time.time()
            if self.file.size() is None:
                raise LockLostError
            self.file.write_bytes(b"held")
            # A write that came late may have put back the file that a new holder had removed.
            if time.time() - self._renewed < LAPSE_SECONDS * 2 / 3:
                self._renewed = asked
            elif not self.claim():
                raise LockLostError
