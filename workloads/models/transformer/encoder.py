"""Load a Hugging Face transformer, and run it on examples laid end to end.

It runs packed if its architecture allows that, and padded if not. Code that comes with its files
runs only if the user trusts it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.overrides import TorchFunctionMode
from transformers import AttentionInterface, AutoConfig, AutoModel, AutoTokenizer
from transformers.utils import logging

from workloads.errors import InputError
from workloads.models.cpu_kernels import use_cpu_kernels
from workloads.models.transformer import transformers_private
from workloads.models.transformer.packing import AttentionOptions, Packing

IMPLEMENTATION = "xstance_packed"


class Encoder(nn.Module, ABC):
    packed: bool
    implementation: str  # of attention, by transformers' name for it

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer
        self.width: int = transformer.config.hidden_size
        self.depth: int = transformer.config.num_hidden_layers
        self.has_segments = getattr(transformer.config, "type_vocab_size", 0) > 1
        self.first_position = transformers_private.first_position(transformer)
        transformer.set_attn_implementation(self.implementation)
        use_cpu_kernels(transformer)

    @property
    def longest(self) -> int:
        return self.transformer.config.max_position_embeddings - self.first_position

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
        token_ids = 5 + positions % (self.transformer.config.vocab_size - 5)  # no padding token
        self.eval()
        self.transformer.set_attn_implementation("eager")
        alone = [
            self.transformer(ids[None]).last_hidden_state[0] for ids in token_ids.split(lengths)
        ]
        self.transformer.set_attn_implementation(self.implementation)
        packing = Packing(lengths, self.transformer.device, [0])
        (together,) = self(self.embed(token_ids), torch.zeros_like(token_ids), positions, packing)
        attended = bool(packing.attention_by_layer()[0].any())
        return attended and torch.allclose(together, torch.cat(alone), rtol=1e-3, atol=1e-3)

    def _states(self, every_layer: bool, segments: Tensor, **inputs: Any) -> list[Tensor]:
        inputs |= {"token_type_ids": segments} if self.has_segments else {}
        output = self.transformer(**inputs, output_hidden_states=every_layer)
        return [*(output.hidden_states[:-1] if every_layer else ()), output.last_hidden_state]


class PackedEncoder(Encoder):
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
    window = transformers_private.layer_window(extra)
    options = AttentionOptions(scaling or q.size(-1) ** -0.5, dropout, window)
    return packing.attend(q, k, v, options).unsqueeze(0), None


AttentionInterface.register(IMPLEMENTATION, _packed_attention)


class PaddedEncoder(Encoder):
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
        lengths, states, maps, by_head = packing.lengths, {}, {}, {}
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
            self.by_head += [weights] if weights.requires_grad else []
        return weights


def load_pretrained(
    folder: Path, name: str, dropout: float | None, *, trusted: bool
) -> tuple[Encoder, Tokenizer, int]:
    """Return the encoder, its tokenizer and the id of its mask token."""
    try:
        with _quietly():
            encoder = _load_encoder(folder, dropout, trusted)
            tokenizer: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=trusted)
            backend = tokenizer.backend_tokenizer
    except Exception as error:  # each file format and architecture fails in its own way
        reason = str(error).strip().partition("\n")[0]
        if "trust_remote_code" in str(error) and not trusted:
            reason = "it comes with code of its own; model.trust_remote_code: true runs that"
        raise InputError(
            f"model.encoder: '{name}' does not load as an encoder: {reason}"
        ) from error
    if tokenizer.mask_token_id is None:
        raise InputError(f"model.encoder: the tokenizer of '{name}' has no mask token")
    return encoder, backend, tokenizer.mask_token_id


def load_architecture(folder: Path, *, packed: bool, trusted: bool) -> Encoder:
    """Build the encoder that the folder's config.json describes, with random weights."""
    with _quietly():
        config = AutoConfig.from_pretrained(folder, trust_remote_code=trusted)
        transformer = AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=trusted)
        return PackedEncoder(transformer) if packed else PaddedEncoder(transformer)


def _load_encoder(folder: Path, dropout: float | None, trusted: bool) -> Encoder:
    """Load the weights, and wrap them as packed if that gives the right states, else as padded."""
    config = AutoConfig.from_pretrained(folder, trust_remote_code=trusted)
    if getattr(config, "is_encoder_decoder", False):
        raise ValueError("it has a decoder too")
    if dropout is not None:
        for name, value in config.to_dict().items():  # each architecture has its own names
            if "dropout" in name and type(value) in (int, float):
                setattr(config, name, dropout)
    transformer, report = AutoModel.from_pretrained(
        folder,
        config=config,
        dtype=torch.float32,
        use_safetensors=True,
        use_kernels=False,  # otherwise transformers may fetch code from the Hub and run it
        trust_remote_code=trusted,
        output_loading_info=True,
    )
    # Transformers fills missing weights at random, which is harmless only in the unused pooler.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise ValueError(f"its weights lack {len(missing)} tensors, such as {missing[0]}")
    with suppress(TypeError, ValueError, RuntimeError, KeyError):  # it may reject our arguments
        if (packed := PackedEncoder(transformer)).matches_reference():
            return packed
    if not (padded := PaddedEncoder(transformer)).matches_reference():
        raise ValueError("padding changes its hidden states")
    return padded


@contextmanager
def _quietly() -> Iterator[None]:
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
