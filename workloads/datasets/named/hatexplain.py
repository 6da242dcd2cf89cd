"""HateXplain has posts that three people labelled and marked.

**Its texts are offensive, and reports quote some of them.**

A post is `hatespeech`, `offensive` or `normal` by majority, and those that are not normal have two
or three people's rationales. A mask that is not as long as its post is left out. Test posts are
sliced by the paper's ten target groups, where two annotators name one.

If you cannot download the files, put a table with a `split` column in its folder as `posts.jsonl`.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

from workloads.datasets.archives import DAMAGED, documents_in
from workloads.datasets.download import RemoteFile
from workloads.datasets.files import read_own_files
from workloads.datasets.files.settings import OwnFiles
from workloads.datasets.source import OFFENSIVE, Located, RowFilter, Source, read_published_splits
from workloads.errors import InputError, brief
from workloads.text.annotators import with_annotations
from workloads.text.examples import APPROXIMATE, Dataset, Example, Span
from workloads.text.tags import slice_tag

_ADDRESS = (
    "https://raw.githubusercontent.com/hate-alert/HateXplain/"
    "01d742279dac941981f53806154481c0e15ee686/Data"
)
_TABLE = "posts.jsonl"  # a user's own copy, which is read where the publisher's files are absent
_POSTS, _DIVISIONS = (
    RemoteFile(f"{_ADDRESS}/{name}", git_blob_id=blob_id, holds=_TABLE, alone=False)
    for name, blob_id in (
        ("dataset.json", "741bc082c38f4f8ee45cebdc868b3768e3901089"),
        ("post_id_divisions.json", "3e8e9004da7ed480c7825cbde45e1129e7c0766e"),
    )
)
_GROUPS = (  # those of the paper's bias measures
    *("African", "Islam", "Jewish", "Homosexual", "Women"),
    *("Refugee", "Arab", "Caucasian", "Asian", "Hispanic"),
)
_MAJORITY = 2  # of three
_MAX_BYTES = 100_000_000


def _read(folder: Path) -> Dataset:
    paths = [file.find(folder) or folder / file.name for file in (_POSTS, _DIVISIONS)]
    if table := next((each for each in paths if each.name.startswith(_TABLE)), None):
        dataset = read_own_files(OwnFiles(file=str(table), split_by="column"))
        note = f"Warning: {table.name} is not the publisher's file, so {APPROXIMATE}."
        return replace(dataset, notes=(OFFENSIVE, note, *dataset.notes))
    posts, divisions = map(_json, paths)
    misfits: list[str] = []

    def rows(split: str) -> Iterator[Located]:
        name = "val" if split == "dev" else split
        if not isinstance(ids := divisions.get(name), list):
            raise InputError(f"{paths[1]} has no list '{name}'")
        for id_ in map(str, ids):
            where = f"{paths[0]}, post {brief(id_)}"
            if id_ not in posts:
                raise InputError(f"{where}: there is no such post, though {paths[1].name} lists it")
            try:
                yield where, _example(id_, posts[id_], misfits)
            except (KeyError, TypeError, ValueError):
                raise InputError(f"{where}: this is not a post in HateXplain's layout") from None

    dataset = read_published_splits(RowFilter(), rows, lambda _split: paths[0])
    note = f"{len(misfits):,} rationales are left out, as they are not as long as their posts."
    notes = [OFFENSIVE, note] if misfits else [OFFENSIVE]
    return replace(dataset, notes=(*notes, *dataset.notes))


def _example(id_: str, post: dict[str, Any], misfits: list[str]) -> Example:
    tokens, people = post["post_tokens"], post["annotators"]
    ((label, _),) = Counter(each["label"] for each in people).most_common(1)
    named = Counter(target for each in people for target in set(each["target"]))
    tags = tuple(slice_tag("target", group) for group in _GROUPS if named[group] >= _MAJORITY)
    starts = accumulate((len(token) + 1 for token in tokens), initial=0)
    words = [Span(start, start + len(token)) for start, token in zip(starts, tokens, strict=False)]
    masks = [mask for mask in post["rationales"] if len(mask) == len(tokens)]
    misfits += [id_] * (len(post["rationales"]) - len(masks))
    marks = [tuple(w for w, marked in zip(words, mask, strict=True) if marked) for mask in masks]
    return with_annotations(Example(id_, " ".join(tokens), label, tags=tags), marks)


def _json(path: Path) -> dict[str, Any]:
    (file,) = documents_in(path, ["*"], _MAX_BYTES)
    try:
        document = json.loads(file.content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}; {DAMAGED}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} should hold one JSON object")
    return document


SOURCE = Source(
    "hatexplain",
    "HateXplain",
    credit="Mathew et al. 2021 and their crowd workers (CC BY 4.0)",
    read=_read,
    files=(_POSTS, _DIVISIONS),
    cuts_long_texts=False,
    sizes=(15_383, 1_922, 1_924),
)
