"""What an unfinished sweep still lacks."""

from collections import defaultdict
from collections.abc import Iterator

from orchestrator.comparison.summary import Summary
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.wording import counted, listed
from orchestrator.workspace.trials import TrialState

_MOST_LISTED = 40


def described(summary: Summary) -> Iterator[str]:
    if not all(search.over for search in summary.run.searches):
        yield "the search is not over, so its best points are not known"
    labels, lines = Labels(summary.run), []
    for cell in summary.run.cells:
        seeds = defaultdict(list)
        for state in summary.trials(cell):
            if not state.complete:
                seeds[_lack(state)].append(str(state.config["seed"]))
        setting = f"{labels.setting(cell.values)}, " if cell.values else ""
        lines += [
            f"{setting}seed{'s' * (len(each) > 1)} {listed(each)}: {lack}"
            for lack, each in seeds.items()
        ]
    yield from lines[:_MOST_LISTED]
    if len(lines) > _MOST_LISTED:
        yield f"and {counted(len(lines) - _MOST_LISTED, 'more', 'more')}"


def _lack(state: TrialState) -> str:
    if state.errors:
        return "; ".join(f"{step} failed with {error}" for step, error in state.errors.items())
    if not state.trained:
        return "in training" if state.running else "not trained yet"
    return f"no {listed([step for step in state.steps if step not in state.results])} yet"
