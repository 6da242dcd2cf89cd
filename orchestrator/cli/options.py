"""Arguments and options that several commands share, with their checks and shell completion.

Completion runs at every press of Tab, so it must be quick, and never contacts a bucket.
"""

import os
from collections.abc import Iterable
from glob import escape, glob
from pathlib import Path
from typing import Annotated

import typer
from platformdirs import user_cache_path

from orchestrator.conventions import WORKSPACE_VARIABLE
from search_spaces import shipped_sweeps
from workloads.errors import InputError

DEFAULT_DATA_DIR = user_cache_path("xstance") / "data"


def complete_sweeps(incomplete: str) -> list[str]:
    files = glob(f"{escape(incomplete.removesuffix('.'))}*.y*ml")  # noqa: PTH207
    return [*shipped_sweeps(), *sorted(files)]


def complete_profiles(context: typer.Context) -> list[str]:
    import yaml

    sweep = context.params.get("name") or context.params.get("sweep") or "".join(context.args[:1])
    try:
        document = yaml.safe_load(shipped_sweeps().get(sweep, _path(sweep)).read_bytes())
        return list(map(str, document["profiles"]))
    except Exception:  # the command itself will report what is wrong with the file
        return []


def complete_recorded_sweeps(context: typer.Context) -> list[str]:
    return sorted(path.name for path in _path(context.params["root"]).glob("sweeps/*"))


def _path(typed: str) -> Path:
    """Expand `~`. Path.expanduser would raise on a half-typed user name."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111


Sweep = Annotated[
    str,
    typer.Argument(
        metavar="SWEEP", help="A shipped name, or a YAML file.", autocompletion=complete_sweeps
    ),
]
Profile = Annotated[
    str | None,
    typer.Option(
        "--profile", help="One of the sweep's profiles.", autocompletion=complete_profiles
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Fix a setting to a YAML value. A list makes it an axis."
    ),
]
Workspace = Annotated[
    str,
    typer.Option(
        "--workspace",
        envvar=WORKSPACE_VARIABLE,
        metavar="FOLDER|s3://…",
        help="The folder or bucket where results are kept.",
    ),
]
DataDir = Annotated[
    Path,
    typer.Option(
        "--data-dir",
        envvar="XSTANCE_DATA",
        help="The folder that has a subfolder for each data set.",
    ),
]
TrackingUri = Annotated[
    str | None,
    typer.Option(
        "--tracking-uri",
        envvar="MLFLOW_TRACKING_URI",
        help="An MLflow to use in place of the workspace's own.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on standard output.")]
Address = Annotated[
    str | None,
    typer.Option(
        "--address",
        envvar="RAY_ADDRESS",
        help="A Ray head, as HOST:PORT or auto. Default: this machine.",
    ),
]
Dashboard = Annotated[
    str,
    typer.Option(
        "--address",
        envvar=["RAY_API_SERVER_ADDRESS", "RAY_ADDRESS"],
        metavar="URL",
        help="The cluster's dashboard, such as http://HOST:8265.",
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the plan; run and download nothing.")]
RecordedProfile = Annotated[
    str | None,
    typer.Option(
        "--profile",
        help="Take the sweep's latest run with this profile.",
        autocompletion=complete_profiles,
    ),
]
RecordedSweep = Annotated[
    str,
    typer.Argument(
        metavar="SWEEP",
        help="A sweep that has been run.",
        autocompletion=complete_recorded_sweeps,
    ),
]
LatestSweep = Annotated[
    str | None,
    typer.Argument(
        help="A sweep's name or file. Default: the last one run.",
        autocompletion=complete_recorded_sweeps,
    ),
]
TrustRemoteCode = Annotated[
    bool,
    typer.Option(
        "--trust-remote-code",
        help="Run the code that an encoder, a workspace or an export came with.",
    ),
]
Data = Annotated[str, typer.Argument(metavar="SWEEP|FILE", help="A sweep, or one data file.")]
Seed = Annotated[int, typer.Option(min=0, help="The seed for drawing the sample.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output.")]


def check_page_path(option: str, path: Path) -> None:
    if path.is_dir() or not path.parent.is_dir() or path.suffix not in (".html", ".htm"):
        raise InputError(f"{option} {path} should name an .html file in a folder that exists")


def refuse_to_overwrite(paths: Iterable[Path], option: str = "--out") -> None:
    if taken := next(filter(os.path.exists, paths), None):
        raise InputError(f"{taken} exists already; name another with {option}, or add --overwrite")
