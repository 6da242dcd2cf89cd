from textwrap import dedent

from workloads.plugins import registration

HEADER = "import torch\nimport xstance\n"


def write(folder, text, name="idea.py"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(HEADER + dedent(text))
    return path


def load(folder, text):
    return registration.load([str(write(folder, text))], folder)
