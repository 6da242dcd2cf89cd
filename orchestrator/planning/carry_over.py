"""Reuse trials that the first release stored under defaults that have since been corrected.

A corrected default gives a trial a new key. The stored trial is still taken, unless the old default
made its own result wrong. None of this touches a workspace that a later release began.
"""

from collections.abc import Callable, Collection, Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SCORES, AnalysisEntry, ExtraEntry, TrialEntry
from orchestrator.workspace.trials import TrialFolder
from workloads.datasets import LIKE_VAST, DataSettings
from workloads.datasets.report import Reader
from workloads.datasets.store import DataStore
from workloads.errors import InputError
from workloads.models.base import ModelSettings
from workloads.models.truncation import readers
from workloads.text.examples import Dataset, Example, Split
from workloads.text.words import NEGATIONS, words_of
from workloads.training.settings import TrainSettings
from workloads.training.spec import TrialSpec

_FORMER_MODEL = {
    "max_topic_tokens": 10,
    "stopwords": "english",
    "keep_negations": False,
    "long_texts": "cut",
}
_SIGNIFICANT = 0.01  # the p-value below which negations count as telling the label
_WORDS_OF_A_NAME = 3  # a longer topic is a sentence, which loses meaning when it is cut


class CarryOver:
    def __init__(
        self, workspace: Workspace, store: DataStore, extra_rows: Callable[[], Iterable[Split]]
    ) -> None:
        self.notes: list[str] = []
        self._workspace, self._store, self._extra_rows = workspace, store, extra_rows
        self._data: dict[Hashable, DataSettings] = {}
        self._models: dict[Hashable, ModelSettings] = {}
        self._stands: dict[Hashable, bool] = {}  # a search asks again while the trial is running

    @cached_property
    def _stored(self) -> list[TrialEntry]:
        """The first release's trials, recognised by their lack of `train.ties`."""
        runs = (run for name in self._workspace.sweep_names() for run in self._workspace.runs(name))
        trials = (entry for run in runs for entry in run.trials)
        return [entry for entry in trials if entry.data and "train.ties" not in entry.config]

    def spec(self, spec: TrialSpec) -> TrialSpec:
        """Give the spec the stored trials' data and model, so that new seeds can join them."""
        corrected = not spec.data.name or spec.data.fraction < 1 or spec.model.has_layers
        if spec.data.name in LIKE_VAST or not (corrected and self._stored):
            return spec
        with suppress(InputError):  # the planner will hit the same error, and report it
            if (of_data := (spec.data, spec.given)) not in self._data:
                self._data[of_data] = self._former_sample(self._former_split(spec))
            spec = replace(spec, data=self._data[of_data])
            if (of_model := (spec.data, spec.model, spec.given)) not in self._models:
                self._models[of_model] = self._former_model(spec)
            return replace(spec, model=self._models[of_model])
        return spec

    def with_former_selection(self, spec: TrialSpec, dataset: Dataset) -> TrialSpec | None:
        """Return the spec with the old rule for choosing an epoch, if trials may have used it."""
        if spec.data.name or "train.ties" in spec.given or not self._stored:
            return None
        train = spec.train.fitted_to(dataset, own_data=False)
        return replace(spec, train=train.model_copy(update={"ties": "first"}))

    def stands(self, key: str, spec: TrialSpec, dataset: Dataset) -> bool:
        """Return whether the trial stored under `key` kept the best epoch by the new rule."""
        then, now = spec.train.fitted_to(dataset, own_data=False), spec.fitted_to(dataset).train
        if (key, now) not in self._stands:
            self._stands[key, now] = _epoch_stands(self._workspace.trial_folder(key), then, now)
        return self._stands[key, now]

    def _former_split(self, spec: TrialSpec) -> DataSettings:
        """Keep the stored unstratified split if each of its sides has every class."""
        if spec.data.name or "data.stratify" in spec.given:
            return spec.data
        former = spec.data.model_copy(update={"stratify": False})
        with suppress(InputError):
            then, now = (self._store.load(each.whole()) for each in (former, spec.data))
            sides = then.train, then.dev, then.test
            whole = all(side.classes == len(then.labels) for side in sides)
            if then.dev.digest != now.dev.digest and whole and self._has("dev", then.dev):
                self.notes.append(
                    f"{former.whole().title} keeps the split that this workspace's earlier trials "
                    "have. To draw a stratified one, set data.stratify: true."
                )
                return former
        return spec.data

    def _former_sample(self, data: DataSettings) -> DataSettings:
        """Keep the stored fraction if it has every class and no annotated rows enlarged it."""
        if data.fraction == 1 or data.keep_annotated is not None or data.keeps_annotated:
            return data
        former = data.model_copy(update={"keep_annotated": True})
        with suppress(InputError):
            then = self._store.load(former)
            train = as_keyed(then.train, data)
            sound = train.classes == len(then.labels) and not len(train.annotated)
            if sound and self._has("train", train):
                return former
        return data

    def _former_model(self, spec: TrialSpec) -> ModelSettings:
        """Keep the old settings unless they cut a text, harm a topic or delete negations."""
        model, dataset = spec.model, self._store.load(spec.data)
        changed = type(model).model_fields.keys() & _FORMER_MODEL if model.has_layers else ()
        unset = (name for name in changed if f"model.{name}" not in spec.given)
        former = model.model_copy(update={name: _FORMER_MODEL[name] for name in unset})
        starts = {
            each.pretrained.digest
            for each in self._stored
            if each.pretrained and each.data and each.config["model.kind"] == model.kind
            if each.data.digests["train"] == as_keyed(dataset.train, spec.data).digest
        }
        if not starts or former.identity(dataset) == model.identity(dataset):
            return model
        pretrained = former.pretrained(dataset, self._store)
        if not pretrained or pretrained.digest not in starts:
            return model
        built = former.build(dataset, pretrained)
        splits = [*dataset.splits.values(), *self._extra_rows()]
        topics = {example.topic: example for split in splits for example in split if example.topic}
        harmed = (_harms(each, topics.values()) for each in readers(built) if each.part == "topic")
        if "model.max_topic_tokens" not in spec.given and any(harmed):
            return model
        text_readers = (each for each in readers(built) if each.part == "text")
        cuts = (reader.unread(row) for reader in text_readers for row in chain(*splits))
        if "model.long_texts" not in spec.given and not spec.data.name and any(cuts):
            self.notes.append(
                f"This workspace's earlier trials cut the long texts of {spec.data.whole().title}, "
                "and new ones read them whole. To reuse the old, set model.long_texts: cut."
            )
            return model
        deletes = model.is_frozen and getattr(former, "stopwords", None) == "english"
        return model if deletes and _negation_tells_the_label(dataset.train) else former

    def _has(self, side: str, split: Split) -> bool:
        return any(each.data and each.data.digests[side] == split.digest for each in self._stored)


