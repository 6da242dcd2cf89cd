"""`xstance jobs`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli.options import DashboardOption, JsonOption
from orchestrator.cli.terminal import print_json, stderr, stdout
from orchestrator.conventions import FAILED

if TYPE_CHECKING:
    from orchestrator.engine.jobs_api import Jobs, Submitted

JobArgument = Annotated[str | None, typer.Argument(metavar="[JOB]", help="Default: the latest.")]


def status(
    address: DashboardOption,
    name: Annotated[str | None, typer.Argument(metavar="[JOB]", help="Default: all.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show the sweeps that were submitted to a cluster, and how each stands."""
    from orchestrator.cli.display.summaries import new_table
    from orchestrator.engine.jobs_api import Jobs

    jobs = [Jobs(address).find(name)] if name else Jobs(address).all()
    if as_json:
        print_json({"jobs": list(map(describe, jobs))})
        return
    table = new_table("job", "sweep", "status", "started", "workspace")
    for job in jobs:
        outcome = f"failed ({job.exit_status})" if job.status == "failed" else job.status
        started = f"{job.started.astimezone():%Y-%m-%d %H:%M}"
        table.add_row(job.id, job.sweep, outcome, started, job.workspace)
    stdout().print(table if jobs else "No sweep has been submitted since the head started.")


def logs(
    address: DashboardOption,
    name: JobArgument = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until it ends, and exit as it does.")
    ] = False,
) -> None:
    """Show what a job has printed."""
    from orchestrator.engine.jobs_api import Jobs

    jobs = Jobs(address)
    if follow:
        follow_to_the_end(jobs, jobs.find(name), as_json=False)
    else:
        stdout().print(jobs.log(jobs.find(name)), end="")


def stop(address: DashboardOption, name: Annotated[str, typer.Argument(metavar="JOB")]) -> None:
    """Stop a job, and wait until it has. Submitting it again goes on from where it was saved."""
    from orchestrator.engine.jobs_api import Jobs

    jobs = Jobs(address)
    job = jobs.find(name)
    if job.exit_status is None:
        jobs.stop(job)
        with stderr().status("Stopping…"):
            job = jobs.follow(job, lambda _: None)
    stdout().print(f"{job.id} has {job.status}.")


def follow_to_the_end(jobs: "Jobs", job: "Submitted", *, as_json: bool) -> None:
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
        advice = (
            "If the head was lost, submit again: the sweep goes on from where it was last saved"
        )
        stderr().print(f"Error: {error}. {advice}.", style="red")
        raise typer.Exit(FAILED) from None
    if job.error:
        stderr().print(f"Error: Ray could not run the job to its end: {job.error}", style="red")
    if as_json:
        print_json(describe(job))
    if job.exit_status:
        raise typer.Exit(job.exit_status)


def describe(job: "Submitted") -> dict[str, Any]:
    return job._asdict() | {"started": job.started.isoformat(timespec="seconds")}
