"""Arrow tables that are made once, then memory-mapped by every process that needs them."""

import hashlib
import json
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import pyarrow as pa

from workloads.files import locked, replacing


class Cache:
    """Tables by identity. All can be made again, so the folder may be deleted between commands.

    An identity is any JSON value that says what a table was made from. With `defer`, new tables
    stay in memory until `flush`, so that a command that is refused leaves nothing behind.
    """

    def __init__(self, folder: Path, *, defer: bool = False) -> None:
        self._folder = folder
        self._defer = defer
        self._unsaved: dict[Path, pa.Table] = {}

    def table(self, identity: object, make: Callable[[], pa.Table]) -> pa.Table:
        """Return the table. If it is missing, one process makes it while any others wait."""
        if (table := self.get(identity)) is not None:
            return table
        if self._defer:
            self.put(identity, make())
        else:
            with locked(self._path(identity).with_suffix(".lock")):
                if self.get(identity) is None:
                    self.put(identity, make())
        return self.get(identity)

    def get(self, identity: object) -> pa.Table | None:
        path = self._path(identity)
        if path in self._unsaved:
            return self._unsaved[path]
        try:
            return pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        except (OSError, pa.ArrowInvalid):  # a damaged file counts as one that was never written
            return None

    def put(self, identity: object, table: pa.Table) -> None:
        self._unsaved[self._path(identity)] = table
        if not self._defer:
            self.flush()

    def flush(self) -> None:
        while self._unsaved:
            path, table = next(iter(self._unsaved.items()))
            with replacing(path) as temporary, pa.ipc.new_file(temporary, table.schema) as file:
                file.write_table(table)
            del self._unsaved[path]

    def _path(self, identity: object) -> Path:
        name = hashlib.sha256(json.dumps([_code(), identity]).encode()).hexdigest()[:32]
        return self._folder / f"{name}.arrow"


def fingerprint(paths: Iterable[Path]) -> list[tuple[str, int, int, int]]:
    """Return a value that changes when one of the files does, without reading them."""
    statuses = ((path, path.stat()) for path in sorted(paths) if path.is_file())
    return [(str(p.absolute()), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for p, s in statuses]


@cache
def _code() -> str:
    """Hash the source into every identity, so that no table outlives the code that made it."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
