"""A lock in an object store: a folder in which each claimant keeps a file fresh.

A claimant writes its file and then lists the folder. Of two that do so at once, at least one sees
the other's, so one that sees no other has the lock. A holder that is cut off loses it.
"""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING
from uuid import uuid4

from orchestrator.storage.location import LockLostError

if TYPE_CHECKING:
    from orchestrator.storage.bucket import InBucket

LAPSE_SECONDS = 30.0
_BEATS_IN_A_LAPSE = 6


def is_held(folder: "InBucket") -> bool:
    """By this machine's clock, which is good enough for showing it."""
    return any(time.time() - each.modified < LAPSE_SECONDS for each in folder.entries().values())


@contextmanager
def held(folder: "InBucket") -> Iterator[Callable[[], None]]:
    own, released = folder / uuid4().hex, threading.Event()

    def confirm() -> None:
        if own.size() is None:
            raise LockLostError

    def beat() -> None:
        with suppress(LockLostError):
            while not released.wait(LAPSE_SECONDS / _BEATS_IN_A_LAPSE):
                with suppress(OSError):
                    confirm()
                    own.write_bytes(b"held")

    heart = threading.Thread(target=beat, daemon=True)
    try:
        while not _claim(folder, own):
            own.remove_file()
            time.sleep(random.SystemRandom().uniform(0.2, 2))  # or two would collide for ever
        heart.start()
        yield confirm
    finally:
        released.set()
        if heart.is_alive():
            heart.join()
        with suppress(OSError):  # it will lapse
            own.remove_file()


def _claim(folder: "InBucket", own: "InBucket") -> bool:
    """The server's clock alone decides what has lapsed."""
    own.write_bytes(b"held")
    others = folder.entries()
    mine = others.pop(own.name, None)
    if not mine or any(mine.modified - each.modified < LAPSE_SECONDS for each in others.values()):
        return False
    for name in others:
        (folder / name).remove_file()
    return True
