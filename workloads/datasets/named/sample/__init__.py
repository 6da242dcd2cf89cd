"""The sample has 396 short arguments on twelve topics, three of which occur only in test.

A language model wrote its texts, labels and rationales. It shows that the tool works, and is no
evidence about any method.
"""

from dataclasses import replace
from pathlib import Path

from workloads.datasets.files import read_own_files
from workloads.datasets.files.settings import OwnFiles
from workloads.datasets.source import Source
from workloads.text.examples import Dataset

_NOTE = (
    "this is a demonstration on small, model-labelled data, and its figures are no evidence. "
    "For real data, set data.name or data.file; or give a shipped sweep --profile cpu."
)


def _read(_folder: Path) -> Dataset:
    folder = Path(__file__).parent
    train, dev, test = (str(folder / f"{name}.jsonl") for name in ("train", "dev", "test"))
    return replace(read_own_files(OwnFiles(train=train, dev=dev, test=test)), notes=(_NOTE,))


SOURCE = Source(
    "sample", None, "model-written and model-labelled; ships with xstance", _read, like_vast=True
)
