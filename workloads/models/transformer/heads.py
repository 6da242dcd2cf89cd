"""Heads, which pool a backbone's last states and turn the result into logits."""

import copy
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from workloads.models.base import mask_logits
from workloads.models.transformer import transformers_private
from workloads.text.batching import Batch, Part

Position = Literal["first", "mean", "last"]


class Head(nn.Module):
    """Calling it on what `pool` returns gives the logits. By default it reads one state."""

    reads: Position = "last"

    def pool(self, batch: Batch, states: Tensor) -> Tensor:
        """Turn [T, width] into [B, ·]."""
        if self.reads == "mean":
            return batch.mean_by_example(states, torch.ones_like(batch.pooled))
        return states.index_select(0, self.places(batch))

    def places(self, batch: Batch) -> Tensor:
        """Return the index of the one state that it reads of each example."""
        lengths = _lengths(batch)
        ends = lengths.cumsum(0)
        return ends - 1 if self.reads == "last" else ends - lengths

    def shares(self, batch: Batch) -> Tensor:
        """Return each token's share in the pooling, [T]."""
        if self.reads == "mean":
            return 1 / _lengths(batch)[batch.owners]
        return torch.zeros_like(batch.owners).index_fill(0, self.places(batch), 1).float()


class MeansHead(nn.Sequential, Head):
    """Jayaram and Allaway's (2021): a small network on the means of the text and of the topic."""

    reads = "mean"

    def __init__(self, width: int, hidden_size: int, classes: int, dropout: float) -> None:
        super().__init__(
            nn.Dropout(dropout),
            nn.Linear(2 * width, hidden_size, bias=False),
            nn.Tanh(),
            nn.Linear(hidden_size, classes),
        )

    def pool(self, batch: Batch, states: Tensor) -> Tensor:
        return torch.cat([batch.mean_by_example(states, each) for each in _pooled_parts(batch)], 1)

    def shares(self, batch: Batch) -> Tensor:
        pooled = torch.stack(_pooled_parts(batch), dim=1).float()
        return (pooled / batch.sum_by_example(pooled).clamp(min=1)[batch.owners]).mean(1)


class FirstTokenHead(nn.Sequential, Head):
    """The same network on an encoder's first state, as BERT's own classifier has on [CLS]."""

    reads = "first"

    def __init__(self, width: int, hidden_size: int, classes: int, dropout: float) -> None:
        super().__init__(
            nn.Dropout(dropout),
            nn.Linear(width, hidden_size),
            nn.Tanh(),
            nn.Linear(hidden_size, classes),
        )


class LastTokenHead(Head):
    """A linear layer on a decoder's last state, which alone has seen the whole input."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, classes, bias=False)  # as in transformers' classifiers
        nn.init.normal_(self.score.weight, std=1 / width)  # small, as states can be in the hundreds

    def forward(self, pooled: Tensor) -> Tensor:
        return self.score(pooled)


class OwnHead(Head):
    """The head that a model came with: a classifier's, or a language model's.

    Every architecture writes its head into its own `forward`. So that is what runs, on the pooled
    state as a text of one token, with the backbone replaced by a module that passes it through.
    """

    members: Tensor  # [our classes, the model's outputs]

    def __init__(self, model: Any, reads: Position, classes: Sequence[Sequence[int]]) -> None:
        """`classes` lists, for each of the data's labels, the outputs that stand for it."""
        super().__init__()
        backbone = model.base_model
        # The memo makes the copy hold the pass-through wherever the model holds its backbone.
        model = copy.deepcopy(model, memo={id(backbone): _PassThrough(backbone)})
        model.config.get_text_config().pad_token_id = 0  # a decoder's head refuses to have none
        self.model, self.reads = model, reads
        outputs = range(1 + max(map(max, classes)))
        members = [[output in own for output in outputs] for own in classes]
        self.register_buffer("members", torch.tensor(members), persistent=False)

    def forward(self, pooled: Tensor) -> Tensor:
        ones = pooled.new_ones(len(pooled), 1, dtype=torch.long)
        output = self.model(input_ids=ones, attention_mask=ones, inputs_embeds=pooled.unsqueeze(1))
        logits = output.logits.flatten(1)[:, None, : self.members.size(1)]
        return mask_logits(logits, self.members).logsumexp(2)


class _PassThrough(nn.Module):
    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self._pooler = transformers_private.pooler_layers(transformer)  # the backbone owns them

    def forward(self, *_: Any, inputs_embeds: Tensor, **__: Any) -> "_States":
        pooled = inputs_embeds
        for layer in self._pooler:
            pooled = layer(pooled)
        return _States((inputs_embeds, pooled.flatten(1)))


class _States(tuple[Tensor, Tensor]):
    """A backbone's output, which heads read by position or by name. It has no cache or maps."""

    def __getattr__(self, name: str) -> Tensor | None:
        return {"last_hidden_state": self[0], "pooler_output": self[1]}.get(name)


def keep_only_outputs(language_model: Any, token_ids: Sequence[int]) -> None:
    """Cut a language model's output layer down to some tokens, so that it computes no others."""
    whole = language_model.get_output_embeddings()
    layer = nn.Linear(whole.in_features, len(token_ids), whole.bias is not None, device="meta")
    for name, weights in whole.named_parameters():
        setattr(layer, name, nn.Parameter(weights[list(token_ids)].detach().float()))
    language_model.set_output_embeddings(layer)


def _lengths(batch: Batch) -> Tensor:
    """Count each example's tokens on the device, where a CUDA graph can record it."""
    return batch.sum_by_example(torch.ones_like(batch.owners))


def _pooled_parts(batch: Batch) -> list[Tensor]:
    return [batch.pooled & (batch.parts == part) for part in (Part.TEXT, Part.TOPIC)]
