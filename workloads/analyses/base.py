"""Base classes of analyses, which turn a trained model into metrics, tables and figures."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from workloads.analyses.context import Context
from workloads.analyses.measures import Measure, by_example, slices, summarise
from workloads.attributions import METHODS, MethodNames
from workloads.attributions.attention import MeanAttention
from workloads.attributions.base import Method
from workloads.attributions.controls import Random
from workloads.attributions.paths import Baseline
from workloads.errors import InputError
from workloads.models.base import Classifier, ModelSettings, Pooling
from workloads.registry import MetricKind
from workloads.settings import Seed, Settings
from workloads.text.batching import Rows
from workloads.text.examples import Dataset, Split
from workloads.training.metrics import Metrics

if TYPE_CHECKING:
    from matplotlib.figure import Figure


EXAMPLES_FOR_COSTLY_METHODS = 200


@dataclass(frozen=True)
class Findings:
    metrics: Metrics
    headline: list[str]
    """The few metrics that a summary shows, where they are defined."""
    tables: dict[str, pa.Table] = field(default_factory=dict)
    figures: dict[str, "Figure"] = field(default_factory=dict)
    majority: Metrics = field(default_factory=dict)
    """What always giving the commonest label would score, where a metric has such a baseline."""


class Analysis(Settings, ABC):
    """A subclass's fields are its settings, in the sweep file's section of the same name."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when the same settings would give other results."""
    metrics: ClassVar[dict[str, MetricKind]]
    """The families of metrics that it gives, by the start of their names."""

    @property
    def reads_rationales(self) -> bool:
        """Whether its metrics on the test set depend on that set's rationales."""
        return False

    def why_not_applicable(self, model: ModelSettings, dataset: Dataset) -> str | None:
        """Return why the analysis does not apply to this model and data, or None if it does."""
        return None

    def check(self, model: Classifier) -> None:
        """Refuse settings that cannot work on this model, which planning has built."""

    def for_priors_on(self, attributions: Set[str]) -> Self:
        """Adapt the analysis to a sweep whose priors train on these attribution methods."""
        return self

    def lacks_a_class(self, dataset: Dataset) -> bool:
        """Return whether it computes macro-F1 on any rows that lack one of the labels."""
        return False

    @abstractmethod
    def passes(self, dataset: Dataset) -> int:
        """Estimate the work in forward passes of one example. Progress adds up to this."""

    @abstractmethod
    def run(self, context: Context) -> Findings: ...


@dataclass(frozen=True)
class Measured:
    """What an `ExampleAnalysis` finds, before it is averaged and sliced."""

    measures: Sequence[Measure]
    headline: Sequence[Measure]
    figures: dict[str, "Figure"]
    tables: dict[str, pa.Table] = field(default_factory=dict)


class ExampleAnalysis(Analysis):
    """Measures each example in a seeded test sample, then reports means and slices."""

    has_slices: ClassVar[bool] = True

    examples: PositiveInt | None = None
    """The size of a random sample of the test set. Null is the whole set, or 200 examples if a
    method is costly. Which rows are drawn depends on their order in the file."""
    seed: Seed = 0
    """The seed for that sample and for every other draw."""

    def identity(self) -> dict[str, Any]:
        """Add the versions of two methods that several analyses use without listing them."""
        return super().identity() | {"versions": [MeanAttention.version, Random.version]}

    @abstractmethod
    def passes_per_example(self) -> int: ...

    @abstractmethod
    def measure(self, context: Context, rows: Rows) -> Measured: ...

    def population(self, dataset: Dataset) -> Split:
        """Return the examples that the sample is drawn from."""
        return dataset.test

    @property
    def cap(self) -> int | None:
        """The size of the sample, or None for the whole population."""
        return self.examples

    def passes(self, dataset: Dataset) -> int:
        size = len(self.population(dataset))
        per_example = 1 + self.passes_per_example()  # the slices need a prediction
        return min(size, self.cap or size) * per_example

    def run(self, context: Context) -> Findings:
        rows = context.model.tokenise(self.population(context.dataset).sample(self.cap, self.seed))
        found = self.measure(context, rows)
        headline = [measure.metric() for measure in found.headline]
        subsets = slices(rows, context.predicted(rows), context.model.labels)
        measures = list(map(self._with_reduction, found.measures))
        metrics, sliced = summarise(measures, subsets if self.has_slices else {}, headline)
        stem = self.name.replace("-", "_")
        tables = {"examples": by_example(rows, found.measures), "slices": sliced, **found.tables}
        return Findings({f"{stem}.examples": len(rows), **metrics}, headline, tables, found.figures)

    def _with_reduction(self, measure: Measure) -> Measure:
        is_median = self.metrics[measure.name].is_median
        return replace(measure, reduce=np.median) if is_median else measure


