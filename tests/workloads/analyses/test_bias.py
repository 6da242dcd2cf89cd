import numpy as np
import pytest
from scipy.stats import pmean
from sklearn.metrics import roc_auc_score

from workloads.analyses.bias import Bias, auc, generalised_mean
from workloads.analyses.context import Context
from workloads.errors import InputError
from workloads.models.base import predict
from workloads.text.examples import Dataset, Split


@pytest.fixture
def grouped(sample):
    """Rows in one group, in two and in none. The group c has a single row."""
    tags = [("by_group-a",), ("by_group-b",), ("by_group-a", "by_group-b"), (), ()]
    rows = [each._replace(tags=tags[n % 5]) for n, each in enumerate(sample.test)]
    rows[3] = rows[3]._replace(tags=("by_group-c",))
    return Dataset.for_testing(sample.labels, Split.of(rows))


@pytest.mark.parametrize("background", ["rest", "groups"])
def test_the_three_aucs_and_their_means_are_scikit_learns(make_lstm, grouped, background):
    model = make_lstm()
    found = Bias(benign="Neutral", background=background).run(Context(model, grouped)).metrics
    scores = 1 - predict(model, model.tokenise(grouped.test))[:, model.labels.index("neutral")]
    toxic = np.array(grouped.test.column("label")) != "neutral"
    tagged = np.array([bool(each.tags) or background == "rest" for each in grouped.test])
    for name in "ab":
        group = np.array([f"by_group-{name}" in each.tags for each in grouped.test])
        rest = tagged & ~group
        subsets = {
            "subgroup_auc": group,
            "bpsn": (group & ~toxic) | (rest & toxic),
            "bnsp": (group & toxic) | (rest & ~toxic),
        }
        for family, rows in subsets.items():
            expected = roc_auc_score(toxic[rows], scores[rows])
            assert found[f"bias.{family}.group_{name}"] == pytest.approx(expected, abs=1e-3)
    assert "bias.subgroup_auc.group_c" not in found
    for family in subsets:
        names = (f"bias.{family}.group_{name}" for name in "abc")
        areas = [found[name] for name in names if name in found]
        assert found[f"bias.{family}"] == pytest.approx(pmean(areas, -5))


def test_the_pseudo_values_spread_as_the_measure_does_between_samples():
    rng, means, errors = np.random.default_rng(0), [], []
    for _ in range(400):
        toxic, group = rng.random((2, 300)) < [[0.4], [0.3]]
        scores = rng.normal(toxic + 0.6 * group)
        areas = [auc(scores, ~own & toxic, own & ~toxic) for own in (group, ~group)]
        values = generalised_mean(areas, -5, 300)
        means.append(values.mean())
        errors.append(values.std() / np.sqrt(300))
    assert np.mean(errors) == pytest.approx(np.std(means), rel=0.1)


def test_it_asks_for_what_it_cannot_know(make_lstm, grouped, sample):
    assert "data.slices" in Bias().why_not_applicable(None, sample)
    assert "bias.column" in Bias(column="dialect").why_not_applicable(None, grouped)
    with pytest.raises(InputError, match=r"bias\.benign should say which of"):
        Bias().check(make_lstm())
