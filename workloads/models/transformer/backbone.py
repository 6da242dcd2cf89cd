"""The backbone: a Hugging Face encoder or decoder, run on examples that are laid end to end.

It runs packed if its architecture allows that, and padded if not.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.overrides import TorchFunctionMode
from transformers import AttentionInterface

from workloads.models.cpu_kernels import use_cpu_kernels
from workloads.models.transformer import transformers_private
from workloads.models.transformer.lora import dense_layers
from workloads.models.transformer.packing import AttentionOptions, Packing

IMPLEMENTATION = "xstance_packed"


class Backbone(nn.Module, ABC):
    packed: bool
    implementation: str  # of attention, by transformers' name for it

    def __init__(self, transformer: Any, *, causal: bool = False) -> None:
        super().__init__()
        self.transformer, self.causal = transformer, causal
        self.config = transformer.config.get_text_config()
        self.width: int = self.config.hidden_size
        self.depth: int = self.config.num_hidden_layers
        self.has_segments = getattr(self.config, "type_vocab_size", 0) > 1
        self.first_position = transformers_private.first_position(transformer)
        transformer.set_attn_implementation(self.implementation)
        use_cpu_kernels(transformer)
        self._attention_calls: int | None = None  # how many a pass makes, once one has been seen

    @contextmanager
    def only_states_at(self, places: Tensor, packing: Packing) -> Iterator[None]:
        """Run the dense layers that follow the last attention on these tokens alone.

        Nothing mixes tokens after that, so the states at `places` are unchanged. The first call
        skips nothing, and only learns which attention is the last.
        """
        tokens, cut = sum(packing.lengths), set[nn.Module]()

        def before(layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor | None:
            if packing.calls != self._attention_calls or inputs[0].shape[:-1] != (1, tokens):
                return None
            cut.add(layer)
            return inputs[0][:, places]

        def after(layer: nn.Module, _: object, output: Tensor) -> Tensor | None:
            if layer not in cut:
                return None
            cut.remove(layer)
            return output.new_zeros(1, tokens, output.size(2)).index_copy_(1, places, output)

        with ExitStack() as hooks:
            for layer in dense_layers(self.transformer).values() if self.packed else ():
                hooks.enter_context(layer.register_forward_pre_hook(before))
                hooks.enter_context(layer.register_forward_hook(after))
            yield
        self._attention_calls = packing.calls

    @property
    def longest(self) -> int:
        return self.config.max_position_embeddings - self.first_position

    @property
    def has_flash(self) -> bool:
        """Whether flash attention can compute its scores. It cannot cap them, as Gemma 2 does."""
        return self.packed and not getattr(self.config, "attn_logit_softcapping", None)

    def checkpoint_activations(self) -> None:
        model = self.transformer  # transformers has renamed the method
        enable = getattr(model, "activation_checkpointing_enable", None)
        (enable or model.gradient_checkpointing_enable)({"use_reentrant": False})

    def embed(self, token_ids: Tensor) -> Tensor:
        return self.transformer.get_input_embeddings()(token_ids)

    @abstractmethod
    def forward(
        self,
        embeddings: Tensor,
        segments: Tensor,
        positions: Tensor,
        packing: Packing,
        every_layer: bool = False,
    ) -> list[Tensor]:
        """Return the hidden states, [T, width], of the last layer or of every layer."""

    @torch.no_grad()
    def matches_reference(self) -> bool:
        """Check that a batch gives the states that the transformer gives for each example alone.

        Some architectures accept our attention function and then ignore it, or part of it.
        """
        window = transformers_private.local_reach(self.transformer)
        lengths = [min(length, self.longest) for length in (max(140, window + 12), 9, 12)]
        positions = torch.cat([torch.arange(length) for length in lengths])
        token_ids = 5 + positions % (self.config.vocab_size - 5)  # no padding token
        self.eval()
        self.transformer.set_attn_implementation("eager")
        alone = [
            self.transformer(ids[None]).last_hidden_state[0] for ids in token_ids.split(lengths)
        ]
        self.transformer.set_attn_implementation(self.implementation)
        packing = Packing(lengths, self.transformer.device, [0], causal=self.causal)
        (together,) = self(self.embed(token_ids), torch.zeros_like(token_ids), positions, packing)
        attended = bool(packing.attention_by_layer()[0].any())
        return attended and torch.allclose(together, torch.cat(alone), rtol=1e-3, atol=1e-3)

    def _states(self, every_layer: bool, segments: Tensor, **inputs: Any) -> list[Tensor]:
        if self.has_segments:
            inputs["token_type_ids"] = segments
        if self.causal:
            inputs["use_cache"] = False
        output = self.transformer(**inputs, output_hidden_states=every_layer)
        return [*(output.hidden_states[:-1] if every_layer else ()), output.last_hidden_state]


def verified_backbone(transformer: Any) -> Backbone:
    """Wrap the transformer as packed if that gives the right states, and else as padded."""
    causal = _is_causal(transformer)
    with suppress(TypeError, ValueError, RuntimeError, KeyError):  # it may reject our arguments
        if (packed := PackedBackbone(transformer, causal=causal)).matches_reference():
            return packed
    if not (padded := PaddedBackbone(transformer, causal=causal)).matches_reference():
        raise ValueError("padding changes its hidden states")
    return padded


@torch.no_grad()
def _is_causal(transformer: Any) -> bool:
    """Test whether a state ignores the later tokens. No setting says so for every architecture.

    Each input has a pass of its own, since rows of one product are not all rounded alike.
    """
    inputs = torch.tensor([[[5, 6, 7]], [[5, 6, 8]]])
    first, second = (transformer.eval()(ids).last_hidden_state[0] for ids in inputs)
    change = (first - second).norm(dim=1)
    return bool(change[:2].max() <= 1e-5 * change[2])


class PackedBackbone(Backbone):
    """Runs the whole batch as one sequence, with the attention function in `packing`."""

    packed = True
    implementation = IMPLEMENTATION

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


def _packed_attention(
    _module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: Tensor | None = None,
    *,
    packing: Packing,
    scaling: float | None = None,
    dropout: float = 0.0,
    **extra: Any,
) -> tuple[Tensor, None]:
    """Attend as transformers expects: [1, heads, T, width] in, [1, T, heads, width] out."""
    q, k, v = (x.squeeze(0).transpose(0, 1) for x in (query, key, value))
    if (group := q.size(1) // k.size(1)) > 1:  # several heads share each key and value
        k, v = (x.unsqueeze(2).expand(-1, -1, group, -1).flatten(1, 2) for x in (k, v))
    window, cap = transformers_private.layer_window(extra), transformers_private.score_cap(extra)
    options = AttentionOptions(scaling or q.size(-1) ** -0.5, dropout, window, packing.causal, cap)
    return packing.attend(q, k, v, options).unsqueeze(0), None


AttentionInterface.register(IMPLEMENTATION, _packed_attention)


class PaddedBackbone(Backbone):
    """Runs padded batches, for architectures with their own attention, such as DeBERTa."""

    packed = False
    implementation = "eager"

    def forward(
        self,
        embeddings: Tensor,
        segments: Tensor,
        positions: Tensor,
        packing: Packing,
        every_layer: bool = False,
    ) -> list[Tensor]:
        lengths = packing.lengths
        states, maps, by_head = {}, {}, {}  # each by example, and then by layer
        columns = [x.split(lengths) for x in (embeddings, segments, torch.ones_like(segments))]
        # Group the examples by powers of two in length, so that padding never doubles one.
        order = sorted(range(len(lengths)), key=lengths.__getitem__)
        for _, members in groupby(order, lambda example: lengths[example].bit_length()):
            group = list(members)
            inputs, types, real = (
                pad_sequence([column[example] for example in group], batch_first=True)
                for column in columns
            )
            wanted = any(map(packing.wants_map, group))
            with _SoftmaxRecorder(real.size(1), keep=wanted, hold=packing.hold) as softmaxes:
                layers = self._states(every_layer, types, inputs_embeds=inputs, attention_mask=real)
            if softmaxes.count != self.depth:
                raise ValueError("its attention is not one map over all tokens in each layer")
            for row, example in enumerate(group):
                n = lengths[example]
                states[example] = [layer[row, :n] for layer in layers]
                if packing.wants_map(example):
                    maps[example] = [layer[row, :n, :n] for layer in softmaxes.maps]
                    by_head[example] = [layer[row] for layer in softmaxes.by_head]
        packing.by_head += zip(*(by_head[example] for example in packing.watched), strict=True)
        for layer in zip(*maps.values(), strict=True):
            packing.record(dict(zip(maps, layer, strict=True)))
        in_order = (states[example] for example in range(len(lengths)))
        return [torch.cat(layer) for layer in zip(*in_order, strict=True)]


class _SoftmaxRecorder(TorchFunctionMode):
    """Records attention weights at the softmax. `output_attentions` gives them after dropout."""

    def __init__(self, length: int, *, keep: bool, hold: bool) -> None:
        super().__init__()
        self._length, self._keep, self._hold = length, keep, hold
        self.count = 0
        self.maps: list[Tensor] = []  # [examples, queries, keys] for each layer
        self.by_head: list[Tensor] = []  # the same before the mean over heads, if autograd keeps it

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
            wide = torch.promote_types(weights.dtype, torch.float32)
            self.maps.append(weights.mean(1, dtype=wide))
            if weights.requires_grad:
                self.by_head.append(weights)
        return weights
