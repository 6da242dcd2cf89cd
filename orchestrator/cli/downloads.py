"""Showing downloads."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich.progress import BarColumn, DownloadColumn, Progress, TaskID, TimeRemainingColumn

from orchestrator.cli.terminal import stderr

if TYPE_CHECKING:
    from workloads.cache import Cache
    from workloads.datasets.download import Observer
    from workloads.datasets.store import DataStore


@contextmanager
def data_store(
    data_dir: Path, *, download: bool = True, cache: "Cache | None" = None
) -> Iterator["DataStore"]:
    from orchestrator.storage import copy_of
    from workloads.datasets.store import DataStore

    with download_bars() as observer:
        yield DataStore(
            data_dir.expanduser(),
            download=download,
            observer=observer,
            cache=cache,
            copy_of=copy_of,
        )


@contextmanager
def download_bars() -> Iterator["Observer"]:
    columns = ("{task.description}", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    bars = Progress(*columns, console=stderr(), redirect_stdout=False, redirect_stderr=False)
    tasks: dict[str, TaskID] = {}

    def observe(name: str, done: int, total: int | None) -> None:
        if name not in tasks:
            bars.start()
            tasks[name] = bars.add_task(name)
        bars.update(tasks[name], completed=done, total=total)

    try:
        yield observe
    finally:
        if tasks:
            bars.stop()
