"""Write a bundle: what a co-author or a reviewer needs of a sweep, and nothing private.

Only what is named here goes in, so a file or a column that is added later stays out.
"""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from orchestrator import __version__
from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.summary import Summary
from orchestrator.reporting.pages import template
from orchestrator.reporting.report import Report, plain
from orchestrator.reporting.short_paths import ShortPaths, without_folders
from orchestrator.reporting.terms import Glossary
from orchestrator.reporting.wording import listed
from orchestrator.sweeps.layers import as_list
from orchestrator.workspace import Workspace, bundles, plugins, studies
from orchestrator.workspace.records import SCORES, SweepRun
from orchestrator.workspace.trials import TRAINING, TrialState
from workloads.datasets import extra as extra_tests
from workloads.errors import InputError
from workloads.files import replacing

_TABLES = ["predictions", "examples", "slices", "faithfulness", "faithfulness_curves"]
_TABLES_FOR_TEXTS = ["highlights", "mistakes"]
_RESULT_FIELDS = {
    *("metrics", "headline", "majority", "gold_classes", "parameters"),
    *("inputs", "provenance", "started", "ended"),
}


def write_bundle(workspace: Workspace, run: SweepRun, out: Path, *, texts: bool) -> list[str]:
    """Write the archive, and return a note on each thing that a rerun would lack."""
    paths = ShortPaths.of_run(run)
    run = paths.in_run(run)
    summary = Summary.read(workspace, run)
    code, notes = _code(workspace, run, paths, texts=texts)
    notes += _notes_on_data(run, paths, texts=texts)
    with TemporaryDirectory(prefix="xstance-") as scratch:
        folder = Path(scratch)
        (folder / bundles.RESULTS).mkdir()
        (folder / bundles.MARKER).write_text(json.dumps({"format": bundles.FORMAT, "texts": texts}))
        copy = Workspace.open_to_read(folder)
        _copy_results(summary, workspace, copy)
        # Made from the copy, the report cannot show more than the copy has.
        report = Report.of(copy, Summary.read(copy, run))
        files = {"README.md": _read_me(report, notes, texts=texts).encode()}
        files |= {f"report/{name}": content for name, content in report.files().items()}
        files |= {f"rerun/{name}": content for name, content in code.items()}
        top = f"{run.name}-bundle"  # so that unpacking it overwrites nobody's README
        try:
            with replacing(out) as temporary, ZipFile(temporary, "w", ZIP_DEFLATED) as archive:
                for name, content in files.items():
                    archive.writestr(f"{top}/{name}", content)
                for file in filter(Path.is_file, sorted(folder.rglob("*"))):
                    archive.writestr(f"{top}/{file.relative_to(folder)}", file.read_bytes())
        except OSError as error:
            raise InputError(f"{out} cannot be written: {error.strerror}") from None
    return notes


def _copy_results(summary: Summary, workspace: Workspace, copy: Workspace) -> None:
    for folder in ("sweeps", "trials", "data"):
        (copy.root / folder).make_folder()
    copy.record(summary.run)
    reader = TableReader(workspace)
    for state in summary.states.values():
        _copy_trial(state, reader, copy)
    for digest, name in dict(_tested_splits(summary.run)).items():
        table = reader.split(digest).table
        if not copy.has_texts or name == "held_out":  # those rows came from the training set
            table = _without_texts(table)
        with copy.table_file(digest).writing() as file:
            pq.write_table(table, file)
    for rated in studies.rated_in(workspace, summary.run):
        names = tuple(map(without_folders, rated.study.names))
        studies.save(copy, rated.study.model_copy(update={"names": names}))
        for number, each in enumerate(rated.ratings, start=1):
            anonymous = {"rater": f"Rater {number}", "session": str(number)}
            studies.add(copy, each.model_copy(update=anonymous))


def _copy_trial(state: TrialState, reader: TableReader, copy: Workspace) -> None:
    trial = copy.trial(state.trial.entry)
    tables = [*_TABLES, *(_TABLES_FOR_TEXTS if copy.has_texts else ())]
    for folder in (trial.folder.location, trial.folder.location / "analyses"):
        folder.make_folder()
    if state.history:
        trial.folder.write_history(state.history)
    for name in state.errors:
        trial.tasks[name].folder.make_folder()
        trial.tasks[name].fail("an error, which a bundle leaves out")
    for name, result in state.results.items():
        task, files = trial.tasks[name], {}
        for stem in tables:
            if (table := reader.table(state, name, stem)) is not None:
                with (file := task.folder / f"{stem}.parquet").writing() as temporary:
                    pq.write_table(table, temporary, compression="zstd")
                files[file.name] = file.size()
        kept = {key: result[key] for key in result.keys() & _RESULT_FIELDS} | {"files": files}
        kept["provenance"] = {k: v for k, v in kept["provenance"].items() if k != "device.host"}
        task.finish(kept | {"weights": {}} if name == TRAINING else kept)


