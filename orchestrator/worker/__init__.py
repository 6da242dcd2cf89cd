"""What a worker does with a job: run a workload, and keep what comes of it in the workspace."""

from orchestrator.worker.analysis import analyse
from orchestrator.worker.training import train

__all__ = ["analyse", "train"]
