"""The process that feeds MLflow: it polls the workspace until its standard input closes."""

import logging
import os
import select
import sys
from pathlib import Path

from orchestrator.tracking.experiment import Experiment
from orchestrator.workspace import Workspace, read_run
from orchestrator.workspace.records import SweepRun
from workloads.files import locked

_POLL_SECONDS = 3
_SECONDS_AFTER_A_FAILURE = 30


def feed(workspace: Workspace, run: SweepRun, uri: str) -> bool:
    """Returns whether the last update, made after the command's work was over, succeeded."""
    experiment: Experiment | None = None
    unsettled = [workspace.trial(entry) for entry in run.trials]
    pause = 0
    while True:
        over = bool(select.select([sys.stdin], [], [], pause)[0])
        try:
            # One writer at a time: MLflow also crashes if two create its database together.
            with locked(workspace.root / ".mlflow.lock"):
                experiment = experiment or Experiment(uri, workspace, run)
                states = [trial.state() for trial in unsettled if trial.folder.path.exists()]
                for state in states:
                    experiment.update(state, over=over)
        except Exception:
            logging.exception("MLflow could not be updated")
            experiment, pause = None, _SECONDS_AFTER_A_FAILURE
            unsettled = [workspace.trial(entry) for entry in run.trials]
        else:
            settled = {state.trial.key for state in states if state.complete}
            unsettled = [trial for trial in unsettled if trial.key not in settled]
            pause = _POLL_SECONDS
        if over:
            return experiment is not None


if __name__ == "__main__":
    root, record = map(Path, sys.argv[1:])
    sys.exit(0 if feed(Workspace(root), read_run(record), os.environ["MLFLOW_TRACKING_URI"]) else 1)
