"""The settings of the Vanilla, Diversity and Orthogonal LSTMs of Mohankumar et al. (2020)."""

import hashlib
import json
from collections.abc import Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field, PositiveInt

from workloads.cache import fingerprint
from workloads.datasets.store import DataStore
from workloads.errors import InputError
from workloads.models.base import ModelSettings, Pretrained
from workloads.models.lstm.classifier import AttentionKind, LstmClassifier
from workloads.models.lstm.vocabulary import (
    MAX_WIDTH,
    VectorFile,
    frequent_words,
    locate_vectors,
    read_vectors,
)
from workloads.text.examples import Dataset

# The defaults are Table 8 of Bouwman et al. (2021). Other data sets take SST's, the common ones.
_COMMON = {
    "model.vectors": "fasttext.simple.300d",
    "diversity.weight": 0.5,
    "train.epochs": 8,
    "train.batch_size": 32,
    "train.learning_rate": 1e-3,
    "train.weight_decay": 1e-5,
    "train.amsgrad": True,
    "train.batches": "similar_length",
    "train.class_weights": "auto",
    "train.select_by": "auto",
}
_SENTENCE_PAIRS = {"model.vectors": "glove.840B.300d", "train.batch_size": 128, "train.epochs": 25}
_BABI = {"model.vectors": None, "model.embedding_size": 50, "model.embedding_sd": 1.0}
_HARDER_BABI = _BABI | {"model.hidden_size": 128, "train.batch_size": 64, "train.epochs": 200}

_BY_DATA: dict[str, dict[str, Any]] = {
    "imdb": {"model.min_documents": 10},
    "yelp": {"model.min_documents": 20},
    "amazon": {"model.min_documents": 35},
    "20news": {"model.min_documents": 2},
    "tweets": {"model.min_documents": 2},
    "anemia": {"model.min_documents": 5},
    "diabetes": {"model.min_documents": 5},
    "snli": _SENTENCE_PAIRS | {"model.min_documents": 3, "diversity.weight": 0.1},
    "qqp": _SENTENCE_PAIRS
    | {"model.min_documents": 5, "model.max_text_tokens": 40, "model.max_topic_tokens": 40},
    "babi1": _BABI | {"model.hidden_size": 64, "train.epochs": 100},
    "babi2": _HARDER_BABI,
    "babi3": _HARDER_BABI,
    "cnn": {
        "model.min_documents": 8,
        "diversity.weight": 0.2,
        "train.batch_size": 90,
        "train.epochs": 12,
    },
}


