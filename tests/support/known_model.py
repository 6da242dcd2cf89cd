"""An LSTM whose weights are set by hand, so that what it relies on is known."""

import torch

from workloads.models.lstm import LstmSettings
from workloads.models.lstm.classifier import LstmClassifier
from workloads.text.examples import Dataset, Example, Split

WORDS = ["<unk>", "the", "good", "bad"]
LABELS = ("no", "yes")


@torch.no_grad()
def known_model(focus=8.0):
    """It forgets at once, attends to "good" and "bad" by `focus`, and follows them.

    A state is about (0.76, 0.76) for "good", (−0.76, 0.76) for "bad", and 0 for any other word.
    With neither in sight, it leans a little to "no".
    """
    model = LstmClassifier(LstmSettings(hidden_size=2), LABELS, WORDS, 2, paired=False)
    for weight in model.parameters():
        weight.zero_()
    model.embedding.weight[2:] = torch.tensor([[1.0, 1], [-1, 1]])
    lstm = model.document.directions[0]
    lstm.bias_ih_l0[:] = torch.tensor([30, 30, -30, -30, 0, 0, 30, 30])
    lstm.weight_ih_l0[4:6] = 2 * torch.eye(2)
    model.attention.document.weight[0, 1] = 1
    model.attention.score.weight[0] = focus
    model.output.document.weight[0, 0] = 6
    model.output.document.bias[0] = -0.1
    return model.eval()


def known_data(length=10):
    """The one word that matters takes every place in turn, and is the rationale."""
    examples = [
        Example(f"{word}{n}", "the " * n + word + " the" * (length - 1 - n), label, None, span)
        for word, label in (("good", "yes"), ("bad", "no"))
        for n in range(length)
        for span in [((4 * n, 4 * n + len(word), 1.0),)]
    ]
    split = Split.of(examples)
    return Dataset(LABELS, split, split, split)
