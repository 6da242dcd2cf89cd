"""Rebuild a sweep from a workspace's record of it, with other analyses or test sets."""

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from orchestrator.storage import Location
from orchestrator.sweeps import (
    Sweep,
    chosen_analyses,
    chosen_extra_tests,
    load_plugins,
    load_sweep,
    refuse_unknown_options,
)
from orchestrator.sweeps.layers import Config, Layer, command_line_layer
from orchestrator.sweeps.resources import ResourceSettings
from orchestrator.workspace import plugins
from orchestrator.workspace.records import SweepRun, TrialEntry
from workloads.analyses import ANALYSES
from workloads.datasets import extra
from workloads.errors import InputError, of_a_later_release
from workloads.plugins import registration
from workloads.training.spec import TrialSpec, trial_keys


def recorded_sweep(
    argument: str,
    run: SweepRun,
    analyses: Sequence[str],
    overrides: Sequence[str],
    root: Location | None = None,
    *,
    trust_remote_code: bool = False,
) -> Sweep:
    """Rebuild the run's sweep. If `argument` is a sweep file, reread its analyses' settings.

    The result lists only the extra test sets that must be read again. The workspace, whose `root`
    holds the run's plug-ins, has the rest.
    """
    is_file, layer = Path(argument).is_file(), command_line_layer(overrides)
    options = load_sweep(argument, run.profile, run.overrides).options if is_file else run.options
    entry = run.plugins
    withheld: list[str] = []  # the run's plug-ins that are not trusted, and so are not loaded
    if "plugins" in layer.settings or not (is_file or entry):
        load_plugins([layer])
    elif not is_file and root and entry:
        if trust_remote_code or plugins.is_trusted(root, entry):
            plugins.load_recorded(root, entry)
        else:
            installed = load_plugins([layer]).functions
            withheld = [name for name in entry.kinds if name not in installed]
    try:
        return _rebuilt(run, dict(options), layer, analyses, is_file)
    except InputError as error:
        for name in withheld:  # if the error calls one of them unknown, give the real reason
            if root and entry and re.search(rf"['\s]{name}[.']", str(error)):
                raise plugins.untrusted(root, entry, name) from None
        raise


def _rebuilt(
    run: SweepRun, options: Config, layer: Layer, analyses: Sequence[str], is_file: bool
) -> Sweep:
    given = extra.anchored(layer.settings, Path.cwd())
    if fixed := sorted(given.keys() & {*trial_keys(), "seeds", "exclude", "cases"}):
        raise InputError(f"--set {fixed[0]} would need training: give it to xstance sweep")
    refuse_unknown_options(given)
    if analyses and "all" not in analyses:  # the others' settings may name untrusted methods
        unasked = ANALYSES.keys() - set(analyses)
        options = {k: v for k, v in options.items() if k.partition(".")[0] not in unasked}
    options = extra.overridden(options, given)
    registration.active().configure(options)
    if analyses:
        expanded = (ANALYSES if name == "all" else [name] for name in analyses)
        options["analyses"] = list(chain.from_iterable(expanded))
    try:
        specs = tuple(
            TrialSpec.from_config(_without_own_penalties(run, entry)) for entry in run.trials
        )
    except InputError as error:  # they were valid when they were recorded
        raise InputError(of_a_later_release(run.title, str(error).partition(";")[0])) from None
    tests = chosen_extra_tests(options, only=extra.names_in(options if is_file else given))
    chosen = chosen_analyses(options, specs)
    if not (chosen or tests):
        raise InputError(
            f"{run.title} lists no analyses; name 'all' or some of: {', '.join(ANALYSES)}"
        )
    return Sweep(
        name=run.name,
        description=run.description,
        profile=run.profile,
        axes=run.axes,
        specs=specs,
        analyses=chosen,
        resources=ResourceSettings.from_config("resources", options),
        options=options,
        extra_tests=tests,
    )


def _without_own_penalties(run: SweepRun, entry: TrialEntry) -> Config:
    """An analysis needs no penalty, so a user's own may be gone, changed or untrusted."""
    own = run.own_penalties
    return {key: value for key, value in entry.config.items() if key.partition(".")[0] not in own}
