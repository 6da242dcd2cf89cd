"""What a sweep prints last: its verdicts, and the commands that show more."""

import shlex
from collections.abc import Iterator

from rich.text import Text

from orchestrator.comparison.design import main_axis
from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.summary import MOST_TRIALS_UNASKED, Summary
from orchestrator.conventions import DEFAULT_WORKSPACE
from orchestrator.reporting.answer import Answer
from orchestrator.reporting.rankings import Rankings
from orchestrator.reporting.terms import Glossary
from orchestrator.reporting.verdicts import NO_SEEDS
from orchestrator.tracking import links
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun
from workloads.errors import InputError

_MOST_SENTENCES = 16


def describe(workspace: Workspace, summary: Summary) -> Iterator[Text]:
    if len(summary.run.keys_in_cells) <= MOST_TRIALS_UNASKED:
        yield from _verdicts(workspace, summary)
    yield Text(f"Results are in {workspace.root}.")
    by_method = "" if main_axis(summary.run) else " --by method"
    yield Text(f"The tests in full: {_command('compare', workspace, summary.run)}{by_method} --all")
    yield Text(f"Tables and figures: {_command('report', workspace, summary.run)}")
    scores = {key: state.metrics.get("dev.macro_f1") for key, state in summary.states.items()}
    if scored := {key: score for key, score in scores.items() if score and summary.learnt(key)}:
        best = max(scored, key=scored.__getitem__)[:10]
        words = ["xstance", "explain", best, *_workspace_option(workspace), "--file", "FILE"]
        yield Text(f"The best trial on dev, on new texts: {shlex.join(words)}")
    yield Text(mlflow_link(workspace, summary.run))


def mlflow_link(workspace: Workspace, run: SweepRun) -> str:
    """Return the sweep's address in MLflow, or the command that serves it."""
    return f"In MLflow: {links.directions(workspace, run, _command('ui', workspace, run))}"


def _verdicts(workspace: Workspace, summary: Summary) -> Iterator[Text]:
    sentences: list[str] = []
    limits: list[str] = []
    try:
        reader = TableReader(workspace)
        if answer := Answer.of(summary, reader):
            sentences += answer.in_brief()
        if rankings := Rankings.of_given_models(summary, reader):
            sentences += rankings.sentences()
        if found := answer or rankings:
            limits += found.limits()
    except InputError as error:  # a missing verdict must not fail the sweep
        yield Text(f"There is no verdict: {error}", "yellow")
    if not sentences:
        return
    if summary.run.all_given:
        limits.append(NO_SEEDS)
    elif len(sentences) > _MOST_SENTENCES:
        sentences[_MOST_SENTENCES:] = [f"… and {len(sentences) - _MOST_SENTENCES:,} more."]
    yield Text()
    yield from (Text(line, "bold") for line in map(Glossary().spelt_out, sentences))
    yield from (Text(line, "yellow") for line in limits)
    yield Text()


def _command(name: str, workspace: Workspace, run: SweepRun) -> str:
    options = ["--profile", run.profile] if run.profile else []
    sweep = workspace.argument_for(run)
    return shlex.join(["xstance", name, sweep, *options, *_workspace_option(workspace)])


def _workspace_option(workspace: Workspace) -> list[str]:
    root = str(workspace.root)
    return [] if root == DEFAULT_WORKSPACE else ["--workspace", root]
