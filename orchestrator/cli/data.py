"""`xstance data`."""

from typing import Annotated

import typer

from orchestrator.cli.options import DEFAULT_DATA_DIR, DataDirOption
from orchestrator.cli.terminal import stdout
from workloads.errors import InputError, unknown


def fetch(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Such as vast.")],
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
) -> None:
    """Download and verify data sets that are not in the data folder, and check that they load."""
    from orchestrator.cli.downloads import download_bars
    from workloads.datasets import DATASETS, DataSettings, DataStore

    for name in names:
        if name not in DATASETS:
            raise InputError(unknown("data set", name, DATASETS))
    for name in names:
        with download_bars() as observer:
            store = DataStore(data_dir.expanduser(), download=True, observer=observer)
            dataset = store.load(DataSettings(name=name))
        sizes = ", ".join(f"{len(rows):,} {split}" for split, rows in dataset.splits.items())
        place = f" in {data_dir / name}" if DATASETS[name].files else ""
        stdout().print(f"{name} is ready{place}: {sizes}.\nCredit: {DATASETS[name].credit}.")
        for note in dataset.notes:
            stdout().print(note, style="yellow")
