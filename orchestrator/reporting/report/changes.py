"""The test examples that a setting changed most: those that it fixed, and those that it broke."""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from orchestrator.comparison.samples import TableReader
from orchestrator.reporting.answer import Answer
from orchestrator.reporting.report.heatmaps import Heatmap, Shading, title_of
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SCORES
from orchestrator.workspace.trials import TrialState
from workloads.errors import InputError
from workloads.text.examples import Split
from workloads.text.highlights import Word, abridged, shaded

_MOST_PAIRS = 4
_WHAT = (
    "The test examples whose true label gained or lost the most probability, as a mean over seeds, "
    "among those that the first seed got right under one setting alone."
)


def legend(heatmaps: Sequence[Heatmap]) -> str:
    words = (word for heatmap in heatmaps for each in heatmap.shadings for word in each.words)
    if any(word.level for word in words):
        return f"{_WHAT} Dark words are clearly among a text's top eighth by that seed's attention."
    return f"{_WHAT} To shade one, run xstance explain with both trials' keys and its --id."


def changed(
    answer: Answer, reader: TableReader, count: int, workspace: Workspace | None
) -> Iterator[Heatmap]:
    """Yield `count` of each kind for the leading settings. Shading needs the `workspace`."""
    summary, labels = answer.comparisons.summary, answer.labels
    for group, cell in islice(answer.leading(), _MOST_PAIRS if count else 0):
        if not group.baseline or group.baseline.keys == cell.keys:
            continue
        cells = group.baseline, cell
        if not (seeds := _paired(*(summary.trials(each)[:: each.folds] for each in cells))):
            continue
        first = seeds[0]
        data = first[0].trial.entry.data
        assert data
        split = reader.split(data.digests["test"])
        gold = np.array([data.labels.index(label) for label in split.column("label")])
        # [seeds, 2, examples, classes], where the baseline is the first of the two
        probabilities = np.array([[_probabilities(reader, s) for s in pair] for pair in seeds])
        right = probabilities.argmax(3) == gold
        before, after = probabilities[..., np.arange(len(gold)), gold].mean(0)
        if not (rows := _most_changed(after - before, right[0, 0], right[0, 1], count)):
            continue

        examples = split.take([row for _, row in rows])
        method = "pooled" if first[1].config.get("prior.attribution") == "pooled" else "maw"
        words = [_words(workspace, state, examples, method) for state in first]
        for number, ((kind, row), example) in enumerate(zip(rows, examples, strict=True)):
            shadings = []
            for side, state in enumerate(first):
                own = probabilities[0, side, row]
                outcome = f"{data.labels[own.argmax()]} at {own.max():.2f}"
                if len(seeds) > 1:
                    outcome += f"; right with {right[:, side, row].sum()} of {len(seeds)} seeds"
                title = labels.as_baseline(group.own(cells[side]))
                shadings.append(Shading(title, outcome, state.trial.key, words[side][number]))
            by = f"{kind} by {labels.setting(group.own(cell))}{labels.within(group)}"
            title = f"{by}: id {title_of(example)}"
            yield Heatmap(f"{by} {example.id}", title, shadings, side_by_side=True)


def _most_changed(
    gains: NDArray[np.float32],
    was_right: NDArray[np.bool_],
    is_right: NDArray[np.bool_],
    count: int,
) -> list[tuple[str, int]]:
    """Return the fixed rows that gained most, and then the broken rows that lost most."""
    fixed = is_right & ~was_right & (gains > 0)
    broken = was_right & ~is_right & (gains < 0)
    rising = np.argsort(gains, kind="stable")
    falling = rising[::-1]
    kinds = {"Fixed": falling[fixed[falling]], "Broken": rising[broken[rising]]}
    return [(kind, int(row)) for kind, rows in kinds.items() for row in rows[:count]]


def _paired(
    old: Sequence[TrialState], new: Sequence[TrialState]
) -> list[tuple[TrialState, TrialState]]:
    """Pair by seed the trials that are scored on the same rows, with the same labels."""

    def scored_on(state: TrialState) -> object:
        data = state.trial.entry.data
        return data and SCORES in state.results and (data.digests["test"], data.labels)

    by_seed = {state.config["seed"]: state for state in old}
    pairs = ((by_seed.get(state.config["seed"]), state) for state in new)
    return [(a, b) for a, b in pairs if a and scored_on(a) and scored_on(a) == scored_on(b)]


def _probabilities(reader: TableReader, state: TrialState) -> NDArray[np.float32]:
    table = reader.table(state, SCORES, "predictions", split="test")
    assert table
    return pc.list_flatten(table["probabilities"]).to_numpy().reshape(len(table), -1)


def _words(
    workspace: Workspace | None, state: TrialState, examples: Split, method: str
) -> list[list[Word]]:
    """Shade the examples, if all the trial's weights are in the workspace."""
    if workspace and not (state.trial.entry.given or state.config.get("lora.rank")):
        from orchestrator.workspace.trained import Trained  # which loads torch

        try:
            trained = Trained.of_trial(workspace, state)
            return [abridged(e.words) for e in trained.explain(examples, trained.method(method))]
        except InputError as error:  # its weights were freed, or it has code of its own
            logging.info("The changed examples are not shaded: %s", error)
    return [shaded(example, [], [], np.zeros(0), np.inf) for example in examples]
