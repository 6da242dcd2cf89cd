"""A client of Ray's Jobs API, with a timeout on every request and advice in every error."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet

from orchestrator.credentials import redacted
from orchestrator.engine.joining import TOKEN_ADVICE, token_mode
from orchestrator.engine.ray_private import jobs_client
from workloads.errors import InputError, unknown

_RAY_VERSIONS = ">=2.61,<3"
_CONNECT_SECONDS, _ANSWER_SECONDS, _UPLOAD_SECONDS = 4, 8, 600
_SECONDS_FOR_A_HEAD = 30  # how long `follow` waits for a silent head to come back
_LOG_BYTES_A_SECOND = 100_000  # each poll fetches the whole log, so poll a long one less often
_PREFIX = "xstance."


class Submitted(NamedTuple):
    id: str
    status: str  # pending, running, succeeded, failed or stopped
    sweep: str
    workspace: str
    started: datetime
    exit_status: int | None  # None until it ends
    error: str | None  # if Ray could not run it, or lost it


class UnreachableError(InputError):
    pass


class Jobs:
    def __init__(self, address: str) -> None:
        if not find_spec("aiohttp_cors"):
            raise InputError("Ray's Jobs API is not installed: install xstance's extra 'cluster'")
        if not address.startswith(("http://", "https://")):
            raise InputError(
                f"--address {redacted(address)} should be that of the cluster's dashboard, "
                "such as http://HOST:8265"
            )
        self.shown = redacted(address := address.rstrip("/"))
        # Without this variable, Ray's client would prefer RAY_ADDRESS to its argument.
        os.environ.update(token_mode(), RAY_API_SERVER_ADDRESS=address)
        logging.disable(logging.WARNING)  # Ray warns of large files, which xstance sends on purpose
        with self._explaining():
            self._client, version = jobs_client(address, _timeout)
        if not SpecifierSet(_RAY_VERSIONS).contains(version, prereleases=True):
            raise InputError(
                f"the cluster at {self.shown} runs Ray {version}; "
                f"install ray{_RAY_VERSIONS} on its nodes and start it again"
            )

    def submit(self, name: str, command: str, runtime_env: dict[str, Any], **labels: str) -> None:
        metadata = {_PREFIX + label: value for label, value in labels.items()}
        with self._explaining():
            self._client.submit_job(
                entrypoint=command, submission_id=name, runtime_env=runtime_env, metadata=metadata
            )

    def all(self) -> list[Submitted]:
        """Return the jobs that xstance submitted, the latest last."""
        with self._explaining():
            jobs = self._client.list_jobs()
        ours = (_submitted(job) for job in jobs if f"{_PREFIX}sweep" in (job.metadata or {}))
        return sorted(ours, key=lambda job: job.started)

    def find(self, name: str | None) -> Submitted:
        """Return the job of this name, or the latest if the name is None."""
        jobs = {job.id: job for job in self.all()}
        if not jobs:
            raise InputError(f"no sweep has been submitted to {self.shown} since its head started")
        if name is not None and name not in jobs:
            raise InputError(unknown("job", name, jobs))
        return jobs[name or next(reversed(jobs))]

    def stop(self, job: Submitted) -> None:
        with self._explaining():
            self._client.stop_job(job.id)

    def log(self, job: Submitted) -> str:
        with self._explaining():
            return self._client.get_job_logs(job.id)

    def follow(self, job: Submitted, show: Callable[[str], None]) -> Submitted:
        """Show the job's log as it grows, and return the job once it has ended."""
        shown, heard = 0, time.monotonic()
        while True:
            try:
                with self._explaining():
                    job = _submitted(self._client.get_job_info(job.id))
                log, heard = self.log(job), time.monotonic()
            except UnreachableError:
                if time.monotonic() - heard > _SECONDS_FOR_A_HEAD:
                    raise
            else:
                whole = len(log) if job.exit_status is not None else log.rfind("\n") + 1
                show(log[shown:whole])
                shown = max(shown, whole)
                if job.exit_status is not None:
                    return job
            time.sleep(1 + shown / _LOG_BYTES_A_SECOND)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Turn the client's errors into ones that say what to change."""
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            raise InputError(
                f"the cluster at {self.shown} refuses this token, or wants one; {TOKEN_ADVICE}"
            ) from None
        except (OSError, RuntimeError, KeyError, TypeError) as error:
            reason = redacted(str(error)).strip().partition("\n")[0]
            raise UnreachableError(
                f"no Ray Jobs API answers at {self.shown} ({reason[:200]}). Check that this is the "
                "dashboard's address, that the head is running, and any tunnel to it"
            ) from None


def _timeout(method: str, endpoint: str) -> float | tuple[float, float]:
    quick = endpoint == "/api/version" or (method == "GET" and "/jobs/" in endpoint)
    return (_CONNECT_SECONDS, _ANSWER_SECONDS) if quick else _UPLOAD_SECONDS


def _submitted(job: Any) -> Submitted:
    status, code = job.status.value.lower(), job.driver_exit_code
    if code is not None and code < 0:
        code = 128 - code  # killed by that signal
    return Submitted(
        id=job.submission_id,
        status=status,
        sweep=job.metadata[f"{_PREFIX}sweep"],
        workspace=job.metadata[f"{_PREFIX}workspace"],
        started=datetime.fromtimestamp(job.start_time / 1000, UTC),
        exit_status={"succeeded": 0, "stopped": 143, "failed": code or 1}.get(status),
        error=redacted(job.message) if status == "failed" and code is None else None,
    )
