"""Read the manual's examples, follow its tutorial, and build its site."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.commands import XSTANCE, Command

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.+?)```", (ROOT / page).read_text(), re.S)


def follow_the_tutorial(folder, classifier=CLASSIFIER, program=XSTANCE):
    """Save its files and run its xstance commands, and return each line's output in order."""
    text = TUTORIAL.read_text()
    for name, content in re.findall(r"as `(\S+)`:\n\n```\w+\n(.+?)```", text, re.S):
        (folder / name).write_text(content)
    printed = {}
    for line in re.findall(r"^xstance (.+)", "".join(blocks(TUTORIAL, "sh")), re.M):
        arguments = [classifier if word == CLASSIFIER else word for word in shlex.split(line)]
        printed[line] = Command(folder, arguments, program=program).finish().stdout
    return printed


def build_site(folder):
    """Build in a copy, so that the checkout stays clean, and return the finished process."""
    shutil.copy(ROOT / "mkdocs.yml", folder)
    if not (folder / "docs").exists():
        shutil.copytree(ROOT / "docs", folder / "docs")
    command = [Path(sys.executable).with_name("zensical"), "build", "--strict", "--clean"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)
