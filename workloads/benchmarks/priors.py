"""What each prior adds to a training step.

Attention is a larger share of MiniLM's work than of BERT-base's, and so is a prior.
"""

from collections.abc import Sequence

from workloads.benchmarks.baselines import MINILM_L6, Baselines
from workloads.benchmarks.encoder_step import PRIOR, PackedStep
from workloads.benchmarks.results import OURS, Comparison, Say
from workloads.benchmarks.synthetic import ANNOTATED, BATCH_SIZE
from workloads.benchmarks.timing import Contender, compare
from workloads.hardware.devices import best_device


def maw_prior(repeats: int | None, say: Say) -> list[Comparison]:
    """A difference of a few percent takes many rounds to see."""
    return [_beside_no_prior((), repeats or 15, say)]


def priors(repeats: int | None, say: Say) -> list[Comparison]:
    return [_beside_no_prior(("rollout", "gi", "ig", "eg"), repeats, say)]


def _beside_no_prior(others: Sequence[str], repeats: int | None, say: Say) -> Comparison:
    baselines = Baselines(MINILM_L6, device := best_device())
    contenders: dict[str, Contender] = {
        OURS: PackedStep(baselines, prior=PRIOR),
        "with no prior": PackedStep(baselines),
    }
    for name in others:
        prior = PRIOR.model_copy(update={"weight": 1, "attribution": name})
        contenders[f"with one on {name}"] = PackedStep(baselines, prior=prior)
    task = (
        f"MiniLM-L6 with the prior on MAW, forward and backward: {BATCH_SIZE} examples of VAST's "
        f"lengths, {ANNOTATED} annotated"
    )
    return compare(task, contenders, device, repeats, say)
