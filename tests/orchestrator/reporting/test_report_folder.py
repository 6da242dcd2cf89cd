"""A report replaces only its own files, and does not reveal this machine's folders."""

import pytest

from orchestrator.reporting.report import Report
from orchestrator.reporting.report.folder import ReportFolder
from orchestrator.reporting.short_paths import ShortPaths
from tests.support.commands import xstance
from tests.support.made_up import MadeUp
from workloads.errors import InputError


def made_up(folder, grid=None, **options):
    return MadeUp(folder, grid or {}, lambda _: {"test": 0.8}, seeds=[0, 1], **options)


def test_a_report_replaces_its_own_sweeps_and_no_others(tmp_path):
    def write(made, overwrite=False, **changes):
        run = made.run.model_copy(update=changes)
        folder = ReportFolder.at(out, made.workspace, run, overwrite=overwrite)
        folder.write({"report.html": b"", f"tables/{run.title}.csv": b""})
        return [path.name for path in out.glob("tables/*")]

    out, first = tmp_path / "paper", made_up(tmp_path)
    write(first)
    for other in ({"name": "t"}, {"name": "s@2"}, {"profile": "p"}):
        with pytest.raises(InputError, match=r"holds the report of s, .* --overwrite"):
            write(first, **other)
    elsewhere = made_up(tmp_path / "elsewhere", fixed={"train.epochs": 7})
    with pytest.raises(InputError, match="of s in another workspace"):
        write(elsewhere)
    assert write(made_up(tmp_path / "afresh")) == ["s.csv"]
    write(first)
    assert write(made_up(tmp_path, fixed={"train.epochs": 9})) == ["s.csv"]
    assert write(first, overwrite=True, name="t") == ["t.csv"]


def test_a_report_that_names_no_owner_is_known_by_its_title(tmp_path):
    made, out = made_up(tmp_path), tmp_path / "paper"
    ReportFolder(out).write(Report.of(made.workspace, made.summary, examples=0).files())
    assert ReportFolder.at(out, made.workspace, made.run).path == out
    with pytest.raises(InputError, match="holds the report of s,"):
        ReportFolder.at(out, made.workspace, made.run.model_copy(update={"name": "t"}))


def test_a_report_names_files_without_this_machines_folders(tmp_path):
    home = "/home/some body/unpublished"
    encoders = [f"{home}/small/encoder", f"{home}/large/encoder"]
    fixed = {"model.stopwords": f"{home}/words.txt"}
    made = made_up(tmp_path, {"model.encoder": encoders}, fixed=fixed)
    notes = (f"{home}/words.txt has 3 words.", "It is not in /srv/unpublished/data yet.")
    told = {"notes": notes, "overrides": (f"model.stopwords={home}/words.txt",)}
    made.workspace.record(made.run.model_copy(update=told))
    failed = made.workspace.trial(made.run.trials[0]).tasks["scores"]
    failed.reopen()
    failed.fail(f"OSError: '{home}/words.txt'")

    xstance(tmp_path, "report", "s", "--out", "paper", "--baseline", encoders[1], "--examples", 0)
    files = [path for path in (tmp_path / "paper").rglob("*") if path.is_file()]
    assert not [path.name for path in files if b"unpublished" in path.read_bytes()]
    table = (tmp_path / "paper/tables/scores.csv").read_text()
    assert "small/encoder" in table
    assert "large/encoder" in table
    assert "--set model.stopwords=words.txt" in (tmp_path / "paper/report.html").read_text()


def test_short_paths_stay_distinct_and_leave_other_text_alone():
    given = ["/a.csv", "/x/a.csv", "/y/x/a.csv", "/y/b.csv", "org/model", "s3://bucket/c.csv", 3]
    paths = ShortPaths(given)
    short = ["a.csv", "x/a.csv", "y/x/a.csv", "b.csv", "org/model", "c.csv", 3]
    assert paths.in_settings(given) == short
    text = "pro/con, 1 / 2 and https://example.org/a/b"
    assert paths.in_text(text) == text
