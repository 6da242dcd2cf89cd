import json
import shutil
from pathlib import Path

import pytest

from orchestrator.keys import key_of
from orchestrator.planning.estimate import Estimator
from orchestrator.sweeps import load_sweep
from orchestrator.workspace import Workspace
from tests.support.commands import write_sweep
from tests.support.encoders import save_tiny_encoder
from tests.support.plans import make_plan
from workloads.datasets.named import sample as sample_package
from workloads.datasets.store import DataStore
from workloads.errors import InputError
from workloads.training.spec import TrialSpec

SPLITS = ("train", "dev", "test")


@pytest.fixture
def plan(tmp_path, encoder):
    path = write_sweep(tmp_path / "s.yaml", encoder, analyses=["rationale-loss", "faithfulness"])
    workspace, store = (
        Workspace.open(tmp_path / "runs"),
        lambda: DataStore(tmp_path, download=False),
    )
    return lambda *overrides: (
        make_plan(load_sweep(str(path), None, overrides), workspace, store()).run
    )


@pytest.fixture
def own_files(tmp_path):
    """Copies the sample, and gives the overrides that read the copy."""
    for split in SPLITS:
        shutil.copy(Path(sample_package.__file__).with_name(f"{split}.jsonl"), tmp_path)
    return [f"data.{split}={tmp_path / split}.jsonl" for split in SPLITS]


def rewrite(path, change):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    path.write_text("\n".join(json.dumps(change(row)) for row in rows))


def key(run):
    (trial,) = run.trials
    return trial.key


def analysis_keys(run):
    return {analysis.name: analysis.key for analysis in run.trials[0].analyses}


def test_a_key_ignores_order_and_how_a_number_is_spelt():
    assert key_of({"a": 0, "b": [16384]}) == key_of({"b": (1.6384e4,), "a": -0.0})
    assert len({key_of({"a": value}) for value in (1, "1", True, 1.5, [1], None)}) == 6


@pytest.mark.parametrize(
    "change",
    [
        "prior.lambda=0e0",
        "prior.weights=tfidf",
        "prior.oracle=tfidf",
        "data.seed=5",
        "model.dropout=0.2046",
        "resources.cpus=1",
        "analyses=[]",
    ],
)
def test_what_cannot_change_a_result_keeps_the_key(plan, change):
    assert key(plan(change)) == key(plan())


def test_whatever_can_change_a_result_changes_the_key(plan):
    changes = [
        "prior.lambda=2",
        "prior.weights=tfidf",
        "prior.oracle=tfidf",
        "seeds=1",
        "data.fraction=0.5",
        "model.dropout=0.1",
        "model.encoder_dropout=0",
        "model.hidden_size=9",
        "model.max_text_tokens=9",
        "model.max_topic_tokens=9",
        "train.epochs=9",
        "train.batch_size=9",
        "train.learning_rate=0.9",
        *(f"prior.{each}" for each in ("attribution=rollout", "attribution=gi", "layers=1")),
        *(f"prior.{each}" for each in ("loss=kl", "oracle=shuffled", "oracle=uniform", "budget=9")),
        *(f"train.{each}" for each in ("optimizer=adamw", "warmup=0.1", "schedule=linear")),
        *(f"train.{each}" for each in ("clip_norm=1", "patience=1")),
    ]
    keys = {key(plan("prior.lambda=1", change)) for change in ["prior.lambda=1", *changes]}
    assert len(keys) == 1 + len(changes)


@pytest.mark.parametrize(
    ("settings", "idle", "telling"),
    [
        (["prior.attribution=gi"], ["prior.layers=1", "prior.steps=9"], "prior.attribution=ig"),
        (["prior.attribution=ig"], ["prior.seed=1", "prior.budget=133"], "prior.steps=9"),
        (["prior.loss=kl"], ["prior.weights=tfidf", "prior.budget=519"], "prior.budget=132"),
        (["prior.oracle=shuffled"], [], "prior.seed=1"),
        (["prior.budget=9"], [], "prior.seed=1"),
        (["prior.lambda=0"], ["prior.lambda=5", "prior.budget=0"], "model.kind=bert-joint"),
        (["prior.lambda=0", "model.kind=tga-net"], ["model.encoder_dropout=0"], "model.clusters=3"),
    ],
)
def test_a_setting_counts_only_where_it_plays_a_part(plan, settings, idle, telling):
    keys = [key(plan("prior.lambda=1", *settings, *more)) for more in ([], idle, [telling])]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("model.variant=vanilla", "45d21f90e7077908486e7ff2"),
        ("model.variant=diversity", "b6985dc72ff846f353c023c8"),
        (
            "model.variant=orthogonal prior.lambda=64 prior.weights=tfidf",
            "b8a87a874846c6ebef30983a",
        ),
        (
            "model.variant=vanilla prior.lambda=1 prior.oracle=tfidf data.fraction=0.5",
            "cec688a3be1f35bb7a662605",
        ),
    ],
)
def test_an_lstm_keeps_its_key_as_settings_are_added(tmp_path, settings, expected):
    sweep = load_sweep("lstm", "quick", ["seeds=0", *settings.split()])
    store = DataStore(tmp_path, download=False)
    assert key(make_plan(sweep, Workspace.open(tmp_path), store).run) == expected


