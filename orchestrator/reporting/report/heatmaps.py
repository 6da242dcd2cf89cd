"""The same test examples under the oracle and each setting, shaded as Jayaram and Allaway do."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from orchestrator.comparison.evidence import Evidence
from orchestrator.comparison.summary import Summary
from orchestrator.reporting.labels import Labels
from orchestrator.workspace.records import SCORES
from orchestrator.workspace.trials import TrialState
from workloads.text.examples import Example
from workloads.text.highlights import Word, shaded

LEGEND = (
    "Dark words are clearly among the top eighth of a text's tokens by attention (for a "
    "transformer, MAW), and light ones are near that limit. Each setting is shown by its first "
    "seed. The examples are a random draw, of those with a rationale if any has one."
)
_MOST_SETTINGS = 16


class Shading(NamedTuple):
    title: str
    outcome: str
    trial: str | None
    words: list[Word]


@dataclass(frozen=True)
class Heatmap:
    name: str
    title: str
    shadings: list[Shading]


def chosen(summary: Summary, evidence: Evidence, count: int) -> Iterator[Heatmap]:
    """So many for each test set."""
    labels, by_test = Labels(summary.run), defaultdict(list)
    for cell in summary.run.distinct_cells:
        scored = (s for s in summary.trials(cell) if s.file(SCORES, "highlights.parquet"))
        if (state := next(scored, None)) and (data := state.trial.entry.data):
            by_test[data.digests["test"]].append((labels.setting(cell.values) or "Model", state))
    for digest, models in by_test.items() if count else ():
        split, shown = evidence.split(digest), models[:_MOST_SETTINGS]
        highlights = [_highlights(evidence, state, count) for _, state in shown]
        places = {id_: place for place, id_ in enumerate(split.column("id"))}
        name = shown[0][1].config["data.name"] or "example"
        some = f" The first {len(shown)} of {len(models)} settings." * (len(shown) < len(models))
        for rows in zip(*highlights, strict=True):
            (example,) = split.take([places[rows[0]["id"]]])
            topic = f" Topic: {example.topic.rstrip('.')}." if example.topic else ""
            title = (
                f"{labels.value('data.name', name)} {example.id}.{topic} Label: {example.label}."
            )
            yield Heatmap(f"{name} {example.id}", title + some, _shadings(example, shown, rows))


def _highlights(evidence: Evidence, state: TrialState, count: int) -> list[dict[str, Any]]:
    table = evidence.table(state, SCORES, "highlights")
    predictions = evidence.table(state, SCORES, "predictions", split="test")
    assert table is not None
    assert predictions is not None
    predicted = dict(zip(predictions["id"].to_pylist(), predictions["predicted"], strict=True))
    return [row | {"predicted": predicted[row["id"]].as_py()} for row in table[:count].to_pylist()]


def _shadings(
    example: Example, models: Sequence[tuple[str, TrialState]], rows: Sequence[dict[str, Any]]
) -> list[Shading]:
    def words(row: dict[str, Any], column: str, state: TrialState) -> list[Word]:
        limit = state.config["model.max_text_tokens"]
        return shaded(example.text, row["starts"], row["ends"], np.array(row[column]), limit)

    shadings, each_model = [], list(zip(models, rows, strict=True))
    (_, state), fullest = max(each_model, key=lambda each: len(each[1]["oracle"] or ()))
    if fullest["oracle"]:
        shadings.append(Shading("Oracle", "", None, words(fullest, "oracle", state)))
    for (title, state), row in each_model:
        outcome = (
            f"{row['predicted']} ({'right' if row['predicted'] == example.label else 'wrong'})"
        )
        shadings.append(Shading(title, outcome, state.trial.key, words(row, "attention", state)))
    return shadings
