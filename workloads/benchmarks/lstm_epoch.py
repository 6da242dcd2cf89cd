"""An epoch of the Orthogonal LSTM, beside a Python loop over `nn.LSTMCell` with plain Adam."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from workloads.benchmarks.synthetic import SST, lstm_trainer, made_up
from workloads.benchmarks.timing import OURS, Comparison, Say, compare
from workloads.checkpoints import EpochSoFar
from workloads.devices import best_device
from workloads.examples import Dataset
from workloads.training import Trainer

EXAMPLES = 6356


def lstm_epoch(repeats: int | None, say: Say) -> Comparison:
    device, split = best_device(), made_up(SST, EXAMPLES)
    trainer = lstm_trainer(SST, "orthogonal", Dataset(("a", "b"), split, split, split), device)
    plain = PlainOrthogonalLstm(SST.vocabulary).to(device)
    optimiser = torch.optim.Adam(plain.parameters(), weight_decay=1e-5, amsgrad=True)
    task = (
        f"The Orthogonal LSTM, optimiser included: an epoch of {EXAMPLES:,} examples of "
        f"{trainer.train_rows.lengths.mean():.0f} words on average, in batches of similar length"
    )
    contenders: dict[str, Callable[[], object]] = {
        OURS: lambda: sum(trainer.steps(1, EpochSoFar())),
        "a loop over nn.LSTMCell, plain Adam": partial(_plain_epoch, plain, optimiser, trainer),
    }
    return compare(task, contenders, device, repeats, say)


class PlainOrthogonalLstm(nn.Module):
    """What a user of torch would write."""

    def __init__(self, vocabulary: int, inputs: int = 300, width: int = 256) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, inputs)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.cell = nn.LSTMCell(inputs, width)
        self.attention = nn.Sequential(
            nn.Linear(width, width // 2), nn.Tanh(), nn.Linear(width // 2, 1, bias=False)
        )
        self.output = nn.Linear(width, 1)

    def forward(self, ids: Tensor, real: Tensor) -> Tensor:
        """The logit [B], from padded ids [B, longest]."""
        h = c = total = torch.zeros(len(ids), self.cell.hidden_size, device=ids.device)
        steps = []
        for t, inputs in enumerate(self.embedding(ids).unbind(1)):
            h, c = self.cell(inputs, (h, c))
            mean = total / max(t, 1)
            h = h - mean * ((h * mean).sum(1, True) / ((mean * mean).sum(1, True) + 1e-6))
            total = total + h
            steps.append(h)
        states = torch.stack(steps, dim=1)
        weights = self.attention(states).masked_fill(~real.unsqueeze(2), -torch.inf).softmax(1)
        return self.output((weights * states).sum(1)).squeeze(1)


def _plain_epoch(model: nn.Module, optimiser: torch.optim.Optimizer, twin: Trainer) -> None:
    """On the very batches of the twin's first epoch."""
    for indices in twin.batches(np.random.default_rng([twin.spec.seed, 1])):
        batch = twin.train_rows.batch(indices, twin.model.device)
        ids = pad_sequence(list(batch.token_ids.split(batch.lengths)), batch_first=True)
        logits = model(ids, real=ids > 0)
        F.binary_cross_entropy_with_logits(logits, batch.labels.float()).backward()
        optimiser.step()
        optimiser.zero_grad()
