"""What every command shares at the terminal: consoles, JSON output and exit statuses."""

import json
import os
import signal
import sys
from collections.abc import Callable, Iterable
from functools import cache, wraps
from pathlib import Path
from types import FrameType
from typing import Any, TextIO

import typer
from rich.console import Console

from orchestrator.conventions import BAD_INPUT, FAILED
from orchestrator.storage import BucketError
from workloads.errors import InputError, StorageError

_WIDTH_IN_A_PIPE = 160


@cache
def stdout() -> Console:
    return _console(sys.stdout)


@cache
def stderr() -> Console:
    """On a descriptor of its own, so it still reaches the user while Ray's output goes to a log."""
    return _console(os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding))


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        stderr().print(f"Warning: {warning}", style="yellow")


def check_page_path(option: str, path: Path) -> None:
    if path.is_dir() or not path.parent.is_dir() or path.suffix not in (".html", ".htm"):
        raise InputError(f"{option} {path} should name an .html file in a folder that exists")


def refuse_to_overwrite(paths: Iterable[Path], option: str = "--out") -> None:
    if taken := next(filter(os.path.exists, paths), None):
        raise InputError(f"{taken} exists already; name another with {option}, or add --overwrite")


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
            command(**arguments)
        except BaseException as error:
            if received:  # a library may have wrapped the interrupt in an error of its own
                raise typer.Exit(128 + received[0]) from None
            if isinstance(error, InputError):
                stderr().print(f"Error: {error}", style="red")
                raise typer.Exit(BAD_INPUT) from None
            if isinstance(error, StorageError | BucketError):
                advice = "Mend that, and the same command goes on from where it was last saved."
                stderr().print(f"Error: {error.args[-1]}. {advice}", style="red")
                raise typer.Exit(FAILED) from None
            raise

    return wrapped


def _console(file: TextIO) -> Console:
    """Text is printed as it is: never read as markup, and never broken inside a path."""
    if hasattr(file, "reconfigure"):
        file.reconfigure(errors="replace")
    width = (
        (os.get_terminal_size(file.fileno()).columns or None) if file.isatty() else _WIDTH_IN_A_PIPE
    )
    return Console(
        file=file, width=width, markup=False, emoji=False, highlight=False, soft_wrap=True
    )
