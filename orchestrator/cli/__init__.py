"""The `xstance` command. Commands import what they need when they run, so `--help` is quick."""

import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from orchestrator import __version__
from orchestrator.cli import (
    crowd,
    data,
    jobs,
    models,
    prepare,
    results,
    study,
    sweep,
    tracking,
    workspace,
)
from orchestrator.cli.terminal import exit_codes
from orchestrator.process import collect_garbage_rarely

app = typer.Typer(
    help="Does this way of training make a model's explanations better, "
    "and is the difference real?",
    no_args_is_help=True,
    rich_markup_mode="markdown",
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _add(group: typer.Typer, *commands: Callable[..., None]) -> typer.Typer:
    """Name each command after its function, less the underscore of `list_` or `import_`."""
    for command in commands:
        group.command(command.__name__.removesuffix("_"))(exit_codes(command))
    return group


def _add_group(name: str, description: str, *commands: Callable[..., None]) -> None:
    app.add_typer(_add(typer.Typer(help=description, no_args_is_help=True), *commands), name=name)


_add(app, prepare.init, sweep.sweep, sweep.audit, jobs.submit, prepare.suggest, sweep.analyze)
_add(app, results.compare, results.report, results.bundle, models.explain, models.export)
_add(app, prepare.list_, prepare.schema, workspace.status, tracking.ui, tracking.sync)
_add(app, workspace.gc, prepare.doctor, prepare.bench)
_add_group(
    "data",
    "Check data, get data sets, and collect rationales.",
    data.check,
    data.fetch,
    crowd.collect,
    crowd.oracle,
)
_add_group(
    "study", "Have people rate models' explanations.", study.export, study.import_, study.show
)
_add_group("jobs", "Follow and stop submitted sweeps.", jobs.status, jobs.logs, jobs.stop)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"xstance {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    collect_garbage_rarely()
    sys.breakpointhook = lambda *_, **__: None  # in a plug-in, unless `sweep --debug` restores it
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    app()
