"""The attribution prior: attributions should resemble the rationales of the annotated examples."""

import re
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import torch
from pydantic import BeforeValidator, Field, field_validator, model_validator
from torch import Tensor

from workloads.attributions import METHODS, raised_versions
from workloads.attributions.base import Differentiable
from workloads.attributions.paths import ExpectedGradients
from workloads.errors import InputError, brief, unknown
from workloads.hardware.devices import CPU
from workloads.models.base import Classifier, ModelSettings, Output
from workloads.penalties.base import Cost, Penalty, PenaltySettings
from workloads.settings import Seed
from workloads.text.batching import Batch, Rows
from workloads.text.examples import Dataset
from workloads.text.rationales import Loss, Oracle, Targets, Weights, rationale_loss

ALL, LAST = "all", "last"
_OF_ONE_PASS = ("maw", "pooled")  # the methods that the pass which predicts gives too

_RANGE = re.compile(r"\s*([1-9][0-9]{0,2})\s*(?:-\s*([1-9][0-9]{0,2})\s*)?")


def _canonical(given: Any) -> int | str:
    """Give a set of layers or heads one spelling. A list would be taken for a sweep's axis."""
    if given in (ALL, LAST):
        return given
    numbers = _numbers(str(given))
    if len(numbers) == 1:
        return numbers[0]
    contiguous = len(numbers) == numbers[-1] - numbers[0] + 1
    return f"{numbers[0]}-{numbers[-1]}" if contiguous else ",".join(map(str, numbers))


Numbers = Annotated[int | str, BeforeValidator(_canonical)]


def indices_of(chosen: int | str, count: int, noun: str) -> list[int]:
    """Return the zero-based indices of the chosen layers or heads, of which there are `count`."""
    if chosen in (ALL, LAST):
        return list(range(count)) if chosen == ALL else [count - 1]
    numbers = _numbers(str(chosen))
    if numbers[-1] > count:
        raise InputError(f"prior.{noun}s names {noun} {numbers[-1]}, but the encoder has {count}")
    return [number - 1 for number in numbers]


def _numbers(text: str) -> list[int]:
    numbers: set[int] = set()
    for found in map(_RANGE.fullmatch, text.split(",")):
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else None
        if not span:  # malformed, or backwards
            raise ValueError(
                f"{brief(text)} should be all, last, or numbers counted from 1, as in 3 or 1,9-12"
            )
        numbers.update(span)
    return sorted(numbers)


def trainable_methods() -> dict[str, type[Differentiable]]:
    differentiable = (each for each in METHODS.values() if issubclass(each, Differentiable))
    return {each.name: each for each in differentiable if each.trains_priors}


