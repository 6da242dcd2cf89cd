"""Load data sets from the data folder: download, parse, reduce and cache each only once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from platformdirs import user_cache_path

from workloads.cache import Cache, fingerprint
from workloads.datasets import DATASETS, DataSettings
from workloads.datasets.archives import files_under
from workloads.datasets.download import Observer, RemoteFile, download_missing, ignore_progress
from workloads.datasets.files import read_own_files
from workloads.datasets.files.eraser import files_read_with
from workloads.datasets.folds import fold_of
from workloads.datasets.overlaps import without_leaks
from workloads.datasets.relabelling import relabelled
from workloads.datasets.shortcuts import with_shortcut
from workloads.datasets.source import FunctionSource, Source, hold_out, labels_of
from workloads.errors import InputError, NotDownloadedError
from workloads.files import is_address
from workloads.text.annotators import remerged
from workloads.text.examples import PARTIAL, Dataset, Split
from workloads.text.tags import parsed

_PARTIAL_BELOW = 0.9  # a copy with less than this share of the paper's rows is called partial


class DataStore:
    def __init__(
        self,
        root: Path | None = None,
        *,
        download: bool = True,
        observer: Observer = ignore_progress,
        cache: Cache | None = None,
        copy_of: Callable[[str], Path] = Path,
    ) -> None:
        """`copy_of` returns a local copy of a file or folder in a bucket."""
        self.root = root or user_cache_path("xstance") / "data"
        self.may_download = download
        self.cache = cache
        self._observer = observer
        self._copy_of = copy_of
        self._as_read: dict[DataSettings, Dataset] = {}
        self._wholes: dict[DataSettings, Dataset] = {}

    def folder(self, name: str) -> Path:
        return self.root / (getattr(DATASETS[name], "shared_folder", None) or name)

    def local(self, path: str) -> Path:
        if not is_address(path):
            return Path(path)
        if not self.may_download:
            raise NotDownloadedError(f"{path} would have to be downloaded")
        return self._copy_of(path)

    def load(self, settings: DataSettings) -> Dataset:
        if source := settings.published:
            self.fetch(source.files, self.folder(source.name), f"the data set '{source.name}'")
        is_a_function = settings.name and not source  # which may return other rows each time
        if self.cache is None or settings.name == "sample" or is_a_function:
            return self._reduced(settings)
        if source:
            files = files_under(self.folder(source.name))
        else:
            paths = map(self.local, settings.paths.values())
            files = [file for path in paths for file in files_read_with(path)]
        identity = ["dataset", settings.model_dump(), fingerprint(files)]
        return _cached(self.cache, identity, partial(self._reduced, settings))

    def once(self, identity: object, make: Callable[[], pa.Table]) -> pa.Table:
        return make() if self.cache is None else self.cache.table(identity, make)

    def fetch(self, files: Sequence[RemoteFile], folder: Path, what: str) -> None:
        if any(file.required and not file.find(folder) for file in files):
            if not self.may_download:
                raise NotDownloadedError(f"{what} has not been downloaded to {folder} yet")
            download_missing(files, folder, self._observer)

    def _reduced(self, settings: DataSettings) -> Dataset:
        dataset, share = self._fraction(settings), settings.rationale_holdout
        # Train and dev enter a trial's key, so adding a slice must leave them as they are.
        dataset = replace(dataset, train=_unsliced(dataset.train), dev=_unsliced(dataset.dev))
        dataset = hold_out_rationales(dataset, share) if share else dataset
        if not settings.shortcut:
            return dataset
        whole = self._whole(settings.whole())
        return with_shortcut(dataset, whole, settings.shortcut, settings.seed or 0)

    def _fraction(self, settings: DataSettings) -> Dataset:
        whole, fraction, seed = self._whole(settings.whole()), settings.fraction, settings.seed or 0
        if settings.rows:
            return sample_training(whole, settings.rows, seed, f"data.rows {settings.rows}")
        if fraction == 1:
            return whole
        if not settings.keeps_annotated:
            rows = round(fraction * len(whole.train))
            return sample_training(whole, rows, seed, f"data.fraction {fraction:g}")
        as_published = settings.seed is None and not (settings.folds or settings.labels)
        if (source := settings.published) and as_published:
            folder = self.folder(source.name)
            if published := source.published_subset(folder, fraction):
                return replace(whole, train=published.train, notes=whole.notes + published.notes)
        return sample_unannotated(whole, fraction, seed, derived=settings.has_derived_rationales)

    def _whole(self, settings: DataSettings) -> Dataset:
        """Return the unreduced data, with leaked rows dropped if it is the user's own.

        A publisher's splits stay as they are, so that results are comparable with the papers'.
        """
        if settings.fold:
            # A split by topic may leave rows out, and the folds are dealt from all of them.
            every_row = settings.unfolded().model_copy(update={"split_by": "auto"})
            return fold_of(self._whole(every_row), settings)
        files = settings.model_copy(update={"keep_leaked": False})  # which does not affect reading
        if files not in self._as_read:
            dataset = self._read(files).changed(partial(remerged, merge=settings.merge))
            self._as_read[files] = relabelled(dataset, settings.labels)
        if settings not in self._wholes:
            dataset = self._as_read[files]
            if not (settings.published or settings.is_for_testing_only):
                dataset = without_leaks(dataset, keep=settings.keep_leaked)
            self._wholes[settings] = dataset
        return self._wholes[settings]

    def _read(self, settings: DataSettings) -> Dataset:
        if settings.name is None:
            return read_own_files(settings, self.local)
        source = DATASETS[settings.name]
        if isinstance(source, FunctionSource):
            dataset = _read_function(source, settings)
        else:
            dataset = _read_published(source, self.folder(source.name))
        return replace(dataset, notes=tuple(f"{source.name}: {note}" for note in dataset.notes))


def _read_function(source: FunctionSource, settings: DataSettings) -> Dataset:
    """Read a plug-in's tables through temporary files, whose folder no message should name."""
    with TemporaryDirectory() as folder:
        files = settings.model_copy(update=source.write(Path(folder)))
        try:
            dataset = read_own_files(files)
        except InputError as error:
            raise InputError(str(error).replace(f"{folder}/", f"{source.name}: ")) from None
    return replace(dataset, notes=tuple(note.replace(f"{folder}/", "") for note in dataset.notes))


