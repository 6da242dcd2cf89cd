"""Each kind of plug-in as a component, which the rest of xstance treats like a built-in one."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from workloads import plotting
from workloads.analyses.base import ExampleAnalysis, Measured
from workloads.analyses.context import Context
from workloads.analyses.measures import Measure
from workloads.attributions import METHODS, method_named
from workloads.attributions.attention import MeanAttention
from workloads.attributions.base import Differentiable, Method
from workloads.datasets.source import FunctionSource
from workloads.errors import InputError
from workloads.hardware.devices import seed_generators
from workloads.models.base import Classifier, ModelSettings, Output
from workloads.penalties.base import Cost, Penalty, PenaltySettings
from workloads.plugins.function import Function
from workloads.plugins.tables import write_splits
from workloads.plugins.view import Setup, View, ViewMethod
from workloads.registry import Better, MetricKind
from workloads.settings import Settings
from workloads.text.batching import Batch, Rows
from workloads.text.examples import Dataset
from workloads.text.rationales import Targets

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Call:
    """A function with its arguments."""

    function: Function
    arguments: dict[str, Any]

    def __call__(self, view: View) -> Tensor:
        return self.function(view, self.arguments)

    def methods(self) -> list[Method]:
        """Return every method that it may read, directly or through other plug-ins."""
        found: dict[str, Method] = {}
        waiting = [self]
        while waiting:
            call = waiting.pop()
            names = call.function.methods(call.arguments)
            for name, type_ in METHODS.items():
                is_read = names is None or not names.isdisjoint([name, *type_.aliases])
                if is_read and name not in found:
                    found[name] = method = type_()
                    if isinstance(method, PluginMethod):
                        waiting.append(method.call)
        return [found[name] for name in sorted(found)]

    def uses(self, *attributes: str) -> bool:
        """Return whether it, or a plug-in that it reads, may read these attributes of a view."""
        calls = (each.call for each in self.methods() if isinstance(each, PluginMethod))
        return any(call.function.uses(*attributes) for call in (self, *calls))

    def code(self) -> str:
        """Return a digest of everything that decides its result, besides the view."""
        of_methods: dict[str, Any] = {}
        for method in self.methods():
            if isinstance(method, PluginMethod):
                of_methods[method.name] = method.call.function.identity(method.call.arguments)
            elif method.version != 1:  # so that adding a built-in method changes no key
                of_methods[method.name] = method.version
        identity = [self.function.identity(self.arguments), of_methods]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:24]

    def setup(self, model: Classifier, *, training: bool, train: Rows | None = None) -> Setup:
        """Return how its views are run. Expected gradients draw their baselines from `train`."""
        reads_maw = any(isinstance(each, MeanAttention) for each in self.methods())

        def method(name: str) -> Method:
            found = method_named(name)
            if not (found.needs_training_rows and isinstance(found, Differentiable)):
                return found
            if train is None:
                raise ValueError(f"{name} draws on the training data, which is not at hand here")
            seed = int(torch.randint(2**32, ())) if training else 0
            return found.for_training(train).model_copy(update={"seed": seed})

        return Setup(
            model, training, reads_maw or self.uses("attention"), self.uses("embeddings"), method
        )

    def passes(self) -> int:
        """Roughly how many forward passes an example takes, beyond the view's own."""
        passes = self.uses("run") + 2 * self.uses("embeddings")
        if self.function.methods(self.arguments) is None:  # it could read any, so none is counted
            return passes
        shared = PluginMethod | MeanAttention  # these read the view's own pass
        return passes + sum(each.passes for each in self.methods() if not isinstance(each, shared))


class Plugin:
    """What the three kinds of component share. Each function gets a subclass with its settings."""

    function: ClassVar[Function]

    @property
    def call(self) -> Call:
        return Call(self.function, self.function.arguments(self))  # type: ignore[arg-type]

    @property
    def reads_rationales(self) -> bool:
        return self.call.uses("rationale", "annotated")


def plugins_in(component: Settings) -> list[Plugin]:
    """Return the plug-ins among a penalty or an analysis and the methods that its settings name."""
    named = [getattr(component, "attribution", ""), *getattr(component, "methods", ())]
    parts = [component, *(METHODS[name]() for name in named if name in METHODS)]
    return [part for part in parts if isinstance(part, Plugin)]


class PluginPenaltySettings(Plugin, PenaltySettings):
    weight: float = Field(0.0, ge=0)

    def identity(self) -> dict[str, Any]:
        return {"weight": self.weight, "code": self.call.code()}

    def cost(self, dataset: Dataset) -> Cost:
        passes = self.call.passes()
        return Cost(4 * passes * len(dataset.train), min(passes, 3))

    def why_not_applicable(self, model: ModelSettings, dataset: Dataset) -> str | None:
        if self.reads_rationales and not len(dataset.train.annotated):
            return "no training example has a rationale"
        return None

    def build(self, model: Classifier, train: Rows) -> "PluginPenalty":
        call = self.call
        targets = Targets.of(train) if self.reads_rationales else None
        return PluginPenalty(
            call,
            call.setup(model, training=True, train=train),
            targets,
            call.uses("embeddings", "run"),
        )


