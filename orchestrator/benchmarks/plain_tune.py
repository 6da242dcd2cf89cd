"""The baseline of `bench sweep-overhead`: the trials through plain Tune and its MLflow callback."""

import json
import sys
from pathlib import Path
from typing import Any

from orchestrator.engine.cluster import connect
from orchestrator.tracking import sqlite_uri


def trial(config: dict[str, Any]) -> None:
    import torch
    from ray import tune

    from workloads.analyses.context import Context
    from workloads.analyses.scores import Scores
    from workloads.datasets.store import DataStore
    from workloads.models import save_classifier
    from workloads.training.loop import Trainer
    from workloads.training.spec import TrialSpec

    spec = TrialSpec.from_config(config)
    dataset = DataStore().load(spec.data)
    trainer = Trainer(spec, dataset, torch.device("cpu"))
    for epoch in trainer.epochs():
        tune.report(epoch.metrics)
    model = trainer.kept_model()
    save_classifier(model, Path("model"))
    tune.report(Scores().run(Context(model, dataset)).metrics)


def main(sweep: dict[str, Any], reuse_actors: bool) -> None:
    with connect(None, Path.cwd()):  # only so that Ray stays on loopback
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback

        callback = MLflowLoggerCallback(sqlite_uri(Path.cwd() / "mlflow.db"), experiment_name="all")
        results = tune.Tuner(
            trial,
            param_space=sweep["defaults"] | {"seed": tune.grid_search(sweep["seeds"])},
            tune_config=tune.TuneConfig(
                max_concurrent_trials=sweep["resources"]["parallel"], reuse_actors=reuse_actors
            ),
            run_config=tune.RunConfig(storage_path=str(Path.cwd()), callbacks=[callback]),
        ).fit()
    if results.errors:
        raise results.errors[0]


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()), "--reuse-actors" in sys.argv)