def as_keyed(split: Split, data: DataSettings, *, reads_rationales: bool = False) -> Split:
    """Return a split as it enters a key. SST's rationales do only where they are used.

    The first release read none, and so its trials and analyses on SST keep their keys.
    """
    return split.unannotated if data.has_derived_rationales and not reads_rationales else split


def classes_stand(folder: TrialFolder, entry: AnalysisEntry, dataset: Dataset) -> bool:
    """Return whether a stored analysis predicted only classes that its set and slices have.

    Only then is its macro-F1 already over the classes that the set has.
    """
    files = (folder.analysis(entry).result() or {}).get("files", ())
    endings = "predictions.parquet", "faithfulness.parquet"
    if not (name := next((each for each in files if each.endswith(endings)), None)):
        return False
    table = pq.read_table(pa.BufferReader((folder.analysis(entry).folder / name).read_bytes()))
    for side, split in (("dev", dataset.dev), ("test", dataset.test)):
        sides = table["split"] if "split" in table.column_names else pa.repeat("test", len(table))
        own = table.filter(pc.equal(sides, side))
        rows = pc.index_in(own["id"], split.table["id"]).to_numpy()
        for subset in (rows, *split.by_tag().values()):
            part = own.filter(np.isin(rows, subset))
            predicted = np.ravel(part["predicted"].to_pylist())
            if not set(predicted) <= set(part["label"].to_pylist()):
                return False
    return True


def unchecked_for_leaks(folder: TrialFolder, analyses: Iterable[AnalysisEntry]) -> set[ExtraEntry]:
    """Return the extra test sets that the first release scored: they lack `gold_classes`."""
    scored = (each for each in analyses if each.analysis == SCORES)
    results = ((each.extra, folder.analysis(each).result()) for each in scored if each.extra)
    return {extra for extra, result in results if result and "gold_classes" not in result}


def _epoch_stands(folder: TrialFolder, former: TrainSettings, train: TrainSettings) -> bool:
    if not (history := [epoch["metrics"] for epoch in folder.history()]):
        return bool(folder.training.result())  # it has no epochs
    then, now = (f"dev.{each.select_by}" for each in (former, train))
    if then != now and train.patience and len(history) < train.epochs:
        return False  # the old rule stopped it early
    result = folder.training.result()
    kept = history[result["metrics"]["train.kept_epoch"] - 1] if result else None
    kept = kept or max(history, key=lambda metrics: metrics.get(then, 0))
    return now in kept and kept[now] == max(metrics.get(now, 0) for metrics in history)


def _harms(reader: Reader, examples: Collection[Example]) -> bool:
    """Return whether truncation cuts a long topic, or makes two short ones the same."""
    cut = (each for each in examples if reader.unread(each))
    if any(len(words_of(str(each.topic))) > _WORDS_OF_A_NAME for each in cut):
        return True
    return len({str(each.topic)[: reader.reach(each)] for each in examples}) < len(examples)


def _negation_tells_the_label(train: Split) -> bool:
    from scipy.stats.contingency import chi2_contingency, crosstab

    negated = [not NEGATIONS.isdisjoint(words_of(text)) for text in train.column("text")]
    return chi2_contingency(crosstab(negated, train.column("label")).count).pvalue < _SIGNIFICANT
