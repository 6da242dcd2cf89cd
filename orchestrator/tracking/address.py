"""Check a tracking URI before any work. No message quotes it, since it may hold a password."""

import os
import re
from importlib.metadata import entry_points
from urllib.parse import urlsplit

from orchestrator.credentials import has_credentials
from workloads.errors import InputError

FOLDER_VARIABLE = "XSTANCE_DATABRICKS_FOLDER"

_WHAT = "the tracking URI (--tracking-uri, or MLFLOW_TRACKING_URI)"
_SCHEME = re.compile(r"([a-z][a-z0-9.-]*)(\+\w+)?:")
_DATABASES = ("postgresql", "mysql", "mssql")
_FORMS = (
    "it should look like https://HOST, postgresql://USER:PASSWORD@HOST/DATABASE, sqlite:///FILE "
    "or databricks. Leave it out for the workspace's own database"
)


def check_tracking_uri(uri: str | None) -> None:
    if not uri:
        return
    scheme = found[1] if (found := _SCHEME.match(uri)) else None
    if _is_databricks(uri):
        if not os.environ.get(FOLDER_VARIABLE, "").startswith("/"):
            raise InputError(
                "Databricks keeps each experiment in a folder, which decides who may read it. Set "
                f"{FOLDER_VARIABLE} to one that exists, such as /Users/YOUR-LOGIN or /Shared"
            )
    elif scheme in ("http", "https", *_DATABASES):
        check_host(uri)
    elif scheme == "sqlite":
        if not re.match(r"[^:]+:///.", uri):
            raise InputError(f"{_WHAT} names no SQLite file; {_FORMS}")
    elif scheme == "file" or not (re.search("[:@]", uri) or has_credentials(uri)):
        if os.environ.get("MLFLOW_ALLOW_FILE_STORE", "").lower() not in ("true", "1"):
            raise InputError(
                f"{_WHAT} names a folder, and MLflow refuses to keep runs in one unless "
                f"MLFLOW_ALLOW_FILE_STORE=true is set. Otherwise {_FORMS}"
            )
    elif scheme not in entry_points(group="mlflow.tracking_store").names:
        raise InputError(f"{_WHAT} is not of a kind that MLflow knows; {_FORMS}")


def check_host(uri: str) -> None:
    """Refuse an address in which a library would take part of the password for the host."""
    scheme, separator, rest = uri.partition("://")
    if not separator or ":" in scheme:
        raise InputError(f"{_WHAT} lacks the :// after its scheme; {_FORMS}")
    is_a_server = scheme in ("http", "https")
    # A database's password ends at the first @, and a server's at the last before the path.
    place = rest if is_a_server else re.sub(r"^[^:/]*(:[^@]*)?@", "", rest)
    try:
        parts = urlsplit(f"//{place}")
        _ = parts.port  # which raises unless it is a number
        if is_a_server:
            readable = bool(parts.hostname) and "@" not in place.removeprefix(parts.netloc)
        else:  # its driver may take the host from elsewhere
            readable = "@" not in parts.netloc + parts.path
    except ValueError:
        readable = False
    if not readable:
        raise InputError(
            f"{_WHAT} has no readable HOST or HOST:PORT. A password is followed by @, and any @, "
            "/, ? or # within it is written as %40, %2F, %3F or %23"
        )


def experiment_name(uri: str, sweep: str) -> str:
    """Name a sweep's experiment. Databricks takes only absolute paths as names."""
    return f"{os.environ[FOLDER_VARIABLE].rstrip('/')}/{sweep}" if _is_databricks(uri) else sweep


def _is_databricks(uri: str) -> bool:
    return uri == "databricks" or uri.startswith("databricks://")
