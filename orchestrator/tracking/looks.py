"""Name and colour a sweep's runs, so that MLflow's charts tell them apart."""

from functools import cached_property

from orchestrator.comparison.design import main_axis
from orchestrator.reporting.colours import styles_of
from orchestrator.reporting.labels import Labels
from orchestrator.tracking.snapshot import TrialSnapshot
from orchestrator.workspace.records import SweepRun
from workloads.plotting import GREY


class Looks:
    """Charts show only the start of a name, so a name starts with what differs."""

    def __init__(self, sweep: SweepRun) -> None:
        self._sweep = sweep

    def setting_name(self, trial: TrialSnapshot) -> str:
        name = self._values(trial) or " ".join(self._sweep.changes) or "all seeds"
        return name + self._remark

    def trial_name(self, trial: TrialSnapshot) -> str:
        config = trial.state.config
        fold = f"fold {config['data.fold']}" if "data.fold" in config else ""
        parts = f"seed {config['seed']}", fold, self._values(trial)
        return ", ".join(filter(None, parts)) + self._remark

    def colour(self, trial: TrialSnapshot) -> str:
        """Return the colour of its setting in the report. A point that was only tried is grey."""
        return self._colours.get(trial.state.trial.key, GREY)

    def _values(self, trial: TrialSnapshot) -> str:
        return self._labels.setting({axis: trial.state.config.get(axis) for axis in self._axes})

    @cached_property
    def _remark(self) -> str:
        """The profile, and the grid's hash, which stands for whatever `--set` changed."""
        sweep = self._sweep
        remark = f"{sweep.profile or ''} {sweep.grid[:4] if sweep.changes else ''}".strip()
        return f" ({remark})" if remark else ""

    @cached_property
    def _axes(self) -> list[str]:
        compared = main_axis(self._sweep)
        return sorted(self._sweep.axes, key=lambda axis: axis != compared)

    @cached_property
    def _labels(self) -> Labels:
        return Labels(self._sweep)

    @cached_property
    def _colours(self) -> dict[str, str]:
        styles = styles_of(self._sweep)
        return {key: style["color"] for keys, style in styles.items() for key in keys}
