"""Layer-wise relevance propagation: gradient × input, with some factors held constant.

`lrp` is CP-LRP (Ali et al. 2022), and `attnlrp` is AttnLRP (Achtibat et al. 2024). Each is a row
of rules for one mechanism, which changes the backward pass of one model while it is in use.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from workloads.attributions.gradients import SignedGradientMethod
from workloads.models.base import Classifier
from workloads.models.transformer.model import TransformerClassifier
from workloads.text.batching import Batch
from workloads.text.examples import Example, Split


class Rules(NamedTuple):
    """The share of its gradient that each factor of a product keeps."""

    query: float
    key: float
    value: float
    gate: float  # of a gated MLP: the activation's own
    gated: float  # and that of its product with the other branch


_ACTIVATION_NAMES = ("GELU", "Gelu", "SiLU")  # in the names of torch's and transformers' classes
_ACTIVATION_FUNCTIONS = (torch.tanh, Tensor.tanh, F.relu)  # as heads call them
# The layer that marks a gated MLP, and the one that takes the product of its branches.
_GATED_OUTPUTS = {"gate_proj": "down_proj", "gate_up_proj": "down_proj", "Wi": "Wo"}
_NEAR_ZERO = 1e-6


class Held:
    """Holds factors constant. For a second derivative they must keep their graph to the weights.

    So one ordinary pass records them, and a second takes them as its constants.
    """

    def __init__(self) -> None:
        self.recording, self.tape = False, deque[Tensor]()

    def __call__(self, factor: Tensor) -> Tensor:
        if self.recording:
            self.tape.append(factor)
            return factor
        return self.tape.popleft() if self.tape else factor.detach()

    def scaled(self, values: Tensor, share: float) -> Tensor:
        """Return the same values, with that share of their gradient."""
        return values if share == 1 else share * values + (1 - share) * self(values)

    def activation(self, function: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
        """Return f(x) as x · (f(x) / x), with the ratio held."""
        safe = values.where(values.abs() > _NEAR_ZERO, _NEAR_ZERO)
        return values * self(function(safe) / safe)


class Relevance(SignedGradientMethod):
    set_by_caller = ()
    rules: ClassVar[Rules]

    def training_cost(self, classes: int) -> tuple[float, float]:
        return 15, 3

    def why_not_applicable(self, model: Classifier) -> str | None:
        if not isinstance(model, TransformerClassifier):
            return "it has rules for transformers alone"
        if not (model.encoder.packed and _is_affine_when_held(model)):
            return f"{model.settings.title} has a layer for which there is no rule"
        return None

    def signed(self, model: Classifier, batch: Batch, classes: Tensor | None = None) -> Tensor:
        assert isinstance(model, TransformerClassifier)
        twice, held, embeddings = torch.is_grad_enabled(), Held(), model.embed(batch)
        # The gradient is by a zero offset, since the recorded factors depend on the embeddings.
        offset = torch.zeros_like(embeddings, requires_grad=True)
        with model.differentiating(twice=twice), applied(model, self.rules, held):
            if twice:
                _record(model, batch, embeddings, held)
            logits = model(batch, embeddings=embeddings + offset).logits
            classes = logits.argmax(1) if classes is None else classes
            chosen = logits.gather(1, classes.unsqueeze(1))
            (gradient,) = torch.autograd.grad(chosen.sum(), offset, create_graph=twice)
        return (gradient * embeddings).sum(1)


class Lrp(Relevance):
    """Layer-wise relevance propagation by CP-LRP (Ali et al. 2022).

    This is ∇f · e with some factors held constant: attention weights, a norm's denominator, a gated
    MLP's gate, and an activation's output divided by its input. Without biases and position
    embeddings it sums to the logit. It needs a transformer that runs packed. A model that these
    rules do not make affine has a layer that they miss, and is refused.

    The README of LXT, the library of AttnLRP's authors, says that **LRP is patented, and free only
    for personal and scientific use**. xstance's code is its own, but that does not remove a patent,
    so neither `lrp` nor `attnlrp` is ever run by default.
    """

    name = "lrp"
    label = abbreviation = "LRP"
    rules = Rules(query=0, key=0, value=1, gate=0, gated=1)


class AttnLrp(Relevance):
    """Layer-wise relevance propagation by AttnLRP (Achtibat et al. 2024).

    It differs from `lrp` in sharing the gradient between the factors of each product. Queries and
    keys keep a quarter, and values and both branches of a gated MLP keep a half. It does not sum to
    the logit. What is said of `lrp`'s needs and of its patent holds here too.
    """

    name = "attnlrp"
    label = abbreviation = "AttnLRP"
    rules = Rules(query=1 / 4, key=1 / 4, value=1 / 2, gate=1, gated=1 / 2)


@contextmanager
def applied(model: TransformerClassifier, rules: Rules, held: Held) -> Iterator[None]:
    """Apply the rules to this model alone, for the block. Its outputs stay as they are."""

    def attention(q: Tensor, k: Tensor, v: Tensor) -> list[Tensor]:
        return [held.scaled(q, rules.query), held.scaled(k, rules.key), held.scaled(v, rules.value)]

    def norm(layer: Any, inputs: tuple[Tensor], _: Tensor) -> Tensor:
        (values,) = inputs
        epsilon = getattr(layer, "eps", None) or getattr(layer, "variance_epsilon", 0)
        if isinstance(layer, nn.LayerNorm):
            values = values - values.mean(-1, keepdim=True)
            gain, bias = layer.weight, layer.bias
        else:  # each family writes its gain in another way, but all give it for an input of ones
            ones = values.new_ones(values.size(-1))
            gain, bias = layer.forward(ones) * (1 + epsilon) ** 0.5, None
        scaled = gain * values * held((values.square().mean(-1, keepdim=True) + epsilon).rsqrt())
        return scaled if bias is None else scaled + bias

    def activation(share: float, layer: nn.Module, inputs: tuple[Tensor], _: Tensor) -> Tensor:
        return held.scaled(held.activation(layer.forward, *inputs), share)

    def gated(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return held.scaled(*inputs, rules.gated)

    with ExitStack() as hooks:
        for parent in model.modules():
            layers = dict(parent.named_children())
            after_gate = next((layers[v] for k, v in _GATED_OUTPUTS.items() if k in layers), None)
            if after_gate:
                hooks.enter_context(after_gate.register_forward_pre_hook(gated))
            for layer in layers.values():
                kind = type(layer).__name__
                if isinstance(layer, nn.LayerNorm) or kind.endswith("RMSNorm"):
                    hooks.enter_context(layer.register_forward_hook(norm))
                elif any(name in kind for name in _ACTIVATION_NAMES):
                    hook = partial(activation, rules.gate if after_gate else 1)
                    hooks.enter_context(layer.register_forward_hook(hook))
        hooks.enter_context(_FunctionalActivations(held))
        hooks.callback(setattr, model, "before_attention", None)
        model.before_attention = attention
        yield


class _FunctionalActivations(TorchFunctionMode):
    """Applies the activations' rule to the plain functions in a head or a pooler."""

    def __init__(self, held: Held) -> None:
        super().__init__()
        self._held = held

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _ACTIVATION_FUNCTIONS:
            return self._held.activation(lambda values: func(values, **kwargs or {}), args[0])
        return func(*args, **kwargs or {})


def _record(model: Classifier, batch: Batch, embeddings: Tensor, held: Held) -> None:
    held.recording = True
    model(batch, embeddings=embeddings)
    held.recording = False


@torch.no_grad()
def _is_affine_when_held(model: TransformerClassifier) -> bool:
    """Find a layer that the rules miss: with none, CP-LRP makes the model affine in its input."""
    topic = "films" if model.paired else None
    probe = Example("", "The film was not bad at all.", model.labels[0], topic)
    batch, held = model.tokenise(Split.of([probe])).batch(np.arange(1), model.device), Held()
    embeddings, outputs = model.embed(batch), []
    with model.evaluating(), model.in_float32(), applied(model, Lrp.rules, held):
        for scale in (0, 1, 2):
            _record(model, batch, embeddings, held)
            outputs.append(model(batch, embeddings=scale * embeddings))
    for low, middle, high in ([e.logits for e in outputs], [e.states for e in outputs]):
        second_difference = (low + high - 2 * middle).norm()
        if second_difference > 1e-3 * (high - low).norm() + 1e-5 * middle.norm():
            return False
    return True
