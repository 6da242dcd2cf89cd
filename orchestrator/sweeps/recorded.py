"""Rebuild a sweep from a workspace's record of it, with other analyses or test sets."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.sweeps import Sweep, chosen_analyses, load_sweep, refuse_unknown_options
from orchestrator.sweeps.layers import command_line_layer
from orchestrator.sweeps.resources import ResourceSettings
from orchestrator.workspace.records import SweepRun
from workloads.analyses import ANALYSES
from workloads.datasets import extra
from workloads.errors import InputError, of_a_later_release
from workloads.training.spec import TrialSpec, trial_keys


def recorded_sweep(
    argument: str, run: SweepRun, analyses: Sequence[str], overrides: Sequence[str]
) -> Sweep:
    """Rebuild the run's sweep. If `argument` is a sweep file, reread its analyses' settings.

    The result lists only the extra test sets that must be read again. The workspace has the rest.
    """
    options, is_file = dict(run.options), Path(argument).is_file()
    if is_file:
        options = load_sweep(argument, run.profile, run.overrides).options
    given = extra.anchored(command_line_layer(overrides).settings, Path.cwd())
    if fixed := sorted(given.keys() & {*trial_keys(), "seeds", "exclude", "cases"}):
        raise InputError(f"--set {fixed[0]} would need training: give it to xstance sweep")
    refuse_unknown_options(given)
    options = extra.overridden(options, given)
    if analyses:
        options["analyses"] = [
            n for each in analyses for n in (ANALYSES if each == "all" else [each])
        ]
    try:
        specs = tuple(TrialSpec.from_config(entry.config) for entry in run.trials)
    except InputError as error:  # they were valid when they were recorded
        raise InputError(of_a_later_release(run.title, str(error).partition(";")[0])) from None
    named = extra.names_in(options if is_file else given)
    tests = {name: each for name, each in extra.from_config(options).items() if name in named}
    if not ((chosen := chosen_analyses(options, specs)) or tests):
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
