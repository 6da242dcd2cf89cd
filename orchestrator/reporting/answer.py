"""The conclusions of a sweep: the verdicts along one axis, and the chosen λ."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from orchestrator.comparison.choice import Choice, choose_lambda
from orchestrator.comparison.design import (
    LAMBDA,
    ORACLE,
    Design,
    against_least_lambda,
    gold_against_controls,
    main_axis,
)
from orchestrator.comparison.evidence import Evidence
from orchestrator.comparison.metrics import Metric, main_metrics, requested_metrics
from orchestrator.comparison.summary import Summary
from orchestrator.comparison.verdicts import Comparisons
from orchestrator.reporting import choices
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.verdicts import Verdicts
from orchestrator.workspace import Workspace
from workloads.errors import InputError, brief
from workloads.registry import Better


@dataclass(frozen=True)
class Answer:
    comparisons: Comparisons
    choices: list[Choice]
    controls: list[Comparisons]  # gold rationales against each control, unless `by` is given

    @classmethod
    def of(
        cls,
        summary: Summary,
        evidence: Evidence,
        by: str | None = None,
        baseline: str | None = None,
        metrics: list[Metric] | None = None,
    ) -> Self | None:
        """Run the comparisons, or return None if the sweep has no axis to compare."""
        run = summary.run
        if not (axis := by or main_axis(run)):
            return None
        as_chosen = axis == LAMBDA and by is baseline is None
        design = against_least_lambda(run) if as_chosen else Design.of(run, axis, baseline)
        compare = partial(
            Comparisons.of, summary, evidence, metrics=metrics or main_metrics(summary)
        )
        over_lambda = axis == LAMBDA or (run.searches and LAMBDA in design.varied)
        chosen = list(choose_lambda(summary, evidence)) if over_lambda else []
        controls = [] if by or axis == ORACLE else list(map(compare, gold_against_controls(run)))
        return cls(compare(design), chosen, controls)

    @classmethod
    def asked_for(
        cls,
        workspace: Workspace,
        summary: Summary,
        by: str | None,
        baseline: str | None,
        metrics: list[str],
        better: str | None,
    ) -> Self:
        """Run the comparisons that a user's options ask for, or raise if there are none."""
        run = summary.run
        if better and better not in tuple(Better):
            raise InputError(f"better must be 'higher' or 'lower', not {brief(better)}")
        wanted = requested_metrics(summary, metrics, Better(better) if better else None)
        if not (answer := cls.of(summary, Evidence(workspace), by, baseline, wanted)):
            raise InputError(f"{run.title} has no axis whose values can be compared")
        if answer.comparisons.incomparable and not answer.comparisons.tables:
            raise InputError(
                f"the values of {answer.comparisons.design.by} were scored on different test "
                "sets, or on different tokens of one, and are not compared"
            )
        return answer

    @property
    def everything(self) -> list[Comparisons]:
        return [self.comparisons, *self.controls]

    def on_choices(self) -> Iterator[str]:
        labels = Labels(self.comparisons.summary.run)
        return (choices.sentence(choice, labels) for choice in self.choices)

    def on_controls(self) -> Iterator[str]:
        return (sentence for each in self.controls for sentence in Verdicts(each).sentences())

    def in_brief(self) -> Iterator[str]:
        """Yield a sentence for each chosen λ and its verdict or, with no λ, for every verdict."""
        verdicts = Verdicts(self.comparisons)
        for choice, sentence in zip(self.choices, self.on_choices(), strict=True):
            yield sentence
            group = choice.group
            cells = group.candidates if choice.chosen is group.baseline else [choice.chosen]
            yield from filter(None, map(verdicts.sentence, cells))
        if not self.choices:
            yield from verdicts.sentences()
        yield from self.on_controls()

    def document(self) -> dict[str, Any]:
        run = self.comparisons.summary.run
        return {
            "sweep": run.name,
            "profile": run.profile,
            "by": self.comparisons.design.by,
            "comparisons": self.comparisons.records(),
            "controls": [record for each in self.controls for record in each.records()],
            "choices": [choice.record() for choice in self.choices],
            "notes": list(Verdicts(self.comparisons).caveats()),
        }
