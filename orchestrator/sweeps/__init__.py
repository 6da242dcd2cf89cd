"""Turn a sweep file, a profile and `--set` into a validated spec for every trial."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from orchestrator.sweeps.grid import MAX_TRIALS, Grid
from orchestrator.sweeps.layers import Layer, SweepFile, as_list, command_line_layer
from orchestrator.sweeps.question import (
    AUTO,
    QuestionSettings,
    default_seeds,
    first_seeds,
    question_in,
)
from orchestrator.sweeps.resources import ResourceSettings
from orchestrator.sweeps.search import Search, SearchSettings
from orchestrator.workspace.origins import Origin
from orchestrator.workspace.records import FEWEST_SEEDS
from workloads.analyses import ANALYSES
from workloads.analyses.base import Analysis
from workloads.analyses.scores import Scores
from workloads.datasets import extra
from workloads.datasets.extra import ExtraTest
from workloads.errors import InputError, brief, unknown
from workloads.files import absolute
from workloads.plugins import registration
from workloads.plugins.registration import Plugins
from workloads.settings import Settings, refuse_unknown_keys
from workloads.training.spec import TrialSpec, trial_keys

_QUESTION_KEYS = {"question", *QuestionSettings.dotted_keys("question")}


@dataclass(frozen=True)
class Sweep:
    name: str
    description: str
    profile: str | None
    axes: tuple[str, ...]  # the grid's, then the settings that have a range
    specs: tuple[TrialSpec, ...]  # in a search, those at the extremes of its ranges
    analyses: tuple[Analysis, ...]
    resources: ResourceSettings
    options: dict[str, Any]  # as given; the analyses, resources and extra tests are made from them
    extra_tests: dict[str, ExtraTest | None] = field(default_factory=dict)
    profiles: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    overridden: tuple[str, ...] = ()
    """The trial settings that `--set` fixed. They appear in trials' names, after the axes."""
    has_cases: bool = False
    excluded: int = 0
    search: Search | None = None
    question: QuestionSettings | None = None
    question_is_optional: bool = False
    """Whether to drop the question if it cannot be answered, rather than refuse the sweep. A
    profile or `--set` may have removed the axis of the file's own question."""
    adds_seeds: bool = False  # until the question is decided; `specs` has the first few
    plugins: Plugins = field(default_factory=registration.active, compare=False)
    origin: Origin | None = field(default=None, compare=False)  # None for a recorded sweep
    text: str | None = field(default=None, compare=False)  # of its file

    @cached_property
    def scores(self) -> Analysis:
        masked = any(spec.train.masking for spec in self.specs)
        return Scores(masked=masked).for_priors_on(_trained_attributions(self.specs))

    def scores_of(self, spec: TrialSpec) -> Analysis:
        """Return the scoring of one trial. An audit also keeps its mistakes, and may lack dev."""
        if not spec.model.is_given:
            return self.scores
        audited = {"mistakes": True, "dev": not spec.data.is_for_testing_only}
        return self.scores.model_copy(update=audited)

    @cached_property
    def penalties(self) -> set[str]:
        """The penalties that any trial names. All trials list them, to be comparable."""
        return {name for spec in self.specs for name in spec.penalties}


def load_sweep(sweep: str, profile: str | None = None, overrides: Sequence[str] = ()) -> Sweep:
    file = SweepFile.read(sweep)
    if profile is not None and profile not in file.profiles:
        raise InputError(f"{sweep}: {unknown('profile', profile, file.profiles)}")
    command_line = command_line_layer(overrides)
    changes = [file.profiles[profile], command_line] if profile else [command_line]
    layers = [*file.layers, *changes]
    plugins = load_plugins(layers)
    grid_keys = _grid_keys()
    # Check the other profiles too, except those with plug-ins of their own, whose keys are unknown.
    others = (each for each in file.profiles.values() if "plugins" not in each.settings)
    for layer in (*layers, *others):
        refuse_unknown_options(layer.settings, also=grid_keys, origin=layer.origin)

    grid = Grid()
    for layer in layers:
        grid.apply(layer)
    with grid.naming_origins(fallback=sweep):
        plugins.configure(grid.options)
        question = question_in(layers)
        seeds = grid.options.get("seeds", default_seeds(question))
        adds_seeds = seeds == AUTO
        trials, excluded = grid.expand(first_seeds(seeds, question))
        if question and adds_seeds:
            _check_max_seeds(question, len(trials))
        if search := grid.search([config for config, _ in trials]):
            specs = tuple(spec for cell in search.cells for spec in search.extremes(cell[0]))
        else:
            specs = tuple(spec for _, spec in trials)
        changed = {key for layer in changes for key in layer.settings}
        insists_on_question = adds_seeds or not changed or bool(changed & _QUESTION_KEYS)
        return Sweep(
            name=file.name,
            origin=file.origin,
            text=file.text,
            description=file.description,
            profile=profile,
            profiles=tuple(file.profiles),
            axes=(*grid.axes, *grid.ranges),
            overridden=tuple(
                key for key in command_line.settings if key in grid.fixed and key not in grid.ranges
            ),
            specs=specs,
            has_cases=any(case.axes for case in grid.cases),
            excluded=excluded,
            search=search,
            question=question,
            question_is_optional=not insists_on_question,
            adds_seeds=adds_seeds,
            overrides=tuple(overrides),
            options={
                key: value
                for key, value in grid.options.items()
                if key not in grid_keys and key != "plugins"
            },
            analyses=chosen_analyses(grid.options, specs),
            extra_tests=chosen_extra_tests(grid.options),
            resources=ResourceSettings.from_config("resources", grid.options),
        )


