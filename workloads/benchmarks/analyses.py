"""Time erasure and permutation against loops that take one example at a time."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor

from workloads.analyses.context import Context
from workloads.analyses.erasure import Erasure
from workloads.analyses.permutation import Permutation
from workloads.attributions.controls import Random
from workloads.benchmarks.synthetic import SST, lstm_trainer, made_up
from workloads.benchmarks.timing import OURS, Comparison, Say, compare
from workloads.hardware.devices import best_device
from workloads.models.lstm.classifier import LstmClassifier
from workloads.text.batching import Batch, Rows
from workloads.text.examples import Dataset

EXAMPLES = 500


def analyses(repeats: int | None, say: Say) -> list[Comparison]:
    device, split = best_device(), made_up(SST, EXAMPLES)
    dataset = Dataset(("a", "b"), split, split, split)
    # Embeddings this large make the untrained model's states differ, so that decisions flip.
    trainer = lstm_trainer(SST, "vanilla", dataset, device, embedding_sd=1.0)
    context, rows = Context(trainer.model, dataset), trainer.train_rows
    task = (
        f"Erasure, in both orders, and 100 permutations, on {EXAMPLES} examples of SST's lengths, "
        "encoding included"
    )
    looped = partial(one_at_a_time, context)
    baselines = {
        "one example at a time": looped,
        "the same, with its permutations in one product": partial(looped, stacked=True),
    }
    longest = context.model.tokenise(split.take(np.argsort(rows.lengths)[-10:]))
    warm_ups = {name: partial(each, longest) for name, each in baselines.items()}
    contenders = {name: partial(each, rows) for name, each in baselines.items()}
    contenders = {OURS: partial(batched, context, rows), **contenders}
    return [compare(task, contenders, device, repeats, say, warm_ups)]


def batched(context: Context, rows: Rows) -> np.ndarray:
    """Return erasure's two shares and permutation's distance, [3, examples]."""
    with TemporaryDirectory() as folder:
        context = Context(context.model, context.dataset, folder=Path(folder))
        shares = Erasure().shares(context, rows)
        return np.stack([*shares.values(), Permutation().distances(context, rows)[0]])


@torch.no_grad()
def one_at_a_time(context: Context, rows: Rows, *, stacked: bool = False) -> np.ndarray:
    """Compute `batched` as a user would: encode an example, then try one change after another."""
    results = np.empty((3, len(rows)))
    for row in range(len(rows)):
        batch = rows.batch(np.array([row]), context.model.device)
        attention, output = _encode(context.model, batch)
        chance = Random().scores(context.model, batch)[: len(attention)]
        results[:2, row] = [_share_to_flip(attention, output, by) for by in (attention, chance)]

        attention, output = _encode(context.model, batch)
        before = output(attention)
        orders = Permutation().orders(len(attention)).to(batch.device)
        shuffled = attention[orders]
        after = output(shuffled) if stacked else torch.stack([output(each) for each in shuffled])
        results[2, row] = np.median((after - before).abs().sum(1).cpu() / 2)
    return results


def _encode(model: object, batch: Batch) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    assert isinstance(model, LstmClassifier)
    _, states, attention, question = model.encode(batch)

    def probabilities(weights: Tensor) -> Tensor:
        return model.output(model.output.document(weights @ states), question[0]).softmax(-1)

    return attention, probabilities


def _share_to_flip(attention: Tensor, output: Callable[[Tensor], Tensor], scores: Tensor) -> float:
    decision, weights = output(attention).argmax(), attention.clone()
    for erased, place in enumerate(scores.argsort(descending=True, stable=True)[:-1], start=1):
        weights[place] = 0
        if output(weights / weights.sum()).argmax() != decision:
            return erased / len(weights)
    return 1.0
