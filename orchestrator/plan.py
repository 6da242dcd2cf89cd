"""From a sweep's specs to keys, and from keys to what the workspace still lacks."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

from orchestrator.analysis_plan import choose, with_added
from orchestrator.keys import canonical, key_of
from orchestrator.space import Sweep
from orchestrator.workspace import Workspace
from orchestrator.workspace.data import describe
from orchestrator.workspace.records import (
    Cell,
    PretrainedEntry,
    SweepRun,
    TrialEntry,
)
from orchestrator.workspace.trials import TrialState
from workloads.datasets import DataSettings
from workloads.datasets.store import DataStore
from workloads.errors import NotAtHandError
from workloads.examples import Dataset
from workloads.models.base import Pretrained
from workloads.spec import TrialSpec
from workloads.training import passes_per_epoch


@dataclass(frozen=True)
class Plan:
    sweep: Sweep
    run: SweepRun
    datasets: dict[DataSettings, Dataset]
    pretrained: dict[str, Pretrained]  # by digest
    specs: dict[str, TrialSpec]  # by key
    pending: tuple[TrialState, ...]
    """The trials that lack their training or an analysis."""


def make_plan(sweep: Sweep, workspace: Workspace, store: DataStore) -> Plan:
    """Read the data and find every trial's key. Nothing is written to the workspace."""
    inputs = _Inputs(sweep, store)
    entries: dict[str, TrialEntry] = {}
    specs: dict[str, TrialSpec] = {}
    cells: defaultdict[tuple[Any, ...], dict[str, None]] = defaultdict(dict)
    pending = []
    for spec in sweep.specs:
        entry = inputs.entry(spec)
        identity = entry.key or key_of(entry.config)
        cells[tuple(entry.config.get(axis) for axis in sweep.axes)][identity] = None
        if identity in entries:
            continue
        if entry.key:
            specs[entry.key] = spec
            entry = with_added(entry, workspace.trial(entry).folder)
            state = workspace.trial(entry).state()
            entry = entry.model_copy(update={"reused": state.trained})
            if not state.complete:
                pending.append(state)
        entries[identity] = entry
    run = SweepRun(
        name=sweep.name,
        profile=sweep.profile,
        description=sweep.description,
        started=datetime.now(UTC),
        axes=sweep.axes,
        cells=tuple(
            Cell(values=dict(zip(sweep.axes, values, strict=True)), keys=tuple(keys))
            for values, keys in cells.items()
        ),
        trials=tuple(entries.values()),
        notes=tuple(dict.fromkeys(inputs.notes())),
        overrides=sweep.overrides,
        options=sweep.options,
    )
    pretrained = {each.digest: each for each in inputs.pretrained.values()}
    return Plan(sweep, run, inputs.datasets, pretrained, specs, tuple(pending))


class _Inputs:
    """The data and pretrained files of a sweep, each found once."""

    def __init__(self, sweep: Sweep, store: DataStore) -> None:
        self.sweep = sweep
        self.absent: list[str] = []
        self.pretrained: dict[Hashable, Pretrained] = {}
        self.datasets: dict[DataSettings, Dataset] = {}
        for data in dict.fromkeys(spec.data for spec in sweep.specs):
            try:
                self.datasets[data] = store.load(data)
            except NotAtHandError as error:
                if store.may_download:
                    raise
                self.absent.append(str(error))
        for shape, spec in {spec.footprint(): spec for spec in sweep.specs}.items():
            try:
                if dataset := self.datasets.get(spec.data):
                    self.pretrained[shape] = spec.model.pretrained(dataset, store)
            except NotAtHandError as error:
                if store.may_download:
                    raise
                self.absent.append(str(error))

    def entry(self, spec: TrialSpec) -> TrialEntry:
        dataset, pretrained = self.datasets.get(spec.data), self.pretrained.get(spec.footprint())
        config = canonical((spec.fitted_to(dataset) if dataset else spec).to_config())
        name = _readable_name(self.sweep, config)
        if dataset is None:
            return TrialEntry(name=name, config=config)
        spec.check(dataset)
        data = describe(dataset)
        if pretrained is None:
            return TrialEntry(name=name, config=config, data=data)
        key = key_of(
            {
                "spec": spec.identity(dataset),
                "labels": data.labels,
                "train": data.digests["train"],
                "dev": data.digests["dev"],
                "pretrained": pretrained.digest,
            }
        )
        chosen = choose(self.sweep.analyses, key, spec.model, dataset)
        return TrialEntry(
            name=name,
            config=config,
            key=key,
            data=data,
            pretrained=PretrainedEntry(
                digest=pretrained.digest,
                revision=pretrained.revision,
                stored=pretrained.table is not None,
            ),
            analyses=chosen.entries,
            skipped=chosen.skipped,
            passes=spec.train.epochs * passes_per_epoch(dataset),
        )

    def notes(self) -> Iterator[str]:
        for dataset in self.datasets.values():
            yield from dataset.notes
        for spec in self.sweep.specs:
            yield from spec.notes()
            if pretrained := self.pretrained.get(spec.footprint()):
                yield from (f"{spec.data.title}: {note}" for note in pretrained.notes)
        for reason in self.absent:
            yield f"Keys are unknown, because {reason}."


def _readable_name(sweep: Sweep, config: dict[str, Any]) -> str:
    """Such as `cpu lambda=16384 seed=0`: what tells a trial from the others of its sweep."""
    keys = [*sweep.axes, *sweep.overridden, "seed"]
    endings = [key.rpartition(".")[2] for key in keys]
    parts = [sweep.profile] if sweep.profile else []
    for key, ending in zip(keys, endings, strict=True):
        value = config.get(key)
        shown = PurePath(value).name if isinstance(value, str) else value
        parts.append(f"{ending if endings.count(ending) == 1 else key}={shown}")
    return " ".join(parts)
