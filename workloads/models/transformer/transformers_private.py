"""Every use of an undocumented part of transformers, each with a test that sees it move."""

from collections.abc import Mapping
from typing import Any


def first_position(transformer: Any) -> int:
    """Return the first token's position id. RoBERTa's family starts just past the padding id."""
    padding_id = getattr(getattr(transformer, "embeddings", None), "padding_idx", None)
    return 0 if padding_id is None else padding_id + 1


def local_reach(transformer: Any) -> int:
    """Return how far the local layers of ModernBERT or Gemma see; 0 if a model has none."""
    return getattr(transformer.config.get_text_config(), "sliding_window", None) or 0


def layer_window(attention_options: Mapping[str, Any]) -> int | None:
    """Return the window that a layer gives its attention function: its reach + 1, if local."""
    return attention_options.get("sliding_window")


def score_cap(attention_options: Mapping[str, Any]) -> float | None:
    """Return the bound to which Gemma 2 has its attention function squash the scores."""
    return attention_options.get("softcap")


def pooler_layers(transformer: Any) -> list[Any]:
    """Return the layers that make `pooler_output` of the first state, as [B, 1, width]."""
    layers = (getattr(transformer, name, None) for name in ("pooler", "pooler_activation"))
    return [layer for layer in layers if layer is not None]
