"""`xstance submit`."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from orchestrator.cli.jobs import describe, follow_to_the_end
from orchestrator.cli.options import (
    DashboardOption,
    JsonOption,
    OverridesOption,
    ProfileOption,
    SweepArgument,
    WorkspaceOption,
)
from orchestrator.cli.terminal import print_json, stderr
from orchestrator.conventions import DEFAULT_WORKSPACE


def submit(
    name: SweepArgument,
    address: DashboardOption,
    profile: ProfileOption = None,
    overrides: OverridesOption = None,
    detach: Annotated[
        bool, typer.Option("--detach", "--no-wait", "-d", help="Return once the job is submitted.")
    ] = False,
    as_json: JsonOption = False,
    root: WorkspaceOption = DEFAULT_WORKSPACE,
    data_dir: Annotated[
        str | None, typer.Option(help="The data sets' folder on the head. Default: its own.")
    ] = None,
    tracking_uri: Annotated[
        str | None, typer.Option(help="An MLflow server, as the head reaches it. Default: its own.")
    ] = None,
) -> None:
    """Run a sweep on a cluster, through Ray's Jobs API, and exit as it does."""
    console = stderr()
    with console.status("Submitting…"), TemporaryDirectory(prefix="xstance-") as folder:
        from orchestrator.engine import submission
        from orchestrator.engine.jobs_api import Jobs
        from orchestrator.sweeps import load_sweep

        workspace = submission.lasting_workspace(root)
        submission.refuse_credentials(tracking_uri)
        sweep = load_sweep(name, profile, overrides or [])
        jobs, parcel = Jobs(address), submission.Parcel(Path(folder), sweep, workspace)
        given = {"--data-dir": data_dir, "--tracking-uri": tracking_uri}
        command = parcel.pack(name, [f"{option}={v}" for option, v in given.items() if v])
        for note in parcel.notes:
            console.print(note)
        if "MLFLOW_TRACKING_URI" in os.environ and not tracking_uri:
            console.print("The job uses the head's MLFLOW_TRACKING_URI, not this machine's.")
        parcel.upload_large_files()
        title = f"{sweep.name} ({profile})" if profile else sweep.name
        job = parcel.job_name()
        jobs.submit(job, command, parcel.runtime_env(), sweep=title, workspace=workspace.address)

    console.print(f"Submitted {job}.")
    if not detach:
        follow_to_the_end(jobs, jobs.find(job), as_json=as_json)
        return
    console.print(f"To follow it: xstance jobs logs {job} --follow --address {jobs.shown}")
    if as_json:
        print_json(describe(jobs.find(job)))
