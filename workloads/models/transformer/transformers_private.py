"""Every use of an undocumented part of transformers, each with a test that sees it move."""

from collections.abc import Mapping
from typing import Any


def first_position(transformer: Any) -> int:
    """Return the first token's position id. RoBERTa's family starts just past the padding id."""
    padding_id = getattr(getattr(transformer, "embeddings", None), "padding_idx", None)
    return 0 if padding_id is None else padding_id + 1


def local_reach(transformer: Any) -> int:
    """Return how many tokens to either side ModernBERT's local layers see; 0 for other models."""
    return getattr(transformer.config, "sliding_window", None) or 0


def layer_window(attention_options: Mapping[str, Any]) -> int | None:
    """Return the window that a layer gives its attention function: its reach + 1, if local."""
    return attention_options.get("sliding_window")
