import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import XSTANCE, environment

PRESS_TAB = """
source <(_XSTANCE_COMPLETE=source_bash xstance)
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
_xstance_completion xstance
echo "${COMPREPLY[*]}"
"""


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("sw", "sweep"),
        ("sweep lam", "lambda lambda-search"),
        ("sweep mi", "mine.yaml"),
        ("sweep lambda --dr", "--dry-run"),
        ("sweep lambda --profile ", "cpu quick"),
        ("sweep mine.yaml --profile ", "small"),
        ("sweep absent.yaml --profile ", ""),
        ("sweep other/", "other/theirs.yml"),
        ("data fetch --sweep lst", "lstm"),
        ("data fetch --sweep lambda --profile ", "cpu quick"),
        ("compare ", "earlier"),
        ("status ", "earlier"),
        ("compare lambda --profile ", "cpu quick"),
        ("compare --workspace ~nobody9/x ", ""),
        ("compare --workspace other ", "elsewhere"),
    ],
)
def test_bash_completes(tmp_path, typed, offered):
    (tmp_path / "mine.yaml").write_text("profiles: {small: {}}")
    for folder in ("runs/sweeps/earlier", "other/sweeps/elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "other/theirs.yml").touch()
    variables = environment(tmp_path)
    variables["PATH"] = f"{Path(XSTANCE).parent}:{variables['PATH']}"
    command = ["bash", "-c", PRESS_TAB, "bash", "xstance", *typed.split(" ")]
    assert (
        subprocess.check_output(command, cwd=tmp_path, env=variables, text=True).strip() == offered
    )
