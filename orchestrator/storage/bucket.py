"""Files in an S3 bucket, which has no rename, lock or real folders, and answers slowly."""

import errno
import hashlib
import io
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, Self
from urllib.parse import unquote
from uuid import uuid4

from platformdirs import user_cache_path
from pyarrow import fs

from orchestrator.storage import lease
from orchestrator.storage.location import ATTEMPT_PREFIX, Item, Location, Result
from orchestrator.storage.s3 import Entry, Server
from workloads.errors import InputError
from workloads.files import locked

_REQUESTS_AT_ONCE = 16
_CHUNK_BYTES = 2**23
_SECONDS_BETWEEN_SAVES = 15


@dataclass(frozen=True)
class InBucket(Location):
    key: str  # the bucket's name comes first
    server: Server
    listing: dict[str, Entry] | None = field(default=None, compare=False)  # by key

    poll_seconds = 4.0
    lapse_seconds = lease.LAPSE_SECONDS

    @classmethod
    def at(cls, address: str) -> Self:
        key, _, query = address.removeprefix("s3://").partition("?")
        parts = [part for part in key.split("/") if part]
        if not parts or {".", ".."} & set(parts):
            raise InputError("an s3:// address should look like s3://BUCKET/FOLDER")
        if {":", "@"} & set(parts[0]) or "@" in unquote(query):
            raise InputError(
                "an s3:// address starts with its bucket, and holds no credentials, which would be "
                "logged: set AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead"
            )
        return cls("/".join(parts), Server.of(query))

    def __str__(self) -> str:
        return self.address

    @property
    def address(self) -> str:
        return f"s3://{self.key}?{self.server.query}".rstrip("?")

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    def __truediv__(self, relative: str) -> Self:
        return replace(self, key=f"{self.key}/{relative}".rstrip("/"))

    def variables(self) -> dict[str, str]:
        server = {
            "AWS_ENDPOINT_URL_S3": self.server.endpoint,
            "AWS_DEFAULT_REGION": self.server.region,
        }
        return {name: value for name, value in server.items() if value}

    def exists(self) -> bool:
        return bool(self.entries()) or self.size() is not None

    def size(self) -> int | None:
        entry = self.entry()
        return entry.size if entry else None

    def entry(self) -> Entry | None:
        if self.listing is not None:
            return self.listing.get(self.key)
        with self._store() as store:
            found = store.get_file_info(self.key)
        return _entry(found) if found.is_file else None

    def names(self) -> list[str]:
        if self.listing is not None:
            return sorted({name.partition("/")[0] for name in self.entries()})
        return sorted(each.base_name for each in self._list(recursive=False))

    def files(self) -> dict[str, int]:
        return {name: entry.size for name, entry in self.entries().items()}

    def entries(self) -> dict[str, Entry]:
        prefix, listing = f"{self.key}/", self.listed().listing or {}
        return {k[len(prefix) :]: v for k, v in sorted(listing.items()) if k.startswith(prefix)}

    def listed(self) -> Self:
        if self.listing is not None:
            return self
        found = self._list(recursive=True)
        return replace(self, listing={each.path: _entry(each) for each in found if each.is_file})

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(function, items))

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        if self.listing is not None and self.key not in self.listing:
            raise FileNotFoundError(errno.ENOENT, "No such file", self.address)
        with self._store() as store, store.open_input_file(self.key) as file:
            yield file

    def copy_to(self, target: Path) -> None:
        """Download the file, or all of the folder's files."""
        for name in self.files() or [""]:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            with (self / name).open() as file, (target / name).open("wb") as copy:
                shutil.copyfileobj(file, copy, _CHUNK_BYTES)

    @contextmanager
    def reading(self) -> Iterator[Path]:
        with self._scratch() as path:
            self.copy_to(path)
            yield path

    def local_copy(self) -> Path:
        # The copy is named after the files' sizes and times, so a changed file is fetched again.
        state = repr([self.server.endpoint, self.key, self.entries() or self.entry()])
        copies = user_cache_path("xstance") / "copies"
        folder = copies / hashlib.sha256(state.encode()).hexdigest()[:24]
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder / ".lock"):
            if not (folder / self.name).exists():
                self.copy_to(folder / ".partial")
                (folder / ".partial").rename(folder / self.name)
        return folder / self.name

    def make_folder(self) -> None:
        pass

    def write_bytes(self, content: bytes, *, durable: bool = True) -> None:
        self._upload(io.BytesIO(content))

    @contextmanager
    def writing(self) -> Iterator[Path]:
        with self._scratch() as path:
            yield path
            self.copy_from(path)

    def copy_from(self, file: Path) -> None:
        with file.open("rb") as content:
            self._upload(content)

    @contextmanager
    def editing(self) -> Iterator[Path]:
        with self._mirror() as (path, save):
            yield path
            save()

    @contextmanager
    def logging(self) -> Iterator[Path]:
        with self._mirror() as (path, save):
            try:
                with lease.repeating(save, _SECONDS_BETWEEN_SAVES):
                    yield path
            finally:
                with suppress(OSError):
                    save()

    def remove_file(self) -> None:
        with suppress(FileNotFoundError), self._store() as store:
            store.delete_file(self.key)

    def remove_folder(self) -> None:
        if self.names():
            with self._store() as store:
                store.delete_dir(self.key)

    def move_folder(self, target: Self) -> None:
        for name in self.files():
            with self._store() as store:
                store.copy_file((self / name).key, (target / name).key)
        self.remove_folder()

    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        return lease.held(replace(self, listing=None))

    def is_locked(self) -> bool:
        return lease.is_held(self)

    def new_attempt(self) -> str:
        return f"{ATTEMPT_PREFIX}{uuid4().hex[:8]}/"

    def _store(self) -> AbstractContextManager[fs.FileSystem]:
        return self.server.file_system(self.key.partition("/")[0])

    def _list(self, *, recursive: bool) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self.key, allow_not_found=True, recursive=recursive)
        with self._store() as store:
            return store.get_file_info(selector)

    def _upload(self, content: BinaryIO) -> None:
        with self._store() as store, store.open_output_stream(self.key, compression=None) as file:
            shutil.copyfileobj(content, file, _CHUNK_BYTES)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        with TemporaryDirectory(prefix="xstance-") as folder:
            yield Path(folder, self.name)

    @contextmanager
    def _mirror(self) -> Iterator[tuple[Path, Callable[[], None]]]:
        """Yield a copy on disk of the file or folder, and a function that uploads its changes."""

        def save() -> None:
            for path, stamp in _stamps(copy).items():
                if saved.get(path) != stamp:
                    (self / "/".join(path.relative_to(copy).parts)).copy_from(path)
                    saved[path] = stamp

        with self._scratch() as copy:
            with suppress(FileNotFoundError):
                self.copy_to(copy)
            saved = _stamps(copy)
            yield copy, save


def _stamps(copy: Path) -> dict[Path, tuple[int, int]]:
    """Return each file's size and time. Skip hidden ones: they are locks, or half written."""
    paths = (path for path in (copy, *copy.rglob("[!.]*")) if path.is_file())
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in paths}


def _entry(found: fs.FileInfo) -> Entry:
    return Entry(found.size, found.mtime_ns / 1e9)
