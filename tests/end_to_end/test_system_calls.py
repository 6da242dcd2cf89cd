"""Trace every address that a sweep uses, native code included, in a network with no route out."""

import re

import pytest

from tests.support.commands import Command, write_sweep

pytestmark = pytest.mark.root


def test_a_sweep_uses_loopback_alone(tmp_path, encoder):
    write_sweep(tmp_path / "s.yaml", encoder, seeds=[0, 1], analyses=["faithfulness"])
    trace = tmp_path / "trace"
    isolated = ("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
    traced = ("strace", "-fqq", "--seccomp-bpf", "-o", trace, "-e", "connect,bind,sendto,sendmmsg")
    unguarded = {"PYTHONPATH": ""}
    Command(tmp_path, ["sweep", "s.yaml"], unguarded, (*isolated, *traced)).finish()
    addresses = set(re.findall(r'inet_(?:addr|pton)\([^"]*"([^"]+)"', trace.read_text()))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
