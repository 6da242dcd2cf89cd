import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from orchestrator.comparison import statistics
from orchestrator.comparison.bootstrap import DRAWS, Clusters, Difference, Resampled, holm
from tests.orchestrator.comparison.simulation import WORLDS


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


def test_where_only_seeds_vary_it_is_the_paired_t_test():
    old, new = [0.61, 0.64, 0.60, 0.66], [0.63, 0.69, 0.61, 0.69]
    ours = Difference.of(*([Resampled(v, np.zeros(DRAWS), 1) for v in each] for each in (old, new)))
    theirs = stats.ttest_rel(new, old)
    assert ours.p() == pytest.approx(theirs.pvalue, abs=5e-4)
    assert ours.interval == pytest.approx(theirs.confidence_interval(), abs=1e-4)


def test_where_only_examples_vary_it_is_the_paired_bootstrap():
    rng = np.random.default_rng(0)
    old = rng.normal(size=800)
    new = old + rng.normal(0.03, 0.5, 800)
    ours = Difference.of(of_means([old] * 3), of_means([new] * 3))
    theirs = stats.bootstrap(
        (new, old), lambda a, b: np.mean(a - b), paired=True, method="percentile", rng=rng
    )
    assert ours.interval == pytest.approx(theirs.confidence_interval, abs=2e-3)


@pytest.mark.parametrize("texts", [50, 3000])
def test_copies_of_a_text_add_no_certainty(texts):
    values = np.random.default_rng(0).normal(size=texts)
    (once,) = of_means([values])
    (often,) = of_means([values.repeat(4)], np.arange(texts).repeat(4))
    assert often.shifts == pytest.approx(once.shifts, abs=1e-5)
    assert once.shifts.std() == pytest.approx(stats.sem(values), rel=0.05)


def test_p_goes_below_what_the_draws_can_count():
    old, new = [0.6] * 5, [0.9, 0.901, 0.899, 0.902, 0.9]
    ours = Difference.of(*([Resampled(v, np.zeros(DRAWS), 1) for v in each] for each in (old, new)))
    assert ours.p() == pytest.approx(stats.ttest_rel(new, old).pvalue, rel=1e-6, abs=0)


def test_holm_on_known_values():
    assert holm([0.03, 0.01, 0.04, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])
    assert holm([0.6, 0.7]) == [1, 1]
    assert holm([]) == []


@pytest.mark.parametrize("seeds", [3, 5])
def test_widening_keeps_false_differences_near_five_percent(seeds):
    plain, widened = WORLDS["Macro-F1, mostly seeds"].rates(seeds, 150, 300)
    assert widened < 0.085 < plain