class AttributionAnalysis(ExampleAnalysis):
    """Compares attribution methods, all on the same examples."""

    controls: ClassVar[tuple[str, ...]] = ("random",)
    """Methods that always run, to show what chance achieves."""
    without_methods: ClassVar[tuple[str, ...]] = ()
    """Its metrics that are of the model, and so end in no method's name."""

    methods: MethodNames
    """The attribution methods to measure."""
    steps: int = Field(50, gt=0, le=1000)
    """The number of steps for `ig` and `eg`."""
    lime_samples: int = Field(500, ge=2, le=100_000)
    """The number of masked copies of each text that `lime` is fitted on."""
    shapley_orders: int = Field(24, gt=0, le=10_000)
    """The number of orders that `shapley` averages over. Each costs a pass for every token."""
    ig_baseline: Baseline = "zero"
    """Whether `ig` starts from zero embeddings or from the masked text. A decoder has no masked
    text."""
    hold_attention: bool = False
    """Whether gradient methods treat attention as a constant, as the LSTM papers do."""

    @property
    def chosen(self) -> list[Method]:
        """The methods and then the controls, each with this analysis's settings for it."""
        types = [METHODS[name] for name in dict.fromkeys([*self.methods, *self.controls])]
        return [each(**{key: getattr(self, key) for key in each.set_by_caller}) for each in types]

    def passes_per_example(self) -> int:
        return sum(method.passes for method in self.chosen)

    def tie_breaks(self, context: Context, rows: Rows) -> Sequence[NDArray[np.float32]]:
        """Draw a number for each token of a passage, on another seed than the random control."""
        return rows.of_passages(context.attributions(Random(seed=self.seed ^ 1), rows))

    def check(self, model: Classifier) -> None:
        for method in self.chosen:
            if reason := method.why_not_applicable(model):
                raise InputError(f"{self.name}.methods cannot have {method.name}: {reason}")

    @property
    def cap(self) -> int | None:
        costly = any(method.costly for method in self.chosen)
        return self.examples or (EXAMPLES_FOR_COSTLY_METHODS if costly else None)

    def identity(self) -> dict[str, Any]:
        """Add each method's identity, so that a setting counts only if a method reads it."""
        of_methods = {name for method in METHODS.values() for name in method.set_by_caller}
        of_methods.discard("seed")  # which draws the sample too
        own = {name: value for name, value in super().identity().items() if name not in of_methods}
        methods = {method.name: [method.version, method.identity()] for method in self.chosen}
        return own | {"methods": methods}


class ReweightingAnalysis(ExampleAnalysis):
    """Changes the attention over fixed hidden states, and watches the output."""

    def why_not_applicable(self, model: ModelSettings, dataset: Dataset) -> str | None:
        return model.why_no_reweighting()

    def passes_per_example(self) -> int:
        return 1

    def poolings(self, context: Context, rows: Rows) -> Iterator[Pooling]:
        for batch in context.batches(rows, passes=1):
            yield from context.model.poolings(batch)
