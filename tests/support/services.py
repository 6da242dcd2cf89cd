"""Real servers for the tests: SeaweedFS as S3, PostgreSQL, and the team's MLflow on both."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from glob import glob
from pathlib import Path

import psutil

from tests.support.commands import free_port

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
BUCKET = "lab"


def program(name):
    folders = [str(ROOT / ".services/bin"), *glob("/usr/lib/postgresql/*/bin"), os.environ["PATH"]]  # noqa: PTH207
    found = shutil.which(name, path=os.pathsep.join(folders))
    assert found, f"{name} is not installed: see `services` in the Makefile"
    return found


def wait_for(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.3)
    return result


def listens(host, port):
    with socket.socket() as probe:
        probe.settimeout(2)
        return probe.connect_ex((host, port)) == 0


@contextmanager
def running(command, log, variables=None, **options):
    """Yield a running process, and kill it and all its children afterwards."""
    with log.open("ab") as output:
        process = psutil.Popen(
            list(map(str, command)),
            env=os.environ | (variables or {}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            **{"cwd": log.parent} | options,
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


@contextmanager
def s3_server(folder, host="127.0.0.1"):
    """Start SeaweedFS with one bucket. Yield the variables that reach it, and its process."""
    import boto3

    kinds = ("master", "volume", "filer", "s3")
    ports = {f"{kind}.port{suffix}": free_port() for kind in kinds for suffix in ("", ".grpc")}
    variables = {
        "AWS_ENDPOINT_URL": f"http://{host}:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
    }
    command = [program("weed"), "server", "-s3", f"-dir={folder}", f"-ip={host}"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-volume.minFreeSpace=100MiB"]
    command += ["-volume.max=100", "-master.volumeSizeLimitMB=256"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with running(command, folder / "s3.log", variables) as process:
        wait_for(lambda: listens(host, ports["s3.port"]), "SeaweedFS")
        endpoint, key, secret = variables.values()
        client = boto3.Session(key, secret, region_name="us-east-1").client(
            "s3", endpoint_url=endpoint
        )
        client.create_bucket(Bucket=BUCKET)
        client.put_object(Bucket=BUCKET, Key="ready", Body=b"yes")
        yield variables, process


@contextmanager
def postgres():
    """Start PostgreSQL, which refuses to run as root, and yield libpq's variables for it."""
    owner = {"user": "nobody"} if os.geteuid() == 0 else {}
    host, port, password = "127.0.0.1", free_port(), secrets.token_hex(16)
    variables = {"PGHOST": host, "PGPORT": str(port), "PGUSER": "mlflow", "PGPASSWORD": password}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "password").write_text(password)
        if owner:
            shutil.chown(folder, "nobody")
        options = ["--username=mlflow", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        command = [program("initdb"), "--encoding=UTF8", "--locale=C", *options, "data"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True, **owner)
        server = [program("postgres"), "-D", "data", "-h", host, "-p", port, "-k", "", "-F"]
        with running(server, folder / "postgres.log", **owner):

            def created():
                command = [program("createdb"), "mlflow"]
                return not subprocess.run(command, env=variables, capture_output=True).returncode

            wait_for(created, "PostgreSQL")
            yield variables


@contextmanager
def team_mlflow(folder, stores, host="127.0.0.1"):
    """Start the server by the script that its image runs. Yield its administrator's variables."""
    import requests

    port, password = free_port(), secrets.token_hex(16)
    settings = {
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "TMPDIR": str(folder),
        "MLFLOW_HOST": host,
        "MLFLOW_PORT": str(port),
        "MLFLOW_WORKERS": "1",
        "MLFLOW_AUTH_ADMIN_PASSWORD": password,
        "MLFLOW_FLASK_SERVER_SECRET_KEY": secrets.token_hex(16),
    }
    log, uri = folder / "mlflow-server.log", f"http://{host}:{port}"
    with running([ROOT / "mlflow/serve.sh"], log, stores | settings) as process:

        def answers():
            assert process.poll() is None, log.read_text()
            return listens(host, port) and requests.get(f"{uri}/health", timeout=120).ok

        wait_for(answers, "MLflow's server")
        yield {
            "MLFLOW_TRACKING_URI": uri,
            "MLFLOW_TRACKING_USERNAME": "admin",
            "MLFLOW_TRACKING_PASSWORD": password,
        }


def everything_stored(workspace, database=None):
    """Return every file of a workspace and every row of a database, to search for secrets."""
    contents = [(workspace / name).read_bytes() for name in workspace.files()]
    if database:
        contents.append(subprocess.check_output([program("pg_dump"), "mlflow"], env=database))
    return b"\n".join(contents)
