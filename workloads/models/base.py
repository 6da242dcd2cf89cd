"""The interface that every model gives the training loop, the penalties and the analyses."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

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
OnProgress = Callable[[int], None]
"""Called with the number of passes just done. A pass is one example's forward pass."""

PASSES_PER_TRAINING_STEP = 4
PASSES_PER_GRADIENT = 2
_IMPOSSIBLE = -1e9  # finite, so that sums and differences of logits stay defined


class Output(NamedTuple):
    logits: Tensor  # [B, classes]
    states: Tensor  # [T, width], the last hidden states
    attention_by_layer: list[Tensor]  # [T] each, received by a token; may be 0 if not asked for
    attention_maps: Sequence[Sequence[Tensor] | Tensor] = ()
    """What the model's `attention_maps` and `attention_by_head` read.

    A transformer keeps them only if they have a gradient, since autograd then holds them anyway.
    """
    watched: Sequence[int] = ()  # the examples whose attention was asked for

    @property
    def attention(self) -> Tensor:
        """[T], the mean over the layers."""
        return torch.stack(self.attention_by_layer).mean(0)


class Pooling(NamedTuple):
    """The inputs of attention pooling, for examples that all have n tokens."""

    indices: Indices  # [examples], into the rows
    attention: Tensor  # [examples, n]
    values: Tensor  # [examples, n, k]: all that the output needs of each state
    decide: Callable[[Tensor], Tensor]  # from [examples, mixtures, k] to their logits


class Pretrained(NamedTuple):
    """The files and tables that a model is initialised from, and a digest of their content."""

    digest: str
    revision: str | None = None
    table: pa.Table | None = None  # a vocabulary and its vectors, or stopwords
    files: tuple[Path, ...] = ()  # the encoder's files, all in one folder
    notes: tuple[str, ...] = ()


class Scale(NamedTuple):
    """How many times as large a model is as the miniature that stands in for it."""

    weights: float = 1
    learnt: float = 1  # the weights that are not frozen
    arithmetic: float = 1
    activations: float = 1


class Tokenizer(Protocol):
    @property
    def limits(self) -> tuple[int | None, int | None]:
        """The most tokens that it keeps of a text, and of a topic."""

    def __call__(self, example: Example) -> Tokens: ...

    def identity(self) -> object:
        """Return a JSON value that determines the tokens, for use as a cache key."""


