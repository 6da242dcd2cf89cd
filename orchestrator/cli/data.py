"""`xstance data check` and `xstance data fetch`: inspect data, and download it."""

from collections import defaultdict
from itertools import filterfalse
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.options import DEFAULT_DATA_DIR
from orchestrator.cli.terminal import data_store, print_json, stdout
from workloads.errors import InputError, NotDownloadedError, unknown
from workloads.files import is_address


def check(
    name: options.Data,
    profile: options.Profile = None,
    overrides: options.Overrides = None,
    lexicon: Annotated[
        Path | None, typer.Option(help="Sentiment words, to count among the marked ones.")
    ] = None,
    stopwords: Annotated[
        Path | None, typer.Option(help="Stopwords to count. Default: English.")
    ] = None,
    as_json: options.Json = False,
    data_dir: options.DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Show what is in the data, and what is wrong with it. Nothing is trained.

    It takes a file, the name of a data set, or a sweep, whose data it downloads if need be and
    checks whole, before `data.fraction`. Only a sweep has a tokenizer, so only there is truncation
    measured, on up to 20,000 rows of a split. Rationales are profiled on up to 5,000. It exits with
    0 unless the data cannot be read or cannot serve the sweep.

    A lexicon is MPQA's .tff file, whose stemmed entries match by Porter's stem. Or it has a word on
    each of up to a million lines, followed by `positive`, `negative`, `neutral` or a signed score.
    """
    from orchestrator.cli.display.data_report import describe
    from orchestrator.planning import data_check
    from workloads.datasets.report import WordLists
    from workloads.datasets.wordlists import read_lexicon, read_stopwords

    lists = WordLists(
        read_stopwords(stopwords) if stopwords else None, read_lexicon(lexicon) if lexicon else {}
    )
    with data_store(data_dir) as store:
        reports = data_check.check(name, profile, overrides or [], store, lists)
    if as_json:
        print_json(data_check.document(reports))
        return
    for report in reports:
        for part in describe(report):
            stdout().print(part)


def fetch(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...", help="Data sets or vectors, such as sst or glove.6B.50d."
        ),
    ] = None,
    sweep: Annotated[
        str | None,
        typer.Option(
            help="Fetch all that this sweep needs, its encoders too.",
            autocompletion=options.complete_sweeps,
        ),
    ] = None,
    profile: options.Profile = None,
    overrides: options.Overrides = None,
    data_dir: options.DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Download and verify what is missing, so that sweeps then need no internet."""
    from workloads.datasets import DATASETS
    from workloads.models.lstm.vocabulary import NAMED_VECTORS
    from workloads.models.transformer.hub import locate_files

    if not (sweep or (names and not profile and not overrides)):
        raise InputError("name data sets or word vectors; or a sweep, with --sweep")
    needed = _named_in(sweep, profile, overrides or []) if sweep else defaultdict(list)
    vectors = (name for name in needed["model.vectors"] if name in NAMED_VECTORS)
    names = [*(names or []), *needed["data.name"], *vectors]
    for name in names:
        if name not in DATASETS | NAMED_VECTORS:
            raise InputError(unknown("data set", name, DATASETS | NAMED_VECTORS))
    missing = []
    for name in names:
        try:
            _fetch(name, data_dir)
        except NotDownloadedError as error:  # still fetch the others
            missing.append(str(error))
    for name in filterfalse(is_address, needed["model.encoder"]):
        try:
            files = locate_files(name, code=bool(needed["model.trust_remote_code"]))
            stdout().print(f"{name} is ready in {files[-1].parent}.")
        except NotDownloadedError as error:
            missing.append(str(error))
    if missing:
        raise NotDownloadedError("\n".join(dict.fromkeys(missing)))


def _fetch(name: str, data_dir: Path) -> None:
    """Download a data set or word vectors, and read them once to check them."""
    from workloads.datasets import DataSettings
    from workloads.models.lstm.vocabulary import NAMED_VECTORS, locate_vectors, read_vectors

    with data_store(data_dir) as store:
        if name in NAMED_VECTORS:
            file = locate_vectors(name, store)
            width = read_vectors(file, []).shape[1]
            stdout().print(f"{name} is ready in {file.path}: {width} wide.")
            return
        dataset = store.load(settings := DataSettings(name=name))
    sizes = ", ".join(f"{len(rows):,} {split}" for split, rows in dataset.splits.items())
    place = f" in {store.folder(name)}" if store.folder(name).exists() else ""
    credit = f"\nCredit: {settings.published.credit}." if settings.published else ""
    stdout().print(f"{name} is ready{place}: {sizes}.{credit}")
    for note in dataset.notes:
        stdout().print(note, style="yellow")


def _named_in(sweep: str, profile: str | None, overrides: list[str]) -> dict[str, list[str]]:
    """Return, by setting, the data sets, vectors and encoders that a sweep names."""
    from orchestrator.sweeps import load_sweep

    chosen = load_sweep(sweep, profile, overrides)
    configs = [spec.to_config() for spec in chosen.specs]
    configs += [each.source.to_config("data") for each in chosen.extra_tests.values() if each]
    keys = "data.name", "model.vectors", "model.encoder", "model.trust_remote_code"
    named = {key: {each[key] for each in configs if each.get(key)} for key in keys}
    named["data.name"] -= chosen.plugins.functions.keys()  # a function has nothing to fetch
    return {key: sorted(names) for key, names in named.items()}
