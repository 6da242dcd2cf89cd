"""A ratio means something only if both contenders compute the same."""

import numpy as np
import pytest
import torch

from tests.support.encoders import SIZES
from workloads.benchmarks.attributions import Attributing
from workloads.benchmarks.audit import Audits
from workloads.benchmarks.baselines import BERT_BASE, Baselines, padded_step
from workloads.benchmarks.encoder_step import PADDED_LENGTH, PRIOR, PackedStep, plugin_steps
from workloads.benchmarks.lora_step import SMOLLM2_135M, LoraSteps
from workloads.benchmarks.naopc import Searches
from workloads.benchmarks.synthetic import ANNOTATED, IMDB, SST, made_up, made_up_vast
from workloads.benchmarks.timing import OURS, Comparison, compare, document
from workloads.benchmarks.trials import first_papers_trial, lstms_side_by_side, trial
from workloads.errors import InputError
from workloads.hardware.devices import CPU


@pytest.fixture
def baselines():
    baselines = Baselines(BERT_BASE | SIZES | {"initializer_range": 0.5}, CPU)
    baselines.model.eval()
    return baselines


def test_the_made_up_data_has_the_real_lengths(baselines):
    assert baselines.rows.lengths.mean() == pytest.approx(129, abs=1)
    # 239 is the mean of real batches' longest.
    assert baselines.rows.lengths.max() == pytest.approx(239, abs=4)
    assert len(baselines.rows.examples.annotated) == ANNOTATED
    for shape, mean in ((SST, 18.7), (IMDB, 208.6)):
        words = [len(example.text.split()) for example in made_up(shape, 100)]
        assert np.mean(words) == pytest.approx(mean, rel=0.06)


def test_the_steps_have_the_same_loss(baselines):
    with_prior, without = PackedStep.of(baselines, prior=PRIOR)(), PackedStep.of(baselines)()
    assert with_prior > 1.1 * without
    for length in (PADDED_LENGTH, None):
        torch.testing.assert_close(
            padded_step(baselines, baselines.plain("eager"), length)(), with_prior
        )
    torch.testing.assert_close(
        padded_step(baselines, baselines.plain("sdpa"), prior=False)(), without
    )


def test_the_attributions_are_the_same(baselines):
    ways = Attributing(baselines)
    torch.testing.assert_close(ways.integrated(), ways.integrated_by_captum(), atol=1e-4, rtol=1e-2)
    classes = ways.masked()
    assert not torch.equal(classes[0], classes[-1])
    assert torch.equal(classes, ways.masked_plainly())


def test_each_plugin_that_is_timed_changes_the_loss(baselines, tmp_path):
    assert len({float(step()) for step in plugin_steps(baselines, tmp_path).values()}) == 3


def test_the_lora_steps_have_the_same_loss():
    steps = LoraSteps(SMOLLM2_135M | SIZES | {"num_key_value_heads": 2}, CPU)
    torch.testing.assert_close(steps.ours(), steps.padded())


def test_the_audits_give_the_same_metrics():
    audits = Audits(SIZES | {"hidden_dim": 64, "initializer_range": 0.5}, CPU)
    ours = audits.ours()
    assert len(set(ours.values())) == 9
    assert ours == pytest.approx(audits.plain(), abs=1e-4)


def test_the_searches_find_nearly_the_same_limits():
    searches = Searches(Audits(SIZES | {"hidden_dim": 64}, CPU, 2), 5)
    ours, plain = np.array(searches.ours()), np.array(searches.plain())
    assert (abs(ours - plain) < 0.15 * np.ptp(plain, axis=1, keepdims=True)).all()


def test_contenders_take_turns_after_a_warm_up_that_measures_their_memory():
    calls = []

    def holding(floats):
        return lambda: calls.append(len(torch.empty(floats)))

    found = compare("task", {OURS: holding(10), "other": holding(1000)}, CPU, 2, lambda _: None)
    assert calls == [10, 1000] * 3
    assert found.peak_bytes == {OURS: 40, "other": 4000}
    assert [len(times) for times in found.seconds.values()] == [2, 2]


def test_a_ratio_is_the_median_of_the_rounds_own():
    seconds = {OURS: [1, 2, 10], "slow": [3, 8, 20], "limit": [0.5, 1, 5]}
    first = Comparison("task", "hardware", seconds, dict.fromkeys(seconds, 2_000_000))
    second = Comparison("task", "hardware", {OURS: [1], "slow": [9]}, {})
    assert document("name", [first, second])["speedup"] == 3
    assert first.text().splitlines()[3:] == [
        "  slow: 8 s (3 to 20), 2 MB; xstance is 3.00 times as fast",
        "  limit: 1 s (0.5 to 5), 2 MB; xstance takes 2.00 times as long",
    ]


def test_a_whole_trial_is_timed_and_names_its_path():
    dataset, said = made_up_vast((64, 8, 8)), []
    tokens = [len(each.text.split()) + 6 for each in dataset.train]
    assert np.mean(tokens) == pytest.approx(129, rel=0.1)
    found = first_papers_trial(BERT_BASE | SIZES, dataset, 2, CPU, 1, said.append)
    assert [line.partition(":")[0] for line in said] == ["epoch 1", "epoch 2"]
    assert found.notes[1] == "xstance took the plain path in float32."
    assert document("trial", [found])["speedup"] is None


@pytest.mark.skipif(torch.cuda.is_available(), reason="it would run")
def test_a_whole_trial_is_refused_with_no_gpu():
    with pytest.raises(InputError, match="needs a GPU"):
        trial(None, print)


@pytest.mark.slow
def test_lstms_are_timed_together_and_in_turn():
    found = lstms_side_by_side(SST._replace(examples=64, vocabulary=50), 2, CPU, 1, print)
    assert list(found.speedups) == ["one after another"]
    assert found.peak_bytes[OURS] > found.peak_bytes["one after another"] > 0