def _tested_splits(run: SweepRun) -> Iterator[tuple[str, str]]:
    for entry in run.trials:
        digests = entry.data.digests if entry.data else {}
        yield from ((digest, split) for split, digest in digests.items() if split != "train")
        yield from ((each.extra.digest, "test") for each in entry.analyses if each.extra)


def _without_texts(split: pa.Table) -> pa.Table:
    """Put a number in each text's place, since rows with the same text are resampled together."""
    numbers = pc.index_in(split["text"], split["text"].unique()).cast(pa.large_string())
    kept = {name: split[name] for name in ("id", "label", "tags")} | {"text": numbers}
    kept["candidates"] = pa.array([[]] * len(split), pa.list_(pa.string()))
    columns = (kept.get(each.name, pa.nulls(len(split), each.type)) for each in split.schema)
    return pa.table([*columns], split.column_names)


def _code(
    workspace: Workspace, run: SweepRun, paths: ShortPaths, *, texts: bool
) -> tuple[dict[str, bytes], list[str]]:
    """Return the sweep's file and its plug-ins by name, with a note on each change or omission."""
    files, notes = {}, []
    if run.text is None:
        notes.append("The sweep's file was not kept. Run the sweep again to record it.")
    else:
        files[_file_name(run)] = run.text.encode()
    stored = plugins.stored_files(workspace.root, run.plugins) if run.plugins else {}
    for name, content in stored.items():
        if name.endswith(".py"):
            source = content.decode(errors="surrogateescape")
            files[name] = paths.in_source(source).encode(errors="surrogateescape")
            pairs = enumerate(zip(content.splitlines(), files[name].splitlines(), strict=True), 1)
            if lines := [str(number) for number, (old, new) in pairs if old != new]:
                notes.append(f"Paths have lost their folders in {name}, at line {listed(lines)}.")
        elif texts:
            files[name] = content
        else:
            notes.append(f"A plug-in reads {name}, which is left out, as it may hold texts.")
    return files, notes


def _notes_on_data(run: SweepRun, paths: ShortPaths, *, texts: bool) -> Iterator[str]:
    extra = {each.extra.name for entry in run.trials for each in entry.analyses if each.extra}
    if added := sorted(extra - set(extra_tests.names_in(run.options))):
        yield f"xstance analyze added the test sets {listed(added)}, which a rerun lacks."
    if texts and any(entry.config.get("data.folds") for entry in run.trials):
        yield "Every row is tested in some fold, so this bundle has all the data's texts."
    if inputs := paths.endings:
        yield f"A rerun needs these too, where the sweep names them: {', '.join(inputs)}."


def _file_name(run: SweepRun) -> str:
    return f"{run.name.partition('@')[0]}.yaml"


def _read_me(report: Report, notes: list[str], *, texts: bool) -> str:
    run = report.summary.run
    verdicts = [*report.sections[0].statements, *report.sections[0].caveats]
    return template(resources.files(__package__) / "bundle.md", text=plain.escaped).render(
        run=run,
        verdicts=list(map(Glossary().spelt_out, verdicts)),
        name=shlex.quote(run.name),
        rerun=run.text and "\n".join(map(shlex.join, _rerun_commands(run))),
        notes=notes,
        texts=texts,
        versions=_versions(report.summary),
        version=__version__,
    )


def _rerun_commands(run: SweepRun) -> Iterator[list[str]]:
    """Yield the sweep's command, and an `analyze` for any analyses that were added later."""
    command = ["xstance", "sweep", _file_name(run)]
    if run.profile:
        command += ["--profile", run.profile]
    for change in run.changes:
        command += ["--set", change]
    if run.plugins:
        command += ["--set", f"plugins=[{','.join(run.plugins.modules)}]"]
    yield command
    done = {each.analysis for entry in run.trials for each in entry.analyses if not each.extra}
    if added := sorted(done - {SCORES, *as_list(run.options.get("analyses"))}):
        yield ["xstance", "analyze", _file_name(run), *added]


def _versions(summary: Summary) -> dict[str, str]:
    """Return the versions that the trials ran with, by the software's name."""
    versions = defaultdict(set)
    for state in summary.states.values():
        for result in state.results.values():
            for key, value in result["provenance"].items():
                if key.startswith(("code.", "library.")) and value:
                    versions[key.replace("code.", "xstance ").removeprefix("library.")].add(value)
    return {name: ", ".join(sorted(each)) for name, each in versions.items()}
