"""Run one trial in this very process, where a debugger works. Nothing is stored."""

from collections.abc import Callable
from typing import Any

from orchestrator.planning.plan import Plan
from workloads.analyses.context import Context
from workloads.errors import InputError
from workloads.hardware.devices import CPU, best_device
from workloads.training.loop import DivergedError, Trainer


def debug_trial(plan: Plan, say: Callable[[str], None]) -> dict[str, Any]:
    """Train and analyse the first trial with the most plug-ins. Return its settings and metrics."""
    keyed = (entry for entry in plan.run.trials if entry.key)
    entry = max(keyed, key=lambda each: len(each.code))
    spec = plan.specs[str(entry.key)]
    dataset = plan.datasets[spec.data]
    device = CPU if plan.sweep.resources.gpus == 0 else best_device()
    say(f"Running {entry.name} in this process. Nothing is stored.")
    trainer = Trainer(spec, dataset, device, plan.pretrained[spec.footprint()], fast_paths=False)
    try:
        for epoch in trainer.epochs():
            say(f"epoch {epoch.number}: {_figures(epoch.metrics)}")
    except DivergedError as error:
        raise InputError(str(error)) from None
    model, metrics = trainer.kept_model(), dict[str, float]()
    for analysis in (plan.sweep.scores_of(spec), *plan.sweep.analyses):
        if analysis.name not in entry.skipped:
            gold_classes = not spec.data.published and analysis.lacks_a_class(dataset)
            found = analysis.run(Context(model, dataset, gold_classes=gold_classes))
            metrics |= found.metrics
            headline = {name: metrics[name] for name in found.headline if name in metrics}
            say(f"{analysis.name}: {_figures(headline)}")
    return {
        "key": entry.key,
        "name": entry.name,
        "status": "finished",
        "config": entry.config,
        "metrics": metrics,
    }


def _figures(metrics: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
