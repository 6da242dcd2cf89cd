"""The private Ray finds a user's own packages, and gives its files the right permissions."""

import stat
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.commands import Command
from tests.support.lab import Lab


def test_the_logs_have_the_modes_of_any_other_file(swept):
    (logs,) = swept.folder.glob("runs/logs/*/ray/raylet.out")
    folders = [logs.parent, *filter(Path.is_dir, logs.parent.rglob("*"))]
    assert {each.stat().st_mode for each in folders} == {swept.folder.stat().st_mode}


@pytest.mark.slow
def test_a_sweep_runs_from_a_users_own_packages_in_a_folder_closed_to_others(tmp_path):
    """Run a bare Python that has this environment's packages as if by `pip install --user`."""
    home = tmp_path / "home"
    packages = Path(sysconfig.get_path("purelib", "posix_user", {"userbase": home / ".local"}))
    packages.mkdir(parents=True)
    ours = sysconfig.get_path("purelib")
    (packages / "ours.pth").write_text(f"import site; site.addsitedir({ours!r})")
    lab, arguments = Lab(tmp_path), ["-m", "orchestrator", "sweep", "s.yaml", "--json"]
    command = Command(tmp_path, arguments, {"HOME": str(home)}, program=sys._base_executable)
    command.watch_until(lab.histories)
    (cleaner,) = (title for title in command.titles if "scratch.py" in title)
    assert stat.S_IMODE(Path(cleaner.split()[-2]).stat().st_mode) == 0o700
    assert {trial["status"] for trial in command.finish().trials} == {"finished"}
    assert not (tmp_path / "refused.log").exists()
