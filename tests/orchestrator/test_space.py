import re

import pytest

from orchestrator.space import load_sweep
from orchestrator.space.layers import shipped_sweeps
from workloads.errors import InputError

BASE = "defaults: {data: {name: sample}}\n"


@pytest.fixture
def load(tmp_path):
    def load(text, profile=None, overrides=()):
        (tmp_path / "s.yaml").write_text(text)
        return load_sweep(str(tmp_path / "s.yaml"), profile, overrides)

    return load


def values(sweep, *keys):
    return {tuple(spec.to_config()[key] for key in keys) for spec in sweep.specs}


@pytest.mark.parametrize("name", shipped_sweeps())
def test_every_shipped_sweep_and_profile_loads(name):
    whole = load_sweep(name)
    assert whole.description
    assert all(load_sweep(name, profile).specs for profile in whole.profiles)


def test_the_lambda_sweep_is_table_10():
    sweep = load_sweep("lambda")
    table = {1: (0, 2, 3, 4), 0.25: (0, 1, 2, 3, 4), 0.1: (0, 1, 2, 3)}
    cells = {(fraction, 16384 * n) for fraction, steps in table.items() for n in steps}
    assert values(sweep, "data.fraction", "prior.lambda") == cells
    assert len(sweep.specs) == 3 * len(cells)
    recipe = ("model.encoder", "train.epochs", "train.batch_size", "train.learning_rate")
    assert values(sweep, *recipe) == {("google-bert/bert-base-uncased", 20, 32, 1e-5)}
    small = load_sweep("lambda", "cpu")
    assert values(small, *recipe, "data.fraction") == {
        ("sentence-transformers/all-MiniLM-L6-v2", 3, 32, 1e-4, 0.1)
    }
    assert small.analyses[1].examples == 300


def test_one_value_fixes_a_setting_and_a_list_makes_an_axis(load):
    text = BASE + "grid: {prior: {lambda: [0, 1]}}\nprofiles: {p: {prior.lambda: 5, seeds: [7, 8]}}"
    assert values(load(text, "p"), "prior.lambda", "seed") == {(5, 7), (5, 8)}
    sweep = load(
        text, "p", ["train.learning_rate=[1e-5, 2E-5]", "seeds=3", "analyses=faithfulness"]
    )
    assert values(sweep, "train.learning_rate", "seed") == {(1e-5, 3), (2e-5, 3)}
    assert sweep.axes == ("train.learning_rate",)
    assert [analysis.name for analysis in sweep.analyses] == ["faithfulness"]


def test_exclude_matches_defaults_seeds_and_lists(load):
    rules = "exclude: [{prior.lambda: [1.0, 2], train.epochs: 20}, {seed: 1, prior: {lambda: 0}}]"
    sweep = load(BASE + "grid: {prior.lambda: [0, 1, 2, 3]}\nseeds: [0, 1]\n" + rules)
    assert values(sweep, "prior.lambda", "seed") == {(0, 0), (3, 0), (3, 1)}


