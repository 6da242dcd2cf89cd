"""Measure unintended bias against groups, by the three AUCs of Borkan et al. (2019).

Each example's value is its pseudo-value: the measure plus its own influence on it. Their mean is
the measure, and resampling them gives its interval, as for any other metric.
"""

from itertools import chain
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from workloads import plotting
from workloads.analyses.base import ExampleAnalysis, Measured
from workloads.analyses.context import Context
from workloads.analyses.measures import Measure, Values
from workloads.errors import InputError, brief, unknown
from workloads.models.base import Classifier, ModelSettings, predict
from workloads.registry import Better, MetricKind
from workloads.text.batching import Rows
from workloads.text.examples import Dataset, Indices, Split
from workloads.text.tags import column_name, parsed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Mask = NDArray[np.bool_]

_BENIGN = {"normal", "non-toxic", "nontoxic", "not toxic", "none", "benign", "0", "false", "no"}


class Bias(ExampleAnalysis):
    """Does the model treat some groups of people worse than others?

    It gives the three AUCs of Borkan et al. (2019) for each group of a column in `data.slices`,
    under names such as `bias.bpsn.group_NAME`. The metric without a group is the generalised mean
    of the groups that have both sides, which by default is (mean AUC⁻⁵)^(−1/5).

    - A low subgroup AUC means that the model confuses the group's harmful and harmless texts.
    - A low BPSN (background positive, subgroup negative) means that it flags harmless texts about
      the group. This sets them against the background's harmful texts.
    - A low BNSP (background negative, subgroup positive) means that it misses harmful texts about
      the group. This sets them against the background's harmless texts.
    """

    name = "bias"
    metrics: ClassVar = {
        "bias.subgroup_auc": MetricKind("Subgroup AUC", Better.HIGHER, "groups"),
        "bias.bpsn": MetricKind("BPSN AUC", Better.HIGHER, "groups"),
        "bias.bnsp": MetricKind("BNSP AUC", Better.HIGHER, "groups"),
    }
    has_slices = False

    column: str | None = None
    """The column of groups, if `data.slices` has several."""
    benign: str | int | None = None
    """The label of harmless texts; all others count as harmful. It is recognised if one label is
    `normal`, `non-toxic`, `nontoxic`, `not toxic`, `none`, `benign`, `no`, `false` or `0`."""
    background: Literal["rest", "groups"] = "rest"
    """Whether a group is set against all other rows, or against the rows of the other groups, as in
    HateXplain's paper."""
    power: float = Field(-5.0, lt=0, ge=-50)
    """The power of the generalised mean over groups."""

    def why_not_applicable(self, model: ModelSettings, dataset: Dataset) -> str | None:
        columns = _groups_by_column(dataset.test)
        if not columns:
            return "the test set has no groups; name their column with data.slices"
        if self.column is None and len(columns) > 1:
            return f"the test set is sliced by {', '.join(columns)}; choose one with bias.column"
        if not self._groups(dataset.test):
            return f"the test set is not sliced by {brief(self.column)} (bias.column)"
        return None

    def check(self, model: Classifier) -> None:
        self._benign(model.labels)

    def passes_per_example(self) -> int:
        return 1

    def measure(self, context: Context, rows: Rows) -> Measured:
        benign = self._benign(context.model.labels)
        probabilities = predict(context.model, rows, context.progress)
        scores = np.delete(probabilities, benign, 1).sum(1, dtype=np.float64)
        harmful, everyone = rows.labels != benign, np.arange(len(rows))
        groups = {name: np.isin(everyone, own) for name, own in self._groups(rows.examples).items()}
        in_some_group = np.any(list(groups.values()), axis=0)

        by_family: dict[str, list[Measure]] = {family: [] for family in self.metrics}
        for name, group in groups.items():
            background = ~group if self.background == "rest" else in_some_group & ~group
            areas = {
                "bias.subgroup_auc": auc(scores, group & harmful, group & ~harmful),
                "bias.bpsn": auc(scores, background & harmful, group & ~harmful),
                "bias.bnsp": auc(scores, group & harmful, background & ~harmful),
            }
            for family, values in areas.items():
                by_family[family].append(Measure(family, f"group_{name}", values))
        means = []
        for family, of_groups in by_family.items():
            values = generalised_mean([each.values for each in of_groups], self.power, len(rows))
            means.append(Measure(family, None, values))
        measures = [*means, *chain(*by_family.values())]
        return Measured(measures, means, {"bias": self._draw(groups, by_family, means)})

    def _groups(self, test: Split) -> dict[str, Indices]:
        columns = _groups_by_column(test)
        return columns.get(column_name(self.column or next(iter(columns), "")), {})

    def _benign(self, labels: tuple[str, ...]) -> int:
        """Return the label of harmless texts. All the others count as one harmful class."""
        wanted = _BENIGN if self.benign is None else {str(self.benign).casefold()}
        found = [number for number, label in enumerate(labels) if label.casefold() in wanted]
        if len(found) == 1:
            return found[0]
        if self.benign is None:
            raise InputError(f"bias.benign should say which of {brief(list(labels))} is harmless")
        raise InputError(f"bias.benign: {unknown('label', str(self.benign), labels)}")

    def _draw(
        self, groups: dict[str, Mask], by_family: dict[str, list[Measure]], means: list[Measure]
    ) -> "Figure":
        title = "AUC by group, ± SE; a low one shows bias"
        figure, row = plotting.new_figure(title, 3, width=11, height=2 + 0.28 * len(groups))
        names = [f"{name} ({members.sum():,})" for name, members in groups.items()]
        for axes, (family, own), mean in zip(row, by_family.items(), means, strict=True):
            values = np.array([each.values for each in [*own, mean]])
            errors = values.std(1) / np.sqrt(values.shape[1])
            places = range(len(values))
            axes.errorbar(values.mean(1), places, xerr=errors, fmt="o", color=plotting.BLUE)
            labels = [*names, "generalised mean"] if axes is row[0] else [""] * len(values)
            axes.set_yticks(places, labels)
            axes.set(xlabel=self.metrics[family].title, ylim=(len(values) - 0.4, -0.6))
            axes.grid(axis="x", alpha=0.3)
        return figure


