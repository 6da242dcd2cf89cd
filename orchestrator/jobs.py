"""What is sent to a worker: plain data that says which trial, where, and with how much room."""

from pathlib import Path

from pydantic import BaseModel

from orchestrator.workspace import Workspace
from orchestrator.workspace.records import TrialEntry
from orchestrator.workspace.trials import Trial


class Job(BaseModel, frozen=True):
    root: Path
    entry: TrialEntry
    threads: int
    gpus: float

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.root)

    @property
    def trial(self) -> Trial:
        return self.workspace.trial(self.entry)

    def missing_analyses(self) -> list[str]:
        folder = self.trial.folder
        return [each.name for each in self.entry.analyses if not folder.analysis(each).result()]
