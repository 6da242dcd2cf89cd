"""Running the installed command as a user would, with an eye on its processes and sockets."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile

import psutil
import yaml

XSTANCE = str(Path(sys.executable).with_name("xstance"))
PATIENCE_SECONDS = 600


def write_sweep(path, encoder, **sections):
    defaults = {
        "data": {"name": "sample"},
        "model": {"encoder": str(encoder)},
        "train": {"epochs": 2, "learning_rate": 3e-3},
    }
    path.write_text(yaml.safe_dump({"defaults": defaults, **sections}, sort_keys=False))
    return path


def modification_times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def environment(folder):
    ours = ("XSTANCE_", "MLFLOW_", "RAY_", "HF_HUB_DISABLE_TELEMETRY", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | {
        "PYTHONPATH": str(Path(__file__).with_name("guard")),
        "NETWORK_GUARD_LOG": str(folder / "refused.log"),
        "HF_HUB_OFFLINE": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "XSTANCE_DATA": str(folder / "data"),
    }


@dataclass
class Command:
    """Starts at once. `finish` waits for it."""

    folder: Path
    arguments: list
    variables: dict = field(default_factory=dict)
    wrapper: tuple = ()
    program: str | Path = XSTANCE

    def __post_init__(self):
        self._files = TemporaryFile("a+"), TemporaryFile("a+")  # noqa: SIM115
        self.process = psutil.Popen(
            [*self.wrapper, self.program, *map(str, self.arguments)],
            cwd=self.folder,
            env=environment(self.folder) | self.variables,
            stdin=subprocess.DEVNULL,
            stdout=self._files[0],
            stderr=self._files[1],
            process_group=0,  # as a shell starts it, so that a test can press Ctrl-C
        )
        self.family, self.titles, self.addresses = set(), set(), set()
        self._looked = 0

    def watch_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if self.process.poll() is not None and not condition():
                raise AssertionError(f"the command ended too soon:\n{self.stderr}")
            if time.monotonic() > deadline:
                self.process.kill()
                raise AssertionError(f"the command hung:\n{self.stderr}")
            self.look()
            time.sleep(0.1)

    def finish(self, expected=0):
        self.watch_until(lambda: self.process.poll() is not None)
        assert self.process.returncode == expected, self.stderr
        return self

    def workers(self, title):
        """The command's own Ray workers whose title has the word."""
        found = []
        for process in self.process.children(recursive=True):
            with suppress(psutil.Error):
                name = " ".join(process.cmdline())
                if name.startswith("ray::") and title in name:
                    found.append(process)
        return found

    def survivors(self):
        _, alive = psutil.wait_procs(self.family, timeout=20)
        return [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]

    @property
    def stdout(self):
        return self._read(0)

    @property
    def stderr(self):
        return self._read(1)

    @property
    def trials(self):
        return json.loads(self.stdout)["trials"]

    def _read(self, number):
        self._files[number].seek(0)
        return self._files[number].read()

    def look(self):
        if time.monotonic() - self._looked < 0.5:  # it costs as much as a small trial
            return
        self._looked = time.monotonic()
        with suppress(psutil.Error):
            for process in [self.process, *self.process.children(recursive=True)]:
                with suppress(psutil.Error):
                    self.family.add(psutil.Process(process.pid))
                    self.titles.add(" ".join(process.cmdline()).strip())
                    for each in process.net_connections("inet"):
                        self.addresses |= {
                            (each.status, end.ip) for end in (each.laddr, each.raddr) if end
                        }


def xstance(folder, *arguments, expected=0, **variables):
    return Command(folder, list(arguments), variables).finish(expected)
