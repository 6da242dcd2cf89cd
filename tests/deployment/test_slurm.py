"""cluster/slurm.sh under a real SLURM, whose two nodes share the tests' folder."""

import json
import os
import shlex
import socket
import subprocess
from contextlib import ExitStack

import psutil
import pytest

from tests.support import network
from tests.support.commands import xstance
from tests.support.lab import EPOCHS, Lab
from tests.support.services import BIN, ROOT, running, wait_for

pytestmark = pytest.mark.cluster

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}({address})
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={nodes} CPUs=4 RealMemory=16000
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    assert psutil.Process(1).name() == "sh", "run it by its make target"
    folder = tmp_path_factory.mktemp("slurm")
    host, nodes = socket.gethostname().partition(".")[0], dict(network.new_name("n") for _ in "12")
    settings = {"folder": folder, "host": host, "address": network.LAPTOP, "nodes": ",".join(nodes)}
    (folder / "slurm.conf").write_text(CONFIGURATION.format(**settings))
    names = {"localhost": "127.0.0.1", host: network.LAPTOP, **nodes}
    (folder / "hosts").write_text("".join(f"{at} {name}\n" for name, at in names.items()))
    shared = shlex.quote(str(tmp_path_factory.getbasetemp()))
    node = f"""
        mount --bind {shared} /mnt && mount -t tmpfs none /tmp
        mkdir -p {shared} && mount --bind /mnt {shared}
        slurmd -D
    """
    (folder / "key").write_bytes(os.urandom(128))
    variables = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": f"{BIN}:{os.environ['PATH']}"}

    def run(*command, cwd=folder, **more):
        environment = os.environ | variables | more
        return subprocess.check_output(command, cwd=cwd, env=environment, text=True).strip()

    files = {"key-file": "key", "socket": "munge.socket", "pid-file": "pid", "seed-file": "seed"}
    munge = ["munged", "-F", "--force", *(f"--{k}={folder / v}" for k, v in files.items())]
    with network.bridge(), ExitStack() as daemons:
        daemons.enter_context(running(munge, folder / "munge.log"))
        wait_for((folder / "munge.socket").exists, "munge")
        run("mount", "--bind", folder / "hosts", "/etc/hosts")  # in the make target's namespace
        daemons.callback(run, "umount", "/etc/hosts")
        daemons.enter_context(running(["slurmctld", "-D"], folder / "controller.log", variables))
        for name, at in nodes.items():
            daemons.enter_context(network.booted(name, at, node, variables, folder / f"{name}.log"))
        wait_for(lambda: run("sinfo", "--noheader", "--format=%D %T") == "2 idle", "SLURM")
        yield run


def rays():
    return [each for each in psutil.process_iter(["name"]) if each.info["name"] == "raylet"]


@pytest.mark.parametrize(
    ("nodes", "slots"), [(1, "1 trial at a time,"), (2, "2 trials at a time, each")]
)
def test_a_job_keeps_to_its_allocation_and_goes_on_when_requeued(slurm, tmp_path, nodes, slots):
    lab, log = Lab(tmp_path), tmp_path / "log"
    (deep := tmp_path / ("deep" * 30)).mkdir()
    options = f"--nodes={nodes}", "--cpus-per-task=1", "--mem=8000", f"--output={log}", "--parsable"
    job = slurm(
        "sbatch", *options, ROOT / "cluster/slurm.sh", "s.yaml", cwd=tmp_path, TMPDIR=str(deep)
    )

    def state():
        return slurm("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T")

    def under_way():
        assert state() in ("PENDING", "RUNNING"), log.read_text()
        return any(len(history) >= 3 for history in lab.histories().values())

    wait_for(under_way, "an epoch", 600)
    slurm("scancel", "--batch", "--signal=USR1", job)  # as when its time is nearly up
    wait_for(lambda: state() == "PENDING", "the job to be queued again")
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now")
    wait_for(lambda: state() in ("COMPLETED", "FAILED"), "the job to end", 600)
    assert state() == "COMPLETED", log.read_text()
    assert log.read_text().count(f"{slots} with 1 CPU thread") == 2
    assert "from a checkpoint" in log.read_text()
    for trial in json.loads(xstance(tmp_path, "status", "--json").stdout)["trials"]:
        assert trial["status"] == "finished"
        assert lab.epochs_trained(trial["key"]) <= EPOCHS + 1
    wait_for(lambda: not rays(), "Ray to end", 30)
