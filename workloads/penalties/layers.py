"""The setting that chooses some of an encoder's layers, such as `last`, `3` or `1,9-12`."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

from workloads.errors import InputError, brief

ALL, LAST = "all", "last"

_RANGE = re.compile(r"\s*([1-9][0-9]{0,2})\s*(?:-\s*([1-9][0-9]{0,2})\s*)?")


def _canonical(given: Any) -> int | str:
    """One spelling for each set of layers. It is no list, because a list is an axis of a sweep."""
    if given in (ALL, LAST):
        return given
    numbers = _numbers(str(given))
    if len(numbers) == 1:
        return numbers[0]
    contiguous = len(numbers) == numbers[-1] - numbers[0] + 1
    return f"{numbers[0]}-{numbers[-1]}" if contiguous else ",".join(map(str, numbers))


Layers = Annotated[int | str, BeforeValidator(_canonical)]


def layer_indices(layers: int | str, depth: int) -> list[int]:
    """From 0, in a model with so many layers."""
    if layers in (ALL, LAST):
        return list(range(depth)) if layers == ALL else [depth - 1]
    numbers = _numbers(str(layers))
    if numbers[-1] > depth:
        raise InputError(f"prior.layers names layer {numbers[-1]}, but the encoder has {depth}")
    return [number - 1 for number in numbers]


def _numbers(text: str) -> list[int]:
    numbers: set[int] = set()
    for found in map(_RANGE.fullmatch, text.split(",")):
        if not found or not (span := range(int(found[1]), int(found[2] or found[1]) + 1)):
            raise ValueError(
                f"{brief(text)} should be all, last, or layers counted from 1, as in 3 or 1,9-12"
            )
        numbers.update(span)
    return sorted(numbers)
