"""What every command shares: consoles, JSON output, exit statuses and download progress bars."""

import json
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

import typer
from rich.console import Console

from orchestrator.conventions import BAD_INPUT, FAILED
from orchestrator.storage import BucketError, copy_of
from workloads.errors import InputError, StorageError

if TYPE_CHECKING:
    from workloads.cache import Cache
    from workloads.datasets.download import Observer
    from workloads.datasets.store import DataStore

_WIDTH_IN_A_PIPE = 160
_json_output: ContextVar[TextIO | None] = ContextVar("json_output", default=None)


@cache
def stdout() -> Console:
    return _console(sys.stdout)


@cache
def stderr() -> Console:
    """Duplicate standard error, so that it reaches the user while Ray's output goes to a log."""
    return _console(os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding))


def _console(file: TextIO) -> Console:
    """Return a console that prints text as it is, without reading markup or wrapping paths."""
    if hasattr(file, "reconfigure"):
        file.reconfigure(errors="replace")
    width: int | None = _WIDTH_IN_A_PIPE
    if file.isatty():
        width = os.get_terminal_size(file.fileno()).columns or None
    return Console(
        file=file, width=width, markup=False, emoji=False, highlight=False, soft_wrap=True
    )


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False), file=_json_output.get())


@contextmanager
def _only_json() -> Iterator[None]:
    """Send whatever else is printed, as by a plug-in, to standard error."""
    stdout()  # so that the console keeps the real stream
    token = _json_output.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _json_output.reset(token)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        stderr().print(f"Warning: {warning}", style="yellow")


def fail(message: str, status: int = FAILED) -> NoReturn:
    stderr().print(f"Error: {message}", style="red")
    raise typer.Exit(status) from None


def exit_codes(command: Callable[..., None]) -> Callable[..., None]:
    """Exit with 2 and one message on bad input, and with 128 + the signal when interrupted."""

    @wraps(command)
    def wrapped(**arguments: Any) -> None:
        received: list[int] = []

        def interrupt(number: int, _frame: FrameType | None) -> None:
            received.append(number)
            raise KeyboardInterrupt  # the one exception that Ray's blocking calls let through

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, interrupt)
        try:
            with _only_json() if arguments.get("as_json") else nullcontext():
                command(**arguments)
        except BaseException as error:
            if received:  # a library may have wrapped the interrupt in an error of its own
                raise typer.Exit(128 + received[0]) from None
            if isinstance(error, InputError):
                fail(str(error), BAD_INPUT)
            if isinstance(error, StorageError | BucketError):
                advice = "Mend that, and the same command goes on from where it was last saved."
                fail(f"{error.args[-1]}. {advice}")
            raise

    return wrapped


@contextmanager
def data_store(
    data_dir: Path, *, download: bool = True, cache: "Cache | None" = None
) -> Iterator["DataStore"]:
    """Yield a data store whose downloads show progress bars."""
    from workloads.datasets.store import DataStore

    with _download_bars() as observer:
        root = data_dir.expanduser()
        yield DataStore(root, download=download, observer=observer, cache=cache, copy_of=copy_of)


@contextmanager
def _download_bars() -> Iterator["Observer"]:
    from rich.progress import BarColumn, DownloadColumn, Progress, TaskID, TimeRemainingColumn

    columns = ("{task.description}", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    bars = Progress(*columns, console=stderr(), redirect_stdout=False, redirect_stderr=False)
    tasks: dict[str, TaskID] = {}

    def observe(name: str, done: int, total: int | None) -> None:
        if name not in tasks:
            bars.start()
            tasks[name] = bars.add_task(name)
        bars.update(tasks[name], completed=done, total=total)

    try:
        yield observe
    finally:
        if tasks:
            bars.stop()
