"""The attribution methods, by the name that an analysis lists them under."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from workloads.attributions.attention import MeanAttention, PooledAttention, Rollout
from workloads.attributions.base import Method
from workloads.attributions.controls import Random, Uniform
from workloads.attributions.gradients import Gradient, GradientTimesInput, Saliency
from workloads.attributions.masking import Lime, Occlusion, Shapley
from workloads.attributions.paths import ExpectedGradients, IntegratedGradients
from workloads.attributions.relevance import AttnLrp, Lrp
from workloads.errors import InputError, unknown
from workloads.registry import Registry

METHODS = Registry[type[Method]](
    "attribution method",
    [
        MeanAttention,
        GradientTimesInput,
        PooledAttention,
        Rollout,
        Saliency,
        Gradient,
        IntegratedGradients,
        ExpectedGradients,
        Lime,
        Occlusion,
        Shapley,
        Lrp,
        AttnLrp,
        Uniform,
        Random,
    ],
)


def method_named(name: str) -> Method:
    try:
        return METHODS[_known([name])[0]]()
    except ValueError as error:
        raise InputError(str(error)) from None


def raised_versions(names: Iterable[str]) -> dict[str, dict[str, int | str]]:
    """Return the methods' versions for a key. A first version is left out, as defaults are."""
    versions = {name: METHODS[name].version for name in sorted(names) if METHODS[name].version != 1}
    return {"versions": versions} if versions else {}


def _known(names: list[str]) -> list[str]:
    if not names:
        raise ValueError("name at least one attribution method")
    spellings = {alias: name for name, each in METHODS.items() for alias in (name, *each.aliases)}
    for name in names:
        if name not in spellings:
            raise ValueError(unknown(METHODS.noun, name, spellings))
    return [name for name in METHODS if name in map(spellings.get, names)]


MethodNames = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, str | list[str]),
    AfterValidator(_known),
]
"""A setting that lists methods. Their order is made canonical, so that it changes no key."""
