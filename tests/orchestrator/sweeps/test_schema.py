import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from typer.testing import CliRunner

from orchestrator.cli import app
from orchestrator.sweeps import load_sweep
from orchestrator.sweeps.yaml_reader import parse_yaml
from search_spaces import shipped_sweeps
from workloads.errors import InputError

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def errors_in():
    schema = json.loads(CliRunner().invoke(app, ["schema"]).stdout)
    Draft7Validator.check_schema(schema)
    return lambda document: [each.message for each in Draft7Validator(schema).iter_errors(document)]


@pytest.mark.parametrize("name", shipped_sweeps())
def test_a_shipped_sweep_fits_and_so_does_a_trial_of_it_written_out(errors_in, name):
    assert errors_in(parse_yaml((ROOT / f"search_spaces/{name}.yaml").read_text(), name)) == []
    config = load_sweep(name).specs[-1].to_config()
    assert errors_in({"seeds": config.pop("seed"), "defaults": config}) == []


def test_the_manuals_sweeps_fit(errors_in):
    pages = " ".join(page.read_text() for page in ROOT.glob("docs/**/*.md"))
    examples = re.findall(r"```yaml\n(.+?)```", pages, re.S)
    assert len(examples) >= 5
    for document in (parse_yaml(text, "docs") for text in examples if "plugins:" not in text):
        assert errors_in({"defaults": document} if "data" in document else document) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("description: x", "descriptoin: x"),
        ("grid: {prior.lambda: [0, 1]}", "grid: {prior.lamda: [0, 1]}"),
        ("grid: {prior: {lambda: [0, 1]}}", "grid: {prior: {lambda: [0, -1]}}"),
        ("grid: {data.name: [sst]}", "grid: {data.name: [ssst]}"),
        ("profiles: {p: {train.epochs: 3}}", "profiles: {p: {train.epochs: '3'}}"),
        ("profiles: {p: {agreement.methods: gi}}", "profiles: {p: {agreement.methods: 3}}"),
        ("grid: {prior: {lambda: [1]}}", "grid: {prior: {lambda: 1}}"),
        ("extra_tests: {x: {file: a, labels.A: b}}", "extra_tests: {x: {fiel: a}}"),
        ("extra_tests: {x: sst}", "extra_tests: {x: {name: sst, columns: {txet: a}}}"),
        ("profiles: {p: {data: {columns: {}}}}", "profiles: {p: {data: {colums: {}}}}"),
        ("analyses: conicity", "analyses: [comicity]"),
        ("seeds: [1]", "seeds: [1.5]"),
        ("resources: {cpus: 1}", "resources: {cores: 1}"),
        ("exclude: [{seed: 1}]", "exclude: [{sede: 1}]"),
        ("seeds:", "exclude: {seed: 1}"),
        ("cases: [{if: {seed: 0}, then: {train.epochs: 1}}]", "cases: [{if: {seed: 0}}]"),
        ("ranges: {prior.lambda: {low: 1, high: 2}}", "ranges: {prior.lambda: {low: 1, top: 2}}"),
    ],
)
def test_it_agrees_with_the_loader(errors_in, tmp_path, right, wrong):
    def written(text):
        (tmp_path / "s.yaml").write_text(f"defaults: {{data.name: sample}}\n{text}")
        return parse_yaml((tmp_path / "s.yaml").read_text(), "s")

    assert errors_in(written(right)) == []
    assert load_sweep(str(tmp_path / "s.yaml")).specs
    assert errors_in(written(wrong))
    with pytest.raises(InputError):
        load_sweep(str(tmp_path / "s.yaml"), "p" if "profiles" in wrong else None)
