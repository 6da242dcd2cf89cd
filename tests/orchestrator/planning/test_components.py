"""A new component is one class in one registry: no other file has to learn of it."""

from typing import ClassVar

import numpy as np
import pytest
from pydantic import Field

from orchestrator.comparison.metrics import main_metrics
from orchestrator.planning.catalog import catalog
from orchestrator.sweeps.schema import sweep_schema
from orchestrator.workspace.catalog import catalog_of_the_first_release
from tests.support.own_data import OwnSweep, cued_rows
from workloads.analyses import ANALYSES
from workloads.analyses.base import ExampleAnalysis, Measured
from workloads.analyses.measures import Measure
from workloads.attributions import METHODS
from workloads.attributions.base import Method
from workloads.errors import InputError
from workloads.models.lstm import LstmSettings
from workloads.penalties import PENALTIES
from workloads.penalties.diversity import DiversitySettings
from workloads.registry import Better, MetricKind


class Position(Method):
    name = label = "position"
    abbreviation = "POS"
    passes: ClassVar = 0

    examples: int = 1  # as an analysis has too

    def scores(self, model, batch):
        return (batch.positions >= self.examples).float()


class Length(ExampleAnalysis):
    name = "length"
    metrics: ClassVar = {"length": MetricKind("Tokens", Better.LOWER, is_median=True)}

    def passes_per_example(self):
        return 0

    def measure(self, context, rows):
        measures = [Measure("length", None, np.arange(len(rows)) ** 2.0)]
        return Measured(measures, measures, {})


class Spread(DiversitySettings):
    name = "spread"

    margin: float = Field(1.0, gt=0)


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    for registry, component in ((METHODS, Position), (ANALYSES, Length), (PENALTIES, Spread)):
        monkeypatch.setitem(registry, component.name, component)
    return OwnSweep(tmp_path, cued_rows({"pro": 40, "con": 40}), seeds=0)


def test_reports_know_a_new_metric_and_method_after_they_are_gone(sweep, monkeypatch):
    summary = sweep.run(
        "train.epochs=1", "analyses=[length,faithfulness]", "faithfulness.methods=position"
    )
    monkeypatch.undo()
    recorded = type(summary).read(sweep.workspace, sweep.workspace.latest_run("s"))
    found = {each.name: (each.title, each.kind.better) for each in main_metrics(recorded)}
    assert found["length"] == ("Tokens", Better.LOWER)
    assert found["auc_tp.position"] == ("AUC-TP (POS)", Better.LOWER)
    (state,) = recorded.states.values()
    assert state.metrics["length"] == (5**2 + 6**2) / 2  # the median of 12 examples


def test_a_methods_settings_are_its_own(sweep):
    def key(*settings):
        plan = sweep.plan("analyses=faithfulness", *settings)
        return plan.run.trials[0].analyses[-1].key

    changes = [(), ("faithfulness.examples=5",), ("faithfulness.examples=6",)]
    assert len({key("faithfulness.methods=position", *each) for each in changes}) == len(changes)
    assert ANALYSES["faithfulness"](methods="position", examples=5).chosen[0].examples == 1


def test_a_penalty_is_only_in_the_sweeps_that_name_it(sweep):
    def sections(*settings):
        trials = sweep.plan(*settings).run.trials
        return [
            {key.partition(".")[0] for key in each.config} & PENALTIES.keys() for each in trials
        ]

    assert sections() == [{"diversity"}]  # which an LSTM's variant sets
    in_one_case = "cases=[{if: {seed: 1}, then: {spread.weight: 1}}]"
    assert sections("seeds=[0,1]", in_one_case) == [{"diversity", "spread"}] * 2


def test_the_schema_has_what_is_registered_when_it_is_asked_for(sweep):
    keys = sweep_schema()["definitions"]["layer"]["properties"].keys()
    assert {"spread.margin", "length.seed"} <= keys


@pytest.mark.parametrize("component", [LstmSettings, Spread])
def test_raising_a_version_changes_the_trials_key(sweep, monkeypatch, component):
    before = sweep.plan("spread.weight=1").run.trials[0].key
    monkeypatch.setattr(component, "version", 2)
    assert sweep.plan("spread.weight=1").run.trials[0].key != before


def test_a_name_is_registered_once():
    with pytest.raises(InputError, match="'maw' is taken by another attribution method"):
        METHODS.register(METHODS["maw"])


def test_the_first_releases_records_are_described_as_new_ones_are():
    now, then = catalog(), catalog_of_the_first_release()
    assert now | then.model_copy(update={"labels": {}}) == now
    assert all(now.labels[key].items() >= each.items() for key, each in then.labels.items())
