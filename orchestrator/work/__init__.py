"""What a worker does with a job: run a workload, and keep what comes of it in the workspace."""

from orchestrator.work.analysis import analyse
from orchestrator.work.training import train

__all__ = ["analyse", "train"]
