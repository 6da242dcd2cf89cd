"""What this code makes of the things that a release has recorded."""

import inspect
from pathlib import Path

from typer.main import get_command

import xstance as api
from orchestrator.cli import app
from orchestrator.plan import Planner
from orchestrator.search import Exploration
from orchestrator.space import load_sweep
from orchestrator.space.schema import sweep_schema
from orchestrator.summary import Summary
from orchestrator.workspace import Workspace
from workloads.analyses import ANALYSES
from workloads.attributions import METHODS
from workloads.datasets.store import DataStore

INPUTS = Path(__file__).with_name("inputs")
SWEEPS = ["prior", "kinds", "search"]


def plan_of(folder, line):
    """`line` is a sweep file's name, and settings as `--set` takes them."""
    name, *settings = line.split()
    sweep, workspace = (
        load_sweep(str(folder / name), None, settings),
        Workspace.open(folder / "runs"),
    )
    planner = Planner(sweep, workspace, DataStore(folder, download=False))
    plan = Exploration(planner, sweep.search).plan() if sweep.search else planner.plan(sweep.specs)
    return workspace, plan


def keys(folder, line):
    trials = plan_of(folder, line)[1].run.trials
    return {trial.key: {each.name: each.key for each in trial.analyses} for trial in trials}


def summary(folder, sweep):
    workspace = Workspace.open(folder / "runs")
    document = Summary.read(workspace, workspace.latest_run(sweep)).document()
    for trial in document["trials"]:
        del trial["path"]
    return document


def interface():
    """Every public name: commands and their options, settings, and Python's functions."""
    definitions = sweep_schema()["definitions"]
    settings = definitions["layer"]["properties"]
    choices = {key: each.get("enum", ()) for key, each in definitions.items()}
    choices |= {"analyses": ANALYSES, "methods": METHODS}
    functions = {name: getattr(api, name) for name in api.__all__}
    return sorted(
        [
            *_command_line("xstance", get_command(app)),
            *(f"setting {key}" for key in settings),
            *(f"choice {key}={each}" for key, values in choices.items() for each in values),
            *(f"api.{name}" for name in functions),
            *(
                f"api.{name}({parameter})"
                for name, each in functions.items()
                if inspect.isfunction(each)
                for parameter in inspect.signature(each).parameters
            ),
        ]
    )


def _command_line(words, command):
    yield words
    flags = (flag for each in command.params for flag in (*each.opts, *each.secondary_opts))
    yield from (f"{words} {flag}" for flag in flags if flag.startswith("-"))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _command_line(f"{words} {name}", subcommand)
