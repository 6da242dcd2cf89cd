"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer
from platformdirs import user_cache_path

DEFAULT_WORKSPACE = Path("runs")
DEFAULT_DATA_DIR = user_cache_path("xstance") / "data"

WorkspaceOption = Annotated[
    Path,
    typer.Option(
        "--workspace",
        envvar="XSTANCE_WORKSPACE",
        help="The folder for trials, logs and MLflow's database.",
    ),
]
DataDirOption = Annotated[
    Path,
    typer.Option("--data-dir", envvar="XSTANCE_DATA", help="Holds a subfolder for each data set."),
]
TrackingUriOption = Annotated[
    str | None,
    typer.Option(
        "--tracking-uri",
        envvar="MLFLOW_TRACKING_URI",
        help="Another MLflow than the workspace's own.",
    ),
]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print one JSON document on standard output.")
]
AddressOption = Annotated[
    str | None,
    typer.Option("--address", envvar="RAY_ADDRESS", help="A Ray cluster, not a private Ray."),
]
DryRunOption = Annotated[
    bool, typer.Option("--dry-run", help="Show the plan; run and download nothing.")
]
RecordedProfileOption = Annotated[
    str | None, typer.Option("--profile", help="The sweep's latest run with this profile.")
]