def _grid_keys() -> set[str]:
    """Return the keys that decide which trials there are. Plug-ins add some, so load them first."""
    search_keys = SearchSettings.dotted_keys("search")
    return {"seeds", "exclude", "cases", *trial_keys(), *search_keys, *_QUESTION_KEYS}


def _check_max_seeds(question: QuestionSettings, first_trials: int) -> None:
    if first_trials // FEWEST_SEEDS * question.max_seeds > MAX_TRIALS:
        raise InputError(f"question.max_seeds allows more than the limit of {MAX_TRIALS:,} trials")


def load_plugins(layers: Sequence[Layer]) -> Plugins:
    """Import the installed plug-ins, and those of the last layer that lists any."""
    layer = next((each for each in reversed(layers) if "plugins" in each.settings), layers[0])
    names = as_list(layer.settings.get("plugins"))
    for name in names:
        if not (isinstance(name, str) and name.strip(".")):
            raise InputError(
                f"{layer.origin}: plugins should list files or modules, not {brief(name)}"
            )
    files = (absolute("plugins", n, layer.folder) if n.endswith(".py") else n for n in names)
    return registration.load([*registration.installed(), *files], layer.folder)


def option_sections() -> dict[str, type[Settings]]:
    """Return the sections whose settings hold for the whole sweep, and cannot be axes."""
    return {"resources": ResourceSettings, **registration.active().sections(), **ANALYSES}


def refuse_unknown_options(keys: Iterable[str], also: Iterable[str] = (), origin: str = "") -> None:
    """Refuse keys that are not sweep-wide. Extra test sets validate their own keys."""
    sections = option_sections().items()
    known = {key for name, section in sections for key in section.dotted_keys(name)}
    known |= {"analyses", "plugins", *also, f"{extra.SECTION}.NAME"}
    refuse_unknown_keys((key for key in keys if not extra.is_setting(key)), known, origin)


def chosen_analyses(options: Mapping[str, Any], specs: Sequence[TrialSpec]) -> tuple[Analysis, ...]:
    """Return the analyses that the options list. Validate the settings of the others too."""
    configured = {name: each.from_config(name, options) for name, each in ANALYSES.items()}
    names = list(map(str, as_list(options.get("analyses"))))
    for name in names:
        if name not in configured:
            raise InputError(f"analyses: {unknown('analysis', name, configured)}")
    trained_on = _trained_attributions(specs)
    return tuple(configured[name].for_priors_on(trained_on) for name in dict.fromkeys(names))


def chosen_extra_tests(
    options: Mapping[str, Any], only: Container[str] | None = None
) -> dict[str, ExtraTest | None]:
    """Return the options' extra test sets, or `only` some, and check the analyses they list."""
    every = extra.from_config(options)
    tests = {name: test for name, test in every.items() if only is None or name in only}
    for test in filter(None, tests.values()):
        for name in test.analyses or ():
            if name not in ANALYSES:
                problem = unknown("analysis", name, ANALYSES)
                raise InputError(f"{extra.SECTION}.{test.name}.analyses: {problem}")
    return tests


def _trained_attributions(specs: Iterable[TrialSpec]) -> set[str]:
    return {spec.trained_attribution for spec in specs if spec.trained_attribution}