@dataclass(frozen=True)
class PluginPenalty(Penalty):
    """Shares the training step's forward pass, unless it differentiates or reruns the model."""

    call: Call
    setup: Setup
    targets: Targets | None
    takes_its_own_pass: bool

    def attention_for(self, batch: Batch) -> list[int]:
        return list(range(len(batch))) if self.setup.reads_attention and self._shares(batch) else []

    def prepare(self, batch: Batch) -> Tensor | None:
        return self.targets.along(batch)[0] if self.targets else None

    def compute(self, batch: Batch, output: Output, prepared: Tensor | None) -> Tensor:
        view = View(self.setup, batch, prepared, output if self._shares(batch) else None)
        return self.call(view).mean()

    def _shares(self, batch: Batch) -> bool:
        return not self.takes_its_own_pass and batch.features is None


class PluginMethod(Plugin, ViewMethod):
    def identity(self) -> dict[str, Any]:
        return {}  # its settings are hashed into its version

    @property
    def passes(self) -> int:
        return 1 + self.call.passes()

    def of_view(self, view: View) -> Tensor:
        """A method that differentiates a pass frees its graph, so it gets a pass of its own."""
        return self.call(view.run() if self.function.uses("embeddings") else view)

    def attribute(self, model: Classifier, batch: Batch, classes: Tensor | None = None) -> Tensor:
        view = View(self.call.setup(model, training=True), batch)
        return view.unpad(self.call(view))

    def scores(self, model: Classifier, batch: Batch) -> Tensor:
        view = View(self.call.setup(model, training=False), batch)
        with seeded(model, 0):
            scores = view.unpad(self.call(view)).detach().float()
        if not scores.isfinite().all():
            raise self.function.declaration.error("gave NaN or infinite scores")
        if (scores < 0).any():
            raise self.function.declaration.error("gave negative scores; return their .abs()")
        return scores


class PluginMetric(Plugin, ExampleAnalysis):
    def identity(self) -> dict[str, Any]:
        return super().identity() | {"code": self.call.code()}

    def why_not_applicable(self, model: ModelSettings, dataset: Dataset) -> str | None:
        if self.reads_rationales and not len(dataset.test.annotated):
            return "no test example has a rationale"
        # A function that looks at `view.layers` is taken to handle a model that has none.
        needs_layers = self.function.uses("attention") and not self.function.uses("layers")
        if needs_layers and not model.has_layers:
            return f"an {model.label} has no attention from token to token"
        return None

    def passes_per_example(self) -> int:
        return 1 + self.call.passes()

    def measure(self, context: Context, rows: Rows) -> Measured:
        call, model, values = self.call, context.model, np.empty(len(rows))
        draws = any(each.needs_training_rows for each in call.methods())
        train = model.tokenise(context.dataset.train.sample(256, self.seed)) if draws else None
        setup, targets = call.setup(model, training=False, train=train), Targets.of(rows)
        with seeded(model, self.seed):
            for batch in context.batches(rows, self.passes_per_example()):
                view = View(setup, batch, targets.along(batch)[0].to(batch.device))
                values[batch.indices] = call(view).detach().double().cpu().numpy()
        if np.isinf(values).any():
            row = rows.examples.column("id")[np.isinf(values).argmax()]
            raise self.function.declaration.error(f"is infinite for the example {row}")
        measures = [Measure(self.name, None, values)]
        return Measured(measures, measures, {self.name: self._draw(values[~np.isnan(values)])})

    def _draw(self, values: np.ndarray) -> "Figure":
        kind = self.metrics[self.name]
        figure, (axes,) = plotting.new_figure(f"{kind.title} of {len(values):,} test examples")
        if len(values):
            spread = np.ptp(values) > 1e-6 * np.abs(values).max()
            limits = None if spread else (values[0] - 0.5, values[0] + 0.5)
            axes.hist(values, bins=40, range=limits, color=plotting.BLUE, alpha=0.7)
            axes.axvline(
                values.mean(), color="#444", linestyle="--", label=f"mean {values.mean():.3g}"
            )
            axes.legend(frameon=False)
        direction = f" ({kind.better} is better)" if kind.better else ""
        axes.set(xlabel=f"{kind.title}{direction}", ylabel="Examples")
        return figure


def component(function: Function, given: Mapping[str, Any]) -> Any:
    """Make what a registry holds for the function. `given` replaces its arguments' defaults."""
    declaration, name = function.declaration, function.name
    if declaration.kind == "dataset":
        return FunctionSource(name, partial(_write_data, function, given))
    bases = {"penalty": PluginPenaltySettings, "attribution": PluginMethod, "metric": PluginMetric}
    section: Any = function.section(bases[declaration.kind], given)
    section.name, section.function = name, function
    if declaration.kind == "attribution":
        section.label = name
    if declaration.kind == "metric":
        better = Better(declaration.better) if declaration.better else None
        section.metrics = {name: MetricKind(name.replace("_", " ").capitalize(), better)}
    return section


def _write_data(function: Function, given: Mapping[str, Any], folder: Path) -> dict[str, str]:
    declaration = function.declaration
    with chdir(declaration.file.parent), function.reporting_errors():
        data = declaration.function(**given)
    try:
        return write_splits(data, folder)
    except InputError as error:
        raise declaration.error(f"should return a table or splits, but {error}") from None


@contextmanager
def seeded(model: Classifier, seed: int) -> Iterator[None]:
    """Make a function's random draws repeatable, without disturbing anyone else's."""
    with torch.random.fork_rng([model.device] if model.device.type == "cuda" else []):
        seed_generators(seed, model.device)
        yield
