"""The data sets, by name, and the settings that choose and reduce one."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from workloads.datasets.files.settings import OwnFiles
from workloads.datasets.named import (
    babi,
    cnn,
    esnli,
    hatexplain,
    imdb,
    movies,
    newsgroups,
    qqp,
    restricted,
    sample,
    snli,
    sst,
    star_reviews,
    toxic_spans,
    vast,
)
from workloads.datasets.shortcuts import Kind
from workloads.datasets.source import FunctionSource, Source
from workloads.errors import unknown
from workloads.registry import Registry
from workloads.settings import LabelMap, Probability, Seed
from workloads.text.annotators import Merge

DATASETS = Registry[Source | FunctionSource](
    "data set",
    [
        *(vast.SOURCE, sst.SOURCE, imdb.SOURCE, star_reviews.YELP, star_reviews.AMAZON),
        *(newsgroups.SOURCE, restricted.TWEETS, restricted.ANEMIA, restricted.DIABETES),
        *(snli.SOURCE, qqp.SOURCE, *map(babi.task, (1, 2, 3)), cnn.SOURCE, sample.SOURCE),
        *(toxic_spans.SOURCE, hatexplain.SOURCE, esnli.SOURCE, movies.SOURCE),
    ],
)

LIKE_VAST = [name for name, each in DATASETS.items() if isinstance(each, Source) and each.like_vast]
CUT_AS_PUBLISHED = [
    name for name, each in DATASETS.items() if isinstance(each, Source) and each.cuts_long_texts
]

_SETS_OF_FILES = (["file"], ["test"], ["train", "test"], ["train", "dev", "test"])


class DataSettings(OwnFiles):
    name: str | None = Field(None, title="Data")
    """A data set that xstance knows by name, or one of your plug-ins."""
    labels: LabelMap = None
    """New names for some labels, as in `{hatespeech: toxic, offensive: toxic}`. Giving two the same
    name joins them, and mapping one to null drops its rows."""
    merge: Merge | None = Field(None, title="Merge")
    """How several people's marks become one rationale. By default a row keeps its own rationale if
    it has one, and otherwise gets the mean.

    - `mean` scores each character by the share of people who marked it, or by the mean of their
      scores with each person's highest as 1. Plausibility still counts every marked token.
    - `union` marks what anyone marked.
    - `majority` marks what more than half marked, which may leave a row with no rationale.
    """
    fraction: float = Field(1.0, gt=0, le=1)
    """The share of the training rows to train on. The sample has the labels' proportions, and at
    least one row of each. Smaller samples lie inside larger ones, and dev and test stay whole."""
    rows: PositiveInt | None = Field(None, title="Training rows")
    """The number of training rows to train on, in place of a share."""
    keep_annotated: bool | None = None
    """Whether `data.fraction` keeps every row that has a rationale, and takes its share of the
    rest. By default it does so on VAST and `sample`, as Jayaram and Allaway did."""
    seed: Seed | None = None
    """The seed for sampling training rows and for planting a shortcut. If it is unset, 0 is used,
    but a tenth or a quarter of VAST is then the authors' own subset of 1,788 or 3,801 rows, if its
    file is there."""
    rationale_holdout: Probability = 0.0
    """The share of the annotated training texts to keep out of training, with all their rows, so
    that λ can be chosen on their rationales. It is drawn after `data.fraction`, is the same for
    every trial, and plays no part in choosing the epoch."""
    keep_leaked: bool = False
    """Whether to score your dev and test rows even if the model was trained on them. The results
    then carry a warning."""
    shortcut: Kind | None = Field(None, title="Shortcut")
    """Plants words that decide the label in a fifth of train and dev.

    - With `single`, each class has a word of its own.
    - With `context`, that word counts only if a context word is there too.
    - With `ordered`, a text has the words of two classes, and the first one counts.
    """
    folds: int | None = Field(None, ge=2, le=100, title="Folds")
    """The number of folds for cross-validation."""
    fold: PositiveInt | None = Field(None, title="Fold")
    """The one fold to test on, counted from 1. By default each fold has its own trials, and they
    are judged together. Make this an axis to see each fold alone."""

    @field_validator("name")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        if name is not None and name not in DATASETS:
            raise ValueError(unknown(DATASETS.noun, name, DATASETS))
        return name

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        given = {f"data.{name}" for name in self.identity()}
        if unused := sorted(given.intersection(self._unused_keys("data"))):
            raise ValueError(f"{unused[0]} is for your own files; give either data.name or those")
        if not self.name and list(self.paths) not in _SETS_OF_FILES:
            raise ValueError(
                "give either data.name, data.file, or data.train and data.test with any data.dev"
            )
        if self.rows and self.fraction < 1:
            raise ValueError("give either data.rows or data.fraction; set data.fraction to 1")
        if self.fold and self.fold > (self.folds or 0):
            raise ValueError(f"data.fold is {self.fold}, so data.folds must be at least that")
        if (self.folds or self.shortcut) and self.is_for_testing_only:
            key = "data.folds" if self.folds else "data.shortcut"
            raise ValueError(f"{key} needs rows to train on; give them as data.file")
        return self

    def to_config(self, section: str) -> dict[str, Any]:
        unused = self._unused_keys(section)
        if not self.folds:
            unused += [f"{section}.folds", f"{section}.fold"]
        return {key: each for key, each in super().to_config(section).items() if key not in unused}

    def _unused_keys(self, section: str) -> list[str]:
        """Return the keys that do not apply to this source of data."""
        if self.published:
            return OwnFiles.dotted_keys(section)
        if self.name:  # a plug-in, whose tables are read as files are
            return [f"{section}.{name}" for name in ("file", "train", "dev", "test")]
        return []

    @property
    def published(self) -> Source | None:
        """The built-in data set that it names. Any other data is the user's own."""
        source = DATASETS.get(self.name or "")
        return source if isinstance(source, Source) else None

    @property
    def title(self) -> str:
        name = self.name or Path(str(self.file or self.train or self.test)).name
        name += f", {self.shortcut} shortcut" if self.shortcut else ""
        name += f", fold {self.fold} of {self.folds}" if self.fold else ""
        if self.rows:
            return f"{name}, {self.rows:,} rows"
        return name if self.fraction == 1 else f"{name} {100 * self.fraction:.3g}%"

    @property
    def keeps_annotated(self) -> bool:
        """Whether `fraction` is of the unannotated rows alone, as in the experiments on VAST."""
        return self.name in LIKE_VAST if self.keep_annotated is None else self.keep_annotated

    @property
    def has_derived_rationales(self) -> bool:
        return bool(self.published and self.published.derived_rationales)

    def whole(self) -> Self:
        """Return the settings of the same data, with no rows sampled, held out or planted."""
        reducing = "fraction", "rows", "keep_annotated", "seed", "rationale_holdout", "shortcut"
        fields = type(self).model_fields
        return self.model_copy(update={name: fields[name].default for name in reducing})

    def unfolded(self) -> Self:
        return self.model_copy(update={"folds": None, "fold": None})