def auc(scores: Values, positives: Mask, negatives: Mask) -> Values:
    """Return pseudo-values of the chance that a positive outscores a negative (DeLong's)."""
    if not (positives.any() and negatives.any()):
        return np.full(len(scores), np.nan)

    def beaten(own: Mask, others: Mask) -> Values:
        """For each of `own`, return the share of `others` that it outscores. A tie counts half."""
        ranked = np.sort(scores[others])
        counts = [np.searchsorted(ranked, scores[own], side) for side in ("left", "right")]
        return np.mean(counts, 0) / len(ranked)

    wins, losses = beaten(positives, negatives), beaten(negatives, positives)
    area = wins.mean()
    values = np.full(len(scores), area)
    values[positives] += (wins - area) / positives.mean()
    values[negatives] += (1 - losses - area) / negatives.mean()
    return values


def generalised_mean(by_group: list[Values], power: float, size: int) -> Values:
    """Return pseudo-values of (mean AUCᵖ)^(1/p), over the groups whose AUC is defined."""
    if not (defined := [each for each in by_group if not np.isnan(each).any()]):
        return np.full(size, np.nan)
    areas = np.mean(defined, 1)
    if areas.min() < 1e-6:  # with a negative power, one AUC of 0 makes the mean 0
        return defined[areas.argmin()]
    mean = np.mean(areas**power) ** (1 / power)
    slopes = (areas / mean) ** (power - 1) / len(areas)  # ∂mean/∂area
    return mean + slopes @ (defined - areas[:, None])


def _groups_by_column(split: Split) -> dict[str, dict[str, Indices]]:
    columns: dict[str, dict[str, Indices]] = {}
    for tag, rows in split.by_tag().items():
        if found := parsed(tag):
            column, group = found
            columns.setdefault(column, {})[group] = rows
    return columns
