"""From an encoder's files to an `Encoder`. No code among them runs unless it is trusted."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import nn
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedConfig
from transformers.utils import logging

from workloads.errors import InputError
from workloads.models.transformer.encoder import Encoder, PackedEncoder, PaddedEncoder


def load_pretrained(
    folder: Path, name: str, dropout: float | None, *, trusted: bool
) -> tuple[Encoder, Tokenizer, int]:
    """The encoder, its tokenizer and its mask token."""
    try:
        with _quietly():
            encoder = _by_the_best_route(_load_weights(folder, dropout, trusted))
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


def save_architecture(encoder: Encoder, folder: Path) -> None:
    (folder / "config.json").write_text(json.dumps(encoder.config(), indent=2))


def load_architecture(folder: Path, *, packed: bool, trusted: bool) -> Encoder:
    """What `save_architecture` described, with random weights."""
    with _quietly():
        config = AutoConfig.from_pretrained(folder, trust_remote_code=trusted)
        transformer = AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=trusted)
        return PackedEncoder(transformer) if packed else PaddedEncoder(transformer)


def _by_the_best_route(transformer: nn.Module) -> Encoder:
    with suppress(TypeError, ValueError, RuntimeError, KeyError):  # it has no use for our arguments
        if (packed := PackedEncoder(transformer)).is_faithful():
            return packed
    if not (padded := PaddedEncoder(transformer)).is_faithful():
        raise ValueError("padding changes its hidden states")
    return padded


def _load_weights(folder: Path, dropout: float | None, trusted: bool) -> nn.Module:
    config = AutoConfig.from_pretrained(folder, trust_remote_code=trusted)
    if getattr(config, "is_encoder_decoder", False):
        raise ValueError("it has a decoder too")
    if dropout is not None:
        _set_dropout(config, dropout)
    transformer, report = AutoModel.from_pretrained(
        folder,
        config=config,
        dtype=torch.float32,
        use_safetensors=True,
        use_kernels=False,  # or transformers fetches code from the Hub, and runs it in its layers
        trust_remote_code=trusted,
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
