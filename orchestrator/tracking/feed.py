"""The process that feeds MLflow: it polls the workspace until its standard input closes."""

import logging
import os
import signal
import sys
import threading

from orchestrator.process import collect_garbage_rarely, redact_output
from orchestrator.storage import Location, locate
from orchestrator.tracking.watchdog import Watchdog
from orchestrator.tracking.writer import ReplacedError, Writer
from orchestrator.workspace import Workspace, read_run
from workloads.errors import headline

_POLL_SECONDS = 2.5  # more than the storage's own
_SECONDS_AFTER_A_FAILURE = 15


def follow(record: Location, writer: Writer, over: threading.Event) -> None:
    """Only the last update, made once the command is over, may raise."""
    sweep = None
    while True:
        last, pause = over.is_set(), _POLL_SECONDS + record.poll_seconds
        try:
            if sweep is None or sweep.searches:  # a search adds trials
                sweep = read_run(record)
            writer.follow(sweep, over=last)
        except ReplacedError:
            raise
        except Exception:
            if last:
                raise
            logging.exception("MLflow could not be updated")
            writer.forget()
            sweep, pause = None, _SECONDS_AFTER_A_FAILURE
        if last:
            return
        over.wait(pause)


def main(root: str, record: str) -> None:
    collect_garbage_rarely()
    # Ray's jobs and SLURM signal every process at once, and this one has the runs to close.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    redact_output()
    workspace, watchdog = Workspace(locate(root)), Watchdog()
    writer = Writer(workspace, os.environ["MLFLOW_TRACKING_URI"], watchdog)
    try:
        if record:
            follow(locate(record), writer, watchdog.over)
            return
        for name in workspace.sweep_names():
            writer.rebuild(name)
    except ReplacedError:
        os.execv(sys.executable, sys.orig_argv)
    except Exception as error:
        logging.exception("MLflow could not be updated")
        print(headline(error), file=sys.stderr)  # the command shows this line
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
