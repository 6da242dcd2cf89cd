"""A cluster's Jobs API, with a limit on every wait and advice in every error."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Any, NamedTuple

from orchestrator.credentials import redacted
from orchestrator.engine.environment import token_mode
from orchestrator.engine.joining import TOKEN_ADVICE
from workloads.errors import InputError, unknown

_RAY_VERSIONS = ">=2.61,<3"
_CONNECT_SECONDS, _ANSWER_SECONDS, _UPLOAD_SECONDS = 4, 8, 600
_SECONDS_FOR_A_HEAD = 30  # to come back, while a job is followed
_LOG_BYTES_A_SECOND = 100_000  # each look fetches the whole log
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
        # This variable would otherwise give way to RAY_ADDRESS, whatever the argument.
        os.environ.update(token_mode(), RAY_API_SERVER_ADDRESS=address)
        with self._explaining():
            self._client = _impatient_client(address)
        self._require_a_known_ray(self._client._server_ray_version)

    def submit(self, name: str, command: str, runtime_env: dict[str, Any], **labels: str) -> None:
        metadata = {_PREFIX + label: value for label, value in labels.items()}
        with self._explaining():
            self._client.submit_job(
                entrypoint=command, submission_id=name, runtime_env=runtime_env, metadata=metadata
            )

    def all(self) -> list[Submitted]:
        """Those of xstance, the latest last."""
        with self._explaining():
            jobs = self._client.list_jobs()
        ours = (_submitted(job) for job in jobs if f"{_PREFIX}sweep" in (job.metadata or {}))
        return sorted(ours, key=lambda job: job.started)

    def find(self, name: str | None) -> Submitted:
        """With no name, the latest."""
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
        """Show its log as it grows, and give the job as it ended."""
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

    def _require_a_known_ray(self, version: str) -> None:
        from packaging.specifiers import SpecifierSet

        if not SpecifierSet(_RAY_VERSIONS).contains(version, prereleases=True):
            raise InputError(
                f"the cluster at {self.shown} runs Ray {version}; "
                f"install ray{_RAY_VERSIONS} on its nodes and start it again"
            )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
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


def _impatient_client(address: str) -> Any:
    from ray.job_submission import JobSubmissionClient

    class Client(JobSubmissionClient):
        def _do_request(self, method: str, endpoint: str, **options: Any) -> Any:
            quick = endpoint == "/api/version" or (method == "GET" and "/jobs/" in endpoint)
            wait = (_CONNECT_SECONDS, _ANSWER_SECONDS) if quick else _UPLOAD_SECONDS
            return super()._do_request(method, endpoint, timeout=wait, **options)

    logging.disable(logging.WARNING)  # Ray warns of large files, which xstance sends on purpose
    return Client(address)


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
