"""MLflow's own UI on a workspace, for this machine only."""

import json
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import psutil

from orchestrator.conventions import UI_HOST
from orchestrator.credentials import redacted
from orchestrator.tracking import environment, links, local_artifacts, local_uri
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun
from workloads.errors import InputError


class ServerError(Exception):
    pass


@contextmanager
def serving(workspace: Workspace, uri: str, port: int) -> Iterator[Callable[[], None]]:
    """Once the server answers, yields a function that waits on it. Stops it afterwards."""
    _require_free(port)
    log = workspace.local_folder / "logs" / "ui.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    command = [
        sys.executable,
        "-P",
        "-m",
        "mlflow",
        "server",
        "--host",
        UI_HOST,
        "--port",
        str(port),
    ]
    settings = {
        "MLFLOW_BACKEND_STORE_URI": uri,
        "MLFLOW_ARTIFACTS_DESTINATION": local_artifacts(workspace),
        # With these two, the server starts in a third of the time and a sixth of the memory.
        "MLFLOW_WORKERS": "1",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    process = subprocess.Popen(
        command,
        env=environment(uri) | settings,
        cwd=log.parent if uri == local_uri(workspace) else None,  # another may be a relative path
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    logger = threading.Thread(target=_copy_output, args=(process, log, uri), daemon=True)
    logger.start()

    def wait(until: Callable[[], bool] = lambda: False) -> None:
        while not until():
            if process.poll() is not None:
                raise ServerError(f"MLflow's server stopped; see {log}")
            time.sleep(0.25)

    try:
        wait(until=lambda: _get(port, "/health") is not None)
        yield wait
    finally:
        _stop(process)
        logger.join(timeout=5)


def runs_page(port: int, sweep: SweepRun | None) -> str:
    """The address of a sweep's comparison, or of the list of experiments."""
    query = urlencode({"experiment_name": sweep.name if sweep else ""})
    answer = _get(port, f"/api/2.0/mlflow/experiments/get-by-name?{query}")
    server = f"http://{UI_HOST}:{port}"
    if not (sweep and answer):
        return f"{server}/#/experiments?{urlencode(links.FOR_TRAINING)}"
    return links.comparison(server, json.loads(answer)["experiment"]["experiment_id"], sweep)


def _copy_output(process: subprocess.Popen[bytes], log: Path, uri: str) -> None:
    """The server's errors quote the database's address, password and all."""
    assert process.stdout
    with process.stdout, suppress(OSError), log.open("w", encoding="utf-8", buffering=1) as file:
        for line in process.stdout:
            file.write(redacted(line.decode(errors="replace"), uri))


def _require_free(port: int) -> None:
    try:
        socket.create_server((UI_HOST, port)).close()
    except OSError:
        raise InputError(f"port {port} is not free; choose another with --port") from None


def _get(port: int, path: str) -> bytes | None:
    connection = HTTPConnection(UI_HOST, port, timeout=30)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.read() if response.status == HTTPStatus.OK else None
    except OSError:
        return None
    finally:
        connection.close()


def _stop(process: subprocess.Popen[bytes]) -> None:
    """`mlflow server` only launches the real server, which would outlive it."""
    if process.poll() is not None:
        return
    launcher = psutil.Process(process.pid)
    family = [*launcher.children(recursive=True), launcher]
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for member in family:
            with suppress(psutil.NoSuchProcess):
                stop(member)
        _, family = psutil.wait_procs(family, timeout=5)
