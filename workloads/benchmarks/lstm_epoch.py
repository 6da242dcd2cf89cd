"""Time an epoch of the Orthogonal LSTM against a Python loop over `nn.LSTMCell`, and `nn.LSTM`."""

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from workloads.benchmarks.baselines import pad
from workloads.benchmarks.synthetic import IMDB, SST, Shape, lstm_trainer, made_up
from workloads.benchmarks.timing import OURS, Comparison, Contender, Say, compare, path_notes
from workloads.hardware.devices import best_device, flushing_denormals
from workloads.text.batching import Batch
from workloads.text.examples import Dataset
from workloads.training.checkpoints import EpochProgress

_STEPS = {SST: 199, IMDB: 24}  # all of SST's epoch, and about as many words of IMDB's
_LOOP = "a loop over nn.LSTMCell, plain Adam"

_adam = partial(torch.optim.Adam, weight_decay=1e-5, amsgrad=True)


def lstm_epoch(repeats: int | None, say: Say) -> list[Comparison]:
    return [_compare_on(shape, steps, repeats, say) for shape, steps in _STEPS.items()]


def _compare_on(shape: Shape, steps: int, repeats: int | None, say: Say) -> Comparison:
    device, train, unused = best_device(), made_up(shape, shape.examples), made_up(shape, 2)
    trainer = lstm_trainer(shape, "orthogonal", Dataset(("a", "b"), train, unused, unused), device)
    epoch = trainer.batches(np.random.default_rng([trainer.spec.seed, 1]))  # as in epoch 1
    batches = [trainer.train_rows.batch(indices, device) for indices in epoch[:steps]]
    loop = PlainOrthogonalLstm(shape.vocabulary).to(device)
    builtin = PlainLstm(shape.vocabulary).to(device)
    task = (
        f"The Orthogonal LSTM, optimiser included: {steps} of the {len(epoch)} steps of an epoch "
        f"on {shape.name.upper()}'s lengths, in batches of similar length"
    )
    looping = partial(_train, loop, _adam(loop.parameters()))
    contenders: dict[str, Contender] = {
        OURS: lambda: sum(islice(trainer.steps(1, EpochProgress()), steps)),
        _LOOP: partial(looping, batches),
        "nn.LSTM, not orthogonal, with xstance's optimiser": partial(
            flushing_denormals()(_train), builtin, _adam(builtin.parameters(), fused=True), batches
        ),
    }
    longest = sorted(batches, key=lambda batch: max(batch.lengths))[-2:]
    comparison = compare(task, contenders, device, repeats, say, {_LOOP: partial(looping, longest)})
    return replace(comparison, notes=path_notes(trainer.stepper))


class PlainLstm(nn.Module):
    """The baseline LSTM classifier, written with torch's own layers on padded batches."""

    core_type: type[nn.Module] = nn.LSTM

    def __init__(self, vocabulary: int, inputs: int = 300, width: int = 256) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, inputs)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.core = self.core_type(inputs, width)
        self.attention = nn.Sequential(
            nn.Linear(width, width // 2), nn.Tanh(), nn.Linear(width // 2, 1, bias=False)
        )
        self.output = nn.Linear(width, 1)

    def forward(self, ids: Tensor, real: Tensor) -> Tensor:
        """Return the logit [B], from padded ids [longest, B]."""
        states = self.states(self.embedding(ids))
        weights = self.attention(states).masked_fill(~real.unsqueeze(2), -torch.inf).softmax(0)
        return self.output((weights * states).sum(0)).squeeze(1)

    def states(self, embeddings: Tensor) -> Tensor:
        return self.core(embeddings)[0]


class PlainOrthogonalLstm(PlainLstm):
    core_type = nn.LSTMCell

    def states(self, embeddings: Tensor) -> Tensor:
        h = c = total = embeddings.new_zeros(embeddings.size(1), self.output.in_features)
        steps = []
        for t, inputs in enumerate(embeddings.unbind(0)):
            h, c = self.core(inputs, (h, c))
            mean = total / max(t, 1)
            h = h - mean * ((h * mean).sum(1, True) / ((mean * mean).sum(1, True) + 1e-6))
            total = total + h
            steps.append(h)
        return torch.stack(steps)


def _train(model: PlainLstm, optimiser: torch.optim.Optimizer, batches: list[Batch]) -> None:
    for batch in batches:
        ids = pad(batch, batch.token_ids).T
        logits = model(ids, real=ids > 0)
        F.binary_cross_entropy_with_logits(logits, batch.labels.float()).backward()
        optimiser.step()
        optimiser.zero_grad()
