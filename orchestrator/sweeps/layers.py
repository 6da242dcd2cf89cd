"""Read a sweep file, its profiles and `--set` as layers of dotted keys, and write them back."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from orchestrator.conventions import FOLDER_VARIABLE
from orchestrator.sweeps.yaml_reader import parse_yaml
from orchestrator.workspace.origins import Origin
from search_spaces import shipped_sweeps
from workloads.datasets.archives import read_text
from workloads.datasets.extra import is_setting, names_a_file
from workloads.errors import InputError, brief, unknown
from workloads.training.spec import may_be_a_path

Config = dict[str, Any]
"""Settings, by their dotted keys."""

_SWEEP_WIDE = (
    *("plugins", "question", "exclude", "seeds"),
    *("analyses", "extra_tests", "resources", "search"),
)
SECTIONS = {
    "description": "A sentence that is shown with the sweep's plan and results.",
    "defaults": "Settings that every trial has.",
    "grid": "Settings to vary, each with a list of values. The first is the baseline.",
    "ranges": "Settings to search adaptively, each with a range.",
    "cases": "A list of `{if: rule, then: settings}`, which gives some points their own settings.",
    "exclude": "A list of rules. A trial that matches all the keys of one is left out.",
    "seeds": "A list of training seeds, or `auto` to add seeds until the question is decided.",
    "analyses": "The analyses, and your own metrics, to run on each trained model.",
    "plugins": "Files or modules with your own functions.",
    "extra_tests": "Other test sets, by name.",
    "question": "What the sweep sets out to decide.",
    "search": "How the ranges are searched.",
    "resources": "The cores and GPUs that trials get.",
    "profiles": "Named sets of changes, of which `--profile` applies one.",
}
_MAPS = ("data.labels", "model.labels", "model.answers", "question.guard")
"""The settings whose one value is a mapping, and so is not flattened into further keys."""

Place = Callable[[str, str, Path], str]
"""Maps a key, its path and the folder that the path is relative to, to the new path."""


class Layer(NamedTuple):
    origin: str  # how error messages refer to the layer
    folder: Path  # what its relative paths start from
    settings: dict[str, Any]


@dataclass(frozen=True)
class SweepFile:
    name: str
    origin: Origin
    text: str
    description: str
    defaults: Layer
    grid: Layer
    ranges: Layer
    cases: Layer
    profiles: dict[str, Layer]

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The layers that apply under every profile, in order."""
        return self.defaults, self.grid, self.ranges, self.cases

    @classmethod
    def read(cls, sweep: str) -> Self:
        """Read a shipped sweep by its name, or a file by its path."""
        path = _find(sweep)
        where = path.name if sweep in shipped_sweeps() else sweep
        text = read_text(path)
        document = _mapping(parse_yaml(text, where), where)
        for section in document:
            if section not in SECTIONS:
                raise InputError(f"{where}: {unknown('section', section, SECTIONS)}")

        def layer(part: str, settings: Any) -> Layer:
            origin = f"{where}, {part}" if part else where
            folder = Path(os.environ.get(FOLDER_VARIABLE) or path.parent)
            flat = flatten(settings, origin, in_grid=part == "grid")
            return Layer(origin, folder, _with_maps_joined(flat))

        top_level = {name: document[name] for name in _SWEEP_WIDE if document.get(name) is not None}
        defaults = layer("", _mapping(document.get("defaults"), f"{where}, defaults") | top_level)
        grid = layer("grid", document.get("grid"))
        for key, values in grid.settings.items():
            if not isinstance(values, list):
                raise InputError(f"{grid.origin}: {key} should be a list, not {brief(values)}")
        ranges = layer("ranges", document.get("ranges"))
        for key, value in ranges.settings.items():
            if not is_range(value):
                example = "{low: 1, high: 10} or {choices: [a, b]}"
                raise InputError(f"{ranges.origin}: {key} should be like {example}")
        profiles = _mapping(document.get("profiles"), f"{where}, profiles")
        return cls(
            name=path.stem,
            origin=Origin.of(path),
            text=text,
            description=" ".join(str(document.get("description") or "").split()),
            defaults=defaults,
            grid=grid,
            ranges=ranges,
            cases=layer("", {"cases": document.get("cases")}),
            profiles={str(name): layer(f"profile {name}", each) for name, each in profiles.items()},
        )


