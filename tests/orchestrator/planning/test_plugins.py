"""A sweep with plug-ins: its keys, what an edit redoes, the stored source, and who may run it."""

import json
import shutil
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

import xstance
from orchestrator.cli import app
from orchestrator.engine.submission import JobPackage
from orchestrator.planning.estimate import Estimator
from orchestrator.planning.reanalysis import plan_analyses
from orchestrator.running.debug import debug_trial
from orchestrator.storage import locate
from orchestrator.sweeps import load_sweep
from orchestrator.sweeps.recorded import recorded_sweep
from orchestrator.workspace import Workspace, plugins
from tests.support.own_data import OwnSweep, cued_rows
from tests.support.plugins import write
from workloads.datasets.store import DataStore
from workloads.errors import InputError
from workloads.plugins import registration

IDEA = """
import os
from helpers import POWER

if os.environ.get("IDEA_MUST_NOT_RUN"):
    raise RuntimeError("it ran")

@xstance.penalty
def sharp(view, *, scale: float = 1.0):
    return scale * (view.attribution("maw") ** POWER).sum(1)

@xstance.attribution
def norm(view, *, order: float = 2.0):
    return view.states.norm(p=order, dim=-1)

@xstance.metric(better="higher")
def length(view, *, extra: int = 0):
    return view.mask.sum(1) + extra
"""
ROWS = cued_rows({"pro": 60, "con": 60})


def study(folder, **sections):
    write(folder, IDEA)
    (folder / "helpers.py").write_text("POWER = 2\n")
    sections = {
        "plugins": ["idea.py"],
        "grid": {"sharp.weight": [0, 1], "train.epochs": [2]},
        "analyses": ["length", "faithfulness"],
        "profiles": {},
    } | sections
    return OwnSweep(folder, ROWS, **sections)


@pytest.fixture
def sweep(tmp_path):
    return study(tmp_path)


@pytest.fixture
def done(sweep):
    return sweep.run("faithfulness.methods=norm")


def edit(sweep, old, new, name="idea.py"):
    (sweep.folder / name).write_text((sweep.folder / name).read_text().replace(old, new))


def missing(plan):
    return [
        sorted(n for n, task in state.tasks.items() if not task.result) for state in plan.pending
    ]


def test_each_edit_redoes_what_depends_on_it_and_says_so(sweep, done):
    def after(old, new, name="idea.py"):
        edit(sweep, old, new, name)
        plan = sweep.plan("faithfulness.methods=norm")
        edit(sweep, new, old, name)
        return missing(plan), [change.partition(",")[0] for change in plan.changes]

    assert after("@xstance.penalty", "# a comment\n@xstance.penalty") == ([], [])
    assert after("+ extra", "- extra") == ([["length"]] * 2, ["idea.py: length changed"])
    assert after("dim=-1", "dim=2") == ([["faithfulness"]] * 2, ["idea.py: norm changed"])
    everything = ["faithfulness", "length", "scores", "training"]
    assert after("= 2", "= 3", "helpers.py") == ([everything], ["idea.py: sharp changed"])
    assert (
        missing(sweep.plan("faithfulness.methods=norm", "norm.order=1")) == [["faithfulness"]] * 2
    )


def test_a_trials_name_says_whose_weight_it_has(sweep):
    assert sweep.plan().run.trials[1].name == "sharp.weight=1 epochs=2 seed=0"


def test_a_weight_of_zero_is_the_trial_without_the_plugin(sweep):
    without = sweep.plan("sharp.weight=0", "sharp.scale=5").run.trials[0]
    plain = OwnSweep(sweep.folder, ROWS).plan("train.epochs=2").run.trials[0]
    assert without.key == plain.key
    assert "sharp.weight" not in plain.config


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("sharp.scale=big", r"sharp\.scale should be a valid number"),
        ("sharp.scal=1", r"did you mean 'sharp\.scale'"),
        ("length.extra=0.5", r"length\.extra should be a valid integer"),
        ("norm.order=[1,2]", r"norm\.order should be a valid number"),
        ("plugins=absent.py", "there is no file .*absent.py"),
        ("plugins=[3]", "should list files or modules"),
    ],
)
def test_a_bad_setting_is_refused(sweep, setting, said):
    with pytest.raises(InputError, match=said):
        sweep.plan(setting)


