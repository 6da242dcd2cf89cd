"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer
from platformdirs import user_cache_path

from orchestrator.cli import completion
from orchestrator.conventions import WORKSPACE_VARIABLE

DEFAULT_DATA_DIR = user_cache_path("xstance") / "data"

SweepArgument = Annotated[
    str,
    typer.Argument(
        metavar="SWEEP", help="A shipped name, or a YAML file.", autocompletion=completion.sweeps
    ),
]
ProfileOption = Annotated[
    str | None,
    typer.Option(
        "--profile", help="One of the sweep's profiles.", autocompletion=completion.profiles
    ),
]
OverridesOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Fix a setting; a list makes it an axis."),
]
WorkspaceOption = Annotated[
    str,
    typer.Option(
        "--workspace",
        envvar=WORKSPACE_VARIABLE,
        metavar="FOLDER|s3://…",
        help="Where trials and logs are kept.",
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
    typer.Option("--address", envvar="RAY_ADDRESS", help="A Ray head, as HOST:PORT or auto."),
]
DashboardOption = Annotated[
    str,
    typer.Option(
        "--address",
        envvar=["RAY_API_SERVER_ADDRESS", "RAY_ADDRESS"],
        metavar="URL",
        help="The cluster's dashboard, such as http://HOST:8265.",
    ),
]
DryRunOption = Annotated[
    bool, typer.Option("--dry-run", help="Show the plan; run and download nothing.")
]
RecordedProfileOption = Annotated[
    str | None,
    typer.Option(
        "--profile",
        help="The sweep's latest run with this profile.",
        autocompletion=completion.profiles,
    ),
]
RecordedSweepArgument = Annotated[
    str,
    typer.Argument(
        metavar="SWEEP",
        help="A sweep that has been run.",
        autocompletion=completion.recorded_sweeps,
    ),
]
LatestSweepArgument = Annotated[
    str | None,
    typer.Argument(
        help="A sweep's name or file. Default: the last one run.",
        autocompletion=completion.recorded_sweeps,
    ),
]
TrustOption = Annotated[
    bool, typer.Option("--trust-remote-code", help="Run the code that an encoder came with.")
]
DataArgument = Annotated[
    str, typer.Argument(metavar="SWEEP|FILE", help="A sweep, or one data file.")
]
SeedOption = Annotated[int, typer.Option(min=0, help="Of the sample.")]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output.")]
