"""The Vanilla, Diversity and Orthogonal LSTMs of Mohankumar et al. (2020)."""

import hashlib
import json
from collections.abc import Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field, PositiveInt

from workloads.cache import fingerprint
from workloads.datasets.store import DataStore
from workloads.errors import InputError
from workloads.models.base import ModelSettings, Pretrained
from workloads.models.lstm.classifier import LstmClassifier
from workloads.models.lstm.decoder import AttentionKind
from workloads.models.lstm.recipes import recipe
from workloads.models.lstm.vectors import MAX_WIDTH, VectorFile, locate_vectors, read_vectors
from workloads.models.lstm.vocabulary import frequent_words
from workloads.text.examples import Dataset


class LstmSettings(ModelSettings):
    kind: Literal["lstm"] = "lstm"
    variant: Literal["vanilla", "diversity", "orthogonal"] = "vanilla"
    hidden_size: int = Field(256, ge=2, le=8192, multiple_of=2)
    bidirectional: bool = False
    attention: AttentionKind = "tanh"
    orthogonal_topic: bool = True
    vectors: str | None = Field(None, min_length=1)
    embedding_size: int = Field(300, gt=0, le=MAX_WIDTH)
    embedding_sd: float = Field(0.1, gt=0)
    freeze_embeddings: bool = False
    min_documents: PositiveInt = 1
    max_text_tokens: int | None = Field(None, gt=0, lt=2**31)
    max_topic_tokens: int | None = Field(None, gt=0, lt=2**31)

    @classmethod
    def defaults(cls, config: Mapping[str, Any], data_name: str | None) -> dict[str, Any]:
        diverse = config.get("model.variant") == "diversity"
        return recipe(data_name) | ({} if diverse else {"diversity.weight": 0})

    @property
    def title(self) -> str:
        return "BiLSTM" if self.bidirectional else "LSTM"

    def overruled(self) -> dict[str, str]:
        if self.variant == "diversity":
            return {}
        return {"diversity": "diversity.weight applies only where model.variant is diversity"}

    def why_no_reweighting(self) -> str | None:
        return (
            "uniform attention ranks no state above another"
            if self.attention == "uniform"
            else None
        )

    def why_no_attention(self) -> str | None:
        return None if self.attention == "tanh" else f"{self.attention} attention is not learnt"

    def identity(self, dataset: Dataset | None = None) -> dict[str, Any]:
        idle = {"vectors"}
        if self.vectors:
            idle |= {"embedding_size", "embedding_sd"}
        if self.variant != "orthogonal":  # the Diversity LSTM is the plain one with a penalty
            idle |= {"variant", "orthogonal_topic"}
        if dataset and not dataset.paired:
            idle |= {"orthogonal_topic", "max_topic_tokens"}
        return self.model_dump(exclude_defaults=True, exclude=idle) | {"kind": self.kind}

    def footprint(self) -> Hashable:
        sizes = self.hidden_size, self.embedding_size, self.vectors, self.min_documents
        return *sizes, self.max_text_tokens, self.freeze_embeddings

    def pretrained(self, dataset: Dataset, store: DataStore) -> Pretrained:
        """The vocabulary and its rows of the vector file, which is all that a result rests on."""
        file = locate_vectors(self.vectors, store) if self.vectors else None
        source = [fingerprint([file.path]), file.member] if file else None
        identity = ["lexicon", dataset.train.digest, self.min_documents, source]
        lexicon = store.once(identity, partial(self._lexicon, dataset, file))
        digest = hashlib.sha256(json.dumps(lexicon["word"].to_pylist()).encode())
        if not file:
            return Pretrained(digest.hexdigest(), table=lexicon)
        vectors = _vectors(lexicon)
        digest.update(vectors.data)
        found, words = vectors[1:].any(1).sum(), len(vectors) - 1
        coverage = (
            f"{Path(str(self.vectors)).name} has {found:,} of the vocabulary's {words:,} words "
            f"({found / words:.0%}), {vectors.shape[1]} wide; the others start at 0."
        )
        return Pretrained(digest.hexdigest(), table=lexicon, notes=(coverage,))

    def build(self, dataset: Dataset, pretrained: Pretrained | None = None) -> LstmClassifier:
        lexicon = (pretrained or self.pretrained(dataset, DataStore())).table
        assert lexicon is not None
        vectors = _vectors(lexicon) if self.vectors else None
        size = self.embedding_size if vectors is None else vectors.shape[1]
        words = lexicon["word"].to_pylist()
        model = LstmClassifier(self, dataset.labels, words, size, dataset.paired)
        if vectors is not None:
            model.start_from(torch.tensor(vectors))
        return model

    def rebuild(self, folder: Path, labels: tuple[str, ...]) -> LstmClassifier:
        return LstmClassifier(self, labels, **json.loads((folder / "vocabulary.json").read_text()))

    def _lexicon(self, dataset: Dataset, file: VectorFile | None) -> pa.Table:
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


def _vectors(lexicon: pa.Table) -> np.ndarray:
    return lexicon["vector"].combine_chunks().flatten().to_numpy().reshape(len(lexicon), -1)
