"""From a document's states to logits: attention, then an output layer."""

from typing import Literal

import torch
from torch import Tensor, nn

AttentionKind = Literal["tanh", "uniform", "last"]


class Attention(nn.Module):
    """A distribution over each document's tokens. Only `tanh` has parameters."""

    def __init__(self, kind: AttentionKind, width: int, paired: bool) -> None:
        super().__init__()
        self.kind = kind
        if kind == "tanh":
            self.document = nn.Linear(width, width // 2)
            self.question = nn.Linear(width, width // 2) if paired else None
            self.score = nn.Linear(width // 2, 1, bias=False)

    def forward(self, states: Tensor, owners: Tensor, questions: Tensor) -> Tensor:
        """[T], from states [T, width], their examples [T] and the questions [B, width]."""
        if self.kind == "last":
            return (owners.diff(append=owners.new_full((1,), -1)) != 0).to(states.dtype)
        if self.kind == "uniform":
            return _softmax_within(states.new_zeros(len(states)), owners, len(questions))
        hidden = self.document(states)
        if self.question:
            hidden = hidden + self.question(questions).index_select(0, owners)
        return _softmax_within(self.score(hidden.tanh()).squeeze(1), owners, len(questions))


class SingleOutput(nn.Module):
    """Like `PairedOutput`, it takes contexts that its own `document` layer has projected."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.document = nn.Linear(width, 1 if classes == 2 else classes)

    def forward(self, projected: Tensor, _questions: Tensor) -> Tensor:
        # One logit is shared out evenly, so that either class has a gradient to attribute.
        return torch.cat([-projected, projected], -1) / 2 if projected.size(-1) == 1 else projected


class PairedOutput(nn.Module):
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
    return weights / weights.new_zeros(examples).index_add(0, owners, weights).index_select(
        0, owners
    )
