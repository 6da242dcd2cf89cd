"""What each prior adds to a training step."""

from collections.abc import Callable, Sequence
from functools import partial

from workloads.benchmarks.encoder_step import ANNOTATED, BATCH_SIZE, Steps
from workloads.benchmarks.timing import OURS, Comparison, Say, compare
from workloads.devices import best_device, precision
from workloads.objective import Objective
from workloads.penalties.prior import PriorSettings

# MiniLM-L6. Attention is a larger share of its work than of BERT-base's, and so is a prior.
_ENCODER = {
    "model_type": "bert",
    "hidden_size": 384,
    "num_hidden_layers": 6,
    "intermediate_size": 1536,
}


def maw_prior(repeats: int | None, say: Say) -> Comparison:
    """A difference of a few percent takes many rounds to see."""
    return _beside_no_prior((), repeats or 15, say)


def priors(repeats: int | None, say: Say) -> Comparison:
    return _beside_no_prior(("rollout", "gi", "ig", "eg"), repeats, say)


def _beside_no_prior(others: Sequence[str], repeats: int | None, say: Say) -> Comparison:
    steps = Steps(_ENCODER, best_device())
    model, rows = steps.model, steps.objective.rows

    def step(objective: Objective) -> None:
        objective.backward(steps.batch.indices)
        model.zero_grad()

    contenders: dict[str, Callable[[], object]] = {
        OURS: partial(step, steps.objective),
        "with no prior": partial(step, Objective(model, rows, {})),
    }
    for name in others:
        prior = PriorSettings.model_validate({"lambda": 1, "attribution": name})
        contenders[f"with one on {name}"] = partial(step, Objective(model, rows, {"prior": prior}))
    task = (
        f"MiniLM-L6 with the prior on MAW, forward and backward: {BATCH_SIZE} examples of VAST's "
        f"lengths, {ANNOTATED} annotated, in {precision(model.device)}"
    )
    return compare(task, contenders, model.device, repeats, say, with_memory=True)
