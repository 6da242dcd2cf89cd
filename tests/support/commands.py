"""Run the installed command as a user would, and record its processes and sockets."""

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
TIMEOUT_SECONDS = 600


def write_sweep(path, encoder, epochs=2, **sections):
    defaults = {
        "data": {"name": "sample"},
        "model": {"encoder": str(encoder)},
        "train": {"epochs": epochs, "learning_rate": 3e-3},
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
    """A command that starts at once, and whose processes are sampled while a test waits for it.

    A check that a process was never started, or was not left running, is only as good as that
    sampling. The controls in end_to_end/test_sweep.py and test_faults.py show that it sees Ray.
    """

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
        self.processes, self.titles, self.addresses = set(), set(), set()
        self._sampled = 0

    def watch_until(self, condition):
        """Sample the command until the condition gives a true value, and return that value."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (result := condition()):
            if self.process.poll() is not None and not condition():
                raise AssertionError(f"the command ended too soon:\n{self.stderr}")
            if time.monotonic() > deadline:
                self.process.kill()
                raise AssertionError(f"the command hung:\n{self.stderr}")
            self.sample()
            time.sleep(0.1)
        return result

    def finish(self, expected=0):
        self.watch_until(lambda: self.process.poll() is not None)
        assert self.process.returncode == expected, self.stderr
        return self

    def workers(self, title):
        """Return the command's own Ray workers that have the given word in their title now."""
        found = []
        for process in self.process.children(recursive=True):
            with suppress(psutil.Error):
                name = " ".join(process.cmdline())
                if name.startswith("ray::") and title in name:
                    found.append(process)
        return found

    def survivors(self, seconds=20):
        """Return the titles of the sampled processes that are still running after the wait."""
        assert len(self.processes) > 1, "no child of the command was seen, so none could be found"
        deadline = time.monotonic() + seconds
        while (titles := _running(self.processes)) and time.monotonic() < deadline:
            time.sleep(0.1)
        return titles

    @property
    def started_ray(self):
        assert self.titles, "the command was never sampled"
        return any("raylet" in title for title in self.titles)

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

    def sample(self):
        if time.monotonic() - self._sampled < 0.5:  # sampling costs as much as a small trial
            return
        self._sampled = time.monotonic()
        with suppress(psutil.Error):
            for process in [self.process, *self.process.children(recursive=True)]:
                with suppress(psutil.Error):
                    self.processes.add(psutil.Process(process.pid))
                    self.titles.add(" ".join(process.cmdline()).strip())
                    for each in process.net_connections("inet"):
                        self.addresses |= {
                            (each.status, end.ip) for end in (each.laddr, each.raddr) if end
                        }


def _running(processes):
    titles = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                titles.append(" ".join(process.cmdline()).strip())
    return titles


def xstance(folder, *arguments, expected=0, **variables):
    return Command(folder, list(arguments), variables).finish(expected)
