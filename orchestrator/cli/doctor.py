"""`xstance doctor`."""

import typer

from orchestrator.cli.options import AddressOption, JsonOption
from orchestrator.cli.terminal import print_json, stderr, stdout
from orchestrator.conventions import BAD_INPUT


def doctor(address: AddressOption = None, as_json: JsonOption = False) -> None:
    """Show what this machine or each node of a cluster has, what trials use, and what to change."""
    with stderr().status("Looking for GPUs…"):
        from orchestrator.running.doctor import Diagnosis, examine

        diagnosis = Diagnosis.of(examine(address))
    if as_json:
        print_json(diagnosis.document())
    else:
        for line in diagnosis.lines():
            stdout().print(line)
    if diagnosis.refused:
        raise typer.Exit(BAD_INPUT)
