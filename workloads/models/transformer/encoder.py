"""A pretrained transformer, loaded so that it takes packed batches."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedConfig
from transformers.utils import logging

from workloads.errors import InputError
from workloads.models.cpu_kernels import use_cpu_kernels
from workloads.models.transformer.packing import IMPLEMENTATION, Packing


class PackedEncoder(nn.Module):
    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer
        self.width: int = transformer.config.hidden_size
        self.has_segments = getattr(transformer.config, "type_vocab_size", 0) > 1
        # RoBERTa and its kin number their positions from just past the padding id.
        embeddings = getattr(transformer, "embeddings", None)
        self.first_position: int = getattr(embeddings, "padding_idx", -1) + 1
        transformer.set_attn_implementation(IMPLEMENTATION)
        use_cpu_kernels(transformer)

    @classmethod
    def untrained(cls, config: dict[str, Any]) -> Self:
        """The architecture that `config()` described, with random weights."""
        architecture = AutoConfig.for_model(**config)
        return cls(AutoModel.from_config(architecture, dtype=torch.float32))

    def config(self) -> dict[str, Any]:
        return json.loads(self.transformer.config.to_json_string())

    @property
    def longest(self) -> int:
        return self.transformer.config.max_position_embeddings - self.first_position

    def embed(self, token_ids: Tensor) -> Tensor:
        return self.transformer.get_input_embeddings()(token_ids)

    def packing(self, lengths: Sequence[int], watched: Sequence[int] = (), **how: bool) -> Packing:
        return Packing(lengths, self.transformer.device, watched, **how)

    def forward(
        self,
        embeddings: Tensor,
        segments: Tensor,
        positions: Tensor,
        packing: Packing,
        every_layer: bool = False,
    ) -> list[Tensor]:
        """The hidden states, [T, width], of the last layer or of every one."""
        output = self.transformer(
            inputs_embeds=embeddings.unsqueeze(0),
            position_ids=(positions + self.first_position).unsqueeze(0),
            packing=packing,
            output_hidden_states=every_layer,
            **({"token_type_ids": segments.unsqueeze(0)} if self.has_segments else {}),
        )
        earlier = output.hidden_states[:-1] if every_layer else ()
        return [states.squeeze(0) for states in (*earlier, output.last_hidden_state)]

    @torch.no_grad()
    def packs_faithfully(self) -> bool:
        """Some architectures accept our attention function and then ignore it, or part of it."""
        lengths = [min(140, self.longest), min(9, self.longest)]  # one passes any sliding window
        positions = torch.cat([torch.arange(length) for length in lengths])
        token_ids = 5 + positions % (self.transformer.config.vocab_size - 5)  # no padding token
        self.eval()
        self.transformer.set_attn_implementation("eager")
        alone = [
            self.transformer(ids[None]).last_hidden_state[0] for ids in token_ids.split(lengths)
        ]
        self.transformer.set_attn_implementation(IMPLEMENTATION)
        packing = self.packing(lengths, [0])
        (packed,) = self(self.embed(token_ids), torch.zeros_like(token_ids), positions, packing)
        attended = bool(packing.mean_attention().any())
        return attended and torch.allclose(packed, torch.cat(alone), atol=1e-3)


def load_pretrained(
    folder: Path, name: str, dropout: float | None
) -> tuple[PackedEncoder, Tokenizer, int]:
    """The encoder, its tokenizer and its mask token. Nothing in the folder is run as code."""
    try:
        with _quietly():
            tokenizer: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            encoder = PackedEncoder(_load_weights(folder, dropout))
            faithful = encoder.packs_faithfully()
    except Exception as error:  # each file format and architecture fails in its own way
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"model.encoder: '{name}' does not load as an encoder: {reason}"
        ) from error
    if not faithful:
        raise InputError(
            f"model.encoder: '{name}' cannot run on packed batches. "
            "BERT, DistilBERT, RoBERTa and ELECTRA encoders can."
        )
    if tokenizer.mask_token_id is None:
        raise InputError(f"model.encoder: the tokenizer of '{name}' has no mask token")
    return encoder, tokenizer.backend_tokenizer, tokenizer.mask_token_id


def _load_weights(folder: Path, dropout: float | None) -> nn.Module:
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if dropout is not None:
        _set_dropout(config, dropout)
    transformer, report = AutoModel.from_pretrained(
        folder,
        config=config,
        dtype=torch.float32,
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
    )
    # Transformers would fill the gaps with random weights. Only the pooler is never used.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise ValueError(f"its weights lack {len(missing)} tensors, such as {missing[0]}")
    return transformer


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


def _set_dropout(config: PreTrainedConfig, dropout: float) -> None:
    """Each architecture has its own names for its dropout rates."""
    for name, value in config.to_dict().items():
        if "dropout" in name and type(value) in (int, float):
            setattr(config, name, dropout)
