"""The process that feeds MLflow: it reconciles at each poll, until its standard input closes."""

import logging
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.comparison.summary import MOST_TRIALS_UNASKED
from orchestrator.process import collect_garbage_rarely, redact_output
from orchestrator.storage import Location, OnDisk, locate
from orchestrator.tracking import database, links, local_database, local_uri
from orchestrator.tracking.desired import desired_runs
from orchestrator.tracking.reconciler import Reconciler
from orchestrator.tracking.snapshot import Reader
from orchestrator.tracking.views import desired_views
from orchestrator.workspace import Workspace, read_run
from orchestrator.workspace.records import SweepRun
from workloads.errors import headline

_POLL_SECONDS = 2.5  # added to the storage's own interval
_SECONDS_AFTER_A_FAILURE = 15
_TIMEOUT_SECONDS = 120


class ReplacedError(Exception):
    """The SQLite file was replaced. MLflow never lets go of one, so the process must restart."""


class Updater:
    """Passes a workspace's desired runs to a reconciler, for a running command or for `sync`."""

    def __init__(self, workspace: Workspace, uri: str) -> None:
        self._workspace, self._uri, self._reader = workspace, uri, Reader(workspace)
        self._reconciler: Reconciler | None = None
        self._inode: int | None = None
        self._needs_preparing = True
        self.waiting_since: float | None = None  # for MLflow to answer

    def follow(self, recorded: SweepRun, *, over: bool) -> None:
        """Update MLflow for one command, while it is at work or, finally, once it is over."""
        reconciler = self._reconciler = self._reconciler or self._open(recorded)
        while True:
            content = reconciler.begin()
            sweep = self._reader.with_added_analyses(recorded)
            snapshot = self._reader.snapshot(sweep, over=over, live=True)
            if content == snapshot.content and (over or snapshot.ended):
                return
            ended = over and snapshot.ended  # Ctrl-C must not wait for a report
            small, link = len(sweep.trials) <= MOST_TRIALS_UNASKED, reconciler.side_by_side
            runs = desired_runs(self._workspace, [snapshot], link, summaries=ended, reports=small)
            views = desired_views(self._workspace, [snapshot], verdicts=ended and small)
            reconciler.reconcile(views, runs, verify=False)
            if not over or reconciler.finish(snapshot.content):
                return

    def rebuild(self, name: str) -> None:
        """Check every run that a sweep ever had, down to its artifacts."""
        workspace, reader = self._workspace, Reader(self._workspace)
        if not (latest := next((run for run in workspace.runs(name) if run.trials), None)):
            return
        reconciler = self._open(latest)
        while True:
            reconciler.begin()
            sweeps: dict[object, SweepRun] = {}  # of reruns with the same trials, only the latest
            for run in workspace.runs(name):
                keys = frozenset(entry.key for entry in run.trials)
                sweeps.setdefault((run.grid, keys, run.keys_in_cells), run)
            snapshots = [reader.snapshot(run, over=True, live=False) for run in sweeps.values()]
            link = reconciler.side_by_side
            runs = desired_runs(workspace, snapshots, link, summaries=True, reports=True)
            views = desired_views(workspace, snapshots, verdicts=True)
            reconciler.reconcile(views, runs, verify=True)
            if reconciler.finish(snapshots[0].content):
                return

    def poll(self, record: Location, over: threading.Event) -> None:
        """Follow a command until it is over. Only the last update may raise."""
        sweep = None
        while True:
            last, pause = over.is_set(), _POLL_SECONDS + record.poll_seconds
            try:
                if sweep is None or sweep.searches:  # a search adds trials
                    sweep = read_run(record)
                self.follow(sweep, over=last)
            except Exception as error:
                if last or isinstance(error, ReplacedError):
                    raise
                logging.exception("MLflow could not be updated")
                self._reconciler, self._needs_preparing = None, True
                sweep, pause = None, _SECONDS_AFTER_A_FAILURE
            if last:
                return
            over.wait(pause)

    def _open(self, sweep: SweepRun) -> Reconciler:
        reconciler = Reconciler(self._uri, self._workspace, sweep, self._lock, self._restart_timer)
        links.remember(self._workspace, self._uri, sweep.name, reconciler.id)
        return reconciler

    @contextmanager
    def _lock(self) -> Iterator[None]:
        """Take turns at MLflow with the other commands of the workspace, and time the wait."""
        self._workspace.require_present()  # or MLflow would make the folders of an unmounted one
        own = self._uri == local_uri(self._workspace)
        folder = OnDisk(self._workspace.local_folder) if own else self._workspace.root
        self._restart_timer()
        try:
            with (folder / "logs/.mlflow.lock").lock():
                if own:
                    self._check_database()
                yield
        finally:
            self.waiting_since = None

    def _check_database(self) -> None:
        path = local_database(self._workspace)
        if self._needs_preparing and (path.exists() or not self._inode):
            database.prepare(self._workspace)
        inode = path.stat().st_ino if path.exists() else None
        if self._inode not in (None, inode):
            raise ReplacedError
        self._inode, self._needs_preparing = inode, False

    def _restart_timer(self) -> None:
        self.waiting_since = time.monotonic()


def _time_out_at_exit(updater: Updater, over: threading.Event) -> None:
    """Wait for the command to end. From then on, exit if MLflow is silent, so as not to hang it."""
    os.read(sys.stdin.fileno(), 1)
    ended = time.monotonic()
    over.set()
    while time.monotonic() - max(ended, updater.waiting_since or math.inf) < _TIMEOUT_SECONDS:
        time.sleep(1)
    logging.error("MLflow did not answer for %d s", _TIMEOUT_SECONDS)
    os._exit(1)


def main(root: str, record: str) -> None:
    collect_garbage_rarely()
    # Ray's jobs and SLURM signal every process at once, and this one has the runs to close.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    redact_output()
    workspace, over = Workspace(locate(root)), threading.Event()
    updater = Updater(workspace, os.environ["MLFLOW_TRACKING_URI"])
    threading.Thread(target=_time_out_at_exit, args=(updater, over), daemon=True).start()
    try:
        if record:
            updater.poll(locate(record), over)
        else:
            for name in workspace.sweep_names():
                updater.rebuild(name)
    except ReplacedError:
        os.execv(sys.executable, sys.orig_argv)
    except Exception as error:
        logging.exception("MLflow could not be updated")
        print(headline(error), file=sys.stderr)  # the command shows this line
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
