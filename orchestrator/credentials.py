"""Keep passwords and keys out of what is printed, logged or sent."""

import os
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

NO_METADATA_SERVICE = {"AWS_EC2_METADATA_DISABLED": "true"}
"""Without this default, AWS's libraries ask a cloud's metadata address for missing keys."""

_BEFORE_THE_HOST = re.compile(
    r"(?<=://)[^\s/?#]*:\S*@|(?<=://)[^\s/?#]+@"
    r"|(?<![^\s/:@'\"(=])[^\s/:@'\"(=]+:[^\s/]\S*@"  # the scheme may be mistyped or missing
)
_IN_THE_QUERY = re.compile(r"([?&;][\w-]*(?:pass|pwd|secret|token|key)[\w-]*=)([^\s&]+)", re.I)
_VARIABLES = (
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "DATABRICKS_CLIENT_SECRET",
    "DATABRICKS_TOKEN",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
    "PGPASSWORD",
    "RAY_AUTH_TOKEN",
)
_SHORTEST = 6  # masking shorter secrets would hide ordinary words


def has_credentials(address: str) -> bool:
    address = re.sub(r"\s", "_", address)  # a space in a password would end the patterns' match
    return bool(_BEFORE_THE_HOST.search(address) or _IN_THE_QUERY.search(address))


def redacted(text: str, tracking_uri: str | None = None) -> str:
    """Mask the credentials of any address in the text, and those that this process was given."""
    secrets = {os.environ.get(name, "") for name in _VARIABLES}
    secrets.update(_secrets_in(tracking_uri or os.environ.get("MLFLOW_TRACKING_URI", "")))
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "***")
    return _IN_THE_QUERY.sub(r"\1***", _BEFORE_THE_HOST.sub("***@", text))


def _secrets_in(address: str) -> Iterator[str]:
    """Yield the address's secrets in each URL encoding, since libraries print them alone too."""
    secrets = [found[2] for found in _IN_THE_QUERY.finditer(address)]
    if has_credentials(address):
        login = address.partition("://")[2].rpartition("@")[0]
        secrets += [login, login.partition(":")[2]]
    for secret in secrets:
        yield from (secret, unquote(secret), quote(unquote(secret), safe=""))
