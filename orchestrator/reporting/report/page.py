"""The report as one HTML file, which loads nothing and runs nothing."""

from base64 import b64encode
from importlib.resources import files
from typing import TYPE_CHECKING

from orchestrator import __version__
from orchestrator.comparison.design import shown
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.short_paths import without_folders
from orchestrator.reporting.table import Entry
from orchestrator.reporting.templates import template
from orchestrator.reporting.wording import tally

if TYPE_CHECKING:
    from orchestrator.reporting.report import Report


def render(report: "Report") -> str:
    summary, here = report.summary, files(__package__)
    configs = [state.config for state in summary.states.values()]

    def sources(entry: Entry) -> str:
        return "\n".join(
            f"{summary.states[key].trial.entry.name} ({key})"
            + ("" if value is None else f": {value:.6g}")
            for key, value in entry.trials.items()
        )

    page = template(
        here / "page.html", base64=lambda data: b64encode(data).decode(), sources=sources
    )
    return page.render(
        report=report,
        missing=list(map(without_folders, report.missing)),
        run=summary.run,
        tally=tally(summary),
        labels=Labels(summary.run),
        common={
            key: shown(value)
            for key, value in (configs[0] if configs else {}).items()
            if value is not None and all(config.get(key) == value for config in configs)
        },
        style=(here / "page.css").read_text("utf-8"),
        version=__version__,
    )
