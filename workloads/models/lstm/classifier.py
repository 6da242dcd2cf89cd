"""The LSTM classifier: an encoder, attention over a document's states, and an output layer.

If the data has topics, a second LSTM encodes each as a question, which conditions the last two.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from workloads.hardware.devices import PLAIN, ComputePath, to_device
from workloads.models.base import Classifier, Output, Pooling, mask_logits
from workloads.models.lstm.encoder import LstmEncoder, Spans
from workloads.models.lstm.vocabulary import UNKNOWN_ID, WordTokenizer
from workloads.text.batching import Batch, Part

if TYPE_CHECKING:
    from workloads.models.lstm import LstmSettings

AttentionKind = Literal["tanh", "uniform", "last"]

KERNEL = ComputePath(kernel="the Triton kernel")
# The kernel reads all of W_hh for each token, so a wider one is better left to matrix products.
_MOST_FUSED_UNITS = 512


class EncodedBatch(NamedTuple):
    """The encoders' output at D tokens: the documents' tokens, or all when the kernel runs."""

    places: Tensor  # [D], their positions in the batch
    states: Tensor  # [D, width]
    attention: Tensor  # [D]
    questions: Tensor  # [B, width]


class LstmClassifier(Classifier):
    token_budget: ClassVar = {"cpu": 16384, "cuda": 131072}
    buckets_per_octave = 2  # the kernel skips the fillers
    mask_id = UNKNOWN_ID
    attends_to_topics = False
    depth = 1
    tokenizer: WordTokenizer

    def __init__(
        self,
        settings: "LstmSettings",
        labels: tuple[str, ...],
        words: Sequence[str],
        embedding_size: int,
        paired: bool,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.labels = labels
        self.paired = paired
        topic_limit = settings.max_topic_tokens if paired else 0
        self.tokenizer = WordTokenizer(words, (settings.max_text_tokens, topic_limit))
        width, orthogonal = settings.hidden_size, settings.variant == "orthogonal"
        encoder = partial(LstmEncoder, embedding_size, width, bidirectional=settings.bidirectional)

        # The question has embeddings of its own: the second half of the table.
        self.embedding = nn.Embedding(len(words) * (1 + paired), embedding_size)
        nn.init.normal_(self.embedding.weight, std=settings.embedding_sd)
        self.embedding.requires_grad_(not settings.freeze_embeddings)
        self.document = encoder(orthogonal=orthogonal)
        orthogonal_topic = orthogonal and settings.orthogonal_topic
        self.question = encoder(orthogonal=orthogonal_topic) if paired else None
        self.attention = Attention(settings.attention, width, paired)
        self.output = (PairedOutput if paired else SingleOutput)(width, len(labels))

    def fast_paths(self) -> list[ComputePath]:
        units = self.document.width // len(self.document.directions)
        return [KERNEL] if self.device.type == "cuda" and units <= _MOST_FUSED_UNITS else []

    def notes(self) -> Iterator[str]:
        if self.explains_topics:
            yield (
                "The rationales cover topics, but an LSTM attends to the text alone. So its "
                "attention scores a topic's words 0, and a prior on it uses only the text's marks."
            )

    def undecayed(self) -> Iterator[nn.Parameter]:
        return self.attention.parameters()

    @contextmanager
    def twice_differentiable(self) -> Iterator[None]:
        encoders = [each for each in (self.document, self.question) if each]
        for encoder in encoders:
            encoder.plain = True
        try:
            with self.on_path(PLAIN):
                yield
        finally:
            for encoder in encoders:
                encoder.plain = False

    def spell(self, token_ids: Sequence[int]) -> list[str]:
        return [self.tokenizer.words[token_id] for token_id in token_ids]

    def look_up(self, batch: Batch) -> Tensor:
        return self.embedding(batch.token_ids + batch.segments * len(self.tokenizer.words))

    def prepare(self, batch: Batch, attention_for: Sequence[int] = ()) -> dict[str, Spans] | None:
        if not self.path.kernel:
            return None
        lengths, texts = torch.tensor(batch.lengths), torch.tensor(batch.text_lengths)
        starts, topics = lengths.cumsum(0) - lengths, lengths - texts
        topics[batch.size :] = 0  # a filler's tokens are no topic
        return {"document": Spans(starts, texts), "question": Spans(starts + texts, topics)}

    def forward(
        self,
        batch: Batch,
        *,
        embeddings: Tensor | None = None,
        attention_for: Sequence[int] = (),
        hold_attention: bool = False,
        prepared: dict[str, Spans] | None = None,
    ) -> Output:
        places, states, attention, questions = self.encode(batch, embeddings, prepared)
        weighted = states * (attention.detach() if hold_attention else attention).unsqueeze(1)
        contexts = torch.zeros_like(questions).index_add(0, batch.owners[places], weighted)
        logits = self._decide(questions, batch.candidates, self.output.document(contexts))
        tokens = len(batch.owners)
        return Output(logits, _spread(states, places, tokens), [_spread(attention, places, tokens)])

    def poolings(self, batch: Batch) -> Iterator[Pooling]:
        _, states, attention, questions = self.encode(batch)
        # Attention sums to 1, so the output's first layer may come before the mixing.
        values = self.output.document(states)
        lengths = np.array(batch.text_lengths)
        encoded = batch.lengths if len(states) == len(batch.owners) else lengths
        starts = np.cumsum(encoded) - encoded
        for length in np.unique(lengths[lengths > 0]):
            examples = np.flatnonzero(lengths == length)
            places = torch.from_numpy(starts[examples, None] + np.arange(length)).to(self.device)
            allowed = None if batch.candidates is None else batch.candidates[examples, None]
            decide = partial(self._decide, questions[examples, None], allowed)
            yield Pooling(batch.indices[examples], attention[places], values[places], decide)

    def _decide(self, questions: Tensor, candidates: Tensor | None, projected: Tensor) -> Tensor:
        return mask_logits(self.output(projected, questions), candidates)

    def encode(
        self,
        batch: Batch,
        embeddings: Tensor | None = None,
        spans: dict[str, Spans] | None = None,
    ) -> EncodedBatch:
        if embeddings is None:
            embeddings = self.embed(batch)
        if spans := spans or to_device(self.prepare(batch), self.device):
            return self._encode_fused(batch, embeddings, spans)
        if self.question is None:
            places = torch.arange(len(embeddings), device=self.device)
            states = self.document(embeddings, batch.lengths).states
            questions = states.new_zeros(len(batch), states.size(1))
        else:
            question_lengths = np.subtract(batch.lengths, batch.text_lengths)
            texts_first = batch.segments.argsort(stable=True)
            places, rest = texts_first.tensor_split([sum(batch.text_lengths)])
            states = self.document(embeddings.index_select(0, places), batch.text_lengths).states
            questions = self.question(embeddings.index_select(0, rest), question_lengths).final
        attention = self.attention(states, batch.owners[places], questions)
        return EncodedBatch(places, states, attention, questions)

    def _encode_fused(
        self, batch: Batch, embeddings: Tensor, spans: dict[str, Spans]
    ) -> EncodedBatch:
        """Encode all tokens with the Triton kernel, so that shapes depend on the total alone."""
        states = self.document.fused(embeddings, spans["document"]).states
        if self.question is None:
            questions = states.new_zeros(len(batch), states.size(1))
        else:
            questions = self.question.fused(embeddings, spans["question"]).final
        # Tokens outside the texts go to a spare example, whose attention is then zeroed.
        in_text = batch.parts == Part.TEXT
        owners = batch.owners.where(in_text, len(batch))
        attention = self.attention(states, owners, F.pad(questions, (0, 0, 0, 1))) * in_text
        places = torch.arange(len(states), device=self.device)
        return EncodedBatch(places, states, attention, questions)

    def save_assets(self, folder: Path) -> None:
        assets = {
            "embedding_size": self.embedding.embedding_dim,
            "paired": self.paired,
            "words": self.tokenizer.words,
        }
        (folder / "vocabulary.json").write_text(json.dumps(assets))


class Attention(nn.Module):
    """Gives a distribution over each document's tokens. Only `tanh` has parameters."""

    def __init__(self, kind: AttentionKind, width: int, paired: bool) -> None:
        super().__init__()
        self.kind = kind
        if kind == "tanh":
            self.document = nn.Linear(width, width // 2)
            self.question = nn.Linear(width, width // 2) if paired else None
            self.score = nn.Linear(width // 2, 1, bias=False)

    def forward(self, states: Tensor, owners: Tensor, questions: Tensor) -> Tensor:
        """Return weights [T], from states [T, width], their owners [T] and questions [B, width]."""
        if self.kind == "last":  # 1 where the next token is another example's
            return (owners.diff(append=owners.new_full((1,), -1)) != 0).to(states.dtype)
        if self.kind == "uniform":
            return _softmax_within(states.new_zeros(len(states)), owners, len(questions))
        hidden = self.document(states)
        if self.question:
            hidden = hidden + self.question(questions).index_select(0, owners)
        return _softmax_within(self.score(hidden.tanh()).squeeze(1), owners, len(questions))


class SingleOutput(nn.Module):
    """The output layer without questions. Its input has been through its `document` layer."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.document = nn.Linear(width, 1 if classes == 2 else classes)

    def forward(self, projected: Tensor, _questions: Tensor) -> Tensor:
        # Split a single logit between both classes, so that each has a gradient to attribute.
        return torch.cat([-projected, projected], -1) / 2 if projected.size(-1) == 1 else projected


class PairedOutput(nn.Module):
    """The output layer with questions. Its input has been through its `document` layer."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.document = nn.Linear(width, width // 2)
        self.question = nn.Linear(width, width // 2)
        self.linear = nn.Linear(width // 2, classes)

    def forward(self, projected: Tensor, questions: Tensor) -> Tensor:
        return self.linear(torch.tanh(projected + self.question(questions)))


def _softmax_within(scores: Tensor, owners: Tensor, examples: int) -> Tensor:
    peaks = scores.new_zeros(examples).scatter_reduce(
        0, owners, scores.detach(), "amax", include_self=False
    )
    weights = (scores - peaks[owners]).exp()
    totals = weights.new_zeros(examples).index_add(0, owners, weights)
    return weights / totals.index_select(0, owners)


def _spread(values: Tensor, places: Tensor, tokens: int) -> Tensor:
    """Scatter the documents' values to all of a batch's tokens, with 0 at the questions."""
    if len(places) == tokens:
        return values
    return values.new_zeros(tokens, *values.shape[1:]).index_copy(0, places, values)
