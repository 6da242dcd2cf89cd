"""Each undocumented part of MLflow that we use is still there. The browser tests show it works."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from importlib.resources import files
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from orchestrator.tracking import mlflow_private, sqlite_uri
from tests.support.made_up import MadeUp


def test_a_new_database_has_the_first_of_the_known_revisions(empty_database):
    own, *older = mlflow_private.known_revisions()
    with closing(sqlite3.connect(empty_database)) as database:
        assert mlflow_private.schema_revision(database) == own
    assert older


def test_mlflow_finds_artifacts_where_they_were_moved(empty_database, tmp_path):
    from mlflow import MlflowClient

    path = shutil.copy(empty_database, tmp_path / "mlflow.db")
    client = MlflowClient(sqlite_uri(path))
    old, new, other = (tmp_path / each for each in ("artifacts", "new/artifacts", "elsewhere"))
    ours, theirs = (client.create_experiment(each.name, each.as_uri()) for each in (old, other))
    run_id = client.create_run(ours).info.run_id
    client.log_text(run_id, "kept", "note.txt")
    shutil.move(old, new)
    with closing(sqlite3.connect(path)) as database, database:
        mlflow_private.move_artifacts(database, new.as_uri())
    assert [each.path for each in client.list_artifacts(run_id)] == ["note.txt"]
    assert client.create_run(ours).info.artifact_uri.startswith(new.as_uri())
    assert client.get_experiment(theirs).artifact_location == other.as_uri()


@pytest.fixture(scope="module")
def ui_words(mlflow_runs):
    scripts = Path(str(files("mlflow") / "server/js/build/static/js")).glob("*.js")
    return {word for each in scripts for word in re.findall(r"[\w-]+", each.read_text("utf-8"))}


def words_of(document):
    """Yield the keys of a JSON document, and the values that name a kind of something."""
    if isinstance(document, dict):
        for key, value in document.items():
            yield from [key, value] if key in ("type", "runsHiddenMode") else [key]
            yield from words_of(value)
    elif isinstance(document, list):
        for each in document:
            yield from words_of(each)


@pytest.mark.parametrize("numeric_axes", [[], ["prior.lambda"]])
def test_the_ui_knows_every_word_of_a_saved_view(ui_words, tmp_path, numeric_axes):
    sweep = MadeUp(tmp_path, {"prior.lambda": [0]}, lambda _: None, seeds=[0]).run
    shown = {"metrics": {"On test": ["m"]}, "images": ["i"]}
    ((tag, text),) = mlflow_private.saved_view(
        sweep, "t", **shown, with_sd=True, numeric_axes=numeric_axes, main_axis="prior.lambda"
    ).items()
    view = json.loads(text)
    used = {tag.split(".")[1], *view, *words_of(json.loads(view["state"]))}
    assert used >= {"IMAGE", "SCATTER" if numeric_axes else "BAR"}
    assert used - ui_words == set()


def test_the_ui_knows_every_word_of_our_links_and_of_the_experiments_kind(ui_words, tmp_path):
    sweep = MadeUp(tmp_path, {}, lambda _: None, seeds=[0]).run
    ((tag, kind),) = mlflow_private.TRAINING_EXPERIMENT.items()
    used = {tag.removeprefix("mlflow."), kind, mlflow_private.COLOUR_TAG.removeprefix("mlflow.")}
    for page in (
        mlflow_private.experiments_page(),
        mlflow_private.compare_page("1", ["a", "b"]),
        mlflow_private.saved_view_page("1", sweep),
    ):
        path, _, query = page.partition("?")
        used |= {*path.split("/")[1:], *dict(parse_qsl(query))}
        used |= {value for _, value in parse_qsl(query) if value.isidentifier()}
    assert used - ui_words == set()


def test_mlflow_reads_our_table_as_one_of_its_own(empty_database, tmp_path):
    from mlflow import MlflowClient

    client = MlflowClient(sqlite_uri(shutil.copy(empty_database, tmp_path / "mlflow.db")))
    experiment = client.create_experiment("e", (tmp_path / "artifacts").as_uri())
    run_id = client.create_run(experiment, tags=mlflow_private.TABLE_TAG).info.run_id
    rows = [{"metric": "a", "value": 0.5}, {"metric": "b", "value": 2.0}]
    client.log_text(run_id, mlflow_private.table_file(rows), mlflow_private.TABLE)
    assert client.load_table(experiment, mlflow_private.TABLE).to_dict("records") == rows
