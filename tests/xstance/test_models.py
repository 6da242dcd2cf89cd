import pytest
import torch

import xstance
from tests.support.own_data import OwnSweep, cued_rows


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    rows = cued_rows({"pro": 60, "con": 60})
    rows = [row | {"rationale": [[0, row["text"].index(" ")]]} for row in rows]
    sweep = OwnSweep(tmp_path_factory.mktemp("trained"), rows)
    (state,) = sweep.run("train.epochs=2").states.values()
    return {"trial": state.trial.key, "workspace": sweep.workspace.root.path}


def test_a_row_for_each_word_has_its_span_and_its_rationale(trial):
    words = xstance.attributions(method="gi", **trial).to_pandas()
    texts = xstance.examples("s", "scores", workspace=trial["workspace"]).to_pandas()
    words = words.merge(texts[texts.split == "test"], on="id", suffixes=("", "_scored"))
    assert len(words) == 10 * words.id.nunique()
    assert [w.text[w.start : w.end] for w in words.itertuples()] == list(words.word)
    assert list(words.rationale) == list((words.start == 0).astype(float))
    assert list(words.predicted) == list(words.predicted_scored)


def test_a_loaded_model_gives_what_explain_does(trial):
    texts = ["the plot was good", "bad"]
    model, explained = xstance.load(**trial), xstance.explain(texts=texts, **trial).to_pylist()
    view = model.view(texts)
    assert isinstance(model, torch.nn.Module)
    for row, each in enumerate(explained):
        assert model(texts).softmax(1)[row].tolist() == pytest.approx(
            list(each["probabilities"].values()), abs=1e-6
        )
        assert model.labels[view.labels[row]] == each["predicted"]
        assert view.attribution("maw")[row, view.mask[row]].tolist() == pytest.approx(
            [w["score"] for w in each["words"]], abs=1e-6
        )


def test_a_function_of_this_process_explains(trial):
    @xstance.attribution
    def position(view):
        return view.mask.cumsum(1) * view.mask

    for method in (position, "position"):
        (row,) = xstance.explain(texts="one two three", method=method, **trial).to_pylist()
        assert [word["score"] for word in row["words"]] == pytest.approx([1 / 6, 2 / 6, 3 / 6])


def test_what_is_shown_stays_text(trial):
    shown = xstance.show(xstance.explain(texts="good <script>x</script> & bad", **trial))
    assert "<script" not in shown._repr_html_()
    assert "&lt;" in shown._repr_html_()
    assert repr(shown).replace("[", "").replace("]", "").endswith("good <script>x</script> & bad")
    underlined = xstance.show(xstance.attributions(**trial), limit=3)._repr_html_()
    assert underlined.count("text-decoration:underline") == 3
