import numpy as np
import pytest
from scipy import stats

from orchestrator.comparison import statistics
from orchestrator.comparison.bootstrap import DRAWS, Clusters, Resampled
from orchestrator.comparison.significance import Difference, Rule, Verdict
from tests.orchestrator.comparison import simulation
from tests.orchestrator.comparison.simulation import Scores, at

ONE_LOOK = Rule(one_look=True)


def over_seeds(old, new):
    return Difference.of(*([Resampled(v, np.zeros(DRAWS), 1) for v in each] for each in (old, new)))


@pytest.mark.parametrize("seeds", [3, 4, 9])
@pytest.mark.parametrize("correlation", [0, 0.95])
def test_where_only_seeds_vary_it_is_the_better_of_two_t_tests(seeds, correlation):
    rng = np.random.default_rng(seeds)
    old, new = (
        [each.value for each in side] for side in Scores(6, 1, correlation).study(rng, seeds)
    )
    paired, welch = stats.ttest_rel(new, old), stats.ttest_ind(new, old, equal_var=False)
    p, level = 1.6 * min(paired.pvalue, welch.pvalue), 0.025 if seeds == 3 else 0.06 / seeds**1.2
    ours = over_seeds(old, new)
    assert ours.p(ONE_LOOK) == pytest.approx(p, rel=1e-3)
    assert ours.p(Rule()) == pytest.approx(p * 0.05 / level, rel=1e-3)
    assert ours.p(Rule(candidates=3)) == pytest.approx(3 * ours.p(Rule()), rel=1e-3)


def test_where_only_examples_vary_it_is_the_paired_bootstrap():
    rng, clusters = np.random.default_rng(0), Clusters.of(np.arange(800))
    old = rng.normal(size=800)
    new = old + rng.normal(0.03, 0.5, 800)
    sides = ([Resampled.of(each.mean(), statistics.mean(each), clusters)] for each in (old, new))
    theirs = stats.bootstrap(
        (new, old), lambda a, b: np.mean(a - b), paired=True, method="percentile", rng=rng
    )
    ours = Difference.of(*sides).interval(ONE_LOOK)
    assert ours == pytest.approx(theirs.confidence_interval, abs=2e-3)


def test_interval_p_and_verdict_agree_whatever_the_order_of_the_seeds():
    rng = np.random.default_rng(0)
    seen = set()
    for _ in range(150):
        seeds, rule = rng.integers(3, 9), Rule(candidates=rng.integers(1, 4))
        study = Scores(rng.normal(0, 4), of_examples=0.5).study(rng, seeds)
        difference, order = at(study, seeds), rng.permutation(seeds)
        verdict, (low, high) = difference.judged(rule)
        assert (verdict == Verdict.BETTER, verdict == Verdict.WORSE) == (low > 0, high < 0)
        assert verdict.is_decided == (difference.p(rule) < 0.05)
        shuffled = Difference.of(*([side[n] for n in order] for side in study))
        assert shuffled.interval(rule) == pytest.approx((low, high))
        seen.add(verdict)
    assert seen == {Verdict.BETTER, Verdict.WORSE, Verdict.UNCLEAR}


@pytest.mark.parametrize(
    ("gap", "rule", "verdict"),
    [
        (0, Rule(margin=0.05), "equivalent"),
        (0, Rule(margin=0.001), "no clear difference"),
        (0.1, Rule(margin=0.05), "better"),
        (0.1, Rule(False, margin=0.05), "worse"),
        (0.1, Rule(margin=0.05, is_a_guard=True), "no worse"),
        (-0.02, Rule(margin=0.05, is_a_guard=True), "no worse"),
        (-0.1, Rule(margin=0.05, is_a_guard=True), "worse"),
        (-0.1, Rule(False, margin=0.05, is_a_guard=True), "no worse"),
        (0, Rule(margin=0.001, is_a_guard=True), "no clear difference"),
        (-0.05, Rule(margin=0.05, is_a_guard=True), "no clear difference"),
    ],
)
def test_margins_and_guards(gap, rule, verdict):
    old, new = np.array([[0.7, 0.702, 0.698, 0.7], [0.702, 0.698, 0.7, 0.7]])
    assert over_seeds(old, new + gap).judged(rule)[0] == verdict


def test_looking_after_every_seed_keeps_false_verdicts_near_five_percent():
    assert simulation.error_rates(Scores(), 600)[2] < 0.07
    rng = np.random.default_rng(0)
    studies = (Scores().study(rng) for _ in range(200))
    careless = [simulation.first_of(each, ONE_LOOK, simulation.DIFFERENT)[0] for each in studies]
    assert sum(map(bool, careless)) / 200 > 0.12, "the simulation can see the fault"


def test_the_seeds_that_are_forecast_settle_a_gap_that_stays():
    old, new = [0.0, 1, -1], [1.5, 0.5, 2.5]
    more, examples = over_seeds(old, new).needs(Rule())
    assert examples is None

    def decided(seeds):
        noise = np.random.default_rng(0).normal(size=(2, seeds))
        noise = (noise - noise.mean(1, keepdims=True)) / noise.std(1, ddof=1, keepdims=True)
        return over_seeds(noise[0], noise[1] + 1.5).judged(Rule())[0].is_decided

    assert decided(3 + more)
    assert not decided(3 + more // 2)


def test_seeds_cannot_settle_what_the_examples_limit():
    def with_examples(count):
        world = Scores(20, of_examples=20 * np.sqrt(400 / count))
        old, new = world.study(np.random.default_rng(0), 5)
        return Difference.of(old, [each._replace(value=20.0 + n % 2) for n, each in enumerate(new)])

    seeds, examples = with_examples(400).needs(Rule())
    assert seeds is None
    assert with_examples(examples).judged(Rule())[0] == Verdict.BETTER
    assert with_examples(examples / 4).judged(Rule())[0] == Verdict.UNCLEAR


def test_the_same_answers_on_few_rows_do_not_show_a_tight_margin():
    def difference(rows):
        return Difference.of(*[[Resampled(1.0, np.zeros(DRAWS), rows, rows)] * 3] * 2)

    rule = Rule(margin=0.01, is_a_guard=True, counts_mistakes=True)
    verdicts = [difference(rows).judged(rule)[0] for rows in (100, 299, 300)]
    assert verdicts == [Verdict.UNCLEAR, Verdict.UNCLEAR, Verdict.NO_WORSE]
    assert difference(100).needs(rule) == (None, pytest.approx(600, rel=0.1))
