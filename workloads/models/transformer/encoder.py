"""A transformer that takes examples laid end to end, by whichever route its architecture allows."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.overrides import TorchFunctionMode

from workloads.models.cpu_kernels import use_cpu_kernels
from workloads.models.transformer.packing import IMPLEMENTATION, Packing


class Encoder(nn.Module, ABC):
    packed: bool

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer
        self.width: int = transformer.config.hidden_size
        self.depth: int = transformer.config.num_hidden_layers
        self.has_segments = getattr(transformer.config, "type_vocab_size", 0) > 1
        # RoBERTa and its kin number their positions from just past the padding id.
        padding_id = getattr(getattr(transformer, "embeddings", None), "padding_idx", None)
        self.first_position: int = 0 if padding_id is None else padding_id + 1
        self._attend_by(IMPLEMENTATION if self.packed else "eager")
        use_cpu_kernels(transformer)

    def config(self) -> dict[str, Any]:
        return json.loads(self.transformer.config.to_json_string())

    @property
    def longest(self) -> int:
        return self.transformer.config.max_position_embeddings - self.first_position

    def embed(self, token_ids: Tensor) -> Tensor:
        return self.transformer.get_input_embeddings()(token_ids)

    def packing(self, lengths: Sequence[int], watched: Sequence[int] = (), **how: Any) -> Packing:
        return Packing(lengths, self.transformer.device, watched, **how)

    @abstractmethod
    def forward(
        self,
        embeddings: Tensor,
        segments: Tensor,
        positions: Tensor,
        packing: Packing,
        every_layer: bool = False,
    ) -> list[Tensor]:
        """The hidden states, [T, width], of the last layer or of every one."""

    @torch.no_grad()
    def is_faithful(self) -> bool:
        """Whether it gives what the transformer gives for each example alone.

        Some architectures accept our attention function and then ignore it, or part of it.
        """
        window = getattr(self.transformer.config, "sliding_window", None) or 0
        lengths = [min(length, self.longest) for length in (max(140, window + 12), 9, 12)]
        positions = torch.cat([torch.arange(length) for length in lengths])
        token_ids = 5 + positions % (self.transformer.config.vocab_size - 5)  # no padding token
        self.eval()
        self._attend_by("eager")
        alone = [
            self.transformer(ids[None]).last_hidden_state[0] for ids in token_ids.split(lengths)
        ]
        self._attend_by(IMPLEMENTATION if self.packed else "eager")
        packing = self.packing(lengths, [0])
        (together,) = self(self.embed(token_ids), torch.zeros_like(token_ids), positions, packing)
        attended = bool(packing.attention_by_layer()[0].any())
        return attended and torch.allclose(together, torch.cat(alone), rtol=1e-3, atol=1e-3)

    def _attend_by(self, implementation: str) -> None:
        if self.transformer.config._attn_implementation != implementation:
            self.transformer.set_attn_implementation(implementation)

    def _states(self, every_layer: bool, segments: Tensor, **inputs: Any) -> list[Tensor]:
        inputs |= {"token_type_ids": segments} if self.has_segments else {}
        output = self.transformer(**inputs, output_hidden_states=every_layer)
        return [*(output.hidden_states[:-1] if every_layer else ()), output.last_hidden_state]


class PackedEncoder(Encoder):
    packed = True

    def forward(
        self,
        embeddings: Tensor,
        segments: Tensor,
        positions: Tensor,
        packing: Packing,
        every_layer: bool = False,
    ) -> list[Tensor]:
        layers = self._states(
            every_layer,
            segments.unsqueeze(0),
            inputs_embeds=embeddings.unsqueeze(0),
            position_ids=(positions + self.first_position).unsqueeze(0),
            packing=packing,
        )
        return [states.squeeze(0) for states in layers]


class PaddedEncoder(Encoder):
    """For architectures with attention of their own, such as MPNet's and DeBERTa's."""

    packed = False

    def forward(
        self,
        embeddings: Tensor,
        segments: Tensor,
        positions: Tensor,
        packing: Packing,
        every_layer: bool = False,
    ) -> list[Tensor]:
        lengths, states, maps = packing.lengths, {}, {}
        columns = [x.split(lengths) for x in (embeddings, segments, torch.ones_like(segments))]
        for group in _of_similar_length(lengths):
            inputs, types, real = (
                pad_sequence([column[example] for example in group], batch_first=True)
                for column in columns
            )
            wanted = any(map(packing.wants_map, group))
            with _Softmaxes(real.size(1), keep=wanted, hold=packing.hold) as softmaxes:
                layers = self._states(every_layer, types, inputs_embeds=inputs, attention_mask=real)
            if softmaxes.count != self.depth:
                raise ValueError("its attention is not one map over all tokens in each layer")
            for row, example in enumerate(group):
                n = lengths[example]
                states[example] = [layer[row, :n] for layer in layers]
                if packing.wants_map(example):
                    maps[example] = [layer[row, :n, :n] for layer in softmaxes.maps]
        for layer in zip(*maps.values(), strict=True):
            packing.record(dict(zip(maps, layer, strict=True)))
        in_order = (states[example] for example in range(len(lengths)))
        return [torch.cat(layer) for layer in zip(*in_order, strict=True)]


def _of_similar_length(lengths: Sequence[int]) -> list[list[int]]:
    """So that padding never doubles an example."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    return [list(group) for _, group in groupby(order, lambda i: lengths[i].bit_length())]


class _Softmaxes(TorchFunctionMode):
    """Catches attention weights as they are made: `output_attentions` has them after dropout."""

    def __init__(self, length: int, *, keep: bool, hold: bool) -> None:
        super().__init__()
        self._length, self._keep, self._hold = length, keep, hold
        self.count = 0
        self.maps: list[Tensor] = []  # [examples, queries, keys] for each layer

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **kwargs or {})
        is_softmax = func in (F.softmax, torch.softmax, Tensor.softmax)
        if not (is_softmax and result.shape[2:] == (self._length, self._length)):
            return result
        weights = result.detach() if self._hold else result
        self.count += 1
        if self._keep:
            self.maps.append(
                weights.mean(1, dtype=torch.promote_types(weights.dtype, torch.float32))
            )
        return weights