class Classifier(nn.Module, ABC):
    settings: "ModelSettings"
    labels: tuple[str, ...]
    paired: bool | None  # whether it was trained with topics; None if that is not known
    tokenizer: Tokenizer
    mask_id: int | None  # the token that replaces a masked one; with none, that is deleted
    has_prompt = False  # whether its special tokens are a prompt, which no method may change
    scale = Scale()
    explains_topics = False  # whether its data's rationales cover them
    attends_to_topics: ClassVar[bool] = True
    depth: int  # how many layers of attention it has
    heads = 1  # in each of them
    token_budget: ClassVar[Mapping[str, int]]
    """The most tokens in one pass, by device type. It bounds memory at any batch size."""
    buckets_per_octave: ClassVar[int]
    """How finely CUDA graphs round a batch's tokens up: finer wastes less but takes more graphs."""

    def __init__(self) -> None:
        super().__init__()
        self.path = PLAIN  # until `fast_paths.choose_path` has verified a faster one
        self.fallbacks: list[str] = []  # messages that say why a faster path is not in use
        self._halvings = 0  # how often running out of memory has halved the token budget

    def placed_on(self, device: torch.device, *, fast: bool = True) -> Self:
        """Move the model. If `fast`, weights that are frozen may be rounded to save memory."""
        return self.to(device)

    def fast_paths(self) -> list[ComputePath]:
        """Return the compute paths that may work on the model's device, the fastest first."""
        return []

    @property
    def capturable(self) -> bool:
        """Whether a CUDA graph can record `forward`: it must depend on tensor inputs alone."""
        return self.path.kernel is not None

    @contextmanager
    def on_path(self, path: ComputePath) -> Iterator[None]:
        usual, self.path = self.path, path
        try:
            yield
        finally:
            self.path = usual

    def in_float32(self) -> AbstractContextManager[None]:
        """Compute in float32, since bfloat16 changes some per-token gradients entirely."""
        return self.on_path(self.path if self.path.precision == "float32" else PLAIN)

    @property
    def tokens_at_once(self) -> int:
        return self.token_budget[self.device.type] >> self._halvings

    def within_memory(self, work: Callable[[], Result]) -> Result:
        """Run `work`, retrying with half the token budget whenever the device's memory runs out."""
        while True:
            try:
                return work()
            except torch.OutOfMemoryError:
                if self.tokens_at_once <= 1:
                    raise
            # The traceback holds the failed pass's tensors until the except block has ended.
            remedy = self.save_memory()
            if remedy or not self._halvings:
                self.fallbacks.append(
                    f"{self.settings.title} ran out of the GPU's memory, and "
                    f"{remedy or 'goes on in smaller pieces'}; a larger resources.gpus gives it "
                    "more of a shared card."
                )
            if not remedy:
                self._halvings += 1
            self.zero_grad()
            torch.cuda.empty_cache()

    def save_memory(self) -> str | None:
        """Take any remedy that is now better than smaller pieces, and say what it is."""
        return None

    @property
    def longest(self) -> float:
        """The most tokens that an input can have."""
        return math.inf

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Turn dropout off for the block, and then restore the model's mode."""
        if training := self.training:
            self.eval()
        try:
            yield
        finally:
            if training:
                self.train()

    @abstractmethod
    def twice_differentiable(self) -> AbstractContextManager[None]:
        """Return a context that avoids the fast kernels that have no second derivative."""

    @contextmanager
    def differentiating(self, *, twice: bool) -> Iterator[None]:
        """Set up a pass for an input gradient: no dropout, and float32 kernels that allow it."""
        kernels = self.twice_differentiable() if twice else self.in_float32()
        with torch.enable_grad(), self.evaluating(), kernels:
            yield

    def tokenise(self, examples: Split) -> Rows:
        def make() -> pa.Table:
            return token_table(map(self.tokenizer, examples))

        table = examples.once(self.tokenizer.identity(), make) if examples.cache else make()
        return Rows.of(examples, self.labels, table)

    def with_features(self, rows: Rows) -> Rows:
        """Attach each example's cached features, if the model has a frozen encoder."""
        return rows

    def fit(self, train: Rows) -> Rows:
        """Fit what is not learnt by gradient descent, and return the rows with their features."""
        return self.with_features(train)

    def batches(self, rows: Rows, indices: Indices | None = None) -> Iterator[Batch]:
        """Yield the examples (by default all) in order, in batches that fit the token budget."""
        indices = np.arange(len(rows)) if indices is None else indices
        for piece in rows.pieces(indices, self.tokens_at_once):
            yield rows.batch(piece, self.device)

    def parameter_counts(self) -> dict[str, int]:
        return {name: sum(map(torch.numel, m.parameters())) for name, m in self.named_children()}

    def notes(self) -> Iterator[str]:
        """Yield what a user should know before training this model."""
        return iter(())

    def undecayed(self) -> Iterator[nn.Parameter]:
        """Yield the parameters that are exempt from weight decay."""
        return iter(())

    @abstractmethod
    def spell(self, token_ids: Sequence[int]) -> list[str]: ...

    def embed(self, batch: Batch) -> Tensor:
        """Return the word embeddings, [T, width], which gradient attributions differentiate by."""
        return self.look_up(batch) if batch.embeddings is None else batch.embeddings

    @abstractmethod
    def look_up(self, batch: Batch) -> Tensor:
        """Return the tokens' rows of the embedding table."""

    def masked(self, batch: Batch, hidden: Tensor) -> Batch:
        """Return the batch with some tokens hidden from the model."""
        if self.mask_id is None:
            return self.without(batch, hidden)
        return batch.masked(hidden, self.mask_id)

    def without(self, batch: Batch, deleted: Tensor) -> Batch:
        return batch.without(deleted)

    def fits(self, batch: Batch) -> bool:
        """Whether each example is one input, with no text that has to be read in windows."""
        return True

    def prepare(self, batch: Batch, attention_for: Sequence[int] = ()) -> Any:
        """Build, on the host, the index tensors that `forward` needs besides the batch's own."""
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
        """Classify a batch. Attention is guaranteed only for the examples in `attention_for`.

        Keeping attention may cost memory. With `hold_attention`, no gradient flows through it.
        `prepared` is the result of `prepare`, on the device; it is built here if not given.
        """

    @torch.no_grad()
    def logits(self, batch: Batch) -> Tensor:
        """Return the logits alone, for which a model may be able to skip some work."""
        return self(batch).logits

    def layers(self, batch: Batch) -> list[Tensor]:
        """Return each layer's hidden states, [T, width], from the first layer to the last."""
        return [self(batch).states]

    def why_no_rollout(self) -> str | None:
        return None

    def rollout(self, batch: Batch) -> Tensor:
        """Return the attention that reaches each token through all the layers, [T]."""
        return self(batch, attention_for=range(len(batch))).attention

    def pooled_attention(self, batch: Batch) -> Tensor:
        """Return the last layer's attention from the positions that the head reads, [T]."""
        return self(batch, attention_for=range(len(batch))).attention_by_layer[-1]

    def attention_maps(self, batch: Batch, output: Output, layer: int) -> list[Tensor]:
        """Return each example's [heads, queries, keys], from a pass that watched them all."""
        raise NotImplementedError

    def attention_by_head(
        self, batch: Batch, output: Output, layers: Sequence[int], *, pooled: bool
    ) -> Tensor:
        """Return what each token received in a training pass, [T, heads], as a mean over layers.

        The queries are the positions that the head reads if `pooled`, and otherwise all of them.
        """
        return output.attention.unsqueeze(1)

    def poolings(self, batch: Batch) -> Iterator[Pooling]:
        """Yield a `Pooling` for each length. Call it only if `why_no_reweighting()` is None."""
        raise NotImplementedError

    @abstractmethod
    def save_assets(self, folder: Path) -> None:
        """Write whatever `ModelSettings.rebuild` needs."""

    def saved_weights(self) -> dict[str, Tensor] | None:
        """Return the weights that `rebuild` cannot find elsewhere, or None for all of them."""
        return None


