"""A sweep's summary run: its verdicts as the description, and its report as artifacts."""

import json
import logging
import time
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from urllib.parse import urlencode

from orchestrator import __version__
from orchestrator.comparison.summary import Summary
from orchestrator.keys import key_of
from orchestrator.reporting.short_paths import ShortPaths
from orchestrator.tracking.experiment import CONTENT_TAG, Experiment
from orchestrator.tracking.links import FOR_TRAINING
from orchestrator.tracking.setting_runs import MEAN_TAG
from orchestrator.tracking.view import grid_tag, tags_of
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun
from workloads.errors import headline

SUMMARY_TAG = "xstance.summary_of"
_FILES_TAG = "xstance.files"
_LONGEST_NOTE = 4000  # with the link, within what MLflow allows a tag
_MOST_SIDE_BY_SIDE = 16


@dataclass(frozen=True)
class SummaryRun:
    experiment: Experiment
    sweep: SweepRun
    of_trials: str  # a hash of their results
    with_report: bool
    of_ratings: tuple[str, ...] = ()  # a hash for each study

    def is_up_to_date(self, *, check_artifacts: bool) -> bool:
        run = self.experiment.find(SUMMARY_TAG, self.sweep.grid)
        if not run or run.data.tags.get(CONTENT_TAG) != self._content():
            return False
        has_report = run.data.tags[_FILES_TAG] != "0"
        if has_report and check_artifacts:
            return self._count_files(run.info.run_id) >= int(run.data.tags[_FILES_TAG])
        return has_report or not self.with_report

    def prepare(self, workspace: Workspace, folder: Path) -> str:
        """Write the report there, and give its verdicts in Markdown."""
        if not self.with_report:
            return "The sweep is large, so its report is made only by `xstance sync`."
        from orchestrator.reporting.report import PAGE, Report, plain

        try:
            run = ShortPaths.of_run(self.sweep).in_run(self.sweep)
            report = Report.of(workspace, Summary.read(workspace, run))
            files = report.files()
        except OSError:
            raise
        except Exception as error:  # the rest of MLflow must not depend on it
            logging.exception("The report could not be made")
            return f"There is no report: {plain.escaped(headline(error))}"
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
        note = f"The report is {PAGE}, under Artifacts.\n"
        for statement in report.sections[0].statements:
            if len(note) + len(line := f"\n- {plain.escaped(statement)}") <= _LONGEST_NOTE:
                note += line
        return note

    def write(self, note: str, folder: Path) -> None:
        experiment, client = self.experiment, self.experiment.client
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        outdated, content = experiment.find(SUMMARY_TAG, self.sweep.grid), self._content()
        tags = tags_of(self.sweep) | {SUMMARY_TAG: self.sweep.grid, _FILES_TAG: str(len(files))}
        same = tags | {CONTENT_TAG: content}
        if not files and outdated and same.items() <= outdated.data.tags.items():
            return  # the report has failed again
        experiment.content = "changing"
        tags["mlflow.note.content"] = self._side_by_side() + note
        name = f"summary of {self.sweep.long_title}"
        run_id = experiment.create(name, tags, time.time(), outdated).info.run_id
        for file in files:
            subfolder = None if file.parent == folder else file.parent.name
            client.log_artifact(run_id, str(file), subfolder)
            experiment.on_progress()
        client.set_terminated(run_id)
        client.set_tag(run_id, CONTENT_TAG, content)

    def _content(self) -> str:
        return key_of({"is": [self.of_trials, __version__, self._side_by_side(), *self.of_ratings]})

    def _count_files(self, run_id: str, folder: str | None = None) -> int:
        held = self.experiment.client.list_artifacts(run_id, folder)
        return sum(self._count_files(run_id, each.path) if each.is_dir else 1 for each in held)

    def _side_by_side(self) -> str:
        condition = f"tags.`{MEAN_TAG}` LIKE '%' AND tags.`{grid_tag(self.sweep)}` = 'yes'"
        runs = islice(self.experiment.search(condition), _MOST_SIDE_BY_SIDE + 1)
        ids = [run.info.run_id for run in runs][::-1]
        if not 2 <= len(ids) <= _MOST_SIDE_BY_SIDE:
            return ""
        query = {"runs": json.dumps(ids), "experiments": json.dumps([self.experiment.id])}
        return f"[The settings side by side](#/compare-runs?{urlencode(query | FOR_TRAINING)}). "