def test_paths_are_relative_to_where_they_are_written(load, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    text = "defaults: {data: {train: a.jsonl, dev: b.jsonl, test: c.jsonl}}"
    (spec,) = load(text, None, ["data.test=d.jsonl"]).specs
    assert (spec.data.train, spec.data.test) == (f"{tmp_path}/a.jsonl", f"{tmp_path}/here/d.jsonl")
    assert load(text, None, ["data.name=sample"]).specs[0].data.train is None


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            BASE + "grid: {prior.lamda: [1]}",
            "s.yaml, grid: unknown setting 'prior.lamda'; did you mean 'prior.lambda'?",
        ),
        (BASE + "grid: {epochs: [1]}", "did you mean 'train.epochs'?"),
        (
            BASE + "profiles: {p: {seed: 1}}",
            "profile p: unknown setting 'seed'; did you mean 'seeds'?",
        ),
        (BASE + "exclude: [{prior.weights: tfdif}]", "exclude: prior.weights should be"),
        (BASE + "seeds: !!bool maybe", "does not fit its tag"),
        ("defaults: {data: vast}", "did you mean 'data.name'?"),
        (BASE + "gird: {}", "unknown section 'gird'; did you mean 'grid'?"),
        (BASE + "exclude: [{prior.lamda: 1}]", "exclude: unknown setting"),
        (BASE + "analyses: [faithfullness]", "did you mean 'faithfulness'?"),
        (
            BASE + "grid: {prior.lambda: [0, -1]}",
            "grid: prior.lambda should be greater than or equal to 0, not -1",
        ),
        (BASE + "grid: {prior.lambda: [.nan]}", "prior.lambda should be a finite number"),
        (BASE + "grid: {prior.lambda: [true]}", "prior.lambda should be a valid number, not True"),
        (BASE + "grid: {train.epochs: [two]}", "train.epochs should be a valid integer, not 'two'"),
        (BASE + "grid: {train.epochs: [2.5]}", "train.epochs should be a valid integer"),
        (BASE + "grid: {train.epochs: [[1]]}", "train.epochs should be a valid integer"),
        (BASE + "grid: {data.fraction: [0]}", "data.fraction should be greater than 0"),
        (BASE + "grid: {data.name: [vats]}", "unknown data set 'vats'; did you mean 'vast'?"),
        (BASE + "grid: {model.kind: [cnn]}", "unknown model.kind 'cnn'"),
        (BASE + "grid: {prior.lambda: 3}", "prior.lambda should be a list, not 3"),
        (BASE + "grid: {prior.lambda: []}", "prior.lambda is an empty list"),
        (BASE + "grid: [1]", "grid: expected keys and their values"),
        (BASE + "seeds: []", "seeds is an empty list"),
        (BASE + "seeds: [-1]", "seeds should be whole numbers"),
        (BASE + "exclude: [{seed: 0}]", "exclude leaves no trials"),
        (
            BASE + f"seeds: {list(range(999))}\ngrid: {{prior.lambda: {list(range(999))}}}",
            "998,001 trials",
        ),
        (BASE + "resources: {gpus: 2}", "resources.gpus: a trial's share of one GPU is 0, or"),
        (BASE + "seeds: [0\ngrid: {}", "s.yaml, line 3: this is not valid YAML"),
        (
            BASE + "seeds: [0]\nseeds: [1]",
            "line 3: this is not valid YAML: the key 'seeds' is given twice",
        ),
        (BASE + "seeds: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("defaults: {data.name: sample, data: {name: vast}}", "data.name is given twice"),
        ("", "give either data.name"),
        ("just words", "expected keys and their values"),
        ("\0", "not valid YAML"),
        ("seeds: " + "[" * 5000, "nested more than 20 deep"),
        ("defaults: &loop {data: *loop}", "nested more than 20 deep"),
        (ALIAS_BOMB, "limit of 200,000 values"),
    ],
    ids=lambda value: value.removeprefix(BASE)[:30],
)
def test_a_bad_file_gets_one_clear_line(load, text, message):
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        load(text)
    assert "s.yaml" in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lamda"], "unknown sweep 'lamda'; did you mean 'lambda'?"),
        (["absent.yaml"], "absent.yaml: No such file"),
        (["lambda", "quik"], "did you mean 'quick'?"),
        (["lambda", None, ["prior.lambda"]], "should look like KEY=VALUE"),
        (
            ["lambda", None, ["prior.lambda=[0,"]],
            "--set prior.lambda, line 1: this is not valid YAML",
        ),
        (["lambda", None, ["train.epochs=-1"]], "--set: train.epochs should be greater"),
        (["lambda", None, ["faithfulness.methods=[mav]"]], "did you mean 'maw'?"),
    ],
)
def test_a_bad_command_line_gets_one_clear_line(arguments, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_sweep(*arguments)