class ModelSettings(Settings, ABC):
    name: ClassVar[str]
    label: ClassVar[str]  # in reports
    version: ClassVar[int] = 1
    """Raise it when the same settings would train another model of this kind."""

    kind: str
    max_text_tokens: int | None
    has_layers: ClassVar[bool] = False  # whether it has several layers of attention
    is_frozen: ClassVar[bool] = False  # whether training leaves its hidden states unchanged
    other_sections: ClassVar[Mapping[str, type[Settings]]] = {}  # that this kind reads, by name

    @classmethod
    def defaults(cls, config: Mapping[str, Any], data_name: str | None) -> dict[str, Any]:
        """Return the paper's value of each trial setting that differs from the field's default."""
        return {}

    @property
    def runs_remote_code(self) -> bool:
        return False

    @property
    def is_given(self) -> bool:
        """Whether the model is used just as it came, so that no seed has any effect on it."""
        return False

    @property
    def keeps_base(self) -> bool:
        """Whether the pretrained weights stay as they are, and so are not saved with a trial."""
        return False

    def others_to_save(self) -> dict[str, Any]:
        """Return the settings of other sections that rebuilding the model takes."""
        return {}

    def why_not_applicable(self, dataset: Dataset) -> str | None:
        """Return why the model cannot be trained on this data, or None if it can."""
        return None

    def disabled_penalties(self) -> dict[str, str]:
        """Return the penalties that these settings turn off at any weight, each with a reason."""
        return {}

    def why_no_reweighting(self) -> str | None:
        """Return why erasing or permuting the model's attention means nothing, or None."""
        return f"a {self.kind} does not decide by one distribution of attention over its states"

    def why_no_attention(self) -> str | None:
        """Return why training cannot change the model's attention, or None if it can."""
        return None

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def pretrained(self, dataset: Dataset, store: DataStore) -> Pretrained:
        """Locate the encoder or word vectors, downloading them if the store allows it."""

    @abstractmethod
    def build(self, dataset: Dataset, pretrained: Pretrained | None = None) -> Classifier:
        """Return a model ready to be trained, initialised from torch's global generator."""

    def build_for_planning(self, dataset: Dataset, pretrained: Pretrained) -> Classifier:
        """Return the model, or a miniature of it, to check settings and estimate costs with."""
        return self.build(dataset, pretrained)

    @abstractmethod
    def rebuild(
        self, folder: Path, labels: tuple[str, ...], base: Callable[[], Pretrained] | None = None
    ) -> Classifier:
        """Return the model whose assets are in `folder`, ready for its weights to be loaded.

        `base` finds the files that it was trained from, which it needs if it `keeps_base`.
        """

    @abstractmethod
    def identity(self, dataset: Dataset | None = None) -> dict[str, Any]:
        """Return the settings for hashing, without file locations or any unused on this data."""

    @abstractmethod
    def footprint(self) -> Hashable:
        """Return the settings that determine the pretrained files and a step's rough cost."""


def mask_logits(logits: Tensor, candidates: Tensor | None) -> Tensor:
    """Rule out the labels that are not among an example's candidates."""
    return logits if candidates is None else logits.where(candidates, _IMPOSSIBLE)


def no_progress(_passes: int) -> None:
    pass


@torch.no_grad()
def predict(
    model: Classifier, rows: Rows, progress: OnProgress = no_progress
) -> NDArray[np.float32]:
    """Return class probabilities, [examples, classes]. Leaves the model in evaluation mode."""
    model.eval()
    probabilities = []
    for batch in model.batches(rows):
        probabilities.append(model.logits(batch).softmax(1))
        progress(len(batch))
    return torch.cat(probabilities).cpu().numpy()
