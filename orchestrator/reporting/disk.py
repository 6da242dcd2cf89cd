"""A workspace's use of the disk, for the terminal."""

from collections.abc import Iterator

from rich.filesize import decimal
from rich.table import Table

from orchestrator.reporting.terminal import new_table
from orchestrator.reporting.wording import counted
from orchestrator.workspace.upkeep import Clearance, Usage


def usage_tables(usage: Usage) -> Iterator[Table]:
    by_sweep = new_table("sweep", "trials", "weights", "checkpoints", "results")
    for name, sizes in usage.sweeps.items():
        trials, *parts = sizes.values()
        by_sweep.add_row(name, f"{trials:,}", *map(decimal, parts))
    yield by_sweep
    whole = new_table("in all", decimal(sum(usage.workspace.values())))
    for name, size in sorted(usage.workspace.items(), key=lambda each: -each[1]):
        whole.add_row(name, decimal(size))
    yield whole


def outcome(clearance: Clearance, *, dry_run: bool) -> str:
    words = {
        "busy": "in use now",
        "shared": f"also in {', '.join(sorted(clearance.shared_with))}",
        "unanalysed": "needed by an analysis that is not done",
    }
    kept = (f"Kept, as {words[why]}: {counted(n, 'trial')}." for why, n in clearance.kept.items())
    return "\n".join([f"{'Would free' if dry_run else 'Freed'} {decimal(clearance.bytes)}.", *kept])
