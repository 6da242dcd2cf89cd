"""20 Newsgroups is reduced to baseball against hockey.

Posts lose their headers, footers and quotes, and are kept if they have 7 to 499 words. All words
with a digit become one token. Test is 20% of the posts and dev 20% of the rest, both stratified.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from workloads.datasets.archives import documents
from workloads.datasets.download import RemoteFile
from workloads.datasets.source import Located, RowFilter, Source, hold_out, labels_of
from workloads.text.examples import Dataset, Example

_POSTS = "rec.sport.*/*"
_NUMBER = "0"  # stands for every word that has a digit


def _read(folder: Path) -> Dataset:
    row_filter = RowFilter(7, 499)
    posts = row_filter.split(sorted(_posts(folder), key=lambda row: row[1].id), folder)
    labels = labels_of(posts, folder)
    rest, test = hold_out(posts, 0.2, folder, stratified=True)
    train, dev = hold_out(rest, 0.2, folder, stratified=True)
    return Dataset(labels, train, dev, test, row_filter.notes)


def _posts(folder: Path) -> Iterator[Located]:
    # These are what `fetch_20newsgroups(remove=...)` applies, but that function always downloads.
    from sklearn.datasets import _twenty_newsgroups as strip

    for post in documents(folder, _POSTS):
        text = post.content.decode("latin-1").replace("\r\n", "\n")
        body = strip.strip_newsgroup_footer(strip.strip_newsgroup_header(text))
        body = _plain(strip.strip_newsgroup_quoting(body))
        if text.strip() and not body:  # a post that only quotes is left out as short, not as empty
            body = "…"
        sport = post.path.parent.name.removeprefix("rec.sport.")
        yield post.where, Example(f"{sport}-{post.path.name}", body, sport)


def _plain(body: str) -> str:
    """Collapse runs of punctuation, which posts draw tables with, and replace numbers."""
    body = re.sub(r"([^\w\s])\W+", r"\1 ", body)
    body = re.sub(r"\w+", lambda word: _NUMBER if re.search(r"\d", word[0]) else word[0], body)
    return " ".join(body.split())


SOURCE = Source(
    "20news",
    "20News",
    credit="Lang 1995",
    read=_read,
    files=(
        RemoteFile(
            "http://qwone.com/~jason/20Newsgroups/20news-bydate.tar.gz",
            sha256="8f1b2514ca22a5ade8fbb9cfa5727df95fa587f4c87b786e15c759fa66d95610",
            holds=_POSTS,
        ),
    ),
    sizes=(1_145, 278, 357),
)
