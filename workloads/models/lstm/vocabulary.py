"""An LSTM's vocabulary, its tokenizer, and the pretrained vectors that it may start from."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workloads.datasets.archives import DAMAGED, Lines, is_archive, member_names, open_packed
from workloads.datasets.download import RemoteFile
from workloads.datasets.store import DataStore
from workloads.errors import InputError, NotDownloadedError, brief
from workloads.text.batching import Part, Tokens
from workloads.text.examples import Example, Split
from workloads.text.words import WORD_OR_MARK

UNKNOWN = "<unk>"  # no text can produce it, because "<" is a word of its own
UNKNOWN_ID = 0
_GLOVE = "https://nlp.stanford.edu/data"
_FASTTEXT = "https://dl.fbaipublicfiles.com/fasttext/vectors-wiki"
_6B = "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb"
_840B = "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f"
NAMED_VECTORS: dict[str, RemoteFile] = {
    **{
        f"glove.6B.{width}d": RemoteFile(
            f"{_GLOVE}/glove.6B.zip", _6B, holds=f"glove.6B.{width}d*.txt", alone=False
        )
        for width in (50, 100, 200, 300)
    },
    "glove.840B.300d": RemoteFile(
        f"{_GLOVE}/glove.840B.300d.zip", _840B, holds="glove.840B.300d*.txt", alone=False
    ),
    **{
        f"fasttext.{wiki}.300d": RemoteFile(
            f"{_FASTTEXT}/wiki.{wiki}.vec", holds=f"wiki.{wiki}*.vec", alone=False
        )
        for wiki in ("simple", "en")
    },
}
MAX_WIDTH = 10_000


def frequent_words(train: Split, min_documents: int) -> list[str]:
    """Return `UNKNOWN`, then the words of at least `min_documents` examples, commonest first."""
    documents: Counter[str] = Counter()
    for example in train:
        words = WORD_OR_MARK.findall(f"{example.text} {example.topic or ''}")
        documents.update({word.lower() for word in words})
    kept = (word for word, count in documents.items() if count >= min_documents)
    return [UNKNOWN, *sorted(kept, key=lambda word: (-documents[word], word))]


class WordTokenizer:
    """Gives the text's words and then the topic's, in lower case, with no special tokens."""

    def __init__(self, words: Sequence[str], limits: tuple[int | None, int | None]) -> None:
        self.words = list(words)
        self.limits = limits
        self._ids = {word: number for number, word in enumerate(words)}

    def identity(self) -> object:
        return [self.words, self.limits]

    def __call__(self, example: Example) -> Tokens:
        text, topic = (
            list(islice(WORD_OR_MARK.finditer(source or ""), limit))
            for source, limit in zip((example.text, example.topic), self.limits, strict=True)
        )
        words = text + topic
        segments = np.zeros(len(words), np.int8)
        segments[len(text) :] = 1
        return Tokens(
            ids=np.array([self._ids.get(word[0].lower(), UNKNOWN_ID) for word in words], np.int32),
            segments=segments,
            parts=segments + np.int8(Part.TEXT),
            pooled=segments == 0,
            starts=np.array([word.start() for word in words], np.int32),
            ends=np.array([word.end() for word in words], np.int32),
        )


class VectorFile(NamedTuple):
    path: Path
    member: str = "*"  # a pattern, if the path is an archive


def locate_vectors(name: str, store: DataStore) -> VectorFile:
    """Find the file for one of `NAMED_VECTORS`, downloading it if allowed, or for a path."""
    if remote := NAMED_VECTORS.get(name):
        folder = store.root / "vectors"
        try:
            store.fetch([remote], folder, f"the file of the vectors '{name}'")
        except NotDownloadedError as error:
            if not store.may_download:
                raise
            raise NotDownloadedError(f"{error}\nOr go without: --set model.vectors=null") from None
        return VectorFile(remote.find(folder) or folder / remote.name, remote.holds or "*")
    path = store.local(name)
    if not path.is_file():
        raise InputError(
            f"model.vectors: {brief(name, 300)} is not null, a file or one of these names: "
            + ", ".join(NAMED_VECTORS)
        )
    if not is_archive(path):
        return VectorFile(path)
    members = [each for each in member_names(path) if each.endswith((".txt", ".vec"))]
    if len(members) != 1:
        raise InputError(
            f"model.vectors: {path} should hold one .txt or .vec file, not {len(members)}. "
            "Unpack the one that you want, or give a name such as glove.6B.300d"
        )
    return VectorFile(path, f"*{Path(members[0]).suffix}")


def read_vectors(file: VectorFile, words: Sequence[str]) -> NDArray[np.float32]:
    """Return each word's vector, or 0 if the file lacks it. Other rows' lengths are checked."""
    wanted = {word: number for number, word in enumerate(words)}
    vectors = None
    with open_packed(file.path, file.member) as lines:
        if lines is None:
            raise InputError(f"{file.path} has no file {file.member}: is it the right archive?")
        lines.lenient = True  # fastText's files have a few words that are not UTF-8
        for word, numbers in _rows(lines):
            if vectors is None:
                vectors = np.zeros((len(words), len(_parse(numbers, lines))), np.float32)
            if (number := wanted.pop(word, None)) is not None:
                vectors[number] = _parse(numbers, lines)
    if vectors is None:
        raise InputError(f"{lines.name}: the file has no vectors")
    return vectors


def _rows(lines: Lines) -> Iterator[tuple[str, str]]:
    """Yield each word and its unparsed numbers, skipping fastText's header line."""
    width = promised = rows = 0
    for line in lines:
        word, _, numbers = line.replace("\t", " ").rstrip().partition(" ")
        if not (word or numbers):
            continue
        found = numbers.count(" ") + 1 if numbers else 0
        if not width:
            header = found == 1 and word.isdecimal() and numbers.isdecimal()
            width = int(numbers[:9]) if header else found
            if not 0 < width <= MAX_WIDTH:
                raise lines.error(f"expected a word and 1 to {MAX_WIDTH:,} numbers, with spaces")
            if header:
                promised = int(word[:12])
                continue
        rows += 1
        if rows < promised and not line.endswith("\n"):  # cut mid-row, unlike `head`'s output
            raise lines.error(f"it ends within row {rows:,} of {promised:,}; {DAMAGED}")
        if found == width:
            yield word, numbers
        elif found < width or not _has_spaced_word(numbers.split(" ")[: found - width]):
            raise lines.error(f"{brief(word)} has {found} numbers, not {width}; {DAMAGED}")


def _has_spaced_word(extra: list[str]) -> bool:
    """Tell whether extra fields belong to the word: GloVe's largest file has `. . .`."""
    try:
        np.array(extra, np.float32)
    except ValueError:
        return all(extra)
    return False


def _parse(numbers: str, lines: Lines) -> NDArray[np.float32]:
    try:
        vector = np.array(numbers.split(" "), np.float64)
    except ValueError:
        vector = np.array([np.nan])
    if not (abs(vector) < np.finfo(np.float32).max).all():
        raise lines.error("a word should be followed by finite numbers alone")
    return vector.astype(np.float32)
