"""Rewrite a sweep for another machine, where its files have other paths."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.sweeps.layers import Layer, SweepFile, command_line_layer, flatten, is_range
from workloads.datasets.extra import names_a_file
from workloads.training.spec import may_be_a_path

Place = Callable[[str, str, Path], str]
"""Maps a key, its path and the folder that the path is relative to, to the new path."""


def portable(
    file: SweepFile, profile: str | None, overrides: Sequence[str], place: Place
) -> tuple[str, list[str]]:
    """Return the file's text, without comments or other profiles, and the `--set` values."""

    def moved(layer: Layer) -> dict[str, Any]:
        def move(key: str, value: Any) -> Any:
            if isinstance(value, list):
                return [move(key, each) for each in value]
            if is_range(value):
                return {name: move(key, each) for name, each in value.items()}
            if key == "cases" and isinstance(value, Mapping):
                return {part: move(part, each) for part, each in value.items()}
            if isinstance(value, Mapping):  # a rule, a case's settings or a search's baseline
                return {
                    name: move(name, each) for name, each in flatten(value, layer.origin).items()
                }
            is_a_path = may_be_a_path(key, value) or names_a_file(key, value)
            return place(key, value, layer.folder) if is_a_path else value

        return {key: move(key, value) for key, value in layer.settings.items()}

    document = {
        "description": file.description,
        "defaults": moved(file.defaults),
        "grid": moved(file.grid),
        "ranges": moved(file.ranges),
        **moved(file.cases),
        "profiles": {profile: moved(file.profiles[profile])} if profile else {},
    }
    assignments = moved(command_line_layer(overrides)).items()
    return _yaml(document), [f"{key}={_yaml(value)}" for key, value in assignments]


def _yaml(value: Any) -> str:
    """Write YAML as JSON, which quotes every string so that none is read back as a number."""
    return json.dumps(value, ensure_ascii=False)
