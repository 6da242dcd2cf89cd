"""A workspace whose results are made up, so that the right verdict is known in advance."""

import itertools
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import f1_score

from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.summary import Summary
from orchestrator.keys import canonical, key_of
from orchestrator.workspace import Workspace, data
from orchestrator.workspace.records import AnalysisEntry, Cell, Question, SweepRun, TrialEntry
from workloads.penalties import PENALTIES
from workloads.text.examples import Dataset, Example, Split
from workloads.training.spec import TrialSpec

ROWS = 300


class MadeUp:
    """`results(config)` gives a trial's accuracy on `dev` and `test`, and other metrics' means.

    If it gives None, the trial has not been trained.
    """

    def __init__(
        self, folder, grid, results, seeds=(0, 1, 2), fixed=None, question=None, **data_options
    ):
        self.workspace = Workspace.open(folder / "runs")
        self.workspace.create()
        self._options, cells, entries = data_options, [], []
        for point in itertools.product(*grid.values()):
            values = dict(zip(grid, point, strict=True))
            given = {"data.name": "sample"} | (fixed or {}) | values
            own = [self._trial(given | {"seed": seed}, results) for seed in seeds]
            cells.append(Cell(values=values, keys=tuple(each.key for each in own)))
            entries += own
        self.run = SweepRun(
            name="s",
            profile=None,
            description=data_options.get("text", ""),
            started=datetime.now(UTC),
            axes=tuple(grid),
            cells=tuple(cells),
            trials=tuple(entries),
            notes=(),
            question=question
            and Question(**{"in_advance": True} | question, stated=datetime.now(UTC)),
        )
        self.workspace.record(self.run)
        self.summary = Summary.read(self.workspace, self.run)
        self.reader = TableReader(self.workspace)

    def _trial(self, given, results):
        dataset = _dataset(given["data.name"], **self._options)
        data.store(self.workspace, dataset.splits.values(), [])
        spec = TrialSpec.from_config(given).fitted_to(dataset)
        config = canonical(spec.to_config(PENALTIES if "prior" in spec.penalties else ()))
        scores = AnalysisEntry(name="scores", key="0", settings={}, passes=1)
        entry = TrialEntry(
            name=" ".join(f"{k}={v}" for k, v in given.items()),
            config=config,
            key=key_of(config),
            setting=key_of(config | {"seed": None}),
            data=data.describe(dataset),
            analyses=(scores,),
        )
        wanted = results(config)
        if wanted and not self.workspace.trial(entry).state().trained:
            finish(self.workspace.trial(entry), dataset, dict(wanted))
        return entry


def finish(trial, dataset, wanted):
    rng, metrics, predictions = np.random.default_rng(int(trial.key[:8], 16)), {}, []
    for name in ("dev", "test"):
        split = dataset.splits[name]
        rows = len(split)
        gold = np.array(split.column("label"))
        other = np.where(gold == dataset.labels[0], *dataset.labels[::-1])
        predicted = np.where(rng.permutation(rows) < wanted.pop(name, 0.8) * rows, gold, other)
        metrics[f"{name}.macro_f1"] = f1_score(gold, predicted, average="macro")
        metrics[f"{name}.accuracy"] = float(np.mean(gold == predicted))
        columns = {"id": split.column("id"), "label": gold, "predicted": predicted}
        columns["probabilities"] = np.eye(2)[(predicted == dataset.labels[1]) * 1].tolist()
        predictions.append(pa.table({"split": [name] * rows, **columns}))
    examples = []
    for name, mean in wanted.items():
        ids = dataset.splits["dev" if name.startswith("dev.") else "test"].column("id")
        noise = rng.normal(0, abs(mean) / 10, len(ids))
        values = mean + noise - noise.mean()
        examples.append(pa.table({"id": ids, "metric": [name] * len(ids), "value": values}))
    first = next(iter(dataset.test))
    spans = {"starts": [[0, 2]], "ends": [[1, len(first.text)]]}
    highlights = {"id": [first.id], **spans, "attention": [[0.1, 0.9]], "oracle": [[1.0, 0.0]]}
    tables = {"predictions": pa.concat_tables(predictions), "highlights": pa.table(highlights)}
    tables |= {"examples": pa.concat_tables(examples)} if examples else {}

    task = trial.tasks["scores"]
    task.folder.path.mkdir(parents=True)
    for name, table in tables.items():
        pq.write_table(table, task.folder.path / f"{name}.parquet")
    files = {path.name: path.stat().st_size for path in task.folder.path.iterdir()}
    headline = ["dev.macro_f1", "test.macro_f1", *wanted]
    provenance = {"device.precision": "float32", "device.name": "a CPU"}
    made = {"started": 0, "ended": 20, "provenance": provenance}
    task.finish({"metrics": metrics | wanted, "headline": headline, "files": files} | made)
    seconds = {"train.seconds": 10.0 + trial.entry.config["seed"]}
    trial.folder.training.finish(made | {"metrics": seconds, "weights": {}, "files": {}})


def _dataset(name, labels=("no", "yes"), text="some words", topic=None):
    def split(part):
        return Split.of(
            Example(f"{part}-{row}", f"{row % 10} {text} {name} {row}", labels[row % 2], topic)
            for row in range(ROWS)
        )

    return Dataset(labels, split("train"), split("dev"), split("test"))
