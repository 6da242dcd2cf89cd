"""Export a trial's model as a folder that needs no workspace, and that MLflow can load."""

import errno
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors import SafetensorError

from orchestrator import __version__, tracking
from orchestrator.reporting.short_paths import ShortPaths
from orchestrator.workspace import plugins
from orchestrator.workspace.trained import Trained
from workloads.errors import InputError
from workloads.models import save_classifier
from workloads.models.transformer.exporting import add_to_export


def export(trained: Trained, out: Path) -> None:
    """Write the folder atomically, so that it appears whole or not at all."""
    if trained.origin is None:
        raise InputError(f"{trained.name} is not a trial of the workspace; copy its folder")
    workspace, state = trained.origin
    paths = ShortPaths(state.config)
    record = {
        "xstance": __version__,
        "key": state.trial.key,
        "name": state.trial.entry.name,
        "config": paths.in_settings(state.config),
        "metrics": state.metrics,
    }
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=out.parent, prefix=".export-") as scratch:
            folder = Path(scratch, "model").resolve()
            _create_mlflow_model(trained, folder)
            save_classifier(trained.model, folder)
            for file in filter(Path.exists, (folder / "model.json", folder / "config.json")):
                shortened = paths.in_settings(json.loads(file.read_text()))
                file.write_text(json.dumps(shortened, indent=2))
            add_to_export(trained.model, folder)
            (folder / "trial.json").write_text(json.dumps(record, indent=2))
            for entry in trained.plugin_entries():
                if "attribution" in entry.kinds.values():
                    plugins.export(workspace.root, entry, folder)
                    break
            folder.rename(out.resolve())
    except (OSError, SafetensorError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"{out} cannot be written: {reason}") from None


def _create_mlflow_model(trained: Trained, folder: Path) -> None:
    """Run `pyfunc` in a process of its own, with MLflow's environment."""
    model = trained.model
    facts = {name: getattr(model, name) for name in ("labels", "paired", "explains_topics")}
    process = subprocess.run(
        [sys.executable, "-P", "-m", "orchestrator.tracking.pyfunc", folder],
        input=json.dumps(facts),
        env=tracking.environment(tracking.sqlite_uri(folder.parent / "unused.db")),
        capture_output=True,
        text=True,
    )
    if process.returncode:
        raise OSError(errno.EIO, process.stderr.strip().rpartition("\n")[2])
