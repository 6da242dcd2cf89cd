"""Settings that name files."""

from pathlib import Path

from workloads.errors import InputError, brief
from workloads.files import is_address


def absolute(key: str, value: str, folder: Path) -> str:
    """The value of a setting that is a path relative to `folder`, or an address."""
    try:
        return value if is_address(value) else str((folder / Path(value).expanduser()).resolve())
    except (OSError, RuntimeError, ValueError):
        raise InputError(f"{key}: {brief(value)} is not a usable path") from None
