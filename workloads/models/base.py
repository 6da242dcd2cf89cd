"""What the training loop, the penalties and the analyses may ask of any model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from workloads.datasets.store import DataStore
from workloads.hardware.devices import PLAIN, ComputePath
from workloads.settings import Settings
from workloads.text.batching import Batch, Rows, Tokens, token_table
from workloads.text.examples import Dataset, Example, Indices, Split

Result = TypeVar("Result")

_IMPOSSIBLE = -1e9  # finite, so that sums and differences of logits stay defined


def among(candidates: Tensor | None, logits: Tensor) -> Tensor:
    """The logits, with the labels that an example cannot have ruled out."""
    return logits if candidates is None else logits.where(candidates, _IMPOSSIBLE)


class Output(NamedTuple):
    logits: Tensor  # [B, classes]
    states: Tensor  # [T, width], the last hidden states
    attention_by_layer: list[Tensor]  # [T] each: what a token receives; may be 0 if not asked for

    @property
    def attention(self) -> Tensor:
        """[T], the mean over the layers."""
        return torch.stack(self.attention_by_layer).mean(0)


class Pooling(NamedTuple):
    """Examples of one length n, just before their attention mixes their states."""

    indices: Indices  # [examples], into the rows
    attention: Tensor  # [examples, n]
    values: Tensor  # [examples, n, k]: all that the output needs of each state
    decide: Callable[[Tensor], Tensor]  # from [examples, mixtures, k] to their logits


class Pretrained(NamedTuple):
    """What a model starts from, beside its settings."""

    digest: str
    revision: str | None = None
    table: pa.Table | None = None  # a vocabulary and its vectors, or stopwords
    files: tuple[Path, ...] = ()  # an encoder's, all in one folder
    notes: tuple[str, ...] = ()


class Tokenizer(Protocol):
    @property
    def limits(self) -> tuple[int | None, int | None]:
        """The most tokens that it keeps of a text, and of a topic."""

    def __call__(self, example: Example) -> Tokens: ...

    def identity(self) -> object:
        """Any JSON value that decides the tokens."""


class Classifier(nn.Module, ABC):
    settings: "ModelSettings"
    labels: tuple[str, ...]
    paired: bool  # whether it was trained with topics
    tokenizer: Tokenizer
    mask_id: int  # the token that stands in for a hidden one
    depth: int  # how many layers of attention it has
    token_budget: ClassVar[Mapping[str, int]]
    """Tokens in one pass, by type of device. It bounds memory, whatever the batch size."""
    buckets_per_octave: ClassVar[int]
    """How finely CUDA graphs round a batch's tokens up: finer wastes less but takes more graphs."""

    def __init__(self) -> None:
        super().__init__()
        self.path = PLAIN  # until `fast_paths.choose_path` has proved a faster one
        self.fallbacks: list[str] = []  # why it is slower on this device than it might be
        self._halvings = 0  # of the token budget, for a device that proved too small

    def fast_paths(self) -> list[ComputePath]:
        """Those that may work on the model's device, the fastest first."""
        return []

    @property
    def capturable(self) -> bool:
        """Whether `forward` uses nothing of a batch but its tensors, and those of `prepare`."""
        return self.path.kernel is not None

    @contextmanager
    def on_path(self, path: ComputePath) -> Iterator[None]:
        usual, self.path = self.path, path
        try:
            yield
        finally:
            self.path = usual

    def in_float32(self) -> AbstractContextManager[None]:
        """For gradients that are read token by token: bfloat16 changes some of them entirely."""
        return self.on_path(self.path if self.path.precision == "float32" else PLAIN)

    @property
    def tokens_at_once(self) -> int:
        return self.token_budget[self.device.type] >> self._halvings

    def within_memory(self, work: Callable[[], Result]) -> Result:
        """Do the work; if the device runs out of memory, begin it again in smaller pieces."""
        while True:
            try:
                return work()
            except torch.OutOfMemoryError:
                if self.tokens_at_once <= 1:
                    raise
            # Only out here has the error's traceback let go of the tensors.
            if not self._halvings:
                self.fallbacks.append(
                    f"{self.settings.title} ran out of the GPU's memory, and goes on in smaller "
                    "pieces; a larger resources.gpus gives it more of a shared card."
                )
            self._halvings += 1
            self.zero_grad()
            torch.cuda.empty_cache()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """With no dropout, also in the middle of training."""
        if training := self.training:
            self.eval()
        try:
            yield
        finally:
            if training:
                self.train()

    @abstractmethod
    def twice_differentiable(self) -> AbstractContextManager[None]:
        """Within it, a forward pass avoids the fast kernels that have no second derivative."""

    def tokenise(self, examples: Split) -> Rows:
        def make() -> pa.Table:
            return token_table(map(self.tokenizer, examples))

        table = examples.once(self.tokenizer.identity(), make) if examples.cache else make()
        return Rows.of(examples, self.labels, table)

    def with_features(self, rows: Rows) -> Rows:
        """With all that the model's frozen part, if it has one, makes of each example."""
        return rows

    def fit(self, train: Rows) -> Rows:
        """Learn what no gradient teaches, and give the rows with their features."""
        return self.with_features(train)

    def batches(self, rows: Rows, indices: Indices | None = None) -> Iterator[Batch]:
        """The examples, or all of them, in order and in batches that fit the token budget."""
        indices = np.arange(len(rows)) if indices is None else indices
        for piece in rows.pieces(indices, self.tokens_at_once):
            yield rows.batch(piece, self.device)

    def parameter_counts(self) -> dict[str, int]:
        return {name: sum(map(torch.numel, m.parameters())) for name, m in self.named_children()}

    def notes(self) -> Iterator[str]:
        """What a user should know before training it."""
        return iter(())

    def undecayed(self) -> Iterator[nn.Parameter]:
        """The parameters that weight decay leaves alone."""
        return iter(())

    @abstractmethod
    def spell(self, token_ids: Sequence[int]) -> list[str]: ...

    @abstractmethod
    def embed(self, batch: Batch) -> Tensor:
        """The word embeddings, [T, width]: what gradient attributions differentiate by."""

    def prepare(self, batch: Batch, attention_for: Sequence[int] = ()) -> Any:
        """On the host: the index tensors that `forward` needs beside the batch's own."""
        return None

    @abstractmethod
    def forward(
        self,
        batch: Batch,
        *,
        embeddings: Tensor | None = None,
        attention_for: Sequence[int] = (),
        hold_attention: bool = False,
        prepared: Any = None,
    ) -> Output:
        """Attention may cost memory, so it is promised only for the examples `attention_for`.

        With `hold_attention`, no gradient flows through the attention weights. `prepared` is what
        `prepare` made for the same examples, on the device; it is made here if it is not given.
        """

    def layers(self, batch: Batch) -> list[Tensor]:
        """The hidden states of each layer, [T, width], the last one last."""
        return [self(batch).states]

    def rollout(self, batch: Batch) -> Tensor:
        """[T]: the attention that reaches each token through all the layers."""
        return self(batch, attention_for=range(len(batch))).attention

    def poolings(self, batch: Batch) -> Iterator[Pooling]:
        """Only for a model whose settings have no `reweighting_obstacle`."""
        raise NotImplementedError

    @abstractmethod
    def save_assets(self, folder: Path) -> None:
        """Write whatever `ModelSettings.rebuild` needs."""


