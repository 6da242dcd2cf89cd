"""`xstance data collect` and `xstance data oracle`: collect rationales from crowd workers."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from orchestrator.cli import options
from orchestrator.cli.options import DEFAULT_DATA_DIR
from orchestrator.cli.terminal import data_store, print_json, stderr, stdout, warn
from workloads.errors import InputError

if TYPE_CHECKING:
    from workloads.humans.oracle import Oracle
    from workloads.text.annotators import Agreement

_OUTCOME = """\
Judgements  {judgements:,}, of which {dropped:,} are dropped for their labels
Workers     {workers:,} named, {weights}; see {files[workers]}
Examples    {examples:,}: {with_gold:,} have a gold label, and any others take the commonest
Disputed    {disputed:,}; see {files[disputed]}
Agreement   {agreement}
Wrote {rows:,} rows to {files[data]}, and {annotated:,} oracles. A sweep reads it as data.file."""


def collect(
    name: options.Data,
    out: Annotated[Path, typer.Option(help="A folder for tasks.json and config.xml.")],
    size: Annotated[int, typer.Option(min=1, help="How many examples to sample.")] = 700,
    seed: options.Seed = 0,
    split: Annotated[
        Literal["train", "dev", "test"],
        typer.Option(help="The split to sample, if the data has any."),
    ] = "train",
    labels: Annotated[
        list[str] | None, typer.Option("--label", help="Offer this beside the data's own labels.")
    ] = None,
    skipped: Annotated[
        list[str] | None, typer.Option("--skip-label", help="Neither sample nor offer this label.")
    ] = None,
    mark_topics: Annotated[
        bool, typer.Option("--mark-topics", help="Let workers highlight the second text too.")
    ] = False,
    overwrite: options.Overwrite = False,
    profile: options.Profile = None,
    overrides: options.Overrides = None,
    data_dir: options.DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Write a sample of the data as Label Studio tasks, for workers to label and highlight.

    No text and topic comes twice, and a larger sample begins with the smaller one. The tasks do not
    hold the gold labels, which workers could see in Label Studio's data manager.
    """
    from orchestrator.humans import crowd
    from workloads.datasets.files.records import Remarks

    if not overwrite:
        options.refuse_to_overwrite([out / "tasks.json", out / "config.xml"])
    remarks = Remarks()
    with data_store(data_dir) as store:
        data = crowd.WholeData.named(name, profile, overrides or [], store, remarks)
    count = crowd.collect(
        data, split, size, seed, labels or [], skipped or [], out, mark_topics=mark_topics
    )
    warn(remarks)
    if count < size:
        warn([f"Only {count:,} distinct examples can be sampled."])
    stdout().print(
        f"Wrote {count:,} tasks. In Label Studio, paste {out / 'config.xml'} into a project's "
        f"labelling interface, and import {out / 'tasks.json'}."
    )


