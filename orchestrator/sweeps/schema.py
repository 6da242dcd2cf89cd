"""Build a JSON Schema of sweep files from the settings classes, for editors.

The schema covers each key and the type and bounds of its values. Planning checks whatever depends
on several keys, on files or on the data.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter

from orchestrator.sweeps import option_sections
from orchestrator.sweeps.question import AUTO, QuestionSettings
from orchestrator.sweeps.search import Range, SearchSettings
from workloads.analyses import ANALYSES
from workloads.datasets import DATASETS, extra
from workloads.models import DEFAULT_KIND, MODEL_KINDS
from workloads.penalties.prior import trainable_methods
from workloads.settings import Seed, Settings
from workloads.training.spec import sections_of

Schema = dict[str, Any]


def sweep_schema() -> Schema:
    trial = _by_key(each for kind in MODEL_KINDS.values() for each in sections_of(kind).items())
    trial["data.name"] = {"enum": [*DATASETS, None]}
    trial["model.kind"] = {"enum": list(MODEL_KINDS), "default": DEFAULT_KIND}
    trial["prior.attribution"] |= {"enum": list(trainable_methods())}
    values = {key: _reference(key) for key in trial}
    parts = {
        "seeds": _optional(_any_of(_one_or_many(_reference("seed")), {"const": AUTO})),
        "analyses": _optional(_one_or_many({"enum": list(ANALYSES)})),
        "plugins": _optional(_one_or_many({"type": "string"})),
        "exclude": {"type": ["array", "null"], "items": _reference("rule")},
        "cases": {"type": ["array", "null"], "items": _reference("case")},
        extra.SECTION: {"type": ["object", "null"], "additionalProperties": _extra_test(values)},
    }
    sweep_wide = _by_key([*option_sections().items(), ("search", SearchSettings)])
    question = _by_key([("question", QuestionSettings)])
    parts["question"] = _optional(_mapping(question)["properties"]["question"])
    layer = _mapping(
        {key: _any_of(_one_or_many(value), _reference("range")) for key, value in values.items()}
        | question
        | parts
        | sweep_wide
    )
    any_layer = _optional(_reference("layer"))
    sections = {
        "description": {"type": ["string", "number", "null"]},
        **dict.fromkeys(["defaults", "ranges"], any_layer),
        "grid": {"allOf": [any_layer, _optional(_reference("lists"))]},
        **{name: _optional(layer["properties"][name]) for name in ("resources", "search")},
        **parts,
        "profiles": {"type": ["object", "null"], "additionalProperties": any_layer},
    }
    rule = {**values, "seed": _reference("seed")}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "An xstance sweep",
        **_mapping(sections),
        "definitions": {
            **trial,
            "seed": TypeAdapter(Seed).json_schema(),
            "range": _mapping(_fields(Range)) | {"minProperties": 1},
            "rule": _mapping({key: _one_or_many(value) for key, value in rule.items()}),
            "case": _mapping(dict.fromkeys(["if", "then"], _reference("rule")))
            | {"required": ["if", "then"]},
            "lists": {"type": ["object", "array"], "additionalProperties": _reference("lists")},
            "layer": layer | {"patternProperties": {rf"^{extra.SECTION}\.": {}}},
        },
    }


def _extra_test(values: dict[str, Schema]) -> Schema:
    settings = {name: values[f"data.{name}"] for name in extra.AS_UNDER_DATA}
    settings["analyses"] = _optional(_one_or_many({"type": "string"}))
    settings["slices"] = _one_or_many(settings["slices"])
    in_full = _mapping(settings | {"labels": {"type": "object"}, "trained_on": values["data.name"]})
    return _any_of(
        {"type": ["string", "null"]}, in_full | {"patternProperties": {r"^labels\.": {}}}
    )


def _by_key(sections: Iterable[tuple[str, type[Settings]]]) -> dict[str, Schema]:
    """Return each dotted key's schema. Where model kinds differ, accept what any accepts."""
    choices = defaultdict[str, list[Schema]](list)
    for section, settings in sections:
        fields = _fields(settings)
        for key in settings.dotted_keys(section):
            if (schema := fields[key.removeprefix(f"{section}.")]) not in choices[key]:
                choices[key].append(schema)
    return {key: _any_of(*each) for key, each in choices.items()}


def _fields(settings: type[Settings]) -> dict[str, Schema]:
    fields = settings.model_json_schema()["properties"]
    return {name: {k: v for k, v in each.items() if k != "title"} for name, each in fields.items()}


def _mapping(properties: dict[str, Schema]) -> Schema:
    """Return the schema of an object whose keys may be dotted or nested."""
    nested = defaultdict[str, dict[str, Schema]](dict)
    for key, schema in properties.items():
        section, _, rest = key.partition(".")
        if rest:
            nested[section][rest] = schema
    sections = {section: _mapping(each) for section, each in nested.items()}
    return {"type": "object", "properties": sections | properties, "additionalProperties": False}


def _one_or_many(schema: Schema) -> Schema:
    return _any_of(schema, {"type": "array", "items": schema})


def _optional(schema: Schema) -> Schema:
    return _any_of(schema, {"type": "null"})


def _any_of(*schemas: Schema) -> Schema:
    return {"anyOf": list(schemas)} if len(schemas) > 1 else schemas[0]


def _reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}
