"""The base class of all settings, which reads and writes them as dotted keys."""

import json
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from workloads.errors import InputError, brief, unknown

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Probability = Annotated[float, Field(ge=0, lt=1)]


def _as_json(given: Any) -> Any:
    """Return a map as canonical JSON, so that it can be hashed and be the value of an axis."""
    try:
        pairs = json.loads(given) if isinstance(given, str) else given
    except ValueError:
        pairs = given
    if pairs is None:
        return None
    if not (isinstance(pairs, Mapping) and all(isinstance(e, str | None) for e in pairs.values())):
        raise ValueError("it should map each label to a text, as in {pro: yes, con: no}")
    return json.dumps(dict(sorted(pairs.items())), ensure_ascii=False) if pairs else None


LabelMap = Annotated[str | None, BeforeValidator(_as_json, dict[str, Any] | str | None)]


class Settings(BaseModel):
    """One section of a sweep file. Strict, so that `"3"` or `true` is never taken for a number."""

    model_config = ConfigDict(
        frozen=True,
        strict=True,
        extra="forbid",
        allow_inf_nan=False,
        serialize_by_alias=True,
        use_attribute_docstrings=True,  # for the manual's reference, and for editors
    )
    value_labels: ClassVar[dict[str, dict[str, str]]] = {}
    """What reports call the values of some of its settings. A field's `title` names the setting."""

    @classmethod
    def dotted_keys(cls, section: str) -> list[str]:
        fields = ((name, field) for name, field in cls.model_fields.items() if not field.exclude)
        return [f"{section}.{field.alias or name}" for name, field in fields]

    @classmethod
    def from_config(cls, section: str, config: Mapping[str, Any]) -> Self:
        """Read this section's settings from a mapping of dotted keys."""
        prefix = f"{section}."
        values = {
            key.removeprefix(prefix): value
            for key, value in config.items()
            if key.startswith(prefix)
        }
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(_explain(section, error)) from None

    @classmethod
    def why_invalid(cls, section: str, name: str, value: Any) -> str | None:
        """Validate one setting by itself, and return the error message if it is invalid."""
        try:
            cls.model_validate({name: value})
        except ValidationError as error:
            if error.errors()[0]["loc"]:  # an error with no location is about several settings
                return _explain(section, error)
        return None

    def identity(self) -> dict[str, Any]:
        """Return the settings that decide a result, for hashing into a key.

        Those at their field's default are left out. So a field's default never changes, and a new
        field whose default keeps the old behaviour changes no key.
        """
        return self.model_dump(exclude_defaults=True)

    def to_config(self, section: str) -> dict[str, Any]:
        return {f"{section}.{name}": value for name, value in self.model_dump().items()}


def refuse_unknown_keys(keys: Iterable[str], known: Iterable[str], origin: str = "") -> None:
    """Raise for the first key that is not known, naming the `origin` of the keys if given."""
    choices = set(known)
    for key in keys:
        if key not in choices:
            problem = unknown("setting", key, choices)
            raise InputError(f"{origin}: {problem}" if origin else problem)


def _explain(section: str, error: ValidationError) -> str:
    first = error.errors()[0]
    key = ".".join([section, *map(str, first["loc"][:1])])
    if first["type"] == "extra_forbidden":
        return f"unknown setting {brief(key)}"
    if first["type"] == "value_error":
        return f"{key}: {first['ctx']['error']}"
    return f"{key} {first['msg'].removeprefix('Input ')}, not {brief(first['input'])}"