def test_so_do_a_transformers_settings(sample):
    known = {
        "9176f2ea5685f166a6394b8e": {},
        "568c09a4ee606d7d0031139c": {"prior.lambda": 16384},
        "311c6a2a12506d3bea6332fc": {
            "diversity.weight": 0.5,
            "model.encoder_dropout": 0,
            "train.epochs": 3,
        },
    }
    specs = (TrialSpec.from_config({"data.name": "sample"} | each) for each in known.values())
    assert [key_of(spec.identity(sample)) for spec in specs] == list(known)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ("model.kind=bert-joint prior.lambda=1", "bert-joint is frozen"),
        ("model.kind=tga-net prior.lambda=1 prior.attribution=rollout", "tga-net is frozen"),
        ("model.kind=bert-joint diversity.weight=1", "frozen encoder's states are not learnt"),
        ("prior.lambda=1 prior.loss=order prior.oracle=uniform", "marks every word"),
        ("prior.lambda=1 prior.layers=3", "the encoder has 2"),
    ],
)
def test_what_means_nothing_is_refused_before_any_work(tmp_path, encoder, settings, reason):
    sweep = load_sweep(str(write_sweep(tmp_path / "s.yaml", encoder)), None, settings.split())
    workspace = Workspace.open(tmp_path / "runs")
    with pytest.raises(InputError, match=reason):
        Estimator(make_plan(sweep, workspace, DataStore(tmp_path)), workspace)


def test_attention_that_is_not_learnt_takes_only_a_gradient_prior(make_lstm_spec, sample):
    settings = {"prior.lambda": 1, "model.attention": "uniform"}
    make_lstm_spec(settings | {"prior.attribution": "gi"}).check(sample)
    with pytest.raises(InputError, match="uniform attention is not learnt"):
        make_lstm_spec(settings).check(sample)


def test_tga_net_needs_topics(make_spec, single):
    with pytest.raises(InputError, match="the data has no topics"):
        make_spec({"model.kind": "tga-net"}).check(single)


def test_a_test_file_is_no_axis(plan, own_files, tmp_path):
    with pytest.raises(InputError, match="list the other test sets under extra_tests"):
        plan(
            *own_files,
            f"data.test=[{tmp_path}/test.jsonl, {tmp_path}/dev.jsonl]",
            "data.keep_leaked=true",
        )


def test_a_key_follows_the_encoders_files_and_not_their_place(plan, encoder, tmp_path, sample):
    copy = shutil.copytree(encoder, tmp_path / "copy")
    (copy / "README.md").write_text("notes")
    assert key(plan(f"model.encoder={copy}")) == key(plan())
    save_tiny_encoder(copy, sample, seed=1)
    assert key(plan(f"model.encoder={copy}")) != key(plan())


@pytest.mark.parametrize(("split", "retrains"), [("train", True), ("dev", True), ("test", False)])
def test_only_a_corrected_test_file_retrains_nothing(plan, own_files, tmp_path, split, retrains):
    as_on_the_sample = ["train.ties=first", "model.max_topic_tokens=10", "model.long_texts=cut"]
    own_files = [*own_files, *as_on_the_sample]
    assert key(plan(*own_files)) == key(plan())
    rewrite(tmp_path / f"{split}.jsonl", lambda row: row | {"text": row["text"] + "!"})
    corrected = plan(*own_files)
    assert (key(corrected) != key(plan())) == retrains
    assert not set(analysis_keys(corrected).values()) & set(analysis_keys(plan()).values())


def test_an_analysiss_setting_changes_its_key_alone(plan):
    before, after = analysis_keys(plan()), analysis_keys(plan("faithfulness.examples=5"))
    assert [name for name in before if before[name] != after[name]] == ["faithfulness"]
    assert analysis_keys(plan("rationale-loss.methods=[gi, maw]")) == before


def test_cells_share_a_baseline(plan):
    run = plan("prior.weights=[binary, tfidf]", "prior.lambda=[0, 0.0, 1]", "seeds=[0, 1]")
    assert (len(run.cells), len(run.trials)) == (4, 6)
    assert run.cells[0].keys == run.cells[2].keys
    assert run.trials[1].name == "weights=binary lambda=1 seed=0"


def test_without_rationales_the_prior_is_refused_and_their_analysis_skipped(
    plan, own_files, tmp_path
):
    for split in SPLITS:
        rewrite(tmp_path / f"{split}.jsonl", lambda row: row | {"rationale": None})
    run = plan(*own_files)
    assert list(analysis_keys(run)) == ["scores", "faithfulness"]
    assert run.trials[0].skipped == {"rationale-loss": "no test example has a rationale"}
    with pytest.raises(InputError, match="no training example has a rationale"):
        plan(*own_files, "prior.lambda=1")


def test_lstm_settings_that_play_no_part_keep_the_key(tmp_path):
    def lstm_key(*overrides):
        sweep = load_sweep("lstm", "quick", ["model.variant=vanilla", "seeds=[0]", *overrides])
        return key(
            make_plan(sweep, Workspace.open(tmp_path), DataStore(tmp_path, download=False)).run
        )

    idle = [
        ["model.variant=diversity", "diversity.weight=0"],
        ["diversity.weight=0.3"],
        ["model.orthogonal_topic=false"],
        ["train.select_by=accuracy", "train.class_weights=equal"],
    ]
    assert {lstm_key(*each) for each in idle} == {lstm_key()}
    telling = [
        [],
        ["model.variant=diversity"],
        ["model.variant=orthogonal"],
        ["model.variant=orthogonal", "model.orthogonal_topic=false"],
        ["model.min_documents=2"],
        ["model.freeze_embeddings=true"],
    ]
    assert len({lstm_key(*each) for each in telling}) == len(telling)


def test_a_methods_setting_reruns_only_an_analysis_that_has_the_method(plan):
    def faithfulness(*overrides):
        return analysis_keys(plan(*overrides))["faithfulness"]

    assert faithfulness("faithfulness.steps=9") == faithfulness()
    with_ig = "faithfulness.methods=[ig]"
    assert faithfulness(with_ig, "faithfulness.steps=9") != faithfulness(with_ig) != faithfulness()
