"""The package as people install it: in an environment of its own, with no extra and no checkout."""

import subprocess
import sys
import venv
from importlib.metadata import version
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.support.commands import Command
from tests.support.manual import CLASSIFIER, follow_the_tutorial

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[2]


def pip(python, *arguments):
    subprocess.run([python, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (built,) = folder.iterdir()
    return built


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, with_pip=True)
    pip(folder / "bin" / "python", "install", f"torch=={version('torch').partition('+')[0]}")
    return folder / "bin" / "python"


def test_the_wheel_has_every_file_of_the_packages_and_no_other(wheel):
    listing = ["git", "ls-files", "orchestrator", "search_spaces", "workloads", "xstance"]
    tracked = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    with ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == set(tracked)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demonstration_runs(source, wheel, python, tmp_path):
    sweep = ["lambda", "--profile", "quick"]
    subprocess.run(
        [sys.executable, "-m", "orchestrator", "data", "fetch", "--sweep", *sweep], check=True
    )
    pip(python, "uninstall", "--yes", "xstance")
    pip(python, "install", wheel if source == "wheel" else f"git+{ROOT.as_uri()}")

    program = python.with_name("xstance")
    done = Command(tmp_path, ["sweep", *sweep, "--json"], program=program).finish()

    assert [trial["status"] for trial in done.trials] == ["finished"] * 6
    assert (tmp_path / "runs" / "mlflow.db").is_file()
    assert any((tmp_path / "runs" / "mlflow-artifacts").glob("*/artifacts/report.html"))
    assert done.started_ray
    assert not any(str(ROOT) in title for title in done.titles)
    assert not (tmp_path / "refused.log").exists()


def test_the_tutorial_runs_as_it_is_written(python, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "orchestrator", "explain", CLASSIFIER, "--text=Fine."], check=True
    )  # downloads the classifier, since the commands below are kept offline
    pip(python, "uninstall", "--yes", "xstance")
    pip(python, "install", f"git+{ROOT.as_uri()}")

    audit, *_, from_the_bundle = follow_the_tutorial(
        tmp_path, program=python.with_name("xstance")
    ).values()

    assert "MAW is the most faithful, but not clearly ahead of GI" in audit
    assert "better on Average precision (MAW)" in from_the_bundle
