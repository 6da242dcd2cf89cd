"""A sweep as a workspace recorded it, with other analyses."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.resources import ResourceSettings
from orchestrator.space import OPTION_KEYS, Sweep, chosen_analyses, load_sweep
from orchestrator.space.layers import command_line_layer
from orchestrator.workspace.records import SweepRun
from workloads.analyses import ANALYSES
from workloads.errors import InputError
from workloads.settings import refuse_unknown_keys
from workloads.spec import TrialSpec, trial_keys


def recorded_sweep(
    argument: str, run: SweepRun, analyses: Sequence[str], overrides: Sequence[str]
) -> Sweep:
    """If the argument is a sweep file, the analyses' settings are read from it anew."""
    options = dict(run.options)
    if Path(argument).is_file():
        options = load_sweep(argument, run.profile, run.overrides).options
    given = command_line_layer(overrides).settings
    if fixed := sorted(given.keys() & {*trial_keys(), "seeds", "exclude"}):
        raise InputError(f"--set {fixed[0]} would need training: give it to xstance sweep")
    refuse_unknown_keys(given, OPTION_KEYS)
    options |= given
    if analyses:
        options["analyses"] = [
            n for each in analyses for n in (ANALYSES if each == "all" else [each])
        ]
    if not (chosen := chosen_analyses(options)):
        raise InputError(
            f"{run.title} lists no analyses; name 'all' or some of: {', '.join(ANALYSES)}"
        )
    return Sweep(
        name=run.name,
        description=run.description,
        profile=run.profile,
        axes=run.axes,
        specs=tuple(TrialSpec.from_config(entry.config) for entry in run.trials),
        analyses=chosen,
        resources=ResourceSettings.from_config("resources", options),
        options=options,
    )
