"""Prepare to join a cluster, or say within seconds why that cannot work."""

import os
import socket
from pathlib import Path
from urllib.parse import urlsplit

from orchestrator.conventions import RAY_JOB_FOLDER
from orchestrator.credentials import redacted
from orchestrator.engine.ray_private import job_environment
from orchestrator.storage import Location, OnDisk
from workloads.errors import InputError

TOKEN_ADVICE = (
    "set RAY_AUTH_TOKEN to what `ray get-auth-token` prints on the head, "
    "or RAY_AUTH_MODE=disabled if the cluster has none"
)
_CONNECT_SECONDS = 4
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def is_cluster(address: str | None) -> bool:
    return address not in (None, "", "local")


def token_mode() -> dict[str, str]:
    """Turn authentication off if there is no token, or Ray would not try even an open cluster."""
    named = os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH")
    mode = "token" if named or (Path.home() / ".ray/auth_token").exists() else "disabled"
    return {"RAY_AUTH_MODE": os.environ.get("RAY_AUTH_MODE", mode)}


def check_before_planning(address: str | None, workspace: Location) -> None:
    """Refuse a bad address or workspace before starting Ray, which would retry for minutes."""
    require_a_head(address)
    in_job = job_environment() is not None and isinstance(workspace, OnDisk)
    if in_job and RAY_JOB_FOLDER in Path(workspace.address).parts:
        raise InputError(
            "the workspace is in the job's working directory, which Ray deletes; "
            "give --workspace a shared folder's absolute path, or an s3:// address"
        )


def require_a_head(address: str | None) -> None:
    """If the address names a host, refuse it unless a head answers there."""
    if not (address and is_cluster(address)) or address == "auto":
        return
    shown = redacted(address)
    advice = "give --address the head's HOST:6379, or send the sweep with xstance submit"
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if "://" in address or not (host and port) or "@" in address:
        raise InputError(f"{shown} is not the address of a Ray head; {advice}")
    try:
        with socket.create_connection((host, port), _CONNECT_SECONDS) as connection:
            connection.sendall(_HTTP2_PREFACE)
            if connection.recv(4) == b"HTTP":  # a head speaks gRPC
                raise InputError(f"{shown} is a web server, such as Ray's dashboard; {advice}")
    except ConnectionResetError:  # a head that requires TLS resets the connection
        pass
    except OSError as error:
        raise InputError(
            f"cannot reach a Ray head at {shown}: {error.strerror or error}. Check the address, "
            "that the head is running, and that no firewall is between"
        ) from None