def _read_published(source: Source, folder: Path) -> Dataset:
    """Read a named data set, and warn if it is much smaller than its paper says."""
    dataset = source.read(folder)
    short = [
        f"{len(split):,} {name} rows where the paper has {size:,}"
        for (name, split), size in zip(dataset.splits.items(), source.sizes, strict=True)
        if len(split) < _PARTIAL_BELOW * size
    ]
    if not short:
        return dataset
    return replace(dataset, notes=(*dataset.notes, f"Warning: {PARTIAL}, with {'; '.join(short)}."))


def split_identity(digest: str) -> object:
    return ["split", digest]


def _cached(cache: Cache, identity: object, read: Callable[[], Dataset]) -> Dataset:
    """Cache each split under its digest, and under `identity` one row that lists the digests."""
    if (index := cache.get(identity)) is not None:
        (known,) = index.to_pylist()
        tables = [cache.get(split_identity(digest)) for digest in known["digests"]]
        if all(table is not None for table in tables):
            splits = dict(zip(known["splits"], map(Split, tables, known["digests"]), strict=True))
            return Dataset(tuple(known["labels"]), notes=tuple(known["notes"]), **splits)
    dataset = read()
    digests = [split.digest for split in dataset.splits.values()]
    for split in dataset.splits.values():
        cache.table(split_identity(split.digest), lambda: split.table)  # noqa: B023 (called at once)
    known = {"labels": dataset.labels, "notes": dataset.notes}
    known |= {"splits": tuple(dataset.splits), "digests": tuple(digests)}
    cache.put(identity, pa.Table.from_pylist([known]))
    return dataset


