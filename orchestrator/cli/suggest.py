"""`xstance suggest`."""

from typing import Annotated

import typer

from orchestrator.cli.options import (
    DEFAULT_DATA_DIR,
    DataDirOption,
    JsonOption,
    OverridesOption,
    ProfileOption,
    SweepArgument,
)
from orchestrator.cli.terminal import print_json, stderr, stdout


def suggest(
    name: SweepArgument,
    profile: ProfileOption = None,
    overrides: OverridesOption = None,
    batches: Annotated[int, typer.Option(min=1, help="How many to take gradients on.")] = 4,
    as_json: JsonOption = False,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
) -> None:
    """Suggest a range of λ for each of a sweep's priors, from gradient norms on a few batches."""
    with stderr().status("Taking gradients…"):
        from orchestrator.cli.display.summaries import new_table
        from orchestrator.cli.downloads import data_store
        from orchestrator.planning.suggestion import suggestions
        from orchestrator.sweeps import load_sweep

        sweep = load_sweep(name, profile, overrides or [])
        with data_store(data_dir) as store:
            found = list(suggestions(sweep, store, batches))
    if as_json:
        print_json({"sweep": sweep.name, "suggestions": [each.record() for each in found]})
        return
    axes = dict.fromkeys(axis for each in found for axis in each.cell)
    table = new_table(*axes, "‖∇ task‖", "‖∇ prior‖", "equal at λ", "try λ from", "to")
    for cell, balance in found:
        figures = (f"{float(f'{each:.3g}'):.9g}" for each in (*balance, balance.weight))
        bounds = (f"{each:.12g}" for each in balance.range)
        table.add_row(*(str(cell.get(axis, "")) for axis in axes), *figures, *bounds)
    stdout().print(table)
    stdout().print("The norms are those before training. Choose within a range on dev.")
