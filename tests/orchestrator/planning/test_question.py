import pytest
import yaml

from orchestrator.reporting.question import when_asked
from orchestrator.sweeps import load_sweep
from orchestrator.sweeps.layers import SweepFile, portable
from orchestrator.workspace import Workspace
from tests.support.plans import make_plan
from workloads.datasets.store import DataStore
from workloads.errors import InputError

QUESTION = {"by": "model.variant", "metric": "conicity", "guard": {"test.macro_f1": 0.01}}
SWEEP = {
    "defaults": {"data.name": "sample", "model": {"kind": "lstm", "vectors": None}},
    "grid": {"model.variant": ["vanilla", "diversity"]},
    "analyses": ["conicity", "faithfulness"],
}


@pytest.fixture
def plan(tmp_path):
    def make(*overrides, question=None, **sections):
        document = SWEEP | {"question": QUESTION | (question or {})} | sections
        (tmp_path / "s.yaml").write_text(yaml.safe_dump(document))
        sweep = load_sweep(str(tmp_path / "s.yaml"), None, overrides)
        return make_plan(sweep, Workspace.open(tmp_path / "runs"), DataStore(tmp_path))

    return make


@pytest.mark.parametrize(
    ("question", "sections", "message"),
    [
        ({"by": "model.varient"}, {}, "question.by: unknown setting .*'model.variant'"),
        ({"by": "train.epochs"}, {}, "train.epochs, which does not have two values"),
        ({"metric": "conicty"}, {}, "question.metric: unknown metric .*'conicity'"),
        ({"metric": "faithfulness.sufficiency.maw"}, {}, "did you mean 'sufficiency.maw'"),
        ({"metric": "macro_f1"}, {}, "needs its split, as in test.macro_f1"),
        ({"metric": "test.accuracy.few"}, {}, "a slice goes as in test.zero_shot.accuracy"),
        ({"metric": "erasure.attention"}, {}, "needs erasure under analyses"),
        ({"metric": "auc_tp.ig"}, {}, "one of faithfulness.methods: maw, gi, random"),
        ({"metric": "train.kept_epoch"}, {}, "neither way is better"),
        ({"metric": "test.macro_f1"}, {}, "the question's own metric"),
        ({"margin": -1}, {}, "question.margin should be greater than 0"),
        ({"guard": ["test.macro_f1"]}, {}, "each metric's margin"),
        ({"guard": {"test.macro_f1": "small"}}, {}, "question.guard should be a valid number"),
        ({"seeds": 2}, {}, "question.seeds should be greater than or equal to 3"),
        ({"seeds": 5}, {"seeds": "auto"}, "give one of the two"),
        ({"margins": 1}, {}, "unknown setting 'question.margins'"),
        ({}, {"seeds": "auto", "exclude": [{"seed": 1}]}, "names a seed, but seeds is auto"),
        ({}, {"seeds": "auto", "ranges": {"train.epochs": {"low": 1, "high": 5}}}, "a search"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(plan, question, sections, message):
    with pytest.raises(InputError, match=message):
        plan(question=question, **sections)


def test_auto_needs_a_question(plan):
    with pytest.raises(InputError, match="seeds is auto, which needs a question"):
        plan("question=null", "seeds=auto")


@pytest.mark.parametrize("override", ["model.variant=vanilla", "analyses=[]"])
def test_an_override_may_leave_the_files_question_out(plan, override):
    run = plan(override).run
    assert run.question is None
    assert run.notes[-1].startswith("This run does not ask the sweep's question")


def test_a_fixed_number_of_seeds_gives_the_seeds_and_is_void_beyond_them(plan):
    run = plan(question={"seeds": 4}).run
    assert (run.question.seeds, [cell.seeds for cell in run.cells]) == (4, [4, 4])
    assert plan(question={"seeds": 3}, seeds=[0, 1, 2, 3]).run.question.seeds is None


def test_a_question_is_in_advance_only_if_it_came_before_a_candidates_result(plan, tmp_path):
    workspace, first = Workspace.open(tmp_path / "runs"), plan()
    workspace.create()
    baseline, candidate = (state.trial.folder.training for state in first.pending)
    for training in (baseline, candidate):
        assert plan(question={"margin": 0.1}).run.question.in_advance
        training.folder.make_folder()
        training.finish({"metrics": {}, "files": {}, "weights": {}})
    workspace.record(first.run)
    workspace.record(plan("question=null").run)
    assert plan("seeds=[0, 1]", "train.batch_size=[32, 7]").run.question == first.run.question
    assert not plan(question={"margin": 0.1}).run.question.in_advance


def test_candidates_that_were_tried_and_then_changed_are_counted_and_reported(plan, tmp_path):
    workspace = Workspace.open(tmp_path / "runs")
    workspace.create()

    def tried_before(*overrides, trained=True):
        planned = plan(*overrides)
        workspace.record(planned.run)
        for state in planned.pending if trained else ():
            state.trial.folder.training.folder.make_folder()
            state.trial.folder.training.finish({"metrics": {}, "files": {}, "weights": {}})
        return planned.run.question.tried_before

    assert tried_before() == 0
    assert tried_before("seeds=[0, 1]") == 0
    assert tried_before("train.epochs=1", trained=False) == 1
    assert tried_before("train.epochs=2") == 1
    workspace.record(plan("model.variant=[vanilla]").run)
    assert "tried 2 other candidates" in when_asked(plan("train.epochs=3").run)


def test_a_question_travels_to_a_cluster(plan, tmp_path):
    overrides = ["question.guard.test.accuracy=0.02", "seeds=auto"]
    sweep = plan(*overrides).sweep
    assert sweep.question.guard == {"test.accuracy": 0.02}
    text, sets = portable(SweepFile.read(str(tmp_path / "s.yaml")), None, overrides, None)
    (tmp_path / "sent.yaml").write_text(text)
    sent = load_sweep(str(tmp_path / "sent.yaml"), None, sets)
    assert (sent.question, sent.adds_seeds) == (sweep.question, True)