class LstmSettings(ModelSettings):
    """A one-layer LSTM with attention, as in Mohankumar et al. (2020)."""

    name = "lstm"
    label = "LSTM"
    value_labels: ClassVar = {
        "variant": {name: name.title() for name in ("vanilla", "diversity", "orthogonal")}
    }

    kind: Literal["lstm"] = "lstm"
    variant: Literal["vanilla", "diversity", "orthogonal"] = "vanilla"
    """`diversity` adds the conicity penalty to the loss, and `orthogonal` makes each hidden state
    orthogonal to the mean of the earlier ones."""
    hidden_size: int = Field(256, ge=2, le=8192, multiple_of=2)
    """The width of the hidden states, with both directions counted together."""
    bidirectional: bool = False
    """Whether to read the text in both directions."""
    attention: AttentionKind = "tanh"
    """`tanh` is learnt attention, `uniform` weighs all words alike, and `last` takes the last
    word's state alone."""
    orthogonal_topic: bool = True
    """Whether the Orthogonal LSTM also orthogonalises the states of the topic."""
    vectors: str | None = Field(None, min_length=1)
    """Pretrained word vectors, by name or as a text file in GloVe's or fastText's format, which may
    be compressed, alone in an archive, or cut to its first rows. The embeddings take their width,
    up to 10,000, and words that they lack start at 0. With null, the embeddings start at random."""
    embedding_size: int = Field(300, gt=0, le=MAX_WIDTH)
    """The width of the embeddings, if there are no word vectors."""
    embedding_sd: float = Field(0.1, gt=0)
    """The standard deviation of the random values that those embeddings start from."""
    freeze_embeddings: bool = False
    """Whether training leaves the embeddings unchanged."""
    min_documents: PositiveInt = 1
    """A word that occurs in fewer training examples than this becomes the unknown word."""
    max_text_tokens: int | None = Field(None, gt=0, lt=2**31)
    """Longer texts are cut to this many words. With null they are read whole."""
    max_topic_tokens: int | None = Field(None, gt=0, lt=2**31)
    """Longer topics are cut to this many words. With null they are read whole."""

    @classmethod
    def defaults(cls, config: Mapping[str, Any], data_name: str | None) -> dict[str, Any]:
        diverse = config.get("model.variant") == "diversity"
        defaults = _COMMON | _BY_DATA.get(data_name or "sst", {})
        return defaults if diverse else defaults | {"diversity.weight": 0}

    @property
    def title(self) -> str:
        return "BiLSTM" if self.bidirectional else "LSTM"

    def disabled_penalties(self) -> dict[str, str]:
        if self.variant == "diversity":
            return {}
        return {"diversity": "diversity.weight applies only where model.variant is diversity"}

    def why_no_reweighting(self) -> str | None:
        reason = "uniform attention ranks no state above another"
        return reason if self.attention == "uniform" else None

    def why_no_attention(self) -> str | None:
        return None if self.attention == "tanh" else f"{self.attention} attention is not learnt"

    def identity(self, dataset: Dataset | None = None) -> dict[str, Any]:
        unused = {"vectors"}
        if self.vectors:
            unused |= {"embedding_size", "embedding_sd"}
        if self.variant != "orthogonal":  # the Diversity LSTM is the plain one with a penalty
            unused |= {"variant", "orthogonal_topic"}
        if dataset and not dataset.paired:
            unused |= {"orthogonal_topic", "max_topic_tokens"}
        return self.model_dump(exclude_defaults=True, exclude=unused) | {"kind": self.kind}

    def footprint(self) -> Hashable:
        sizes = self.hidden_size, self.embedding_size, self.vectors, self.min_documents
        return *sizes, self.max_text_tokens, self.freeze_embeddings

    def pretrained(self, dataset: Dataset, store: DataStore) -> Pretrained:
        """Build the vocabulary and read its vectors. Only those rows of the file are hashed."""
        file = locate_vectors(self.vectors, store) if self.vectors else None
        source = [fingerprint([file.path]), file.member] if file else None
        identity = ["lexicon", dataset.train.digest, self.min_documents, source]
        vocabulary = store.once(identity, partial(self._vocabulary_table, dataset, file))
        digest = hashlib.sha256(json.dumps(vocabulary["word"].to_pylist()).encode())
        if not file:
            return Pretrained(digest.hexdigest(), table=vocabulary)
        vectors = _vectors(vocabulary)
        digest.update(vectors.data)
        found, words = vectors[1:].any(1).sum(), len(vectors) - 1
        coverage = (
            f"{Path(str(self.vectors)).name} has {found:,} of the vocabulary's {words:,} words "
            f"({found / words:.0%}), {vectors.shape[1]} wide; the others start at 0."
        )
        return Pretrained(digest.hexdigest(), table=vocabulary, notes=(coverage,))

    def build(self, dataset: Dataset, pretrained: Pretrained | None = None) -> LstmClassifier:
        vocabulary = (pretrained or self.pretrained(dataset, DataStore())).table
        assert vocabulary is not None
        vectors = _vectors(vocabulary) if self.vectors else None
        size = self.embedding_size if vectors is None else vectors.shape[1]
        words = vocabulary["word"].to_pylist()
        model = LstmClassifier(self, dataset.labels, words, size, dataset.paired)
        model.explains_topics = dataset.train.marks_topics
        if vectors is not None:
            for table in model.embedding.weight.detach().split(len(vectors)):
                table.copy_(torch.tensor(vectors))
        return model

    def rebuild(self, folder: Path, labels: tuple[str, ...], base: object = None) -> LstmClassifier:
        return LstmClassifier(self, labels, **json.loads((folder / "vocabulary.json").read_text()))

    def _vocabulary_table(self, dataset: Dataset, file: VectorFile | None) -> pa.Table:
        words = frequent_words(dataset.train, self.min_documents)
        if len(words) == 1:
            raise InputError(
                f"model.min_documents: no word is in {self.min_documents:,} of the "
                f"{len(dataset.train):,} training examples; set it lower"
            )
        if not file:
            return pa.table({"word": words})
        vectors = read_vectors(file, words)
        if not vectors[1:].any():
            raise InputError(f"model.vectors: {file.path} has none of the training data's words")
        rows = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        return pa.table({"word": words, "vector": rows})


def _vectors(vocabulary: pa.Table) -> np.ndarray:
    return vocabulary["vector"].combine_chunks().flatten().to_numpy().reshape(len(vocabulary), -1)
