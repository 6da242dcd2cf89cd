"""The Large Movie Review data set has positive and negative film reviews.

Reviews of 7 to 399 words are kept. Dev is 20% of the publisher's training rows, and test is 20% of
its test rows.
"""

from pathlib import Path

from workloads.datasets.archives import documents
from workloads.datasets.download import RemoteFile
from workloads.datasets.source import Located, RowFilter, Source, hold_out, known_labels, labels_of
from workloads.errors import InputError
from workloads.text.examples import Dataset, Example

_REVIEWS = "t*/[np]*/*.txt"  # train or test, then neg or pos
_LABELS = {"neg": "negative", "pos": "positive"}


def _read(folder: Path) -> Dataset:
    reviews: dict[str, list[Located]] = {"train": [], "test": []}
    for review in sorted(documents(folder, _REVIEWS)):
        split, sentiment, _ = review.path.parts
        if split in reviews and sentiment in _LABELS:
            try:
                text = review.content.decode("utf-8-sig").replace("<br />", " ")
            except UnicodeDecodeError:
                raise InputError(f"{review.where}: this is not UTF-8") from None
            id_ = f"{split}-{sentiment}-{review.path.stem}"
            example = Example(id_, " ".join(text.split()), _LABELS[sentiment])
            reviews[split].append((review.where, example))

    # The paper does not count punctuation as words here.
    row_filter = RowFilter(7, 399, count=lambda text: len(text.split()))
    rest = row_filter.split(reviews["train"], folder / "train")
    labels = labels_of(rest, folder / "train")
    train, dev = hold_out(rest, 0.2, folder / "train")
    every_test = row_filter.split(known_labels(reviews["test"], labels), folder / "test")
    _, test = hold_out(every_test, 0.2, folder / "test")
    return Dataset(labels, train, dev, test, row_filter.notes)


SOURCE = Source(
    "imdb",
    "IMDB",
    credit="Maas et al. 2011",
    read=_read,
    files=(
        RemoteFile(
            "http://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
            sha256="c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe",
            holds=_REVIEWS,
        ),
    ),
    sizes=(17_200, 4_297, 4_356),
)
