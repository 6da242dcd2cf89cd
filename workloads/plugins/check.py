"""Try a plug-in on a few examples, to find its mistakes before any trial depends on it."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from workloads.models.base import Classifier
from workloads.penalties.base import PenaltySettings
from workloads.plugins.components import Call, Plugin, plugins_in, seeded
from workloads.plugins.view import MIN_WIDTH, View
from workloads.settings import Settings
from workloads.text.examples import Dataset, Split
from workloads.text.rationales import Targets

_EXAMPLES = 4
_EXAMPLES_FOR_A_VALUE = 1000  # tried before a metric that only gives NaN is refused
_POOL = 32  # the examples are picked among this many, and as many annotated ones
_SPARE_COLUMNS = 3  # so that even the longest example has padding


def check_components(components: Iterable[Settings], model: Classifier, dataset: Dataset) -> None:
    """Check every plug-in that some penalties and analyses would call on this model."""
    checked = []
    for component in components:
        is_a_penalty = isinstance(component, PenaltySettings)
        examples = dataset.train if is_a_penalty else dataset.test
        for plugin in plugins_in(component):
            # Its methods go first, so that their mistakes are not blamed on it.
            calls = [(call, False) for call in _named_by(plugin.call)]
            for call, trains in (*calls, (plugin.call, is_a_penalty)):
                if (call, trains) not in checked:
                    checked.append((call, trains))
                    check(call, model, examples, trains=trains)


def _named_by(call: Call) -> list[Call]:
    """Return the calls of the plug-in methods that a call asks for by name."""
    names = call.function.methods(call.arguments) or ()
    return [each.call for each in call.methods() if isinstance(each, Plugin) and each.name in names]


def check(call: Call, model: Classifier, examples: Split, *, trains: bool) -> None:
    """Raise a `PluginError` for the first mistake. If it `trains`, it must have a gradient."""
    error, kind = call.function.declaration.error, call.function.declaration.kind
    rows = model.tokenise(_few(examples))
    setup, targets = call.setup(model, training=trains, train=rows), Targets.of(rows)
    graphs_kept: list[bool] = []

    def run(indices: np.ndarray, spare: int = 0, seed: int = 0) -> tuple[View, Tensor]:
        batch = rows.batch(indices, model.device)
        oracle = None if kind == "attribution" else targets.along(batch)[0].to(model.device)
        width = max(MIN_WIDTH, *batch.lengths) + spare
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
    _check_values(call, view, result)
    if trains:
        _check_gradient(call, model, result, lost_a_graph=not all(graphs_kept))

    again = run(everyone, _SPARE_COLUMNS, seed=1)[1]
    if not torch.allclose(result, again, rtol=1e-6, atol=0, equal_nan=True):
        return  # it is random or has state, so one run cannot be compared with another
    tolerance = 1e-3 * result.nan_to_num().abs().max().item()
    for row in everyone:
        single, alone = run(everyone[row : row + 1])
        together = result[row, : single.mask.size(1)] if kind == "attribution" else result[row]
        if not torch.allclose(alone[0], together, rtol=1e-2, atol=tolerance, equal_nan=True):
            raise error(
                "gave an example another result alone than in a batch. It must not depend on the "
                "other examples, or on the padding: sum over view.mask, and divide by its sum"
            )


def _check_values(call: Call, view: View, result: Tensor) -> None:
    error, kind = call.function.declaration.error, call.function.declaration.kind
    has_nan = kind != "metric" and result.isnan().any()  # for a metric, NaN means undefined
    if has_nan or result.isinf().any():
        raise error(
            f"gave {'NaN' if has_nan else 'an infinite value'}. Tensors are 0 on padding, so "
            "keep any logarithm, root or divisor away from 0, as with .clamp(min=1e-9)"
        )
    if kind == "attribution" and result[~view.present].any():
        raise error("gave scores to padding; multiply them by view.mask")
    if kind == "attribution" and (result < 0).any():
        raise error("gave negative scores; return their .abs()")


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
    annotated = examples.annotated[:_POOL]
    pool = np.union1d(annotated, np.arange(min(_POOL, len(examples))))
    lengths = np.array([len(text) for text in examples.take(pool).column("text")])
    by_length = pool[np.argsort(lengths, kind="stable")]
    spread = by_length[np.linspace(0, len(pool) // 2, _EXAMPLES - 1).astype(int)]
    return examples.take(np.union1d(spread, by_length[np.isin(by_length, annotated)][:2]))
