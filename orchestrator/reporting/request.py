"""What a user asks to have compared, for `compare`, `report` and their Python functions."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.comparison.design import Filters, filters_of
from orchestrator.comparison.methods import BY_METHOD
from orchestrator.comparison.metrics import requested_metrics
from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.summary import Summary
from orchestrator.reporting.answer import Answer
from orchestrator.reporting.rankings import Rankings
from workloads.errors import InputError, brief
from workloads.registry import Better


@dataclass(frozen=True)
class Request:
    by: str | None = None
    baseline: str | None = None
    metrics: Sequence[str] = ()
    better: str | None = None
    only: Sequence[str] = ()  # each as KEY=VALUE

    def filters(self, summary: Summary) -> Filters:
        return filters_of(summary.run, self.only)

    def compared(self, summary: Summary, reader: TableReader) -> Answer | Rankings:
        """Run the one kind of comparison that is asked for, or raise if there is none."""
        if self.by == BY_METHOD:
            return self._rankings(summary, reader)
        if not (answer := self._answer(summary, reader)):
            raise InputError(f"{summary.run.title} has no axis whose values can be compared")
        if answer.comparisons.incomparable and not answer.comparisons.tables:
            raise InputError(
                f"the values of {answer.comparisons.design.by} were scored on different test "
                "sets, or on different tokens of one, and are not compared"
            )
        return answer

    def reported(
        self, summary: Summary, reader: TableReader
    ) -> tuple[Answer | None, Rankings | None]:
        """Run both kinds, as far as the sweep has something for them."""
        only = self.filters(summary)
        if self.by == BY_METHOD:
            return Answer.of(summary, reader, only=only), self._rankings(summary, reader)
        answer = self._answer(summary, reader)
        if (self.baseline or self.metrics) and not answer:
            option = "--baseline could be a value of" if self.baseline else "--metric is tested on"
            raise InputError(f"{summary.run.title} has no axis that {option}")
        return answer, Rankings.of_given_models(summary, reader, only)

    def _answer(self, summary: Summary, reader: TableReader) -> Answer | None:
        metrics = requested_metrics(summary, list(self.metrics), self._direction)
        return Answer.of(summary, reader, self.by, self.baseline, metrics, self.filters(summary))

    def _rankings(self, summary: Summary, reader: TableReader) -> Rankings:
        families, only = list(self.metrics), self.filters(summary)
        return Rankings.asked_for(summary, reader, families, self.baseline, self._direction, only)

    @property
    def _direction(self) -> Better | None:
        if self.better and self.better not in tuple(Better):
            raise InputError(f"better must be 'higher' or 'lower', not {brief(self.better)}")
        return Better(self.better) if self.better else None