def oracle(
    file: Annotated[Path, typer.Argument(help="A Label Studio export, or a table of judgements.")],
    out: Annotated[Path, typer.Option(help="The data file to write, as .jsonl.")],
    into: Annotated[
        str | None,
        typer.Option(metavar="SWEEP|FILE", help="Take this data's labels, and write all its rows."),
    ] = None,
    worker: Annotated[str | None, typer.Option(help="The column of workers' ids.")] = None,
    choice: Annotated[str | None, typer.Option(help="The column of workers' labels.")] = None,
    gold: Annotated[str | None, typer.Option(help="The column of gold labels.")] = None,
    positions: Annotated[
        str | None, typer.Option(help="A column of marked words' positions, from 0.")
    ] = None,
    topic_positions: Annotated[
        str | None, typer.Option(help="Such a column for the topic.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="How to read FILE: data.columns.text=Post."
        ),
    ] = None,
    into_overrides: Annotated[
        list[str] | None,
        typer.Option("--into-set", metavar="KEY=VALUE", help="How to read the data of --into."),
    ] = None,
    profile: options.Profile = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    data_dir: options.DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Combine workers' labels and highlights into a data file with oracle scores.

    It reads Label Studio's JSON, JSON-MIN or CSV export, Prodigy's export, or any table with a row
    for each judgement. Judgements are of one example if they have the same text, topic, gold label
    and split. Beside the usual columns of a data file, it recognises these:

    - The worker is `worker`, `worker_id`, `annotator`, `annotator_id`, `completed_by`, `rater`,
      `coder` or `user`, or Prodigy's annotator or session. With none, all workers weigh the same.
    - The choice is `choice`, `worker_label` or `answer`, or else the label's column. Prodigy's
      `answer` only says whether a task counts. If Label Studio asked several questions, name one.
    - The gold label is `gold` or `gold_label`, or the label's column beside a choice. With none, it
      is the workers' commonest label.
    - Positions, as in `3,6,4`, are `positions`, `word_indices` and `topic_positions`, or e-SNLI's
      columns.
    """
    from orchestrator.humans import crowd
    from orchestrator.planning.data_check import file_settings
    from workloads.datasets.files.records import Remarks
    from workloads.humans.judgements import JudgementFile
    from workloads.humans.oracle import Oracle, group_judgements
    from workloads.text.annotators import Agreement

    inputs = file.resolve(), Path(into or "").resolve()
    if out.suffix.lower() != ".jsonl" or out.resolve() in inputs:
        raise InputError(f"--out {out} should name a .jsonl file that is not one of those read")
    files, remarks = crowd.oracle_files(out), Remarks()
    if not overwrite:
        options.refuse_to_overwrite(files.values())
    given = {
        "worker": worker,
        "choice": choice,
        "gold": gold,
        "positions": positions,
        "topic_positions": topic_positions,
    }
    named = {role: name for role, name in given.items() if name}
    source = JudgementFile(file, file_settings(file, overrides or []), named, remarks)
    if not into and (into_overrides or profile):
        raise InputError("--into-set and --profile are for the data that --into names")
    data = None
    if into:
        try:
            with data_store(data_dir) as store:
                data = crowd.WholeData.named(into, profile, into_overrides or [], store, remarks)
        except InputError as error:
            advice = "The data of --into takes its settings from --into-set."
            raise InputError(f"{error}\n{advice}") from None
        if not data.labels:
            advice = "if it has any, give --into-set data.columns.label=NAME"
            remarks.add(into, f"no label was found; {advice}")
    with stderr().status("Combining the judgements…"):
        judgements = data.matched(source, remarks) if data else source
        units = group_judgements(judgements, data.labels if data else (), remarks)
        made = Oracle.of(units, remarks)
        rows = crowd.write_oracle(made, data, out, remarks)
        agreement = Agreement.of(made.examples)
    _print_outcome(made, agreement, rows, source.columns, files, remarks, as_json=as_json)


def _print_outcome(
    made: "Oracle",
    agreement: "Agreement | None",
    rows: int,
    columns: Mapping[str, str],
    files: Mapping[str, Path],
    warnings: Iterable[str],
    *,
    as_json: bool,
) -> None:
    from orchestrator.cli.display.data_report import agreement_in_words, columns_read

    qualities = [each.quality for each in made.workers if each.quality is not None]
    facts = {
        "judgements": sum(len(unit.judgements) for unit in made.units),
        "dropped": sum(len(unit.judgements) - len(unit.agreeing) for unit in made.units),
        "workers": len(made.workers),
        "examples": len(made.units),
        "with_gold": sum(bool(unit.example.label) for unit in made.units),
        "annotated": sum(map(bool, made.rationales)),
        "disputed": sum(unit.disputed for unit in made.units),
        "rows": rows,
    }
    quality = fmean(qualities) if qualities else None
    if as_json:
        details = {
            "quality": quality,
            "columns": columns,
            "files": {name: str(path) for name, path in files.items()},
            "agreement": agreement and agreement._asdict(),
            "label_alpha": made.label_alpha,
            "warnings": list(warnings),
        }
        print_json(facts | details)
        return
    weights = "so all weigh the same" if quality is None else f"of mean quality {quality:.2f}"
    stdout().print(columns_read(columns))
    agreed = agreement_in_words(agreement, made.label_alpha)
    stdout().print(_OUTCOME.format(**facts, weights=weights, files=files, agreement=agreed))
    warn(warnings)
