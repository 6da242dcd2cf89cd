"""bAbI's tasks 1 to 3 have questions about short stories, in the `en-10k` version.

The text is the story so far, and the supporting facts are its rationale. Dev is 15% of the training
stories. It comes from a mirror, since its authors' address is reported dead.
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from workloads.datasets.archives import DAMAGED, open_member
from workloads.datasets.download import RemoteFile
from workloads.datasets.source import Located, RowFilter, Source, hold_out, known_labels, labels_of
from workloads.text.examples import Dataset, Example, Span

_FACT = re.compile(r"(\d{1,9}) ([^\t]+\.)")
_QUESTION = re.compile(r"\d{1,9} ([^\t]+)\t([^\t]+)\t(\d{1,9}(?: \d{1,9})*)")


def task(number: int) -> Source:
    archive = RemoteFile(
        "https://s3.amazonaws.com/text-datasets/babi_tasks_1-20_v1-2.tar.gz",
        sha256="84f5296ab9a1ad0dc9464e08c491d65cd08830fca3acae9ab86f75e0fb81573c",
        holds=_pattern(number, "train"),
    )
    return Source(
        f"babi{number}",
        f"bAbI {number}",
        credit="Weston et al. 2015 (CC BY 3.0)",
        read=partial(_read, task=number),
        files=(archive,),
        shared_folder="babi",
        sizes=(8_500, 1_500, 1_000),
    )


def _read(folder: Path, task: int) -> Dataset:
    row_filter, source = RowFilter(), folder / _pattern(task, "train")
    rest = row_filter.split(_questions(folder, task, "train"), source)
    labels = labels_of(rest, source)
    # A story's questions share their text, so whole stories are held out.
    stories = [id_.rpartition("-")[0] for id_ in rest.column("id")]
    train, dev = hold_out(rest, 0.15, source, groups=stories)
    questions = known_labels(_questions(folder, task, "test"), labels)
    test = row_filter.split(questions, folder / _pattern(task, "test"))
    return Dataset(labels, train, dev, test, row_filter.notes)


def _questions(folder: Path, task: int, split: str) -> Iterator[Located]:
    story, text, facts = 0, "", dict[int, Span]()
    with open_member(folder, _pattern(task, split)) as lines:
        for line in lines.filled():
            if line.startswith("1 "):
                story, text, facts = story + 1, "", {}
            if fact := _FACT.fullmatch(line):
                text = f"{text} {fact[2]}".lstrip()
                facts[int(fact[1])] = Span(len(text) - len(fact[2]), len(text))
            elif asked := _QUESTION.fullmatch(line):
                question, answer, numbers = map(str.strip, asked.groups())
                support = {int(number) for number in numbers.split()}
                if absent := support - facts.keys():
                    raise lines.error(f"the story has no fact {min(absent)} before this question")
                id_ = f"{split}-{story}-{line.split()[0]}"
                rationale = tuple(facts[number] for number in sorted(support))
                yield lines.where, Example(id_, text, answer, question, rationale)
            else:
                raise lines.error(f"this is neither a fact nor a question; {DAMAGED}")


def _pattern(task: int, split: str) -> str:
    return f"en-10k/qa{task}_*{split}.txt"