def test_a_mistake_is_found_in_the_dry_run(sweep):
    edit(sweep, "view.states.norm(", "view.states.detach().norm(")
    Estimator(sweep.plan("faithfulness.methods=norm"), sweep.workspace)  # an analysis needs none
    settings = "data={name: sample}", "prior.lambda=1", "prior.attribution=norm"
    with pytest.raises(
        InputError, match=r"idea\.py, line \d+: the attribution norm has no gradient"
    ):
        Estimator(sweep.plan(*settings), sweep.workspace)


def test_results_are_read_without_the_code_which_the_workspace_keeps(sweep, done, monkeypatch):
    source = (sweep.folder / "idea.py").read_text()
    (sweep.folder / "idea.py").unlink()
    monkeypatch.setenv("IDEA_MUST_NOT_RUN", "1")
    registration.load()
    root = sweep.workspace.root.path

    row, *_ = xstance.compare("s", metrics="length", workspace=root).to_pylist()
    assert (row["better"], row["candidate_mean"]) == ("higher", 10)
    rows = xstance.examples("s", "length", workspace=root).to_pylist()
    assert {(each["sharp.weight"], each["value"]) for each in rows} == {(0, 10), (1, 10)}
    assert {len(each["text"].split()) for each in rows} == {10}
    assert CliRunner().invoke(app, ["report", "s", f"--workspace={root}"]).exit_code == 0
    state = list(done.states.values())[1]
    assert {"length.class_pro", "auc_tp.norm"} <= state.metrics.keys()
    assert state.file("length", "length.png")
    digest = state.results["training"]["provenance"]["code.plugins"]
    assert (root / "plugins" / digest / "idea.py").read_text() == source


def test_only_the_users_own_code_runs_unasked(sweep, done, tmp_path, monkeypatch):
    key, theirs = next(iter(done.states)), tmp_path / "theirs"
    shutil.copytree(sweep.workspace.root.path, theirs)

    def scores(root, **options):
        found = xstance.explain(key, "a fine zoo", method="norm", workspace=root, **options)
        return [word["score"] for word in found["words"][0].as_py()]

    def analysed(root, *analyses, **options):
        workspace = Workspace.open(str(root))
        run = workspace.latest_run("s")
        overrides = ["faithfulness.methods=maw"]
        again = recorded_sweep("s", run, analyses, overrides, workspace.root, **options)
        return plan_analyses(again, run, workspace, DataStore(tmp_path))[0]

    own = scores(sweep.workspace.root.path)
    assert scores(theirs, trust_remote_code=True) == own
    assert not analysed(theirs, "length", trust_remote_code=True).pending
    edit(sweep, "+ extra", "- extra")
    assert missing(analysed(sweep.workspace.root.path, "length")) == [["length"]] * 2

    monkeypatch.setenv("IDEA_MUST_NOT_RUN", "1")
    for use in (lambda: scores(theirs), lambda: analysed(theirs, "length")):
        with pytest.raises(InputError, match="--trust-remote-code"):
            use()
    plan = analysed(theirs, "conicity")
    assert (missing(plan), plan.sweep.plugins.functions) == ([["conicity"]] * 2, {})

    monkeypatch.delenv("IDEA_MUST_NOT_RUN")
    (sweep.folder / "idea.py").unlink()
    assert scores(sweep.workspace.root.path) == own
    plugins._scratch.cache_clear()  # as in a new process
    next(sweep.workspace.root.path.glob("plugins/*/helpers.py")).write_text("POWER = 9\n")
    with pytest.raises(InputError, match="missing or changed"):
        scores(sweep.workspace.root.path)