def command_line_layer(assignments: Sequence[str]) -> Layer:
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {brief(assignment)} should look like KEY=VALUE")
        key = key.strip()
        origin = f"--set {key}"
        settings |= flatten({key: parse_yaml(value, origin, key)}, origin)
    return Layer("--set", Path.cwd(), _with_maps_joined(settings))


def is_range(value: Any) -> bool:
    return isinstance(value, Mapping) and bool(value.keys() & {"low", "high", "choices"})


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def flatten(settings: Any, origin: str, *, in_grid: bool = False) -> dict[str, Any]:
    """Flatten nested mappings into dotted keys. Any list that is left is an axis or an option."""

    def walk(mapping: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        if not mapping and prefix.count(".") > 1 and not prefix.endswith(("labels.", "columns.")):
            raise InputError(f"{origin}: the range of {prefix.rstrip('.')} is empty")
        for name, value in mapping.items():
            key = f"{prefix}{name}"
            is_mapping, is_list = isinstance(value, Mapping), isinstance(value, list)
            has_labels = str(name).endswith("labels")  # which may be named low, high or choices
            if key == "search.baseline" and is_mapping:
                yield key, flatten(value, origin)
            elif key in _MAPS:
                yield key, list(map(_one_text, value)) if is_list else _one_text(value)
            elif _takes_a_list(key) and is_list:
                is_an_axis = in_grid or any(isinstance(each, list) for each in value)
                yield key, list(map(_one_text, value)) if is_an_axis else _one_text(value)
            elif is_mapping and (has_labels or not is_range(value)):
                yield from walk(value, f"{key}.")
            else:
                yield key, value

    flat: dict[str, Any] = {}
    for key, value in walk(_mapping(settings, origin), ""):
        if key in flat:
            raise InputError(f"{origin}: {key} is given twice")
        flat[key] = value
    return flat


def _takes_a_list(key: str) -> bool:
    """Whether a list is one value of this setting, except in the grid."""
    return key in ("lora.modules", "data.slices") or (is_setting(key) and key.endswith(".slices"))


def _with_maps_joined(flat: Config) -> Config:
    """Gather keys such as `model.labels.LABEL_0` into the one setting that they are part of."""
    for name in _MAPS:
        if parts := [key for key in flat if key.startswith(f"{name}.")]:
            flat[name] = _one_text({key.removeprefix(f"{name}."): flat.pop(key) for key in parts})
    return flat


def _one_text(value: Any) -> Any:
    """Write a map or a list as text, so that the grid takes it for neither a range nor an axis."""
    if isinstance(value, Mapping):
        return json.dumps(dict(sorted(value.items())), ensure_ascii=False)
    return ",".join(map(str, value)) if isinstance(value, list) else value


def _mapping(value: Any, origin: str) -> dict[Any, Any]:
    if value is not None and not isinstance(value, dict):
        raise InputError(f"{origin}: expected keys and their values, not {brief(value)}")
    return value or {}


def _find(sweep: str) -> Path:
    if shipped := shipped_sweeps().get(sweep):
        return shipped
    path = Path(sweep).expanduser()
    if path.suffix or len(path.parts) > 1 or path.is_file():
        return path.absolute()
    raise InputError(f"{unknown('sweep', sweep, shipped_sweeps())} (or give a YAML file's path)")


def portable(
    file: SweepFile,
    profile: str | None,
    overrides: Sequence[str],
    place: Place,
    plugins: Sequence[str] = (),
) -> tuple[str, list[str]]:
    """Return the file's text, without comments or other profiles, and the `--set` values.

    `plugins` are the modules to list in place of the file's own.
    """

    def moved(layer: Layer) -> dict[str, Any]:
        def move(key: str, value: Any) -> Any:
            if isinstance(value, list):  # which is by now an axis
                return [[each] if _takes_a_list(key) else move(key, each) for each in value]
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

        return {key: move(key, value) for key, value in layer.settings.items() if key != "plugins"}

    document = {
        "description": file.description,
        **({"plugins": list(plugins)} if plugins else {}),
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
