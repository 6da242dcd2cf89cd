"""Errors that the user can fix, and helpers for wording their messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Bad input. The message names the file, row or key, and is shown without a traceback."""


class NotDownloadedError(InputError):
    """A file is needed that has not been downloaded."""


class GpuError(InputError):
    """A process was given a GPU that torch cannot use."""


class StorageError(Exception):
    """Storage stayed full or unreachable for longer than the configured wait."""


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is unknown, with the likeliest correction or else every choice."""
    choices = sorted(known)
    text = str(name)
    same_ending = sorted((choice for choice in choices if choice.endswith(f".{text}")), key=len)
    typos, similar = (get_close_matches(text, choices, 1, cutoff) for cutoff in (0.85, 0.6))
    section = [choice for choice in choices if choice in (f"{text}.name", f"{text}.kind")]
    if close := section or typos or same_ending or similar:
        return f"unknown {kind} {brief(name)}; did you mean '{close[0]}'?"
    return f"unknown {kind} {brief(name)}; choose from: {', '.join(choices) or '(none)'}"


def of_a_later_release(what: object, sign: str) -> str:
    """Say that `what` is too new to read. `sign` is the evidence, such as its format's number."""
    return f"{what} was written by a later release ({sign}); upgrade xstance"


def headline(error: BaseException) -> str:
    """Summarise an error in one line, as a failed task records it."""
    return f"{type(error).__name__}: {error}".strip().partition("\n")[0]


def brief(value: object, limit: int = 80) -> str:
    """Quote a value for a message, truncated to `limit` characters."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
