"""`xstance bench`."""

from typing import Annotated

import typer

from orchestrator.cli.options import JsonOption
from orchestrator.cli.terminal import print_json, stderr, stdout
from workloads.errors import InputError, unknown


def bench(
    name: Annotated[
        str,
        typer.Argument(
            help="encoder-step, maw-prior, priors, lstm-epoch, analyses or sweep-overhead."
        ),
    ] = "encoder-step",
    repeats: Annotated[
        int | None, typer.Option(min=1, help="Timed rounds. Default: 3 for most.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Time xstance beside a plain baseline, on this machine, with no downloads."""
    from orchestrator.benchmarks import BENCHMARKS

    if name not in BENCHMARKS:
        raise InputError(unknown("benchmark", name, BENCHMARKS))
    comparison = BENCHMARKS[name](repeats, stderr().print)
    if as_json:
        print_json({"benchmark": name, **comparison.document()})
    else:
        stdout().print(comparison.text())
