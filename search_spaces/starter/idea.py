"""Your idea. Each function gets a view of a batch: padded tensors, [examples, tokens]."""

import random

import xstance


@xstance.penalty
def sharp(view, *, power: float = 2.0):
    """Added to the loss, times sharp.weight. It is 0 when all attention is on one token."""
    return 1 - (view.attribution("maw") ** power).sum(1)  # [examples]


@xstance.attribution
def norm(view):
    """A method for any analysis, and for xstance explain --method norm."""
    return view.states.norm(dim=-1)  # [examples, tokens]


@xstance.metric(better="higher")
def focus(view, *, top: int = 3):
    """The share of the attention that the top tokens get."""
    return view.attribution("maw").topk(top).values.sum(1)  # [examples]


@xstance.dataset
def reviews(*, rows: int = 600):
    """Made-up data, for --set data.name=reviews. Return any table, or a dict of them by split."""
    rng = random.Random(0)
    cues = {"good": ["fine", "great", "moving"], "bad": ["dull", "poor", "flat"]}
    filler = "the a film plot cast score ending was felt and but quite rather overall".split()
    table = []
    for _ in range(rows):
        label = rng.choice(list(cues))
        words = [*rng.choices(filler, k=9), rng.choice(cues[label])]
        table.append({"text": " ".join(rng.sample(words, len(words))), "label": label})
    return table
