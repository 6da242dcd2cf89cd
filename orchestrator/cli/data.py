"""`xstance data`."""

from typing import Annotated

import typer

from orchestrator.cli.options import DEFAULT_DATA_DIR, DataDirOption
from orchestrator.cli.terminal import stdout
from workloads.errors import InputError, unknown


def fetch(
    names: Annotated[
        list[str], typer.Argument(metavar="NAME...", help="Such as vast, sst or glove.6B.50d.")
    ],
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
) -> None:
    """Download and verify missing data sets or word vectors, and check that they load."""
    from orchestrator.cli.downloads import download_bars
    from workloads.datasets import DATASETS, DataSettings
    from workloads.datasets.store import DataStore
    from workloads.models.lstm.vectors import NAMED_VECTORS, locate_vectors, read_vectors

    for name in names:
        if name not in DATASETS | NAMED_VECTORS:
            raise InputError(unknown("data set", name, DATASETS | NAMED_VECTORS))
    for name in names:
        with download_bars() as observer:
            store = DataStore(data_dir.expanduser(), observer=observer)
            if name in NAMED_VECTORS:
                file = locate_vectors(name, store)
                width = read_vectors(file, []).shape[1]
                stdout().print(f"{name} is ready in {file.path}: {width} wide.")
                continue
            dataset = store.load(DataSettings(name=name))
        sizes = ", ".join(f"{len(rows):,} {split}" for split, rows in dataset.splits.items())
        place = f" in {store.folder(name)}" if store.folder(name).exists() else ""
        stdout().print(f"{name} is ready{place}: {sizes}.\nCredit: {DATASETS[name].credit}.")
        for note in dataset.notes:
            stdout().print(note, style="yellow")
