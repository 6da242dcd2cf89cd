"""Run one task on a worker, and save what comes of it in `orchestrator.workspace`.

`tasks` is what the worker is sent. `training` trains the trial, and `analysis` runs one of its
analyses. Each does so inside an `attempt`, which holds the lock, the log and the device.
"""

from orchestrator.worker.analysis import analyse
from orchestrator.worker.training import train

__all__ = ["analyse", "train"]