def test_a_worker_refuses_code_that_is_not_what_the_key_names(sweep):
    (sweep.folder / "helpers.py").write_text("import time\nPOWER = 2 + time.time() % 1\n")
    plan = sweep.plan("sharp.weight=1")
    with pytest.raises(AssertionError):
        sweep.carry_out(plan)
    assert "sharp is not the same here" in plan.pending[0].trial.state().errors["training"]


def test_no_global_outlives_its_trial(sweep):
    edit(
        sweep,
        "return view.mask.sum(1) +",
        "CALLS.append(1)\n    return view.mask.sum(1) * len(CALLS) +",
    )
    edit(sweep, "import os", "import os\nCALLS = []")
    assert [state.metrics["length"] for state in sweep.run().states.values()] == [10, 10]


def test_a_data_set_is_read_as_the_users_own_files_are(sweep):
    pd.DataFrame(ROWS).to_csv(sweep.folder / "rows.csv", index=False)
    text = """
        import pandas
        @xstance.dataset
        def mine(*, rows: int = 120):
            return pandas.read_csv("rows.csv")[:rows]
        """
    write(sweep.folder, text, "sets.py")
    both = "plugins=[idea.py,sets.py]".replace("idea", f"{sweep.folder}/idea")
    both = both.replace("sets", f"{sweep.folder}/sets")
    from_file = [entry.key for entry in sweep.plan().run.trials]
    plan = sweep.plan(both, "data.name=mine")
    assert [entry.key for entry in plan.run.trials] == from_file
    assert "rows.csv" not in plan.sweep.plugins.files
    assert all(state.complete for state in sweep.carry_out(plan).states.values())
    assert (
        sum(sweep.plan(both, "data.name=mine", "mine.rows=100").run.trials[0].data.sizes.values())
        == 100
    )


def test_an_installed_plugin_needs_no_listing(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    write(site, IDEA.replace("from helpers", "from .helpers"), "theirs/plug.py")
    (site / "theirs/helpers.py").write_text("POWER = 2\n")
    (site / "theirs/__init__.py").write_text("")
    (site / "theirs-1.dist-info").mkdir()
    (site / "theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 1\n")
    (site / "theirs-1.dist-info/entry_points.txt").write_text(
        "[xstance.plugins]\na = theirs.plug\n"
    )
    monkeypatch.syspath_prepend(site)
    sweep = OwnSweep(tmp_path, ROWS)
    plan = sweep.plan("sharp.weight=1", "train.epochs=1")
    assert "sharp.weight" not in sweep.plan().run.trials[0].config

    sys.path.remove(str(site))  # as on a node that lacks the package
    assert all(state.complete for state in sweep.carry_out(plan).states.values())


def test_a_submitted_job_has_the_same_keys(sweep, tmp_path):
    here, file = sweep.plan(), str(sweep.folder / "s.yaml")
    (tmp_path / "out").mkdir()
    JobPackage(tmp_path / "out", load_sweep(file), locate("/elsewhere")).pack(file, [])
    for name in ("idea.py", "helpers.py"):
        (sweep.folder / name).unlink()
    sweep.folder = tmp_path / "out/job"
    there = sweep.plan()
    assert there.run.plugins == here.run.plugins
    assert [(e.key, e.analyses) for e in there.run.trials] == [
        (e.key, e.analyses) for e in here.run.trials
    ]


def test_debugging_stops_in_the_users_function_and_stores_nothing(sweep, monkeypatch):
    edit(sweep, "    return scale", "    breakpoint()\n    return scale")
    stops = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(sys._getframe(1).f_code))
    trial = json.loads(json.dumps(debug_trial(sweep.plan(), print)))
    assert {(each.co_filename, each.co_name) for each in stops} == {
        (str(sweep.folder / "idea.py"), "sharp")
    }
    assert (trial["config"]["sharp.weight"], trial["metrics"]["length"]) == (1, 10)
    assert not sweep.workspace.root.exists()
