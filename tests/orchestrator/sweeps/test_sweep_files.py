import json
import re

import pytest

from orchestrator.sweeps import load_sweep
from orchestrator.sweeps.layers import SweepFile, portable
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


MIXED = (
    BASE
    + """
grid: {model.kind: [transformer, bert-joint, lstm], model.variant: [vanilla, orthogonal]}
cases:
  - {if: {model.kind: transformer}, then: {prior.lambda: [0, 8], train.epochs: 3}}
  - {if: {prior.lambda: 8}, then: {train.epochs: 5}}
profiles:
  p: {train.epochs: 2, cases: [{if: {model.kind: lstm}, then: {train.epochs: 7}}]}
"""
)


def test_cases_apply_in_order_and_later_layers_override_them(load):
    def points(*arguments):
        configs = [spec.to_config(["prior"]) for spec in load(MIXED, *arguments).specs]
        return [(c["model.kind"][0], c["prior.lambda"], c["train.epochs"]) for c in configs]

    assert load(MIXED).axes == ("model.kind", "model.variant", "prior.lambda")
    assert points() == [("t", 0, 3), ("t", 8, 5), ("b", 0, 20), ("l", 0, 8), ("l", 0, 8)]
    assert points("p") == [("t", 0, 2), ("t", 8, 2), ("b", 0, 2), ("l", 0, 7), ("l", 0, 7)]
    assert points("p", ["train.epochs=1", "prior.lambda=0", "model.variant=vanilla"]) == [
        (kind, 0, 1) for kind in "tbl"
    ]
    with pytest.raises(InputError, match="variant is a setting of the lstm"):
        load(MIXED, None, ["model.kind=[transformer, bert-joint]"])


@pytest.mark.parametrize(
    ("attribution", "given", "methods"),
    [
        ("maw", None, ["maw", "gi"]),
        ("ig", None, ["maw", "gi", "ig"]),
        ("maw", "[maw, rollout]", ["maw", "gi", "rollout"]),
        ("eg", "[gi, random]", ["maw", "gi", "random"]),
        ("maw", "[lime]", ["lime"]),
    ],
)
def test_a_prior_is_also_scored_by_a_method_of_another_family(load, attribution, given, methods):
    text = BASE + "grid: {prior.lambda: [0, 1]}\nanalyses: [rationale-loss, plausibility]"
    sets = [f"{name}.methods={given}" for name in ("rationale-loss", "plausibility") if given]
    sweep = load(text, None, [f"prior.attribution={attribution}", *sets])
    assert [analysis.methods for analysis in sweep.analyses] == [methods] * 2
    assert attribution in sweep.scores.methods


