"""`xstance submit` and `xstance jobs`: run a sweep as a Ray job, follow it, and stop it."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import options
from orchestrator.cli.terminal import fail, print_json, stderr, stdout
from orchestrator.conventions import DEFAULT_WORKSPACE

if TYPE_CHECKING:
    from orchestrator.engine.jobs_api import Jobs, Submitted


def submit(
    name: options.Sweep,
    address: options.Dashboard,
    profile: options.Profile = None,
    overrides: options.Overrides = None,
    detach: Annotated[
        bool, typer.Option("--detach", "--no-wait", "-d", help="Return once the job is submitted.")
    ] = False,
    as_json: options.Json = False,
    root: options.Workspace = DEFAULT_WORKSPACE,
    data_dir: Annotated[
        str | None, typer.Option(help="The data sets' folder on the head. Default: its own.")
    ] = None,
    tracking_uri: Annotated[
        str | None, typer.Option(help="An MLflow server, as the head reaches it. Default: its own.")
    ] = None,
) -> None:
    """Run a sweep on a cluster, through Ray's Jobs API, and exit as it does.

    It shows the job's log, and Ctrl-C leaves the job running. The workspace must outlive the job,
    so the default will not do. Give an s3:// address, or the absolute path of a folder that all
    nodes share.
    """
    console = stderr()
    with console.status("Submitting…"), TemporaryDirectory(prefix="xstance-") as folder:
        from orchestrator.engine import submission
        from orchestrator.engine.jobs_api import Jobs
        from orchestrator.sweeps import load_sweep
        from orchestrator.workspace import plugins

        workspace = submission.lasting_workspace(root)
        submission.refuse_credentials(tracking_uri)
        sweep = load_sweep(name, profile, overrides or [])
        jobs, package = Jobs(address), submission.JobPackage(Path(folder), sweep, workspace)
        given = {"--data-dir": data_dir, "--tracking-uri": tracking_uri}
        command = package.pack(name, [f"{option}={v}" for option, v in given.items() if v])
        for note in package.notes:
            console.print(note)
        if "MLFLOW_TRACKING_URI" in os.environ and not tracking_uri:
            console.print("The job uses the head's MLFLOW_TRACKING_URI, not this machine's.")
        package.upload_large_files()
        title = f"{sweep.name} ({profile})" if profile else sweep.name
        job = package.job_name()
        jobs.submit(job, command, package.runtime_env(), sweep=title, workspace=workspace.address)

    if sweep.plugins.functions:
        plugins.trust(workspace, sweep.plugins)
    console.print(f"Submitted {job}.")
    if not detach:
        _follow(jobs, jobs.find(job), as_json=as_json)
        return
    console.print(f"To follow it: xstance jobs logs {job} --follow --address {jobs.shown}")
    if as_json:
        print_json(_document(jobs.find(job)))


def status(
    address: options.Dashboard,
    name: Annotated[
        str | None, typer.Argument(metavar="[JOB]", help="One job. Default: all.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show the sweeps that were submitted since a cluster's head started, and how each stands."""
    from orchestrator.cli.display.summaries import new_table
    from orchestrator.engine.jobs_api import Jobs

    jobs = [Jobs(address).find(name)] if name else Jobs(address).all()
    if as_json:
        print_json({"jobs": list(map(_document, jobs))})
        return
    table = new_table("job", "sweep", "status", "started", "workspace")
    for job in jobs:
        outcome = f"failed ({job.exit_status})" if job.status == "failed" else job.status
        started = f"{job.started.astimezone():%Y-%m-%d %H:%M}"
        table.add_row(job.id, job.sweep, outcome, started, job.workspace)
    stdout().print(table if jobs else "No sweep has been submitted since the head started.")


def logs(
    address: options.Dashboard,
    name: Annotated[
        str | None, typer.Argument(metavar="[JOB]", help="The job. Default: the latest.")
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until it ends, and exit as it does.")
    ] = False,
) -> None:
    """Show what a job has printed."""
    from orchestrator.engine.jobs_api import Jobs

    jobs = Jobs(address)
    if follow:
        _follow(jobs, jobs.find(name), as_json=False)
    else:
        stdout().print(jobs.log(jobs.find(name)), end="")


def stop(
    address: options.Dashboard,
    name: Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")],
) -> None:
    """Stop a job, and wait until it has. Submitting it again goes on from where it was saved.

    The job closes its MLflow runs, and exits with 143.
    """
    from orchestrator.engine.jobs_api import Jobs

    jobs = Jobs(address)
    job = jobs.find(name)
    if job.exit_status is None:
        jobs.stop(job)
        with stderr().status("Stopping…"):
            job = jobs.follow(job, lambda _: None)
    stdout().print(f"{job.id} has {job.status}.")


def _follow(jobs: "Jobs", job: "Submitted", *, as_json: bool) -> None:
    """Print the job's log until it ends, then exit with its status."""
    from orchestrator.engine.jobs_api import UnreachableError

    console = stderr() if as_json else stdout()
    try:
        job = jobs.follow(job, lambda text: console.print(text, end=""))
    except KeyboardInterrupt:
        stderr().print(
            f"The job goes on. To stop it: xstance jobs stop {job.id} --address {jobs.shown}"
        )
        raise
    except UnreachableError as error:
        advice = "submit again: the sweep goes on from where it was last saved"
        fail(f"{error}. If the head was lost, {advice}.")
    if job.error:
        stderr().print(f"Error: Ray could not run the job to its end: {job.error}", style="red")
    if as_json:
        print_json(_document(job))
    if job.exit_status:
        raise typer.Exit(job.exit_status)


def _document(job: "Submitted") -> dict[str, Any]:
    return job._asdict() | {"started": job.started.isoformat(timespec="seconds")}
