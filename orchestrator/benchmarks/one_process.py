"""The baseline of `bench sweep`: a plain loop over the trials, on every core, without Ray."""

import sys
from pathlib import Path

import pyarrow.parquet as pq
import torch

from orchestrator.planning.slots import this_machine
from orchestrator.sweeps import Sweep, load_sweep
from workloads.analyses.context import Context
from workloads.datasets.store import DataStore
from workloads.models import save_classifier
from workloads.training.loop import Trainer


def main(store: DataStore, sweep: Sweep) -> None:
    torch.set_num_threads(this_machine().cores)
    for number, spec in enumerate(sweep.specs):
        dataset, folder = store.load(spec.data), Path(str(number))
        trainer = Trainer(spec, dataset, torch.device("cpu"), spec.model.pretrained(dataset, store))
        print(*trainer.epochs(), sep="\n")
        model = trainer.kept_model()
        save_classifier(model, folder)
        context = Context(model, dataset, folder=folder)
        for analysis in (sweep.scores, *sweep.analyses):
            findings = analysis.run(context)
            print(findings.metrics)
            for name, table in findings.tables.items():
                pq.write_table(table, folder / f"{analysis.name}-{name}.parquet")
            for name, figure in findings.figures.items():
                figure.savefig(folder / f"{name}.png")


if __name__ == "__main__":
    data, name, profile, *overrides = sys.argv[1:]
    main(DataStore(Path(data)), load_sweep(name, profile, overrides))
