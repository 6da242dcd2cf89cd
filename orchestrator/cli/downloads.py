"""Showing downloads."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.progress import BarColumn, DownloadColumn, Progress, TaskID, TimeRemainingColumn

from orchestrator.cli.terminal import stderr

if TYPE_CHECKING:
    from workloads.datasets.download import Observer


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