def test_paths_are_relative_to_where_they_are_written(load, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    text = "defaults: {data: {train: a.jsonl, dev: b.jsonl, test: c.jsonl}}"
    (spec,) = load(text, None, ["data.test=d.jsonl"]).specs
    assert (spec.data.train, spec.data.test) == (f"{tmp_path}/a.jsonl", f"{tmp_path}/here/d.jsonl")
    assert load(text, None, ["data.name=sample"]).specs[0].data.train is None


@pytest.mark.parametrize(
    "label", ["yes", "No", "on", "OFF", "null", "~", "010", "1.10", "1e3", "1_0", "0x1F", "1:30"]
)
def test_labels_stay_as_they_were_typed_wherever_they_are_written(load, label):
    labels = f"{{{label}: a, b: {label}}}"
    one_by_one = [f"extra_tests.x.labels.{label}=a", f"extra_tests.x.labels.b={label}"]
    named = BASE + "extra_tests: {x: sample}\n"
    for sweep in (
        load(BASE + f"extra_tests: {{x: {{name: sample, labels: {labels}}}}}"),
        load(BASE + f"extra_tests: {{x: {{name: sample, labels: {{<<: {labels}}}}}}}"),
        load(named + f"profiles: {{p: {{extra_tests.x.labels: {labels}}}}}", "p"),
        load(BASE, None, [f"extra_tests.x={{name: sample, labels: {labels}}}"]),
        load(named, None, one_by_one),
    ):
        assert sweep.extra_tests["x"].labels == {label: "a", "b": label}


@pytest.mark.parametrize(("typed", "label"), [("#1", "#1"), ("@you", "@you"), ('"no"', "no")])
def test_a_label_on_the_command_line_needs_no_quotes(load, typed, label):
    sweep = load(BASE, None, ["extra_tests.x=sample", f"extra_tests.x.labels.a={typed}"])
    assert sweep.extra_tests["x"].labels == {"a": label}


def test_other_settings_that_take_labels_keep_them_too(load):
    def read(*settings):
        sweep = load("defaults: {data: {file: a.csv, missing_labels: no}}", None, settings)
        return values(sweep, "data.missing_labels", "data.keep_labels").pop()

    assert read("data.keep_labels=010") == ("no", "010")
    assert read("data.keep_labels=yes", "data.missing_labels=null") == (None, True)


def test_yes_and_no_are_names_as_keys_and_truth_values_for_other_settings(load):
    text = """
defaults: {data: {file: a.csv, stratify: &both no, skip_incomplete: on}}
extra_tests: {no: {name: sample, labels: {a: *both}}}
profiles: {off: {}, labels: {train.epochs: 3, data.stratify: yes}}
"""
    sweep = load(text, "off", ["resources.fast_paths=off"])
    assert values(sweep, "data.stratify", "data.skip_incomplete") == {(False, True)}
    assert sweep.resources.fast_paths is False
    assert sweep.extra_tests["no"].labels == {"a": "no"}
    assert values(load(text, "labels"), "train.epochs", "data.stratify") == {(3, True)}


CASE = BASE + "cases: [{if: {%s}, then: {%s}}]"
LONG = list(range(999))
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
        (BASE + "cases: [{model.kind: lstm}]", "should have 'if' and 'then'"),
        (CASE % ("model.kind: lsmt", "train.epochs: 1"), "did you mean 'lstm'?"),
        (CASE % ("data.name: sample", "train.epoch: 1"), "cases: unknown setting 'train.epoch'"),
        (CASE % ("data.name: sample", "train.epochs: -1"), "cases: train.epochs should be"),
        (CASE % ("data.name: sample", "train.epochs: []"), "should have a value"),
        (CASE % ("train.epochs: 20", "prior.lambda: 1"), "which the sweep does not set"),
        (CASE % ("seed: 0", f"prior.lambda: {LONG}, train.epochs: {LONG}"), "limit of 20,000"),
        (BASE + "extra_tests: {a b: sst}", "a name has up to 40"),
        (BASE + "extra_tests: {a: {fiel: x.csv}}", "did you mean 'extra_tests.a.file'?"),
        (BASE + "extra_tests: {a: {sheet: x}}", "extra_tests.a needs either a file or the name"),
        (BASE + "extra_tests: {a: [x.csv, y.csv]}", "extra_tests.a.name should be"),
        (BASE + "extra_tests: x.csv", "did you mean 'extra_tests.NAME'?"),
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


def test_maps_of_labels_and_lists_of_layers_are_one_value_each_on_a_cluster_too(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "defaults:\n"
        "  data: {name: sample}\n"
        "  model: {prompt: '{topic} {text}', answers: {pro: yes, con: no, neutral: low}}\n"
        "  lora: {rank: 2, modules: [q_proj, v_proj]}\n"
    )
    overrides = ["lora.modules=[[q_proj], [q_proj, k_proj]]"]
    text, sets = portable(SweepFile.read(str(tmp_path / "s.yaml")), None, overrides, None)
    (tmp_path / "sent.yaml").write_text(text)
    (spec,) = load_sweep(str(tmp_path / "s.yaml")).specs
    assert json.loads(spec.model.answers) == {"pro": "yes", "con": "no", "neutral": "low"}
    assert load_sweep(str(tmp_path / "sent.yaml")).specs == (spec,)
    both = load_sweep(str(tmp_path / "s.yaml"), None, overrides).specs
    assert len(both) == 2
    assert load_sweep(str(tmp_path / "sent.yaml"), None, sets).specs == both
