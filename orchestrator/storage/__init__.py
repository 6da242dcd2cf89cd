"""Files on a disk or in an S3 bucket, behind one interface."""

from pathlib import Path

from orchestrator.credentials import redacted
from orchestrator.storage.disk import OnDisk
from orchestrator.storage.location import BucketError, Location, LockLostError
from workloads.errors import InputError
from workloads.files import is_address

__all__ = ["BucketError", "Location", "LockLostError", "OnDisk", "copy_of", "locate"]


def locate(address: str | Path) -> Location:
    """A path, or an `s3://` address."""
    text = str(address)
    if is_address(text):
        from orchestrator.storage.bucket import InBucket  # pyarrow is slow to import

        return InBucket.at(text)
    if "://" in text:
        raise InputError(f"{redacted(text)} is neither a path nor an s3:// address")
    return OnDisk(Path(text).expanduser().absolute())


def copy_of(address: str) -> Path:
    """A user's file or folder, on this machine."""
    location = locate(address)
    try:
        return location.local_copy()
    except FileNotFoundError:
        raise InputError(f"{location} does not exist") from None
    except OSError as error:
        raise InputError(f"{location} cannot be read: {error.strerror}") from None
