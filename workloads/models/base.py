"""What the training loop, the penalties and the analyses may ask of any model."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from workloads.batching import Batch, Rows
from workloads.examples import Dataset, Indices, Split
from workloads.settings import Settings


class Output(NamedTuple):
    logits: Tensor  # [B, classes]
    states: Tensor  # [T, width], the last hidden states
    attention: Tensor  # [T], the mean attention that a token receives; 0 where not asked for


class Pretrained(NamedTuple):
    """The files that a model starts from."""

    digest: str
    revision: str | None = None


class Classifier(nn.Module, ABC):
    settings: "ModelSettings"
    labels: tuple[str, ...]
    mask_id: int  # the token that stands in for a hidden one
    token_budget: ClassVar[Mapping[str, int]]
    """Tokens in one pass, by type of device. It bounds memory, whatever the batch size."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def batches(self, rows: Rows, indices: Indices | None = None) -> Iterator[Batch]:
        """The examples, or all of them, in order and in batches that fit the token budget."""
        indices = np.arange(len(rows)) if indices is None else indices
        for piece in rows.pieces(indices, self.token_budget[self.device.type]):
            yield rows.batch(piece, self.device)

    @abstractmethod
    def tokenise(self, examples: Split) -> Rows: ...

    @abstractmethod
    def spell(self, token_ids: Sequence[int]) -> list[str]: ...

    @abstractmethod
    def embed(self, batch: Batch) -> Tensor:
        """The word embeddings, [T, width]: what gradient attributions differentiate by."""

    @abstractmethod
    def forward(
        self, batch: Batch, *, embeddings: Tensor | None = None, attention_for: Sequence[int] = ()
    ) -> Output:
        """Attention costs memory, so it is read only for the batch's examples `attention_for`."""

    @abstractmethod
    def save_assets(self, folder: Path) -> None:
        """Write whatever `ModelSettings.rebuild` needs."""


class ModelSettings(Settings, ABC):
    kind: str

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def pretrained(self, *, download: bool) -> Pretrained:
        """Find, and if allowed fetch, the files that training starts from."""

    @abstractmethod
    def build(self, dataset: Dataset) -> Classifier:
        """A model ready to be trained, initialised from torch's global generator."""

    @abstractmethod
    def rebuild(self, folder: Path, labels: tuple[str, ...]) -> Classifier:
        """The model whose assets are in `folder`, ready for its weights to be loaded."""

    @abstractmethod
    def identity(self) -> dict[str, object]:
        """The settings that decide a result: none that only says where files are."""

    @abstractmethod
    def footprint(self) -> Hashable:
        """The settings that decide whether the model loads, and roughly what a step costs."""
