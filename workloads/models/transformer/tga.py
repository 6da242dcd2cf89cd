"""TGA Net (Allaway and McKeown 2020): BERT-joint, with attention over the topic's tokens.

The query comes from the cluster of training examples that an example is nearest to, which is what
lets a topic that was never seen borrow from similar ones.
"""

import hashlib
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from workloads.hardware.devices import mixed_precision
from workloads.models.transformer.frozen import BertJointSettings, FrozenClassifier
from workloads.settings import Probability
from workloads.text.batching import Batch, Part, Rows
from workloads.text.examples import Dataset

MAX_CLUSTERED = 20_000  # examples; Ward's method keeps the distance of every pair
_MAX_TOPIC_STATES = 64  # unless max_topic_tokens is set; this many are cached per example


class TgaClassifier(FrozenClassifier):
    settings: "TgaSettings"
    idf: Tensor  # [vocabulary]; 0 for a token that no training text has
    centroids: Tensor  # [clusters, 2 · width]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        width = self.encoder.width
        self.query = nn.Linear(2 * width, width, bias=False)
        self.register_buffer("idf", torch.zeros(self.tokenizer.backend.get_vocab_size()))
        self.register_buffer("centroids", torch.zeros(self.settings.clusters, 2 * width))

    def fit(self, train: Rows) -> Rows:
        self.idf.copy_(torch.from_numpy(_idf(train, len(self.idf))))
        train = self.with_features(train)
        assert train.features is not None
        vectors, count = train.features[:, : self.centroids.size(1)], len(self.centroids)

        def cluster() -> pa.Table:
            return pa.table({"centroids": ward_centroids(vectors, count).ravel()})

        found = train.examples.once(["centroids", count, *self._identity()], cluster)
        self.centroids.copy_(torch.tensor(found["centroids"].to_numpy()).view_as(self.centroids))
        return train

    def features(self, batch: Batch, states: Tensor) -> Tensor:
        """Concatenate the vector to cluster, the text's mean, and the topic's length and states."""
        in_topic = batch.parts == Part.TOPIC
        lengths = batch.sum_by_example(in_topic.long())
        topics = pad_sequence(list(states[in_topic].split(lengths.tolist())), batch_first=True)
        topics = F.pad(topics, (0, 0, 0, self.tokenizer.max_topic_tokens - topics.size(1)))
        parts = [
            self._mean_encoded_alone(batch, Part.TEXT, self.idf),
            self._mean_encoded_alone(batch, Part.TOPIC, torch.ones_like(self.idf)),
            batch.mean_by_example(states, batch.parts == Part.TEXT),
            lengths.unsqueeze(1),
            topics.flatten(1),
        ]
        return torch.cat(parts, dim=1)

    def decide(self, features: Tensor) -> Tensor:
        width = self.encoder.width
        vectors, texts, lengths, rest = features.tensor_split(
            [2 * width, 3 * width, 3 * width + 1], dim=1
        )
        topics = rest.unflatten(1, (-1, width))  # [B, tokens, width]
        nearest = torch.cdist(vectors.detach(), self.centroids).argmin(1)
        scores = torch.einsum("btw,bw->bt", topics, self.query(self.centroids[nearest]))
        padding = torch.arange(topics.size(1), device=topics.device) >= lengths.clamp(min=1)
        weights = (scores / width**0.5).masked_fill(padding, -torch.inf).softmax(1)
        return self.head(torch.cat([texts, torch.einsum("bt,btw->bw", weights, topics)], dim=1))

    @torch.no_grad()
    def _mean_encoded_alone(self, batch: Batch, part: Part, weights: Tensor) -> Tensor:
        """Encode one part by itself, and return its mean state weighted by token, [B, width]."""
        inside = batch.parts == part
        counts = batch.sum_by_example(inside.long()).tolist()
        wholes = [tuple(ids.tolist()) for ids in batch.token_ids[inside].cpu().split(counts)]
        size = self.tokenizer.max_text_tokens if part == Part.TEXT else self.longest
        pieces = [[ids[n : n + size] for n in range(0, len(ids) or 1, size)] for ids in wholes]
        states = self._encode_alone(chain(*pieces))
        means = []
        for whole, own in zip(wholes, pieces, strict=True):
            shares = F.normalize(weights[list(whole)], p=1, dim=0)
            means.append(shares @ torch.cat([states[piece] for piece in own]).to(shares.dtype))
        return torch.stack(means)

    def _encode_alone(self, pieces: Iterable[tuple[int, ...]]) -> dict[tuple[int, ...], Tensor]:
        """Encode each run of token ids between special tokens, and return the run's own states."""
        distinct = list(dict.fromkeys(pieces))  # a text comes with several topics
        before, after = self.tokenizer.frame
        inputs = [torch.tensor([*before, *ids, *after], dtype=torch.long) for ids in distinct]
        lengths, ids = list(map(len, inputs)), torch.cat(inputs).to(self.device)
        positions = torch.cat([torch.arange(length) for length in lengths]).to(self.device)
        segments, packing = torch.zeros_like(ids), self.packing(lengths)
        with mixed_precision(self.device, self.path.precision):
            (states,) = self.encoder(self.encoder.embed(ids), segments, positions, packing)
        framed = zip(distinct, states.split(lengths), strict=True)
        return {piece: own[len(before) :][: len(piece)] for piece, own in framed}

    def _identity(self) -> list[object]:
        return [*super()._identity(), hashlib.sha256(self.idf.cpu().numpy().data).hexdigest()]


