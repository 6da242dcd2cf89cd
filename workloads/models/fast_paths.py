"""Choose a model's compute path on a GPU, taking a fast one only if it agrees with the plain one.

The choice depends on the model alone and never on a trial's penalties, so that trials which are
compared with each other have the same arithmetic.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm

from workloads.errors import headline
from workloads.hardware.devices import PLAIN, Precision
from workloads.models.base import Classifier
from workloads.text.batching import Batch, Rows
from workloads.text.examples import Indices

Results = Mapping[str, Tensor | Sequence[Tensor]]
"""A tensor is compared row by row, and a sequence of them as a whole."""

TOLERANCE: dict[Precision, float] = {"float32": 0.003, "bfloat16": 0.1}
"""The largest relative error allowed: above rounding, and below what a wrong kernel gives."""

# Only training takes gradients in bfloat16, and it averages out their rounding.
_LOOSER: dict[tuple[Precision, str], float] = {("bfloat16", "input gradients"): 0.6}
_BUDGET_DIVISOR = 4  # the plain path needs more memory for a token than a fast one


def choose_path(model: Classifier, rows: Rows, first_batch: Indices) -> None:
    """Put a new model on the fastest path that agrees with the plain one on a batch.

    The reason for refusing any faster path is added to `model.fallbacks`.
    """
    if not (paths := model.fast_paths()):
        return
    # In bfloat16 a few tokens can swamp the weights' gradients, so those are left out.
    by_weights = all(path.precision == "float32" for path in paths)
    results = partial(_results, model, by_weights=by_weights)

    def plain() -> tuple[Batch, Results]:
        budget = max(1, model.tokens_at_once // _BUDGET_DIVISOR)
        batch = rows.batch(rows.pieces(first_batch, budget)[0], model.device)
        return batch, results(batch)

    batch, expected = model.within_memory(plain)
    refused = []
    for path in paths:
        with model.on_path(path):
            reason = disagreement(partial(results, batch), expected, path.precision, str(PLAIN))
        if reason is None:
            model.path = path
            break
        refused.append(f"{path} {reason}")
    if refused:
        model.fallbacks.append(f"{model.settings.title} uses {model.path}, because {refused[-1]}.")


def disagreement(
    fast: Callable[[], Results], expected: Results, precision: Precision, against: str
) -> str | None:
    """Return how a fast path fails or differs, as the end of a sentence, or None if it agrees."""
    try:
        results = fast()
    except Exception as error:  # compilers, kernels and encoders raise all kinds of error
        print(f"A fast path failed: {error!r}")
        return failed(error)
    for name, theirs in expected.items():
        off = relative_error(results[name], theirs)
        if math.isnan(off) or off > _LOOSER.get((precision, name), TOLERANCE[precision]):
            print(f"A fast path's {name} are off by {off:.2g} of their size")
            return f"gives other {name} than {against}"
    return None


def failed(error: Exception) -> str:
    """Say that a fast path raised this error, as the end of a sentence."""
    return f"failed ({headline(error)[:200]})"


def relative_error(actual: Tensor | Sequence[Tensor], expected: Tensor | Sequence[Tensor]) -> float:
    """Return ‖actual − expected‖ / ‖expected‖, or NaN if any value is not finite.

    For a tensor, return the median over its rows, because in a pretrained encoder rounding alone
    changes a few tokens' attention and gradients entirely.
    """
    if isinstance(actual, Tensor) and isinstance(expected, Tensor):
        error, size = (actual - expected).norm(dim=1), expected.norm(dim=1)
    else:
        error = get_total_norm([a - b for a, b in zip(actual, expected, strict=True)])
        size = get_total_norm(expected)
    return float((error / size.clamp(min=1e-30)).median()) if error.isfinite().all() else math.nan


def _results(model: Classifier, batch: Batch, *, by_weights: bool) -> Results:
    """Run a forward and a backward pass with no dropout, and leave the model as it was."""
    weights = [weight for weight in model.parameters() if weight.requires_grad and by_weights]
    with torch.enable_grad(), model.evaluating():
        embeddings = model.embed(batch).detach().requires_grad_()
        output = model(batch, embeddings=embeddings, attention_for=range(len(batch)))
        chosen = output.logits.gather(1, batch.labels.unsqueeze(1)).sum()
        gradients = torch.autograd.grad(chosen, [embeddings, *weights], allow_unused=True)
    return {
        "hidden states": output.states.detach(),
        "attention weights": output.attention.detach().unsqueeze(1),
        "predictions": output.logits.detach().softmax(1),
        "input gradients": gradients[0],
        "weight gradients": [each for each in gradients[1:] if each is not None],
    }
