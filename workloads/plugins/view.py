"""What a plug-in sees of a batch: ordinary padded tensors, computed when they are asked for.

The model itself still runs on the packed batch. Only its results are padded.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from workloads.attributions import method_named
from workloads.attributions.attention import MeanAttention
from workloads.attributions.base import Differentiable, Method
from workloads.errors import InputError
from workloads.models.base import Classifier, Output
from workloads.text.batching import Batch

MIN_WIDTH = 16  # so that `topk` and the like work on a batch of very short texts
NO_ATTENTION_MAPS = (
    'an LSTM has no attention from token to token; its attention is view.attribution("maw")'
)


class ViewMethod(Differentiable):
    """An attribution method that is a function of a view, and can share that view's pass."""

    def of_view(self, view: "View") -> Tensor:
        raise NotImplementedError


@dataclass(frozen=True)
class Setup:
    """How a view's passes are run."""

    model: Classifier
    training: bool = False  # whether results need a gradient by the model's weights
    reads_attention: bool = True
    reads_embeddings: bool = True  # and so may differentiate by them
    method: Callable[[str], Method] = method_named
    second_derivatives: bool = False  # also when it is not training


@dataclass(frozen=True, eq=False, repr=False)
class View:
    """What a plug-in sees of a batch: padded tensors, which are computed when it asks for them.

    The tokens are the model's whole input, with any topic and special tokens. Everything is 0 on
    padding.
    """

    OFFERS: ClassVar = (
        *("token_ids", "tokens", "mask", "present", "labels", "logits", "embeddings", "states"),
        *("rationale", "annotated", "layers", "attribution", "attention", "run"),
    )
    """The names that plug-ins may rely on."""

    _setup: Setup
    _batch: Batch
    _oracle: Tensor | None = None  # [T]
    _shared: Output | None = None  # of the training step's own pass
    _layout: tuple[Tensor, int] | None = None  # each token's column, and the padded width
    _attributions: dict[str, Tensor] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self._batch)

    def __repr__(self) -> str:
        return f"<view of {len(self)} examples, padded to {self._width} tokens>"

    @cached_property
    def token_ids(self) -> Tensor:
        """[examples, tokens]: the text, any topic, and the model's special tokens."""
        return self.pad(self._batch.token_ids)

    @cached_property
    def tokens(self) -> list[list[str]]:
        """The same tokens as strings, with "" on padding."""
        rows = zip(self.token_ids.tolist(), self.present.tolist(), strict=True)
        spell = self._setup.model.spell
        return [
            [t if real else "" for t, real in zip(spell(ids), row, strict=True)]
            for ids, row in rows
        ]

    @cached_property
    def mask(self) -> Tensor:
        """[examples, tokens]: true on the text's tokens, and on a topic that rationales cover."""
        return self.pad(self._batch.in_passage)

    @cached_property
    def present(self) -> Tensor:
        """[examples, tokens]: true on every token that is not padding."""
        return self.pad(torch.ones_like(self._batch.pooled))

    @property
    def labels(self) -> Tensor:
        """[examples]: the number of each example's true class."""
        return self._batch.labels

    @property
    def logits(self) -> Tensor:
        """[examples, classes]: the model's output."""
        return self._output.logits

    @cached_property
    def embeddings(self) -> Tensor:
        """[examples, tokens, width]: the word embeddings.

        These are all that `torch.autograd.grad` can differentiate by. To train on such a gradient,
        give it `create_graph=True`.
        """
        with torch.enable_grad():
            return self.pad(self._setup.model.embed(self._batch)).requires_grad_()

    @cached_property
    def states(self) -> Tensor:
        """[examples, tokens, width]: the last layer."""
        return self.pad(self._output.states)

    @cached_property
    def rationale(self) -> Tensor:
        """[examples, tokens]: people's rationale, which sums to 1, or 0 where there is none.

        An attribution method is not shown this, nor `annotated`.
        """
        if self._oracle is None:
            raise InputError("an attribution method is not shown the rationales")
        return self.pad(self._oracle.float())

    @property
    def annotated(self) -> Tensor:
        """[examples]: which of them have a rationale."""
        return self.rationale.any(1)

    @property
    def layers(self) -> int:
        """How many layers `attention` has maps for. An LSTM has none."""
        return self._setup.model.depth if self._setup.model.settings.has_layers else 0

    @torch.enable_grad()  # it is cached, so a first use under `no_grad` must not lose the gradient
    def attribution(self, name: str) -> Tensor:
        """[examples, tokens]: a method's scores, 0 outside `mask` and summing to 1 inside it.

        In training, a built-in gradient method explains the true class and has a second derivative.
        Elsewhere it explains the predicted class.
        """
        if name not in self._attributions:
            scores = self._scores(self._setup.method(name))
            self._attributions[name] = self.pad(self._batch.normalised(scores))
        return self._attributions[name].clone()  # which the caller may change in place

    def attention(self, layer: int = -1) -> Tensor:
        """[examples, heads, queries, keys]: one layer's attention. Layers count from 0.

        An LSTM has no such maps; its attention is `attribution("maw")`. For a text that is read in
        windows, their maps are joined, which takes the square of its length in memory.
        """
        if not self.layers:
            raise InputError(NO_ATTENTION_MAPS)
        if not -self.layers <= layer < self.layers:
            raise InputError(f"there is no layer {layer}: they are 0 to {self.layers - 1}")
        maps = self._setup.model.attention_maps(self._batch, self._with_attention, layer)
        padded = torch.stack([F.pad(each, (0, self._width - each.size(2)) * 2) for each in maps])
        if self._columns is self._batch.positions:
            return padded
        # Tokens were removed, so the others move back to their own columns.
        places = self.pad(self._batch.positions).where(self.present, self._width - 1)
        queries = padded.take_along_dim(places[:, None, :, None], 2)
        return queries.take_along_dim(places[:, None, None, :], 3)

    def run(self, *, embeddings: Tensor | None = None, keep: Tensor | None = None) -> "View":
        """Return a view of the model on other embeddings, or on the text's tokens in `keep` alone.

        Every token stays in its column, so the two views' tensors can be compared.
        """
        batch, oracle, columns = self._batch, self._oracle, self._columns
        packed = batch.embeddings
        if embeddings is not None:
            _require_shape("embeddings", embeddings, self.embeddings.shape)
            packed = self.unpad(embeddings)
        if keep is not None:
            _require_shape("keep", keep, self.mask.shape)
            if keep.dtype != torch.bool:
                raise InputError(f"keep should hold booleans, not {keep.dtype}")
            kept = self.unpad(keep | ~self.mask)
            batch, columns = batch.without(~kept), columns[kept]
            if self.layers and not all(batch.lengths):
                raise InputError("keep leaves no token at all, as this model has no special ones")
            oracle, packed = (None if each is None else each[kept] for each in (oracle, packed))
        batch = replace(batch, embeddings=packed, features=None)
        child = View(self._setup, batch, oracle, None, (columns, self._width))
        if embeddings is not None and embeddings.requires_grad:
            vars(child)["embeddings"] = embeddings  # so that either name gives the gradient
        return child

    @torch.enable_grad()
    def pad(self, packed: Tensor) -> Tensor:
        """Turn [T, ...] into [examples, tokens, ...]."""
        padded = packed.new_zeros(len(self) * self._width, *packed.shape[1:])
        return padded.index_copy(0, self._cells, packed).unflatten(0, (len(self), self._width))

    def unpad(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self._cells)

    @property
    def _columns(self) -> Tensor:
        return self._layout[0] if self._layout else self._batch.positions

    @property
    def _width(self) -> int:
        return self._layout[1] if self._layout else max(MIN_WIDTH, *self._batch.lengths)

    @cached_property
    def _cells(self) -> Tensor:
        return self._batch.owners * self._width + self._columns

    @cached_property
    def _output(self) -> Output:
        return self._shared or self._pass(self._setup.reads_attention)

    @cached_property
    def _with_attention(self) -> Output:
        return self._output if self._setup.reads_attention else self._pass(attention=True)

    def _pass(self, attention: bool) -> Output:
        """Run the model from `embeddings`, without dropout."""
        setup, model = self._setup, self._setup.model
        twice = setup.training or setup.second_derivatives
        kernels = model.differentiating(twice=twice) if setup.reads_embeddings else nullcontext()
        with torch.enable_grad(), model.evaluating(), kernels:
            return model(
                self._batch,
                embeddings=self.unpad(self.embeddings),
                attention_for=range(len(self)) if attention else (),
            )

    def _scores(self, method: Method) -> Tensor:
        model, batch = self._setup.model, self._batch
        if isinstance(method, ViewMethod):
            return self.unpad(method.of_view(self))
        if isinstance(method, MeanAttention):
            return self._with_attention.attention
        if batch.embeddings is not None and not (
            isinstance(method, Differentiable) or method.is_control
        ):
            raise InputError(f"{method.name} masks tokens, so it cannot explain changed embeddings")
        with model.evaluating():
            if self._setup.training and isinstance(method, Differentiable):
                return method.attribute(model, batch, batch.labels)
            return method.scores(model, batch)


def _require_shape(name: str, given: object, shape: torch.Size) -> None:
    if not isinstance(given, Tensor) or given.shape != shape:
        found = list(given.shape) if isinstance(given, Tensor) else type(given).__name__
        raise InputError(f"{name} should be a tensor of shape {list(shape)}, not {found}")
