"""Name axes and settings as a paper would."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from orchestrator.comparison.design import LAMBDA, Group, format_value, values_of
from orchestrator.reporting.table import Column, Entry
from orchestrator.workspace.records import SweepRun
from workloads.text.examples import LIMITING

_DEMONSTRATION = "This is a demonstration on small, model-labelled data, and is no evidence."


class Labels:
    """The words for one sweep's axes, settings and data, and the `limits` of that data."""

    def __init__(self, run: SweepRun) -> None:
        self._catalog = run.catalog
        self._names = {axis: _short_names(values_of(run, axis)) for axis in run.axes}
        self._names |= run.catalog.labels
        transformers = (t for t in run.trials if t.config["model.kind"] == "transformer")
        if not any(trial.config["train.epochs"] or trial.given for trial in transformers):
            self._names["model.kind"] = self._names["model.kind"] | {"transformer": "Untuned"}

        data = {trial.config["data.name"] for trial in run.trials}
        self.limits = [_DEMONSTRATION] if "sample" in data else []
        limiting = (note for note in run.notes if any(mark in note for mark in LIMITING))
        self.limits += (note.replace("Warning: ", "", 1) for note in limiting)
        name = self._names["data.name"].get(data.pop()) if len(data) == 1 else None
        self.on_the_data = f" on {name}" if name else ""

    def axis(self, key: str) -> str:
        section, _, name = key.partition(".")
        words = name if section in ("model", "train") else f"{section} {name}"
        return self._catalog.titles.get(key, words.replace("_", " ").capitalize())

    def value(self, key: str, value: Any) -> str:
        return self._names.get(key, {}).get(value, format_value(value))

    def setting(self, values: Mapping[str, Any]) -> str:
        """Return a setting's name, such as `SST, Diversity` or `λ = 0, data fraction = 0.1`."""
        return ", ".join(
            self.value(k, v)
            if k in self._catalog.labels
            else f"{self.axis(k).lower()} = {self.value(k, v)}"
            for k, v in values.items()
        )

    def as_baseline(self, values: Mapping[str, Any]) -> str:
        """Return a setting's name, and say so if it has no prior."""
        return self.setting(values) + _no_prior(LAMBDA, values.get(LAMBDA))

    def in_brackets(self, values: Mapping[str, Any]) -> str:
        """Return a setting's name to append to a phrase, or nothing if it has no values."""
        return f" ({self.setting(values)})" if values else ""

    def within(self, group: Group) -> str:
        return self.in_brackets(group.others)

    def columns(self, keys: tuple[str, ...] | Mapping[str, Any]) -> list[Column]:
        return [Column(key, self.axis(key), numeric=False) for key in keys]

    def entries(self, values: Mapping[str, Any]) -> list[Entry]:
        exact = {k: format_value(v) if isinstance(v, bool | None) else v for k, v in values.items()}
        return [
            Entry(self.value(k, v) + _no_prior(k, v), {"": exact[k]}) for k, v in values.items()
        ]


def _no_prior(key: str, value: Any) -> str:
    return " (no prior)" if key == LAMBDA and value == 0 else ""


def _short_names(values: list[Any]) -> dict[str, str]:
    """Map the paths of files and encoders to their last parts, if those are all distinct."""
    names = {value: PurePath(value).name for value in values if isinstance(value, str)}
    return names if len(set(names.values())) == len(names) else {}
