"""Machines as Linux namespaces on one bridge. Each has its own name, processes, home and /tmp.

The test's own process is the laptop. It must be in a network namespace with no route out, because
a head that `ray start` makes reports to Ray's makers.
"""

import secrets
import shlex
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import psutil

from tests.support.drivers import PRETEND_GPUS
from tests.support.services import BIN, ROOT, running, wait_for

LAPTOP = "10.77.0.1"
_numbers = count(2)

# A worker's Python loads this at its start, and then waits in each epoch, as if for a GPU.
WAITING = """
import sys, time

def wait(event, arguments):
    if event == "import" and arguments[0] == "orchestrator.worker.training":
        from workloads.training.checkpoints import TrainingState

        record = TrainingState.record
        TrainingState.record = lambda *a, **k: time.sleep({seconds}) or record(*a, **k)

sys.addaudithook(wait)
"""


def ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


@contextmanager
def bridge():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run it by its make target"
    ip("link add lan type bridge")
    ip("link set lan address 02:00:00:00:00:01 up")  # or it would change as machines leave
    ip(f"address add {LAPTOP}/24 dev lan")
    try:
        yield
    finally:
        ip("link delete lan")


def new_name(kind):
    """Return a new host name, and a new address on the bridge."""
    number = next(_numbers)
    return f"{kind}{number}", f"10.77.0.{number}"


@contextmanager
def booted(name, address, script, variables, log):
    """Boot a machine on the bridge that runs the script, and yield its first process."""
    number = address.rpartition(".")[2]
    script = f"""
        set -e
        until ip link show e{number} >/dev/null 2>&1; do sleep 0.1; done
        hostname {name}
        ip link set lo up
        ip link set e{number} up
        ip address add {address}/24 dev e{number}
        {script}
    """
    namespaces = ["--net", "--uts", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    command = ["env", "-i", *(f"{k}={v}" for k, v in variables.items()), "unshare", *namespaces]
    with running([*command, "sh", "-c", script], log) as process:
        (first,) = wait_for(process.children, f"{name} to boot")
        ip(f"link add v{number} type veth peer name e{number} netns {first.pid}")
        ip(f"link set v{number} master lan up")
        yield first


@dataclass
class Machine:
    name: str
    address: str
    home: Path
    process: psutil.Process  # its first process, with which all the others die
    variables: dict

    def pull_the_plug(self):
        """Cut the network and then kill the machine, so that its peers see no connection close."""
        ip(f"link set v{self.address.rpartition('.')[2]} down")
        self.process.kill()

    def run(self, *command, **variables):
        there = ["nsenter", f"--target={self.process.pid}", "--all", "--wdns=/mnt"]
        return subprocess.run(
            [*there, *map(str, command)],
            env=self.variables | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )


@dataclass
class Cluster:
    """Nodes that share no folder. They have xstance's libraries, and its code if `installed`."""

    folder: Path
    variables: dict
    installed: bool = False
    token: str = field(default_factory=lambda: secrets.token_hex(16))
    machines: ExitStack = field(default_factory=ExitStack)

    def start_head(self, *options, **variables):
        own = ["--head", "--num-cpus=0", "--num-gpus=0", "--dashboard-host=0.0.0.0"]
        self.head = self.start_node("head", [*own, *options], variables)
        self.dashboard = f"http://{self.head.address}:8265"
        return self.head

    def start_worker(self, cpus=1, gpus=0, seconds_an_epoch=0, pretend=True, **variables):
        options = [
            f"--address={self.head.address}:6379",
            f"--num-cpus={cpus}",
            f"--num-gpus={gpus}",
        ]
        site = WAITING.format(seconds=seconds_an_epoch) if seconds_an_epoch else ""
        return self.start_node("worker", options, variables, site + PRETEND_GPUS * pretend)

    def start_node(self, kind, options, variables, site=""):
        name, address = new_name(kind)
        home, log = self.folder / name, self.folder / f"{name}.log"
        (home / "tmp").mkdir(parents=True)
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        (home / "sitecustomize.py").write_text(site)
        hidden = [] if self.installed else [ROOT / "orchestrator", ROOT / "workloads"]
        start = [str(BIN / "ray"), "start", "--block", f"--node-ip-address={address}"]
        script = f"""
            for folder in {shlex.join(map(str, hidden))}; do mount -t tmpfs none "$folder"; done
            mount --bind {shlex.quote(str(home))} /mnt
            mount --bind /mnt/tmp /tmp
            cd /mnt
            {shlex.join([*start, "--object-store-memory=100000000", *options])}
        """
        settings = {
            "PATH": f"{BIN}:" * self.installed + "/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": "/mnt",
            "HF_HUB_OFFLINE": "1",
            "PYTHONPATH": "/mnt",
            "PYTHONUNBUFFERED": "1",
            "RAY_AUTH_TOKEN": self.token,
            "RAY_USAGE_STATS_ENABLED": "0",
            **self.variables | variables,
        }
        first = self.machines.enter_context(booted(name, address, script, settings, log))

        def started():
            assert first.is_running(), log.read_text()
            return "Ray runtime started" in log.read_text()

        wait_for(started, f"Ray on {name}")
        return Machine(name, address, home, first, settings)
