"""Files on a disk or in an S3 bucket, behind one interface.

`location` is the interface, and `disk` and `bucket` implement it. A bucket reaches its server
through `s3`, and takes locks through `lease`.
"""

from pathlib import Path

from orchestrator.credentials import redacted
from orchestrator.storage.disk import OnDisk
from orchestrator.storage.location import BucketError, Location, LockLostError
from workloads.errors import InputError
from workloads.files import is_address

__all__ = ["BucketError", "Location", "LockLostError", "OnDisk", "copy_of", "locate"]


def locate(address: str | Path) -> Location:
    """Return the location of a path or an `s3://` address."""
    text = str(address)
    if is_address(text):
        from orchestrator.storage.bucket import InBucket  # pyarrow is slow to import

        return InBucket.at(text)
    if "://" in text:
        raise InputError(f"{redacted(text)} is neither a path nor an s3:// address")
    return OnDisk(Path(text).expanduser().absolute())


def copy_of(address: str) -> Path:
    """Return a local path for a user's file or folder, fetching it if it is in a bucket."""
    location = locate(address)
    try:
        return location.local_copy()
    except FileNotFoundError:
        raise InputError(f"{location} does not exist") from None
    except OSError as error:
        raise InputError(f"{location} cannot be read: {error.strerror}") from None
