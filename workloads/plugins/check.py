"""Try a plug-in on a few examples, to find its mistakes before any trial depends on it."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from workloads.attributions import METHODS
from workloads.models.base import Classifier
from workloads.penalties.base import PenaltySettings
from workloads.plugins.components import Call, Plugin, seeded
from workloads.plugins.view import View
from workloads.settings import Settings
from workloads.text.examples import Dataset, Split
from workloads.text.rationales import Targets

_EXAMPLES = 4
_EXAMPLES_FOR_A_VALUE = 1000
_SPARE_COLUMNS = 3  # so that even the longest example has padding
_LEAST_COLUMNS = 16


def check_components(components: Iterable[Settings], model: Classifier, dataset: Dataset) -> None:
    """Check every plug-in that some penalties and analyses would call on this model."""
    checked = []
    for each in components:
        trains = isinstance(each, PenaltySettings)
        listed = [getattr(each, "attribution", ""), *getattr(each, "methods", ())]
        for part in (each, *(METHODS[name]() for name in listed if name in METHODS)):
            if not isinstance(part, Plugin):
                continue
            named = part.function.methods(part.call.arguments) or ()
            inner = [
                m.call for m in part.call.methods() if isinstance(m, Plugin) and m.name in named
            ]
            for call, needs_gradient in (*((one, False) for one in inner), (part.call, trains)):
                if (call, needs_gradient) not in checked:
                    checked.append((call, needs_gradient))
                    check(
                        call,
                        model,
                        dataset.train if trains else dataset.test,
                        trains=needs_gradient,
                    )


def check(call: Call, model: Classifier, examples: Split, *, trains: bool) -> None:
    """Raise a `PluginError` for the first mistake. If it `trains`, it must have a gradient."""
    error, kind = call.function.declaration.error, call.function.declaration.kind
    rows = model.tokenise(_few(examples))
    setup, targets = call.setup(model, training=trains, train=rows), Targets.of(rows)
    graphs_kept: list[bool] = []

    def run(indices: np.ndarray, spare: int = 0, seed: int = 0) -> tuple[View, Tensor]:
        batch = rows.batch(indices, model.device)
        oracle = None if kind == "attribution" else targets.along(batch)[0].to(model.device)
        width = max(_LEAST_COLUMNS, *batch.lengths) + spare
        view = View(setup, batch, oracle, None, (batch.positions, width))
        if trains and setup.reads_embeddings:  # `create_graph` keeps grad mode on meanwhile
            view.embeddings.register_hook(lambda _: graphs_kept.append(torch.is_grad_enabled()))
        with seeded(model, seed):
            return view, call(view)

    everyone = np.arange(len(rows))
    view, result = run(everyone, _SPARE_COLUMNS)
    if kind == "metric" and result.isnan().all():  # it may be defined for few examples
        rows = model.tokenise(examples.sample(_EXAMPLES_FOR_A_VALUE, 0))
        targets, pieces = Targets.of(rows), rows.pieces(np.arange(len(rows)), model.tokens_at_once)
        if all(run(piece)[1].isnan().all() for piece in pieces):
            raise error(f"gave NaN, which means undefined, for each of {len(rows):,} examples")
        return
    if (is_nan := kind != "metric" and result.isnan().any()) or result.isinf().any():
        raise error(
            f"gave {'NaN' if is_nan else 'an infinite value'}. Tensors are 0 on padding, so "
            "keep any logarithm, root or divisor away from 0, as with .clamp(min=1e-9)"
        )
    if kind == "attribution" and result[~view.present].any():
        raise error("gave scores to padding; multiply them by view.mask")
    if kind == "attribution" and (result < 0).any():
        raise error("gave negative scores; return their .abs()")
    if trains:
        _check_gradient(call, model, result, lost_a_graph=not all(graphs_kept))

    again = run(everyone, _SPARE_COLUMNS, seed=1)[1]
    if not torch.allclose(result, again, rtol=1e-6, atol=0, equal_nan=True):
        return  # it draws at random, or keeps a count
    for row in everyone:
        single, alone = run(everyone[row : row + 1])
        together = result[row, : single.mask.size(1)] if kind == "attribution" else result[row]
        if not _same(alone[0], together, scale=result.nan_to_num().abs().max().item()):
            raise error(
                "gave an example another result alone than in a batch. It must not depend on the "
                "other examples, or on the padding: sum over view.mask, and divide by its sum"
            )


def _check_gradient(call: Call, model: Classifier, result: Tensor, *, lost_a_graph: bool) -> None:
    error = call.function.declaration.error
    model.zero_grad()
    if result.requires_grad:
        # Unequal weights, since scores that sum to 1 have no gradient as a sum.
        shares = torch.linspace(1, 2, result.numel(), device=result.device).view_as(result)
        with call.function.reporting_errors():
            (shares * result).sum().backward()
    gradients = [each.grad for each in model.parameters() if each.grad is not None]
    model.zero_grad()
    if not gradients:
        hint = (
            f"The encoder of {model.settings.kind} is frozen"
            if model.settings.is_frozen
            else "Look for .detach(), .item(), argmax, or autograd.grad without create_graph=True"
        )
        raise error(f"has no gradient by the model's weights, so it cannot train them. {hint}")
    if lost_a_graph and len(gradients) == 1:
        raise error("would train only the embeddings; give autograd.grad create_graph=True")
    if not all(each.isfinite().all() for each in gradients):
        raise error("has a NaN gradient. Look for a logarithm, root or power of 0, as on padding")


def _few(examples: Split) -> Split:
    """Pick short examples of unequal lengths, some of them with a rationale if any has one."""
    annotated = examples.annotated[:32]
    pool = np.union1d(annotated, np.arange(min(32, len(examples))))
    lengths = np.array([len(text) for text in examples.take(pool).column("text")])
    by_length = pool[np.argsort(lengths, kind="stable")]
    spread = by_length[np.linspace(0, len(pool) // 2, _EXAMPLES - 1).astype(int)]
    return examples.take(np.union1d(spread, by_length[np.isin(by_length, annotated)][:2]))


def _same(first: Tensor, second: Tensor, scale: float = 0) -> bool:
    return torch.allclose(first, second, rtol=1e-2, atol=1e-3 * scale, equal_nan=True)
