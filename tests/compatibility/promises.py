"""What this code makes of the things that a release has recorded."""

import inspect
import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
from typer.main import get_command

import xstance as api
from orchestrator.cli import app
from orchestrator.comparison.summary import Summary
from orchestrator.planning.plan import Planner
from orchestrator.running.search import SweepSearch
from orchestrator.sweeps import load_sweep
from orchestrator.sweeps.layers import as_list
from orchestrator.sweeps.schema import sweep_schema
from orchestrator.sweeps.search import SearchSettings
from orchestrator.worker import analyse
from orchestrator.workspace import Workspace
from tests.support.commands import xstance
from tests.support.plans import task_of
from workloads.analyses import ANALYSES
from workloads.analyses.scores import Scores
from workloads.attributions import METHODS
from workloads.datasets.store import DataStore
from workloads.models import MODEL_KINDS
from workloads.training.spec import sections_of

INPUTS = Path(__file__).with_name("inputs")
SWEEPS = ["prior", "kinds", "search"]
EVERY_ANALYSIS = (
    "analyses=[rationale-loss,plausibility,faithfulness,conicity,erasure,permutation,agreement,"
    "extracted-rationales,part-of-speech]"
)


def plan_of(folder, line):
    """`line` is a sweep file's name, and settings as `--set` takes them."""
    name, *settings = line.split()
    sweep, workspace = (
        load_sweep(str(folder / name), None, settings),
        Workspace.open(folder / "runs"),
    )
    planner = Planner(sweep, workspace, DataStore(folder, download=False))
    plan = SweepSearch(planner, sweep.search).plan() if sweep.search else planner.plan(sweep.specs)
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


def outputs(folder):
    """The names in what the code writes now: each analysis's results, and commands' documents."""
    workspace, plan = plan_of(folder, f"prior.yaml seeds=0 prior.lambda=0 {EVERY_ANALYSIS}")
    (entry,) = plan.run.trials
    task, names = task_of(workspace, entry), []
    for analysis in entry.analyses:
        place = task.trial.folder.analysis(analysis).folder.path
        shutil.rmtree(place, ignore_errors=True)
        assert analyse(task, analysis.name)
        for file in place.glob("*.parquet"):
            names += [f"{analysis.name} {file.name} {each}" for each in pq.read_schema(file).names]
    metrics = task.trial.state().metrics
    names += [f"metric {name}" for name in metrics if not name.endswith(".undefined")]
    for command in (
        f"explain {entry.key} --text Zoos --topic zoos",
        "suggest prior.yaml --batches 1",
        "data check posts.jsonl",
        "gc --dry-run",
    ):
        document = json.loads(xstance(folder, *command.split(), "--json").stdout)
        names += _paths(f"{command.split()[0]} --json ", document)
    return sorted(set(names))


def _paths(prefix, document):
    if isinstance(document, list):
        return [path for each in document for path in _paths(prefix, each)]
    if isinstance(document, dict):
        inner = (path for key, each in document.items() for path in _paths(f"{prefix}.{key}", each))
        return [prefix, *inner]
    return [prefix]


def interface():
    """Every public name: commands and their options, settings and their defaults, and functions."""
    definitions = sweep_schema()["definitions"]
    settings = definitions["layer"]["properties"]
    choices = {key: each.get("enum", ()) for key, each in definitions.items()}
    choices |= {"analyses": ANALYSES, "methods": METHODS}
    functions = {name: getattr(api, name) for name in api.__all__}
    return sorted(
        [
            *_command_line("xstance", get_command(app)),
            *(f"setting {key}" for key in settings),
            *_defaults(),
            *(f"choice {key}={each}" for key, values in choices.items() for each in values),
            *(f"xstance.{name}" for name in functions),
            *(
                f"xstance.{name}({parameter})"
                for name, each in functions.items()
                if inspect.isfunction(each)
                for parameter in inspect.signature(each).parameters
            ),
        ]
    )


def _defaults():
    """Keys leave these out, so a change to one would reuse results that it makes wrong."""
    groups = {
        f"{kind} {section}": settings
        for kind, model in MODEL_KINDS.items()
        for section, settings in sections_of(model).items()
    }
    groups |= ANALYSES | METHODS | {"scores": Scores, "search": SearchSettings}
    for group, settings in groups.items():
        for name, field in settings.model_fields.items():
            if not field.is_required():
                default = field.get_default(call_default_factory=True)
                yield f"default {group}.{field.alias or name}={json.dumps(default)}"


def _command_line(words, command):
    yield words
    variables = (name for each in command.params for name in as_list(each.envvar))
    yield from (f"{words} ${name}" for name in variables)
    flags = (flag for each in command.params for flag in (*each.opts, *each.secondary_opts))
    yield from (f"{words} {flag}" for flag in flags if flag.startswith("-"))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _command_line(f"{words} {name}", subcommand)