class TgaSettings(BertJointSettings):
    """TGA Net (Allaway and McKeown 2020) is BERT-joint with attention over the topic."""

    name = "tga-net"
    label = "TGA Net"
    model_type = TgaClassifier

    kind: str = name
    dropout: Probability = 0.35
    hidden_size: int = Field(401, gt=0, le=65536)
    clusters: int = Field(197, gt=0, le=MAX_CLUSTERED)
    """How many clusters the training examples are grouped into."""

    @classmethod
    def defaults(cls, config: Mapping[str, Any], data_name: str | None) -> dict[str, Any]:
        return super().defaults(config, data_name) | {"train.epochs": 50}

    def topic_limit(self, room: int) -> int:
        return super().topic_limit(min(room, _MAX_TOPIC_STATES))

    @property
    def title(self) -> str:
        return f"TGA Net on {Path(self.encoder).name}"

    def why_not_applicable(self, dataset: Dataset) -> str | None:
        reason = "model.kind: tga-net attends over an example's topic, but the data has no topics"
        return None if dataset.paired else reason


def ward_centroids(vectors: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """Return Ward's centroids, [count, width]. They repeat if there are too few vectors."""
    from scipy.cluster.hierarchy import fcluster, ward

    vectors = vectors[np.sort(np.random.default_rng(0).permutation(len(vectors))[:MAX_CLUSTERED])]
    clusters = np.arange(len(vectors))
    if len(vectors) > count:
        clusters = fcluster(ward(vectors), count, "maxclust")
    centroids = [vectors[clusters == each].mean(0) for each in np.unique(clusters)]
    return np.resize(centroids, (count, vectors.shape[1]))


def _idf(train: Rows, vocabulary: int) -> NDArray[np.float64]:
    """Return scikit-learn's smoothed IDF of each token, with each distinct text as a document."""
    examples = (train[row] for row in range(len(train)))
    texts = (tokens.ids[tokens.parts == Part.TEXT] for tokens in examples)
    documents = {ids.tobytes(): np.unique(ids) for ids in texts}
    frequencies = np.bincount(np.concatenate(list(documents.values())), minlength=vocabulary)
    return np.where(frequencies > 0, np.log((1 + len(documents)) / (1 + frequencies)) + 1, 0)
