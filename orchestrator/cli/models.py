"""`xstance explain` and `xstance export`: use a trained model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.terminal import print_json, stderr, stdout, warn
from orchestrator.conventions import DEFAULT_WORKSPACE
from workloads.errors import InputError

if TYPE_CHECKING:
    from workloads.text.examples import Split


def explain(
    trials: Annotated[
        list[str],
        typer.Argument(
            metavar="TRIAL|MODEL...",
            help="A key, its first characters, an export, or a classifier's name or folder.",
        ),
    ],
    ids: Annotated[
        list[str] | None, typer.Option("--id", help="A row of the trial's data.")
    ] = None,
    text: Annotated[str | None, typer.Option(help="One text.")] = None,
    topic: Annotated[
        str | None, typer.Option(help="The topic of the text, or of every row.")
    ] = None,
    file: Annotated[Path | None, typer.Option(help="A table, or a .txt file of lines.")] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="How to read the file: data.sheet=Posts."),
    ] = None,
    method: Annotated[str, typer.Option(help="The attribution method, such as gi or ig.")] = "maw",
    plugin_files: Annotated[
        list[Path] | None, typer.Option("--plugin", help="A file with a method of your own.")
    ] = None,
    html: Annotated[Path | None, typer.Option(help="Write a page, and print no text.")] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    trust_remote_code: options.TrustRemoteCode = False,
    root: options.Workspace = DEFAULT_WORKSPACE,
) -> None:
    """Show each model's label, its probabilities and the words that it rests on.

    Give one of `--text`, `--file` and `--id`. A model that was trained with topics needs a topic,
    and any other ignores it. An id is looked up in the first trial's test rows, then in dev, and
    then in train. A file needs no labels.

    `--html` replaces the same models' earlier page, and any other file only with `--overwrite`.
    """
    sources = [text is not None, bool(file), bool(ids)]
    if sources.count(True) != 1 or (overrides and not file):
        raise InputError("give either --text, or --file with any --set, or --id")
    if ids and topic is not None:
        raise InputError("--id takes a row with its own topic, so leave out --topic")
    if html:
        options.check_page_path("--html", html)
    examples = None if ids else _examples(text, topic, file, overrides or [])
    with stderr().status("Loading the model…"):
        from orchestrator.reporting import pages
        from orchestrator.workspace.trained import Trained

        models = [Trained.find(e, root, trust_remote_code=trust_remote_code) for e in trials]
        methods = [each.method(method, plugin_files or []) for each in models]
    names = [each.name for each in models]
    if examples is None:
        examples = next((each for each in models if each.origin), models[0]).rows(ids or ())
    if html and not (overwrite or pages.is_page_of(html, names)):
        options.refuse_to_overwrite([html], "--html")
    if examples.paired and any(each.model.paired is False for each in models):
        stderr().print("The model was trained without topics, so it reads none.", style="yellow")
    by_model = (each.explain(examples, own) for each, own in zip(models, methods, strict=True))
    by_example = zip(*by_model, strict=True)
    if not (html or as_json):
        for found in by_example:
            stdout().print(pages.for_the_terminal(found, names, numbered=text is None))
        stdout().print(pages.legend(methods[0]), style="dim")
        return
    with stderr().status(f"Explaining {len(examples):,} of your texts…"):
        everything = list(by_example)
    if html:
        pages.write_page(html, names, methods[0], everything)
        stderr().print(f"Wrote {html}")
    if as_json:
        several = len(names) > 1
        documents = [
            each.document() | ({"model": name} if several else {})
            for found in everything
            for name, each in zip(names, found, strict=True)
        ]
        print_json(documents if text is None or several else documents[0])


def export(
    trial: Annotated[str, typer.Argument(metavar="TRIAL", help="A key, or its first characters.")],
    out: Annotated[Path, typer.Option(help="A folder that is new or empty.")],
    trust_remote_code: options.TrustRemoteCode = False,
    root: options.Workspace = DEFAULT_WORKSPACE,
) -> None:
    """Save a trial's model as a folder that needs no workspace, and that MLflow loads too.

    The folder holds no pickle. An LSTM's vocabulary in it is made of words from your training data.
    It includes your plug-ins if they have an attribution method and no data files.
    """
    if out.exists() and not (out.is_dir() and next(out.iterdir(), None) is None):
        raise InputError(f"{out} exists already; name a folder that is new or empty")
    with stderr().status("Exporting…"):
        from orchestrator.tracking import exports
        from orchestrator.workspace.trained import Trained

        trained = Trained.find(trial, root, trust_remote_code=trust_remote_code)
        exports.export(trained, out)
    stdout().print(f"{trained.name} is in {out}, for xstance explain and mlflow.pyfunc.load_model.")
    if (out / "plugins").exists():
        stdout().print(f"It includes the source of your plug-ins, in {out / 'plugins'}.")


def _examples(
    text: str | None, topic: str | None, file: Path | None, overrides: list[str]
) -> "Split":
    """Return the examples to explain. A given topic replaces those in the file."""
    from orchestrator.planning.data_check import file_settings
    from workloads.datasets.files.records import Remarks
    from workloads.datasets.files.settings import RATIONALES
    from workloads.datasets.files.table import Table, unlabelled

    if file is None:
        return unlabelled([(text, topic)])
    remarks, unread = Remarks(), dict.fromkeys([*RATIONALES, "split"], False)
    settings = file_settings(file, overrides).model_copy(update=unread)
    examples = Table.read(file, settings, remarks, labels="ignored").examples
    warn(remarks)
    if topic is None:
        return examples
    topics = unlabelled((each, topic) for each in examples.column("text")).table["topic"]
    return examples.with_column("topic", topics)
