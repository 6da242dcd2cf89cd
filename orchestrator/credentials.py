"""Keeping passwords and keys out of what is printed, logged or sent."""

import os
import re

NO_METADATA_SERVICE = {"AWS_EC2_METADATA_DISABLED": "true"}
"""A default: without keys, AWS's libraries would ask a cloud's metadata address for some."""

_BEFORE_THE_HOST = re.compile(r"(?<=://)[^\s/?#]*:\S*@|(?<=://)[^\s/?#]+@")
_IN_THE_QUERY = re.compile(r"([?&][\w-]*(?:password|secret|token|key)[\w-]*=)[^\s&]+", re.I)
_VARIABLES = (
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
    "RAY_AUTH_TOKEN",
)
_SHORTEST = 6  # shorter ones would blot out ordinary words


def has_credentials(address: str) -> bool:
    return bool(_BEFORE_THE_HOST.search(address) or _IN_THE_QUERY.search(address))


def redacted(text: str) -> str:
    """Without the credentials of any address in it, or those that this process was given."""
    for secret in (os.environ.get(name, "") for name in _VARIABLES):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "***")
    return _IN_THE_QUERY.sub(r"\1***", _BEFORE_THE_HOST.sub("***@", text))