def sample_training(dataset: Dataset, rows: int, seed: int, setting: str) -> Dataset:
    """Sample rows in the labels' proportions. With the same seed, samples are nested."""
    column, whole = dataset.train.table["label"], len(dataset.train)
    labels = pc.index_in(column, pc.unique(column)).to_numpy()
    sizes = np.bincount(labels)
    if rows > whole:
        raise InputError(f"{setting} is more than the {whole:,} training rows that there are")
    if rows < len(sizes):
        raise InputError(
            f"{setting} leaves {rows:,} of {whole:,} training rows, "
            f"too few for {len(sizes):,} labels"
        )
    shuffled = np.random.default_rng(seed).permutation(whole)
    by_label = shuffled[np.argsort(labels[shuffled], kind="stable")]
    ranks = np.arange(whole) - (np.cumsum(sizes) - sizes)[labels[by_label]]  # within the label
    # Order the rows: the first of every label, then each label's others at even intervals.
    places = np.where(ranks, (ranks + 0.5) / sizes[labels[by_label]], 0)
    train = dataset.train.take(np.sort(by_label[np.argsort(places, kind="stable")[:rows]]))
    note = (
        f"{setting} is a sample drawn with data.seed {seed}: {rows:,} of {whole:,} training rows, "
        "in the labels' proportions."
    )
    return replace(dataset, train=train, notes=(*dataset.notes, note))


def sample_unannotated(
    dataset: Dataset, fraction: float, seed: int, *, derived: bool = False
) -> Dataset:
    """Keep every annotated row, and sample the rest. With the same seed, samples are nested.

    Rationales that are `derived` cost nobody any work, so their rows count as unannotated.
    """
    annotated = np.empty(0, np.int64) if derived else dataset.train.annotated
    rest = np.setdiff1d(np.arange(len(dataset.train)), annotated)
    drawn = np.random.default_rng(seed).permutation(rest)[: round(fraction * len(rest))]
    train = dataset.train.take(np.union1d(annotated, drawn))
    if not len(train):
        raise InputError(f"data.fraction {fraction:g} leaves none of {len(rest):,} training rows")
    labels_of(train, f"data.fraction {fraction:g}")
    note = (
        f"data.fraction {fraction:g} is a sample drawn with data.seed {seed}: "
        f"all {len(annotated):,} annotated rows and {len(drawn):,} of the other {len(rest):,}."
    )
    return replace(dataset, train=train, notes=(*dataset.notes, note))


def hold_out_rationales(dataset: Dataset, share: float) -> Dataset:
    """Hold out a share of the annotated texts, and drop all their rows from training."""
    setting = f"data.rationale_holdout {share:g}"
    annotated = dataset.train.take(dataset.train.annotated)
    texts = annotated.column("text")
    if len(set(texts)) < 2:
        raise InputError(f"{setting} needs two training texts with a rationale, or more")
    _, held_out = hold_out(annotated, share, setting, groups=texts)
    gone = pc.is_in(dataset.train.table["text"], held_out.table["text"]).to_numpy()
    train = dataset.train.take(np.flatnonzero(~gone))
    labels_of(train, setting)
    note = (
        f"{setting} holds out {len(held_out):,} of {len(annotated):,} annotated rows, and drops "
        f"{gone.sum() - len(held_out):,} unannotated rows of the same texts."
    )
    return replace(dataset, train=train, held_out=held_out, notes=(*dataset.notes, note))


def _unsliced(split: Split) -> Split:
    """Return the rows without the tags of columns."""
    distinct = split.table["tags"].combine_chunks().flatten().unique().to_pylist()
    if not any(map(parsed, distinct)):
        return split
    tags = [[tag for tag in own if not parsed(tag)] for own in split.table["tags"].to_pylist()]
    return split.with_column("tags", pa.array(tags))
