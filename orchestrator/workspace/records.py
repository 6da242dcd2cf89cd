"""The records of a sweep that a workspace stores, so that it can do without the sweep file."""

from datetime import datetime
from functools import cached_property
from typing import Any

from pydantic import BaseModel, Field

from orchestrator.keys import key_of
from orchestrator.workspace.catalog import Catalog, catalog_of_the_first_release

SCORES = "scores"
"""The analysis that every trial has. A trial is finished once it is trained and scored."""
EXTRA = "extra"
"""The prefix of an extra test set's metrics."""
FEWEST_SEEDS = 3
"""The fewest seeds from which a verdict on trained models is given."""


class Record(BaseModel, frozen=True):
    pass


class DataEntry(Record, frozen=True):
    labels: tuple[str, ...]
    digests: dict[str, str]  # by split
    sizes: dict[str, int]


class PretrainedEntry(Record, frozen=True):
    """What a model starts from: an encoder, or a vocabulary and its word vectors."""

    digest: str
    revision: str | None = None
    stored: bool = False  # whether it has a table in the workspace


class ExtraEntry(Record, frozen=True):
    """An extra test set."""

    name: str
    digest: str


class PluginsEntry(Record, frozen=True):
    """The user's own code, of which the workspace has a copy under `plugins/DIGEST`."""

    digest: str = Field(pattern="^[0-9a-f]+$")
    modules: tuple[str, ...]
    kinds: dict[str, str]  # by the name of each function
    settings: dict[str, Any]  # of its methods and data sets


def task_name(analysis: str, extra_test: str | None) -> str:
    return f"{analysis}-on-{extra_test}" if extra_test else analysis


class AnalysisEntry(Record, frozen=True):
    name: str  # the task's name
    key: str
    settings: dict[str, Any]
    passes: int  # how much work it is, in forward passes of one example
    extra: ExtraEntry | None = None  # in place of the test set
    code: dict[str, str] = {}  # the version of each plug-in that it calls

    @property
    def analysis(self) -> str:
        return self.name.partition("-on-")[0]

    def metric(self, name: str) -> str:
        """Return the trial's name for the metric that the analysis calls `name`."""
        return f"{EXTRA}.{self.extra.name}.{name.removeprefix('test.')}" if self.extra else name


class TrialEntry(Record, frozen=True):
    """One trial of a run. Its key is missing only in a dry run, which downloads no inputs."""

    name: str
    config: dict[str, Any]
    key: str | None = None
    setting: str | None = None  # the same for the trials that differ only in their seeds
    data: DataEntry | None = None
    pretrained: PretrainedEntry | None = None
    analyses: tuple[AnalysisEntry, ...] = ()
    skipped: dict[str, str] = {}  # the reason, by analysis
    passes: int = 0  # for training alone
    given: bool = False  # whether its model is used as it came, and so has no seeds
    reused: bool = False
    stopped_after: int | None = None  # the epoch at which a search stopped it
    code: dict[str, str] = {}  # the version of each plug-in that its training calls


class Cell(Record, frozen=True):
    """One setting of the axes, and its trial for each seed. Cells may share trials."""

    values: dict[str, Any]
    keys: tuple[str, ...]  # by seed, and within a seed by fold
    folds: int = 1

    @property
    def seeds(self) -> int:
        return len(self.keys) // self.folds

    def first(self, seeds: int) -> "Cell":
        return self.model_copy(update={"keys": self.keys[: seeds * self.folds]})

    def folds_of(self, first: str) -> tuple[str, ...]:
        """Return the keys of one seed's trials, given the first."""
        if self.folds == 1:
            return (first,)
        start = self.keys.index(first)
        return self.keys[start : start + self.folds]


class Question(Record, frozen=True):
    """What a sweep sets out to decide. Every other comparison of it is only explored."""

    by: str
    metric: str
    margin: float | None = None
    guard: dict[str, float] = {}  # the margin of each metric that must not get worse
    seeds: int | None = None  # if their number was fixed
    max_seeds: int | None = None  # if they are added until it is decided
    stated: datetime
    in_advance: bool  # whether no candidate had a result when it was first recorded
    tried_before: int = 0  # how many other candidates had results in the sweep's earlier runs

    @property
    def metrics(self) -> list[str]:
        return [self.metric, *self.guard]


class Draw(Record, frozen=True):
    """A point that a search tried."""

    point: dict[str, Any]
    curve: tuple[float, ...] = ()  # the score after each epoch; empty until the trial has ended
    stopped: bool = False


class SearchRecord(Record, frozen=True):
    """The search in one cell of the grid."""

    cell: dict[str, Any]
    metric: str
    planned: int
    draws: tuple[Draw, ...]
    over: bool  # whether every draw has ended
    confirmed: tuple[dict[str, Any], ...]  # the best points, the best first


class SweepRun(Record, frozen=True):
    name: str
    profile: str | None
    description: str
    started: datetime
    axes: tuple[str, ...]
    cells: tuple[Cell, ...]
    trials: tuple[TrialEntry, ...]
    notes: tuple[str, ...]
    searches: tuple[SearchRecord, ...] = ()
    question: Question | None = None
    text: str | None = None  # of its file, which the first release did not keep
    overrides: tuple[str, ...] = ()  # each `--set`
    options: dict[str, Any] = {}  # the analyses, their settings and the resources
    plugins: PluginsEntry | None = None
    own_penalties: tuple[str, ...] = ()  # the plug-ins among those that its trials list
    catalog: Catalog = Field(default_factory=catalog_of_the_first_release)

    @property
    def title(self) -> str:
        return f"{self.name} ({self.profile})" if self.profile else self.name

    @property
    def all_given(self) -> bool:
        """Whether every trial scores a model as it was given, and none trains."""
        return all(entry.given for entry in self.trials)

    @property
    def changes(self) -> list[str]:
        """The `--set` values that can change a result."""
        return [each for each in self.overrides if not each.startswith("resources")]

    @property
    def long_title(self) -> str:
        return " ".join([self.title, *self.changes])[:200]

    @cached_property
    def grid(self) -> str:
        """An id shared by the runs of a sweep that differ only in seeds and axis values."""
        config = self.trials[0].config if self.trials else {}
        fixed = config | dict.fromkeys((*self.axes, "seed"), "varied")
        return key_of({"profile": self.profile, "fixed": fixed})[:8]

    @property
    def distinct_cells(self) -> list[Cell]:
        """The cells, keeping the first of any with the same trials, as at λ = 0."""
        first: dict[tuple[str, ...], Cell] = {}
        for cell in self.cells:
            first.setdefault(cell.keys, cell)
        return list(first.values())

    @cached_property
    def keys_in_cells(self) -> frozenset[str]:
        return frozenset(key for cell in self.cells for key in cell.keys)
