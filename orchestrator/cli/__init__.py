"""The `xstance` command. Commands import what they need when they run, so `--help` is quick."""

import os
import sys
from typing import Annotated

import typer

from orchestrator import __version__
from orchestrator.cli import (
    analyze,
    answers,
    bench,
    crowd,
    data,
    doctor,
    gc,
    inspect,
    jobs,
    models,
    study,
    submit,
    suggest,
    sweep,
    ui,
)
from orchestrator.cli.terminal import exit_codes
from orchestrator.process import collect_garbage_rarely

app = typer.Typer(
    help="Does this way of training make a model's explanations better, "
    "and is the difference real?",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("sweep")(exit_codes(sweep.sweep))
app.command("submit")(exit_codes(submit.submit))
app.command("suggest")(exit_codes(suggest.suggest))
app.command("analyze")(exit_codes(analyze.analyze))
app.command("compare")(exit_codes(answers.compare))
app.command("report")(exit_codes(answers.report))
app.command("explain")(exit_codes(models.explain))
app.command("export")(exit_codes(models.export))
app.command("list")(exit_codes(inspect.list_sweeps))
app.command("schema")(exit_codes(inspect.schema))
app.command("status")(exit_codes(inspect.status))
app.command("ui")(exit_codes(ui.ui))
app.command("sync")(exit_codes(gc.sync))
app.command("gc")(exit_codes(gc.gc))
app.command("doctor")(exit_codes(doctor.doctor))
app.command("bench")(exit_codes(bench.bench))

data_app = typer.Typer(
    help="Check data, get data sets, and collect rationales.", no_args_is_help=True
)
data_app.command("check")(exit_codes(data.check))
data_app.command("fetch")(exit_codes(data.fetch))
data_app.command("collect")(exit_codes(crowd.collect))
data_app.command("oracle")(exit_codes(crowd.oracle))
app.add_typer(data_app, name="data")

study_app = typer.Typer(help="Have people rate models' explanations.", no_args_is_help=True)
study_app.command("export")(exit_codes(study.export))
study_app.command("import")(exit_codes(study.import_ratings))
study_app.command("show")(exit_codes(study.show))
app.add_typer(study_app, name="study")

jobs_app = typer.Typer(help="Follow and stop submitted sweeps.", no_args_is_help=True)
jobs_app.command("status")(exit_codes(jobs.status))
jobs_app.command("logs")(exit_codes(jobs.logs))
jobs_app.command("stop")(exit_codes(jobs.stop))
app.add_typer(jobs_app, name="jobs")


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
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    app()
