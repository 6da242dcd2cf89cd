"""Serve MLflow's UI for a workspace, to this machine only."""

import json
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import psutil

from orchestrator.conventions import UI_HOST
from orchestrator.credentials import redacted
from orchestrator.tracking import environment, local_artifacts, local_uri, mlflow_private
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun
from workloads.errors import InputError


class ServerError(Exception):
    pass


@contextmanager
def serving(workspace: Workspace, uri: str, port: int) -> Iterator[Callable[[], None]]:
    """Run the server for the block. Once it answers, yield a function that waits while it runs."""
    try:
        socket.create_server((UI_HOST, port)).close()
    except OSError:
        raise InputError(f"port {port} is not free; choose another with --port") from None
    log = workspace.local_folder / "logs" / "ui.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    settings = {
        "MLFLOW_BACKEND_STORE_URI": uri,
        "MLFLOW_ARTIFACTS_DESTINATION": local_artifacts(workspace),
        # With these two, the server starts in a third of the time and a sixth of the memory.
        "MLFLOW_WORKERS": "1",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "mlflow", "server", "--host", UI_HOST, "--port", str(port)],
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
    """Return the address of a sweep's comparison, or of the list of experiments."""
    query = urlencode({"experiment_name": sweep.name if sweep else ""})
    answer = _get(port, f"/api/2.0/mlflow/experiments/get-by-name?{query}")
    page = mlflow_private.experiments_page()
    if sweep and answer:
        experiment = json.loads(answer)["experiment"]["experiment_id"]
        page = mlflow_private.saved_view_page(experiment, sweep)
    return f"http://{UI_HOST}:{port}/{page}"


def _copy_output(process: subprocess.Popen[bytes], log: Path, uri: str) -> None:
    """Log the server's output with passwords hidden: its errors quote the database's address."""
    assert process.stdout
    with process.stdout, suppress(OSError), log.open("w", encoding="utf-8", buffering=1) as file:
        for line in process.stdout:
            file.write(redacted(line.decode(errors="replace"), uri))


def _get(port: int, path: str) -> bytes | None:
    with suppress(OSError), closing(HTTPConnection(UI_HOST, port, timeout=30)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.read() if response.status == HTTPStatus.OK else None
    return None


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Stop `mlflow server` and its children, since the real server would outlive its launcher."""
    if process.poll() is not None:
        return
    launcher = psutil.Process(process.pid)
    family = [*launcher.children(recursive=True), launcher]
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for member in family:
            with suppress(psutil.NoSuchProcess):
                stop(member)
        _, family = psutil.wait_procs(family, timeout=5)
