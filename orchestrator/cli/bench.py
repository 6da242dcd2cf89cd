"""`xstance bench`."""

from typing import Annotated

import typer

from orchestrator.cli.options import DEFAULT_DATA_DIR, DataDirOption, JsonOption
from orchestrator.cli.terminal import print_json, stderr, stdout
from workloads.errors import InputError, unknown


def bench(
    name: Annotated[
        str,
        typer.Argument(
            help="encoder-step, lstm-epoch, analyses, attributions, maw-prior, priors, "
            "sweep-overhead or sweep; and with a GPU, trial or shared-gpu."
        ),
    ] = "encoder-step",
    repeats: Annotated[
        int | None, typer.Option(min=1, help="Timed rounds. Default: 3 for most, or 9 on a GPU.")
    ] = None,
    as_json: JsonOption = False,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
) -> None:
    """Time xstance beside a plain baseline, on this machine. Only sweep needs data: SST."""
    from orchestrator.benchmarks import benchmarks
    from orchestrator.cli.downloads import data_store
    from workloads.benchmarks.results import document

    with data_store(data_dir) as store:
        if name not in (known := benchmarks(store)):
            raise InputError(unknown("benchmark", name, known))
        shapes = known[name](repeats, stderr().print)
    if as_json:
        print_json(document(name, shapes))
    else:
        stdout().print("\n\n".join(each.text() for each in shapes))
