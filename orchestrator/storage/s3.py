"""Connect to an S3 server by AWS's own variables, and explain its errors."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, urlencode

from pyarrow import fs

from orchestrator.credentials import NO_METADATA_SERVICE, redacted
from orchestrator.storage.location import BucketError
from workloads.errors import InputError, unknown

_CONNECT_SECONDS = 2
_SILENT_SECONDS = 10
_TRIES = 2  # longer outages are waited out by the work itself

_CREDENTIALS = (
    "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to keys that may use the bucket "
    "(for an EC2 instance's role, set AWS_EC2_METADATA_DISABLED=false)"
)
_REFUSALS = ("ACCESS_DENIED", "INVALID_ACCESS_KEY", "SIGNATURE_DOES_NOT_MATCH", "ExpiredToken")


class Entry(NamedTuple):
    size: int
    modified: float  # by the server's clock


class Server(NamedTuple):
    """The options in an address's query, under pyarrow's names. The environment has the rest."""

    endpoint_override: str = ""
    scheme: str = ""
    region: str = ""

    @classmethod
    def of(cls, query: str) -> Self:
        options = dict(parse_qsl(query))
        for name in options:
            if name not in cls._fields:
                raise InputError(f"in an s3:// address: {unknown('option', name, cls._fields)}")
        if options.get("scheme", "https") not in ("http", "https"):
            raise InputError("in an s3:// address, scheme should be http or https")
        return cls(**options)

    @property
    def query(self) -> str:
        return urlencode({name: v for name, v in self._asdict().items() if v}, safe=":/")

    @property
    def endpoint(self) -> str | None:
        """The server's URL, or None for Amazon's own."""
        given = self.endpoint_override or _variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
        return f"{self.scheme or 'https'}://{given}" if given and "://" not in given else given

    @contextmanager
    def file_system(self, bucket: str) -> Iterator[fs.FileSystem]:
        """Yield the file system, and add an errno and advice to pyarrow's errors."""
        try:
            yield _file_system(self, bucket)
        except OSError as error:
            if error.errno or isinstance(error, FileNotFoundError):
                raise
            raise self._explained(redacted(str(error)), bucket) from None

    def _explained(self, error: str, bucket: str) -> BucketError:
        server = redacted(self.endpoint or "Amazon S3")
        if any(refusal in error for refusal in _REFUSALS):
            return BucketError(errno.EACCES, f"{server} refuses access; {_CREDENTIALS}")
        if "NO_SUCH_BUCKET" in error or "does not exist" in error:
            return BucketError(errno.ENXIO, f"{server} has no bucket '{bucket}'; create it first")
        if "NETWORK_CONNECTION" in error:
            return BucketError(errno.EIO, f"{server} does not answer; check AWS_ENDPOINT_URL")
        return BucketError(errno.EIO, f"{server} answered: {error}")


@cache
def _file_system(server: Server, bucket: str) -> fs.FileSystem:
    os.environ.update(NO_METADATA_SERVICE | os.environ)
    region = server.region or _variable("AWS_REGION", "AWS_DEFAULT_REGION")
    scheme, _, host = (server.endpoint or "https://").rstrip("/").partition("://")
    return fs.S3FileSystem(
        region=region or ("us-east-1" if host else fs.resolve_s3_region(bucket)),
        scheme=scheme,
        endpoint_override=host or None,
        connect_timeout=_CONNECT_SECONDS,
        request_timeout=_SILENT_SECONDS,
        retry_strategy=fs.AwsStandardS3RetryStrategy(_TRIES),
        allow_delayed_open=True,  # a small file is then one request, not three
    )


def _variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)
