from dataclasses import replace
from itertools import islice

import pytest
import torch

from orchestrator.sweeps import load_sweep
from orchestrator.workspace import Workspace
from search_spaces import shipped_sweeps
from tests.support.encoders import save_tiny_decoder
from tests.support.plans import make_plan
from workloads.datasets.store import DataStore
from workloads.models import MODEL_KINDS
from workloads.text.rationales import DISTANCES
from workloads.training.checkpoints import EpochProgress
from workloads.training.loop import Trainer


def values(sweep, *keys):
    return {tuple(spec.to_config(["prior"])[key] for key in keys) for spec in sweep.specs}


def on_the_sample(name, profile, encoder):
    """With files that are at hand in place of those that it names."""
    kinds = {spec.model.kind for spec in load_sweep(name, profile).specs}
    sets = ["data.name=sample", "data.rows=null", "seeds=[0]"]
    sets += ["prior.heads=1-2"] * (name == "rationales")  # all that the tiny encoder has
    sets += ["model.vectors=null", "model.hidden_size=8"] * ("lstm" in kinds)
    sets += [f"model.encoder={encoder}"] * (kinds != {"lstm"})
    return replace(load_sweep(name, profile, sets), extra_tests={})


ON_ENCODERS = [name for name in shipped_sweeps() if name not in ("audit", "decoders")]


@pytest.mark.parametrize("name", ON_ENCODERS)
def test_every_sweep_and_profile_is_planned(name, encoder, tmp_path):
    whole, workspace = load_sweep(name), Workspace.open(tmp_path)
    assert whole.description
    assert "cpu" in whole.profiles
    for profile in (None, *whole.profiles):
        store, sweep = DataStore(tmp_path, download=False), load_sweep(name, profile)
        assert len(make_plan(sweep, workspace, store).run.cells) > 1
        run = make_plan(on_the_sample(name, profile, encoder), workspace, store).run
        assert all(trial.key for trial in run.trials)


def test_every_model_prior_and_loss_that_is_shipped_trains(encoder, sample):
    telling = ("model.kind", "model.variant", "model.attention", "train.optimizer")
    specs = {}
    for spec in (s for name in ON_ENCODERS for s in on_the_sample(name, None, encoder).specs):
        config, active = spec.to_config(), spec.penalties_in_effect(sample)
        prior = active.get("prior") and active["prior"].model_copy(update={"weight": 1})
        specs[*map(config.get, telling), prior, "diversity" in active] = spec
    assert {kind for kind, *_ in specs} == MODEL_KINDS.keys() - {"classifier"}
    assert len({(p.attribution, p.loss) for *_, p, _ in specs if p}) == 5 * len(DISTANCES) + 1

    dataset = replace(sample, train=sample.train.take(range(6)), dev=sample.dev.take(range(3)))
    for spec in specs.values():
        small = replace(spec, train=spec.train.model_copy(update={"batch_size": 2, "warmup": 0.0}))
        trainer, so_far = Trainer(small, dataset, torch.device("cpu")), EpochProgress()
        before = [weight.clone() for weight in trainer.model.parameters()]
        assert sum(islice(trainer.steps(1, so_far), 3)) == 6
        assert all(so_far.losses[name] > 0 for name in ("loss", *spec.active_penalties))
        assert all(weight.isfinite().all() for weight in trainer.model.parameters())
        assert not all(map(torch.equal, before, trainer.model.parameters()))


@pytest.mark.parametrize("profile", [None, "cpu"])
def test_the_decoders_sweep_has_a_prompt_alone_lora_and_a_prior(profile, sample, tmp_path):
    decoder = save_tiny_decoder(tmp_path / "decoder", sample)
    sets = ["data.name=sample", f"model.encoder={decoder}", "model.max_text_tokens=40"]
    sweep = load_sweep("decoders", profile, sets)
    run = make_plan(sweep, Workspace.open(tmp_path / "runs"), DataStore(tmp_path)).run
    kinds = [(e.given, bool(e.config["prior.lambda"]), e.config["seed"]) for e in run.trials]
    trained = [(False, prior, seed) for prior in (False, True) for seed in range(3)]
    assert sorted(kinds) == [*trained, *((True, False, seed) for seed in range(3))]
    assert run.question.by == "prior.lambda"


@pytest.mark.parametrize("name", ["lambda", "lstm"])
def test_the_papers_sweeps_ask_a_question_under_every_profile(name, tmp_path):
    for profile in (None, *load_sweep(name).profiles):
        store = DataStore(tmp_path, download=False)
        assert make_plan(load_sweep(name, profile), Workspace.open(tmp_path), store).run.question


def test_the_lambda_sweep_is_table_10():
    sweep = load_sweep("lambda")
    table = {1: (0, 2, 3, 4), 0.25: (0, 1, 2, 3, 4), 0.1: (0, 1, 2, 3)}
    cells = {(fraction, 16384 * n) for fraction, steps in table.items() for n in steps}
    assert values(sweep, "data.fraction", "prior.lambda") == cells
    assert len(sweep.specs) == 3 * len(cells)
    train_settings = ("model.encoder", "train.epochs", "train.batch_size", "train.learning_rate")
    assert values(sweep, *train_settings) == {("google-bert/bert-base-uncased", 20, 32, 1e-5)}
    small = load_sweep("lambda", "cpu")
    assert values(small, *train_settings, "data.fraction") == {
        ("sentence-transformers/all-MiniLM-L6-v2", 3, 32, 1e-4, 0.1)
    }
    assert small.analyses[-1].examples == 300


def test_the_scarcity_sweep_is_table_3():
    sweep = load_sweep("scarcity")
    assert values(sweep, "data.fraction", "model.kind", "prior.lambda") == {
        *(
            (fraction, kind, 0)
            for fraction in (1, 0.25, 0.1)
            for kind in ("transformer", "bert-joint")
        ),
        (1, "tga-net", 0),
        (1, "transformer", 49152),
        (0.25, "transformer", 49152),
        (0.1, "transformer", 16384),
    }
    train_settings = (
        "train.epochs",
        "train.batch_size",
        "train.learning_rate",
        "model.hidden_size",
    )
    assert values(sweep, "model.kind", *train_settings, "model.dropout") == {
        ("transformer", 20, 32, 1e-5, 283, 0.2046),
        ("bert-joint", 20, 64, 1e-3, 283, 0.2046),
        ("tga-net", 50, 64, 1e-3, 401, 0.35),
    }
