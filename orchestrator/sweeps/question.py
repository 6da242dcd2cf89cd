"""The `question` section of a sweep file, and the seeds that it implies."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat

from orchestrator.sweeps.layers import Config, Layer, as_list, flatten
from orchestrator.workspace.records import FEWEST_SEEDS
from workloads.errors import InputError, brief, unknown
from workloads.settings import Settings
from workloads.training.spec import trial_keys

SECTION = "question"
AUTO = "auto"
"""The value of `seeds` that adds them until the question is decided."""


def _margins(given: Any) -> Any:
    with suppress(ValueError):
        given = json.loads(given) if isinstance(given, str) else given
    if given is not None and not isinstance(given, Mapping):
        raise ValueError("it should give each metric's margin, as in {test.macro_f1: 0.01}")
    return flatten(given, "question.guard")


SeedCount = Annotated[int, Field(ge=FEWEST_SEEDS, le=1000)]


class QuestionSettings(Settings):
    by: str
    """The axis whose values are compared. The baseline is its first value, or the smallest λ."""
    metric: str
    """The one metric that decides the question."""
    margin: PositiveFloat | None = None
    """The largest difference that would not matter to you. A verdict can be `equivalent` only if
    this is set."""
    guard: Annotated[dict[str, NonNegativeFloat], BeforeValidator(_margins)] = Field({})
    """Metrics that must not get worse, each with the loss that you would accept, as in
    `{test.macro_f1: 0.01}`."""
    seeds: SeedCount | None = None
    """A number of seeds that you fix beforehand, which is also the default of the sweep's `seeds`.
    There is no verdict until all are done, but the intervals are narrower, because they need not
    allow for earlier looks. They are not narrowed if you set this after results exist, or run more
    seeds than it says."""
    max_seeds: SeedCount = 20
    """The most seeds that `seeds: auto` will run."""


def question_in(layers: Sequence[Layer]) -> QuestionSettings | None:
    """Merge the layers' keys. `question: null` removes what earlier layers gave."""
    given: Config = {}
    for layer in layers:
        if SECTION in layer.settings:
            if (value := layer.settings[SECTION]) is not None:
                raise InputError(
                    f"question should be like {{by: prior.lambda, metric: test.macro_f1}}, "
                    f"not {brief(value)}"
                )
            given = {}
        given |= {k: v for k, v in layer.settings.items() if k.startswith(f"{SECTION}.")}
    if not given:
        return None
    for key, meaning in (("by", "the axis to compare"), ("metric", "the metric that decides")):
        if f"{SECTION}.{key}" not in given:
            raise InputError(f"{next(iter(given))} is set, but not question.{key}, {meaning}")
    question = QuestionSettings.from_config(SECTION, given)
    if question.by not in (keys := trial_keys()):
        raise InputError(f"question.by: {unknown('setting', question.by, keys)}")
    if question.metric in question.guard:
        raise InputError(
            f"question.guard has {question.metric}, which is the question's own metric"
        )
    return question


def default_seeds(question: QuestionSettings | None) -> list[int]:
    """Return the seeds of a sweep that lists none: as many as its question fixes, or else one."""
    return list(range(question.seeds)) if question and question.seeds else [0]


def first_seeds(given: Any, question: QuestionSettings | None) -> list[Any]:
    """Return the seeds that every setting gets. `given` is the sweep's `seeds`."""
    if given != AUTO:
        return as_list(given)
    if not question:
        raise InputError(
            "seeds is auto, which needs a question to decide, such as "
            "question: {by: prior.lambda, metric: test.macro_f1}"
        )
    if question.seeds:
        raise InputError(
            "seeds is auto, but question.seeds fixes their number; give one of the two"
        )
    return list(range(FEWEST_SEEDS))