class PriorSettings(PenaltySettings):
    name = "prior"
    value_labels: ClassVar = {
        "oracle": {name: f"{name.title()} oracle" for name in ("gold", "shuffled", "uniform")}
        | {"tfidf": "Tf-idf oracle"}
    }

    weight: float = Field(0.0, ge=0, alias="lambda", title="λ")
    """The weight of the prior in the loss. With 0 there is no prior."""
    attribution: str = "maw"
    """The attribution method that is trained towards the rationales. Any further passes are over a
    batch's annotated rows alone, without dropout, and explain the true class.

    - `maw` and `pooled` read the training pass, and so cost next to nothing.
    - `rollout` takes one more pass.
    - `gi` takes a second derivative for each class.
    - `ig` and `eg` take one for each of `prior.steps`, though their memory does not grow with them.
      `eg` draws new baselines from the whole training set each time.
    - `lrp` and `attnlrp` take two passes and a second derivative.
    - A method of your own works too, if it has a gradient.
    """
    layers: Numbers = ALL
    """The layers whose attention `maw` or `pooled` reads: `all`, `last`, or numbers from 1, as in
    `3` or `"1,9-12"`. For `pooled` the default is `last`."""
    heads: Numbers = ALL
    """The heads of those layers that are read, written in the same way."""
    each_head: bool = False
    """Whether each head must match the rationale by itself, and not only their mean."""
    steps: int = Field(5, gt=0, le=1000)
    """The number of steps for `ig` and `eg`."""
    loss: Loss = "mse"
    """The distance Ω between the attribution *a* and the target *s*, where γ is each token's
    weight.

    - `mse` is Σ γ (a − s)² / Σ γ.
    - `mae` is Σ γ |a − s| / Σ γ.
    - `kl` is Σ s log(s / a). Its gradient is very large where *a* is near 0, as `ig` and `eg` often
      are, so bound it with `train.clip_norm`.
    - `order` is Σ min(a / m − 1, 0)² over the rationale's tokens, where m is the largest *a* of the
      other tokens.
    """
    weights: Weights = "binary"
    """The weight γ of each token in `mse` and `mae`. `binary` is 1 for a token that has a letter,
    and otherwise 0. `tfidf` multiplies that by the word's tf-idf, with scikit-learn's smoothed idf
    and the distinct training texts of each topic as one document."""
    oracle: Oracle = "gold"
    """The target on the annotated rows.

    - `gold` is people's rationale. A token takes the highest score of the spans that it overlaps.
    - `tfidf` is each word's tf-idf.
    - `shuffled` is a control that moves the gold scores to other tokens of the text, words among
      words and punctuation among punctuation.
    - `uniform` is a control that gives all tokens the same score.
    """
    budget: int | None = Field(None, ge=0, title="Annotated examples")
    """How many of the training rationales to use, while training on the same rows. Null is all of
    them, 0 is no prior, and smaller budgets lie inside larger ones. λ is not rescaled, so fewer
    rationales also pull less."""
    seed: Seed = 0
    """The seed for the budget and the shuffles, which are the same for every training seed."""

    @model_validator(mode="before")
    @classmethod
    def _pooled_is_of_the_last_layer(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"layers": LAST} | given if given.get("attribution") == "pooled" else given

    @field_validator("attribution")
    @classmethod
    def _can_be_trained_on(cls, name: str) -> str:
        if name not in (methods := trainable_methods()):
            raise ValueError(unknown("method for a prior", name, methods))
        return name

    @property
    def method(self) -> Differentiable:
        method = trainable_methods()[self.attribution]
        settings = {"steps": self.steps} if "steps" in method.set_by_caller else {}
        return method(**settings)

    @property
    def is_active(self) -> bool:
        return self.weight > 0 and self.budget != 0

    @property
    def reads_rationales(self) -> bool:
        return True

    def identity(self) -> dict[str, Any]:
        return super().identity() | raised_versions([self.attribution])

    def fitted_to(self, dataset: Dataset) -> Self:
        annotated = len(dataset.train.annotated)
        if self.budget and annotated:
            return self.model_copy(update={"budget": min(self.budget, annotated)})
        return self

    def in_effect(self, model: ModelSettings, dataset: Dataset) -> Self:
        all_rationales = self.budget is None or self.budget >= len(dataset.train.annotated)
        no_layers = self.attribution not in _OF_ONE_PASS or not model.has_layers
        unused = {
            "attribution": self.attribution in ("rollout", "pooled") and not model.has_layers,
            **dict.fromkeys(["layers", "heads", "each_head"], no_layers),
            "steps": "steps" not in self.method.set_by_caller,
            "weights": self.loss not in ("mse", "mae"),
            "budget": all_rationales,
            "seed": all_rationales and self.oracle != "shuffled",
        }
        fields = type(self).model_fields
        return self.model_copy(update={key: fields[key].default for key in unused if unused[key]})

    def cost(self, dataset: Dataset) -> Cost:
        annotated = len(dataset.train.annotated)
        passes, activations = self.method.training_cost(len(dataset.labels))
        rows = min(annotated, self.budget or annotated)
        return Cost(passes * rows, activations * min(1, 2 * rows / len(dataset.train)))

    def why_not_applicable(self, model: ModelSettings, dataset: Dataset) -> str | None:
        if self.method.family == "attention" and (reason := model.why_no_attention()):
            return f"{reason}, so only a prior on gradients (gi, ig, eg) would change anything"
        if not len(dataset.train.annotated):
            return "no training example has a rationale"
        if self.loss == "order" and self.oracle in ("uniform", "tfidf"):
            return f"the loss order needs unmarked words, and {self.oracle} marks every word"
        return None

    def targets(self, train: Rows) -> Targets:
        """Build the targets. For one seed, a smaller budget is a subset of a larger one."""
        targets = Targets.of(train, self.weights, self.oracle, self.seed)
        drawn = np.random.default_rng(self.seed).permutation(train.examples.annotated)
        return targets if self.budget is None else targets.first(self.budget, drawn)

    def build(self, model: Classifier, train: Rows) -> Penalty:
        if reason := self.method.why_not_applicable(model):
            raise InputError(f"prior.attribution cannot be {self.attribution}: {reason}")
        if self.method.family == "attention" and not model.attends_to_topics:
            train = replace(train, examples=train.examples.marking_topics(False))
        if not (targets := self.targets(train)).by_row:
            raise InputError(
                "prior.lambda is above 0, but no training rationale marks a word of its text as "
                "the model reads it; is model.max_text_tokens too low?"
            )
        if self.attribution not in _OF_ONE_PASS:
            method = self.method.for_training(train)
            return SecondPassPrior(targets, self.loss, model, train, method)
        layers = indices_of(self.layers, model.depth, "layer")
        if self.attribution == "maw" and self.heads == ALL and not self.each_head:
            return AttentionPrior(targets, self.loss, layers)
        heads, pooled = indices_of(self.heads, model.heads, "head"), self.attribution == "pooled"
        return HeadsPrior(targets, self.loss, layers, model, heads, pooled, self.each_head)


