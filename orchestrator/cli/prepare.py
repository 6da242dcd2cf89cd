"""Commands that prepare for a sweep: `init`, `list`, `schema`, `suggest`, `doctor` and `bench`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.options import DEFAULT_DATA_DIR
from orchestrator.cli.terminal import data_store, print_json, stderr, stdout
from orchestrator.conventions import BAD_INPUT
from search_spaces import shipped_sweeps, starter_files
from workloads.errors import InputError, unknown


def init(folder: Annotated[Path, typer.Argument(help="Where to write the study.")]) -> None:
    """Write a working study to start from: a sweep file, your plug-ins and a test of them."""
    files = {folder / file.name: file for file in starter_files()}
    if existing := [str(path) for path in files if os.path.lexists(path)]:
        raise InputError(f"{', '.join(existing)} would be overwritten; name another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, file in files.items():
            path.write_bytes(file.read_bytes())
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}") from None
    stdout().print(f"Wrote {', '.join(map(str, files))}.")
    stdout().print(
        f"Edit idea.py, and run: xstance sweep {shlex.quote(str(folder / 'study.yaml'))}"
    )


def list_() -> None:
    """Show the shipped sweeps, their profiles and their sizes."""
    from orchestrator.cli.display.summaries import new_table
    from orchestrator.sweeps import load_sweep

    for name in shipped_sweeps():
        whole = load_sweep(name)
        table = new_table("profile", "trials", "epochs", "data", "model")
        for sweep in (whole, *(load_sweep(name, profile) for profile in whole.profiles)):
            facts = [(spec.train.epochs, spec.data.title, spec.model.title) for spec in sweep.specs]
            columns = (
                ", ".join(map(str, dict.fromkeys(each))) for each in zip(*facts, strict=True)
            )
            trials = f"up to {sweep.search.most_trials}" if sweep.search else str(len(sweep.specs))
            table.add_row(sweep.profile or "(none)", trials, *columns)
        stdout().print(name, style="bold", end="")
        stdout().print(f": {whole.description}")
        stdout().print(table)
        stdout().print()


def schema(
    name: Annotated[
        str | None, typer.Argument(metavar="[SWEEP]", help="A sweep whose plug-ins' keys to add.")
    ] = None,
) -> None:
    """Print the JSON Schema of sweep files, for an editor."""
    from orchestrator.sweeps import load_plugins
    from orchestrator.sweeps.layers import SweepFile, command_line_layer
    from orchestrator.sweeps.schema import sweep_schema

    load_plugins(SweepFile.read(name).layers if name else [command_line_layer([])])
    print_json(sweep_schema())


def suggest(
    name: options.Sweep,
    profile: options.Profile = None,
    overrides: options.Overrides = None,
    batches: Annotated[int, typer.Option(min=1, help="How many batches to measure.")] = 4,
    as_json: options.Json = False,
    data_dir: options.DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Suggest a range of λ for each of a sweep's priors, from a few batches.

    Before any training, it finds the λ at which the gradients of the task and of the prior have
    equal root mean square norms, and the λ at which their losses are equal. The range runs from
    about a tenth of the smaller one to ten times it. Gradients alone would mislead for an LSTM,
    whose attention starts nearly uniform and at first hardly moves.
    """
    with stderr().status("Taking gradients…"):
        from orchestrator.cli.display.summaries import new_table
        from orchestrator.planning.suggestion import suggestions
        from orchestrator.sweeps import load_sweep

        sweep = load_sweep(name, profile, overrides or [])
        with data_store(data_dir) as store:
            found = list(suggestions(sweep, store, batches))
    if as_json:
        print_json({"sweep": sweep.name, "suggestions": [each.record() for each in found]})
        return
    axes = dict.fromkeys(axis for each in found for axis in each.cell)
    table = new_table(*axes, "equal gradients at λ", "equal losses at λ", "try λ from", "to")
    for cell, balance in found:
        weights = balance.equal_gradients, balance.equal_losses
        rounded = (float(f"{each:.3g}") for each in weights)
        figures = (f"{each:.9g}" for each in rounded)  # 16400, rather than 1.64e+04
        bounds = (f"{each:.12g}" for each in balance.range)
        table.add_row(*(str(cell.get(axis, "")) for axis in axes), *figures, *bounds)
    stdout().print(table)
    stdout().print("Both are measured before training. Choose within a range on dev.")


def doctor(address: options.Address = None, as_json: options.Json = False) -> None:
    """Show what this machine or each node of a cluster has, what trials use, and what to change.

    It exits with 2 if a sweep with the default resources would be refused. It does not look at the
    workspace, which a sweep checks for itself.
    """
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


def bench(
    name: Annotated[
        str,
        typer.Argument(
            help="encoder-step, lstm-epoch, analyses, attributions, maw-prior, priors, "
            "plugin-penalty, lora-step, audit, naopc, sweep-overhead or sweep; and with a GPU, "
            "trial or shared-gpu."
        ),
    ] = "encoder-step",
    repeats: Annotated[
        int | None, typer.Option(min=1, help="Timed rounds. Default: 3 for most, or 9 on a GPU.")
    ] = None,
    as_json: options.Json = False,
    data_dir: options.DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Time xstance beside a plain baseline, on this machine. Only sweep needs data: SST."""
    from orchestrator.benchmarks import benchmarks
    from workloads.benchmarks.timing import document

    with data_store(data_dir) as store:
        if name not in (known := benchmarks(store)):
            raise InputError(unknown("benchmark", name, known))
        comparisons = known[name](repeats, stderr().print)
    if as_json:
        print_json(document(name, comparisons))
    else:
        stdout().print("\n\n".join(each.text() for each in comparisons))
