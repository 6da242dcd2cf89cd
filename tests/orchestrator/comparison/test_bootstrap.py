import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from orchestrator.comparison import statistics
from orchestrator.comparison.bootstrap import Clusters, Resampled


def of_means(samples, texts=None):
    clusters = Clusters.of(np.arange(len(samples[0])) if texts is None else texts)
    return [Resampled.of(each.mean(), statistics.mean(each), clusters) for each in samples]


def redrawn(statistic, rows):
    counts = np.bincount(rows, minlength=statistic.terms.shape[0])
    return statistic.of_sums((counts @ statistic.terms)[None])[0]


@pytest.mark.parametrize("seed", range(5))
def test_a_statistic_of_a_draw_is_the_metric_of_the_drawn_rows(seed):
    rng = np.random.default_rng(seed)
    gold, predicted = rng.integers(3, size=(2, 60))
    values, rows = rng.normal(size=60), rng.integers(60, size=60)
    values[:5] = np.nan
    masked = rng.integers(3, size=(60, 11))
    curve = [metrics.f1_score(gold[rows], each, average="macro") for each in masked[rows].T]
    by_class = metrics.f1_score(gold[rows], predicted[rows], average=None)
    expected = [
        (statistics.mean(values), np.nanmean(values[rows])),
        (statistics.median(values), np.nanmedian(values[rows])),
        (statistics.f1(gold, predicted, 4), by_class.mean()),
        (statistics.f1(gold, predicted, 4, only=1), by_class[1]),
        (statistics.area_under_curve(gold, masked, 3), np.trapezoid(curve, dx=0.1)),
    ]
    for statistic, truth in expected:
        assert redrawn(statistic, rows) == pytest.approx(truth)


def test_the_two_approximate_statistics_vary_as_scipys_bootstrap_finds():
    rng = np.random.default_rng(0)
    positive = rng.random(500) < 0.4
    scores = rng.normal(positive.astype(float))

    def area(rows):
        return metrics.roc_auc_score(positive[rows], scores[rows])

    for statistic, exact in (
        (statistics.roc_auc(positive, scores), area),
        (statistics.median(scores), lambda rows: np.median(scores[rows])),
    ):
        theirs = stats.bootstrap([np.arange(500)], exact, n_resamples=600, method="basic", rng=rng)
        ours = Resampled.of(0, statistic, Clusters.of(np.arange(500)))
        assert ours.shifts.std() == pytest.approx(theirs.standard_error, rel=0.1)


@pytest.mark.parametrize("texts", [50, 3000])
def test_copies_of_a_text_add_no_certainty(texts):
    values = np.random.default_rng(0).normal(size=texts)
    (once,) = of_means([values])
    (often,) = of_means([values.repeat(4)], np.arange(texts).repeat(4))
    assert often.shifts == pytest.approx(once.shifts, abs=1e-5)
    assert once.shifts.std() == pytest.approx(stats.sem(values), rel=0.05)


def test_folds_are_averaged_as_independent_test_sets():
    folds = np.random.default_rng(0).normal(size=(4, 200))
    mean = Resampled.mean(of_means(folds))
    assert (mean.value, mean.examples) == pytest.approx((folds.mean(), 800))
    assert mean.shifts.std() == pytest.approx(stats.sem(folds.ravel()), rel=0.05)
