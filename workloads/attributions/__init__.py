"""Attribution methods: each gives every token of a batch a score of 0 or more, [T]."""

from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator
from torch import Tensor

from workloads.attributions.gradient_input import gradient_times_input
from workloads.attributions.mean_attention import mean_attention
from workloads.attributions.random import random_scores
from workloads.batching import Batch
from workloads.errors import unknown
from workloads.models.base import Classifier

Method = Callable[[Classifier, Batch, int], Tensor]
"""Takes a model in evaluation mode, a batch and a seed."""

METHODS: dict[str, Method] = {
    "maw": mean_attention,
    "gi": gradient_times_input,
    "random": random_scores,
}


def _known(names: list[str]) -> list[str]:
    if not names:
        raise ValueError("name at least one attribution method")
    for name in names:
        if name not in METHODS:
            raise ValueError(unknown("attribution method", name, METHODS))
    return [name for name in METHODS if name in names]


MethodNames = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    AfterValidator(_known),
]
"""A setting that lists methods. Their order is made canonical, so that it changes no key."""
