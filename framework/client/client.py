"""One method for each thing that the API can do."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar
from urllib.parse import quote
from uuid import uuid4

from pydantic import TypeAdapter, ValidationError

from framework.api.schemas.cluster import (
    CycleInfo,
    Demand,
    HostInfo,
    Identity,
    NewToken,
    PoolInfo,
    QuotaInfo,
    ShareInfo,
    TokenInfo,
    UsageInfo,
)
from framework.api.schemas.jobs import (
    FileInfo,
    GroupInfo,
    JobInfo,
    JobPage,
    JobStates,
    Submitted,
    Why,
)
from framework.api.schemas.requests import JobSpec, QuotaSpec, ShareSpec
from framework.client.connection import ApiError, Connection
from placement.model.jobs import DEFAULT_POOL
from placement.model.lifecycle import JOB_ENDS, JobState

T = TypeVar("T")

_PAGE = 1000


class Client:
    """Calls raise `ApiError` when the server refuses, and `UnreachableError` when it is away."""

    def __init__(self, url: str | None = None, token: str | None = None, patience: float = 5):
        """What is not given comes from OFFERPACK_URL and OFFERPACK_TOKEN, or the state folder.

        Once a server has been reached, a call outlasts its absence for `patience` seconds.
        """
        self._connection = Connection(url, token, patience)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def submit(self, jobs: Iterable[JobSpec]) -> Submitted:
        """Store all or none. Ids are chosen here, so that sending again cannot run a job twice."""
        specs = [
            job.model_dump(exclude_defaults=True) | {"id": job.id or str(uuid4())} for job in jobs
        ]
        return self._call(Submitted, "POST", "/jobs", body={"jobs": specs})

    def job(self, job_id: str) -> JobInfo:
        return self._call(JobInfo, "GET", _path("jobs", job_id))

    def jobs(
        self,
        *,
        user: str | None = None,
        states: Sequence[str] = (),
        pool: str | None = None,
        group: str | None = None,
        name: str | None = None,
        since: float | None = None,
        until: float | None = None,
        limit: int | None = None,
    ) -> Iterator[JobInfo]:
        """Newest first, fetched a page at a time."""
        query = {"user": user, "state": list(states), "pool": pool, "group": group, "name": name}
        span = {"since": since, "until": until}
        cursor, left = None, math.inf if limit is None else limit
        while left > 0:
            paging = {"cursor": cursor, "limit": min(left, _PAGE)}
            page = self._call(JobPage, "GET", "/jobs", {**query, **span, **paging})
            yield from page.jobs
            cursor, left = page.next, left - len(page.jobs) if page.next else 0

    def ids(self, prefix: str) -> list[str]:
        return self._call(list[str], "GET", "/ids", {"prefix": prefix})

    def states(self, ids: Sequence[str]) -> dict[str, JobState]:
        """Unknown ids are left out."""
        try:
            return self._call(JobStates, "POST", "/jobs/states", body={"ids": ids}).states
        except ApiError as error:
            if error.status != 413 or len(ids) < 2:
                raise
        return self.states(ids[::2]) | self.states(ids[1::2])

    def wait(
        self,
        ids: Sequence[str],
        timeout: float = math.inf,
        progress: Callable[[Mapping[str, JobState]], None] | None = None,
    ) -> dict[str, JobState]:
        """How each job ended. It outlasts a restart of the server, and raises `TimeoutError`."""
        started_at = time.monotonic()
        states = dict.fromkeys(ids, JobState.WAITING)
        patience = self._connection.patience
        try:
            while unfinished := [job for job, state in states.items() if state not in JOB_ENDS]:
                self._connection.patience = started_at + timeout - time.monotonic()
                found = self.states(unfinished)
                for job_id in set(unfinished) - set(found):
                    raise ApiError(404, f"there is no job {job_id}")
                states |= found
                if progress:
                    progress(states)
                if left := sum(state not in JOB_ENDS for state in found.values()):
                    waited = time.monotonic() - started_at
                    if waited >= timeout:
                        raise TimeoutError(f"{left} of {len(states)} jobs have not ended")
                    time.sleep(min(0.1 + waited / 20, 2, timeout - waited))
        finally:
            self._connection.patience = patience
        return states

    def why(self, job_id: str) -> Why:
        return self._call(Why, "GET", _path("jobs", job_id, "why"))

    def kill(self, ids: Sequence[str]) -> None:
        self._connection.send("POST", "/jobs/kill", body={"ids": ids})

    def retry(self, ids: Sequence[str], attempts: int = 1) -> list[JobInfo]:
        body = {"ids": ids, "attempts": attempts}
        return self._call(list[JobInfo], "POST", "/jobs/retry", body=body, repeatable=False)

    def set_priority(self, job_id: str, priority: int) -> JobInfo:
        path = _path("jobs", job_id, "priority")
        return self._call(JobInfo, "PUT", path, body={"priority": priority})

    def group(self, group_id: str) -> GroupInfo:
        return self._call(GroupInfo, "GET", _path("groups", group_id))

    def kill_group(self, group_id: str) -> None:
        self._connection.send("DELETE", _path("groups", group_id))

    def files(self, job_id: str, path: str = "", attempt: int | None = None) -> list[FileInfo]:
        query = {"path": path, "attempt": attempt}
        return self._call(list[FileInfo], "GET", _path("jobs", job_id, "files"), query)

    def read(
        self,
        job_id: str,
        path: str = "stdout",
        attempt: int | None = None,
        offset: int = 0,
        length: int | None = None,
    ) -> bytes:
        """A file of the sandbox. Attempts count from 1, and the default is the latest."""
        query = {"attempt": attempt, "offset": offset, "length": length}
        return self._connection.send("GET", _path("jobs", job_id, "files", path), query).content

    def pools(self) -> list[PoolInfo]:
        return self._call(list[PoolInfo], "GET", "/pools")

    def cycles(self, pool: str | None = None, limit: int | None = None) -> list[CycleInfo]:
        return self._call(list[CycleInfo], "GET", "/cycles", {"pool": pool, "limit": limit})

    def queue(self, pool: str = DEFAULT_POOL, limit: int | None = None) -> list[JobInfo]:
        return self._call(list[JobInfo], "GET", "/queue", {"pool": pool, "limit": limit})

    def hosts(self, pool: str | None = None) -> list[HostInfo]:
        return self._call(list[HostInfo], "GET", "/hosts", {"pool": pool})

    def demand(self, pool: str | None = None) -> list[Demand]:
        return self._call(list[Demand], "GET", "/demand", {"pool": pool})

    def usage(self, user: str | None = None, pool: str | None = None) -> list[UsageInfo]:
        return self._call(list[UsageInfo], "GET", "/usage", {"user": user, "pool": pool})

    def shares(self, user: str | None = None, pool: str | None = None) -> list[ShareInfo]:
        return self._call(list[ShareInfo], "GET", "/shares", {"user": user, "pool": pool})

    def quotas(self, user: str | None = None, pool: str | None = None) -> list[QuotaInfo]:
        return self._call(list[QuotaInfo], "GET", "/quotas", {"user": user, "pool": pool})

    def set_share(self, user: str, share: ShareSpec | None, pool: str | None = None) -> None:
        """None goes back to the settings."""
        self._set(_path("shares", user), share, pool)

    def set_quota(self, user: str, quota: QuotaSpec | None, pool: str | None = None) -> None:
        """None goes back to the settings."""
        self._set(_path("quotas", user), quota, pool)

    def cordon(self, host: str, *, drain: bool = False) -> None:
        self._connection.send("PUT", _path("hosts", host, "cordon"), body={"drain": drain})

    def uncordon(self, host: str) -> None:
        self._connection.send("DELETE", _path("hosts", host, "cordon"))

    def pause(self, pool: str = DEFAULT_POOL) -> None:
        self._connection.send("PUT", _path("pools", pool, "pause"))

    def resume(self, pool: str = DEFAULT_POOL) -> None:
        self._connection.send("DELETE", _path("pools", pool, "pause"))

    def whoami(self) -> Identity:
        return self._call(Identity, "GET", "/whoami")

    def issue_token(self, user: str, label: str = "") -> NewToken:
        body = {"user": user, "label": label}
        return self._call(NewToken, "POST", "/tokens", body=body, repeatable=False)

    def tokens(self) -> list[TokenInfo]:
        return self._call(list[TokenInfo], "GET", "/tokens")

    def revoke_token(self, token_id: str) -> None:
        self._connection.send("DELETE", _path("tokens", token_id), repeatable=False)

    def _set(self, path: str, spec: ShareSpec | QuotaSpec | None, pool: str | None) -> None:
        if spec is None:
            self._connection.send("DELETE", path, {"pool": pool})
        else:
            self._connection.send("PUT", path, {"pool": pool}, spec.model_dump())

    def _call(
        self,
        reply: type[T],
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
        *,
        repeatable: bool = True,
    ) -> T:
        response = self._connection.send(method, path, query, body, repeatable=repeatable)
        try:
            return TypeAdapter(reply).validate_json(response.content)
        except ValidationError as error:
            raise ApiError(502, f"{response.url} did not answer as offerpack does") from error


def _path(*segments: str) -> str:
    # Dots too, or a name such as `..` would lead to another route.
    quoted = (quote(segment, safe="", errors="surrogatepass") for segment in segments)
    return "".join(f"/{segment.replace('.', '%2E')}" for segment in quoted)
