"""Suggest a range of λ for each prior of a sweep, for `xstance suggest`."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from orchestrator.comparison.design import LAMBDA
from orchestrator.keys import canonical
from orchestrator.sweeps import Sweep
from workloads.datasets.store import DataStore
from workloads.errors import InputError
from workloads.hardware.devices import best_device
from workloads.penalties.prior import PriorSettings
from workloads.training.balance import Balance, Scales
from workloads.training.spec import TrialSpec


class Suggestion(NamedTuple):
    cell: dict[str, Any]  # the values of the sweep's other axes
    balance: Balance

    def record(self) -> dict[str, Any]:
        return {
            "cell": self.cell,
            "task_gradient_norm": self.balance.task.gradient,
            "prior_gradient_norm": self.balance.prior.gradient,
            "balanced": self.balance.equal_gradients,
            "equal_losses": self.balance.equal_losses,
            "range": canonical(self.balance.range),
        }


def suggestions(sweep: Sweep, store: DataStore, batches: int) -> Iterator[Suggestion]:
    """Yield a suggestion for each prior. All are validated before any batch is run."""
    alike: defaultdict[Hashable, dict[PriorSettings, TrialSpec]] = defaultdict(dict)
    with_a_prior = [spec for spec in sweep.specs if spec.trained_attribution]
    for spec in with_a_prior or sweep.specs:
        model, dataset = spec.model, store.load(spec.data)
        prior = spec.penalties.get("prior", PriorSettings())
        assert isinstance(prior, PriorSettings)
        prior = prior.model_copy(update={"weight": 1.0, "budget": prior.budget or None})
        reason = model.why_not_applicable(dataset) or prior.why_not_applicable(model, dataset)
        if reason:
            raise InputError(f"no λ can be suggested: {reason}")
        shape = spec.data, model, spec.train.batch_size
        alike[shape].setdefault(prior.in_effect(model, dataset), spec)

    for priors in alike.values():
        first = next(iter(priors.values()))
        dataset = store.load(first.data)
        start = first.model.pretrained(dataset, store)
        scales = Scales(first, dataset, best_device(), start, batches)
        for prior, spec in priors.items():
            config = canonical(spec.to_config(sweep.penalties))
            cell = {axis: config[axis] for axis in sweep.axes if axis in config and axis != LAMBDA}
            balance = scales.balance(prior)
            if not min(balance.prior) > 0:  # or is NaN
                raise InputError(f"the prior has no gradient before training, with {cell}")
            yield Suggestion(cell, balance)