@dataclass(frozen=True)
class AttentionPrior(Penalty):
    """The prior on MAW, which reuses the attention of the pass that makes the predictions."""

    capturable = True

    targets: Targets
    loss: Loss
    layers: list[int]

    def attention_for(self, batch: Batch) -> list[int]:
        return self.targets.annotated_in(batch)

    def prepare(self, batch: Batch) -> Tensor | None:
        return self.targets.along(batch) if self.targets.annotated_in(batch) else None

    def compute(self, batch: Batch, output: Output, prepared: Tensor | None) -> Tensor:
        if prepared is None:
            return output.logits.new_zeros(())
        attention = torch.stack([output.attention_by_layer[n] for n in self.layers]).mean(0)  # [T]
        return batch.mean(rationale_loss(batch, attention, prepared, self.loss))


@dataclass(frozen=True)
class HeadsPrior(AttentionPrior):
    """The prior on some heads, or on the pooled position's row, as Mathew et al. (2021) have it."""

    capturable = False

    model: Classifier
    heads: list[int]
    pooled: bool
    each_head: bool  # whether each is held to the rationale by itself, and not just their mean

    def compute(self, batch: Batch, output: Output, prepared: Tensor | None) -> Tensor:
        if prepared is None:
            return output.logits.new_zeros(())
        by_head = self.model.attention_by_head(batch, output, self.layers, pooled=self.pooled)
        chosen = by_head[:, self.heads]  # [T, heads]
        attentions = chosen.unbind(1) if self.each_head else [chosen.mean(1)]
        losses = [rationale_loss(batch, each, prepared, self.loss) for each in attentions]
        return batch.mean(torch.stack(losses).mean(0))


@dataclass(frozen=True)
class AnnotatedRows:
    """The examples of a batch that have a rationale."""

    batch: Batch
    targets: Tensor  # from `Targets.along`


@dataclass(frozen=True)
class SecondPassPrior(Penalty):
    """The prior on a method that needs extra passes over annotated examples, without dropout."""

    targets: Targets
    loss: Loss
    model: Classifier
    rows: Rows
    method: Differentiable

    def prepare(self, batch: Batch) -> AnnotatedRows | None:
        if not (places := self.targets.annotated_in(batch)):
            return None
        annotated = self.rows.batch(batch.indices[places], CPU).keeping_host_tokens()
        return AnnotatedRows(annotated, self.targets.along(annotated))

    def compute(self, batch: Batch, output: Output, prepared: AnnotatedRows | None) -> Tensor:
        if prepared is None:
            return output.logits.new_zeros(())
        annotated = prepared.batch
        with self.model.evaluating():
            scores = self._reseeded().attribute(self.model, annotated, annotated.labels)
        return rationale_loss(annotated, scores, prepared.targets, self.loss).sum() / batch.size

    def _reseeded(self) -> Differentiable:
        """Reseed expected gradients, so that each training step draws new baselines."""
        if isinstance(self.method, ExpectedGradients):
            return self.method.model_copy(update={"seed": int(torch.randint(2**32, ()))})
        return self.method
