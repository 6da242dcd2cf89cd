"""Keys. A key is a hash of everything that decides a result, and of nothing else."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

_KEY_LENGTH = 24  # 96 bits


def canonical(value: Any) -> Any:
    """Return the value with each number in one form: `0`, `0.0` and `0e0` are all `0`."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if isinstance(value, Mapping):
        return {key: canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [canonical(item) for item in value]
    return value


def key_of(identity: Mapping[str, Any]) -> str:
    text = json.dumps(canonical(identity), sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:_KEY_LENGTH]
