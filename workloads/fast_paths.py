"""Choosing how a model computes on a GPU: by a fast path only if it agrees with the plain one.

The choice depends on the model alone and never on a trial's penalties, so that trials which are
compared with each other have the same arithmetic.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from workloads.batching import Batch, Rows
from workloads.devices import PLAIN, Precision
from workloads.errors import headline
from workloads.examples import Indices
from workloads.models.base import Classifier

Results = Mapping[str, Sequence[Tensor]]

TOLERANCE: dict[Precision, float] = {"float32": 0.01, "bfloat16": 0.25}
"""Of the relative error. It lies above rounding, and below what a wrong mask or kernel gives."""

_SHARE_OF_BUDGET = 4  # the plain path needs more memory for a token than a fast one
_WATCHED = 4  # examples whose attention is compared


def choose_path(model: Classifier, rows: Rows, first_batch: Indices) -> None:
    """Put a new model on the fastest path that agrees with the plain one on a batch.

    Why any faster path was refused is added to `model.fallbacks`.
    """
    if not (paths := model.fast_paths()):
        return

    def plain() -> tuple[Batch, Results]:
        budget = max(1, model.tokens_at_once // _SHARE_OF_BUDGET)
        batch = rows.batch(rows.pieces(first_batch, budget)[0], model.device)
        return batch, _results(model, batch)

    batch, expected = model.within_memory(plain)
    refused = []
    for path in paths:
        with model.on_path(path):
            reason = disagreement(
                partial(_results, model, batch), expected, path.precision, str(PLAIN)
            )
        if reason is None:
            model.path = path
            break
        refused.append(f"{path} {reason}")
    if refused:
        model.fallbacks.append(f"{model.settings.title} uses {model.path}, because {refused[-1]}.")


def disagreement(
    fast: Callable[[], Results], expected: Results, precision: Precision, against: str
) -> str | None:
    """Say how a fast path fails or differs, as the end of a sentence about it, or return None."""
    try:
        results = fast()
    except Exception as error:  # compilers, kernels and encoders each fail in their own way
        print(f"A fast path failed: {error!r}")
        return f"failed ({headline(error)[:200]})"
    for name, tensors in expected.items():
        if not (off := relative_error(results[name], tensors)) <= TOLERANCE[precision]:
            print(f"A fast path's {name} are off by {off:.2g} of their size")
            return f"gives other {name} than {against}"
    return None


def relative_error(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    """‖actual − expected‖ / ‖expected‖, over all the tensors together."""
    error = torch.nn.utils.get_total_norm([a - b for a, b in zip(actual, expected, strict=True)])
    return float(error / torch.nn.utils.get_total_norm(expected).clamp(min=1e-30))


def _results(model: Classifier, batch: Batch) -> Results:
    """Run a forward and a backward pass with no dropout, and leave the model as it was."""
    with torch.enable_grad(), model.evaluating():
        embeddings = model.embed(batch).detach().requires_grad_()
        output = model(batch, embeddings=embeddings, attention_for=range(len(batch))[:_WATCHED])
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        chosen = output.logits.gather(1, batch.labels.unsqueeze(1)).sum()
        by_input, *by_weight = torch.autograd.grad(
            chosen, [embeddings, *weights], allow_unused=True
        )
    return {
        "hidden states": [output.states.detach()],
        "attention weights": [output.attention.detach()],
        "predictions": [output.logits.detach().softmax(1)],
        "input gradients": [by_input],
        "weight gradients": [each for each in by_weight if each is not None],
    }