class ModelSettings(Settings, ABC):
    kind: str
    max_text_tokens: int | None
    has_layers: ClassVar[bool] = False
    """Whether it attends in several layers, and not just once."""
    is_frozen: ClassVar[bool] = False
    """Whether training leaves its hidden states as they are."""

    @classmethod
    def defaults(cls, config: Mapping[str, Any], data_name: str | None) -> dict[str, Any]:
        """The paper's values of any settings of a trial, where those are not the fields' own."""
        return {}

    @property
    def runs_remote_code(self) -> bool:
        return False

    def why_not_applicable(self, dataset: Dataset) -> str | None:
        """Why the model cannot be trained on this data, if so."""
        return None

    def overruled(self) -> dict[str, str]:
        """The penalties that these settings turn off whatever their weights, and why."""
        return {}

    def why_no_reweighting(self) -> str | None:
        """Why it would mean nothing to move attention between the model's states, if so."""
        return f"a {self.kind} does not decide by one distribution of attention over its states"

    def why_no_attention(self) -> str | None:
        """Why training cannot move the model's attention, if so."""
        return None

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def pretrained(self, dataset: Dataset, store: DataStore) -> Pretrained:
        """Find, and if the store allows fetch, what training starts from."""

    @abstractmethod
    def build(self, dataset: Dataset, pretrained: Pretrained | None = None) -> Classifier:
        """A model ready to be trained, initialised from torch's global generator."""

    @abstractmethod
    def rebuild(self, folder: Path, labels: tuple[str, ...]) -> Classifier:
        """The model whose assets are in `folder`, ready for its weights to be loaded."""

    @abstractmethod
    def identity(self, dataset: Dataset | None = None) -> dict[str, Any]:
        """Without the settings that play no part on this data, or only say where files are."""

    @abstractmethod
    def footprint(self) -> Hashable:
        """The settings that decide what the model starts from, and roughly what a step costs."""


OnProgress = Callable[[int], None]
"""Told how many passes were just done, so that a caller can show progress."""

PASSES_PER_TRAINING_STEP = 4
PASSES_PER_GRADIENT = 2


def no_progress(_passes: int) -> None:
    pass


@torch.no_grad()
def predict(
    model: Classifier, rows: Rows, progress: OnProgress = no_progress
) -> NDArray[np.float32]:
    """Class probabilities, [examples, classes]. Leaves the model in evaluation mode."""
    model.eval()
    probabilities = []
    for batch in model.batches(rows):
        probabilities.append(model(batch).logits.softmax(1))
        progress(len(batch))
    return torch.cat(probabilities).cpu().numpy()
