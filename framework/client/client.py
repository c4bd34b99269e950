"""One method for each thing that the API can do."""

import hashlib
import io
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any, Self, TypedDict, TypeVar, Unpack, cast
from urllib.parse import quote
from uuid import uuid4

from pydantic import TypeAdapter, ValidationError

from framework.api.schemas.cluster import (
    AccountingRow,
    Amounts,
    CycleInfo,
    Demand,
    HostInfo,
    Identity,
    NewToken,
    PoolInfo,
    QuotaInfo,
    Replaced,
    ShareInfo,
    TokenInfo,
    UsageInfo,
)
from framework.api.schemas.jobs import (
    FileInfo,
    GroupInfo,
    GroupSummary,
    JobChanges,
    JobInfo,
    JobPage,
    JobStates,
    Killed,
    Submitted,
    Why,
)
from framework.api.schemas.requests import JobSpec, QuotaSpec, ShareSpec
from framework.api.schemas.secrets import SecretInfo
from framework.api.schemas.teams import TeamInfo, TeamSpec
from framework.client.connection import ApiError, Connection
from framework.client.fetching import Fetched, fetch
from placement.model.jobs import DEFAULT_POOL
from placement.model.lifecycle import JOB_ENDS, JobState

if TYPE_CHECKING:
    from framework.client.execution import Execution

T = TypeVar("T")

_PAGE = 1000
_LONGEST_WAIT = 30.0
_PROGRESS_SECONDS = 2.0
_WATCHED_A_SECOND = 2000


class Filters(TypedDict, total=False):
    """As `GET /v1/jobs` takes them."""

    user: str | None
    states: Sequence[str]
    pool: str | None
    group: str | None
    name: str | None
    search: str | None
    host: str | None
    backfilled: bool | None
    since: float | None
    until: float | None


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

    def patient_until(self, deadline: float) -> AbstractContextManager[None]:
        """Within it, calls outlast the server's absence until this time of `time.monotonic`."""
        return self._connection.patient_until(deadline)

    def submit(self, jobs: Iterable[JobSpec]) -> Submitted:
        """Store all or none. Ids are chosen here, so that sending again cannot run a job twice."""
        specs = [
            job.model_dump(exclude_defaults=True) | {"id": job.id or str(uuid4())} for job in jobs
        ]
        return self._call(Submitted, "POST", "/jobs", body={"jobs": specs})

    def job(self, job_id: str) -> JobInfo:
        return self._call(JobInfo, "GET", _path("jobs", job_id))

    def job_of_pod(self, namespace: str, name: str) -> JobInfo:
        return self._call(JobInfo, "GET", _path("pods", namespace, name))

    def jobs(self, *, limit: int | None = None, **filters: Unpack[Filters]) -> Iterator[JobInfo]:
        """Newest first, fetched a page at a time."""
        query = _query(filters)
        cursor, left = None, math.inf if limit is None else limit
        while left > 0:
            paging = {"cursor": cursor, "limit": min(left, _PAGE)}
            page = self._call(JobPage, "GET", "/jobs", query | paging)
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

    def changes(
        self, seen: Mapping[str, JobState | None], timeout: float = _LONGEST_WAIT
    ) -> dict[str, JobState | None]:
        """The states that differ from those seen, where None stands for no such job.

        The server holds its answer until there is news. It may come early, and empty.
        """
        jobs = [{"id": job_id, "state": state} for job_id, state in seen.items()]
        body = {"jobs": jobs, "timeout": min(timeout, _LONGEST_WAIT)}
        try:
            states = self._call(JobChanges, "POST", "/jobs/changes", body=body).states
        except ApiError as error:
            if error.status != 413 or len(jobs) < 2:
                raise
            # One request cannot wait for all, so the rest are looked at between short waits.
            pairs, half = list(seen.items()), len(seen) // 2
            later = self.changes(dict(pairs[half:]), 0)
            return later | self.changes(dict(pairs[:half]), 0 if later else min(timeout, 2))
        # Among thousands there is always news, and each request costs the server a look at all.
        time.sleep(min(len(jobs) / _WATCHED_A_SECOND, timeout, 2))
        return states

    def wait(
        self,
        ids: Sequence[str],
        timeout: float = math.inf,
        progress: Callable[[Mapping[str, JobState]], None] | None = None,
    ) -> dict[str, JobState]:
        """How each job ended. It outlasts a restart of the server, and raises `TimeoutError`."""
        give_up_at = time.monotonic() + timeout
        states = dict.fromkeys(ids, JobState.WAITING)
        unfinished, seconds = states.copy(), 0.0
        with self.patient_until(give_up_at):
            while unfinished:
                for job_id, state in self.changes(unfinished, seconds).items():
                    if state is None:
                        raise ApiError(404, f"there is no job {job_id}")
                    states[job_id] = state
                if progress:
                    progress(states)
                unfinished = {job: state for job, state in states.items() if state not in JOB_ENDS}
                left = give_up_at - time.monotonic()
                if unfinished and left <= 0:
                    raise TimeoutError(f"{len(unfinished)} of {len(states)} jobs have not ended")
                seconds = min(left, _PROGRESS_SECONDS) if progress else left
        return states

    def why(self, job_id: str) -> Why:
        return self._call(Why, "GET", _path("jobs", job_id, "why"))

    def kill(self, ids: Sequence[str]) -> None:
        self._connection.send("POST", "/jobs/kill", body={"ids": ids})

    def kill_matching(self, **filters: Unpack[Filters]) -> list[str]:
        """Kill what `jobs` would list, and return the ids of those that had not ended."""
        return self._call(Killed, "DELETE", "/jobs", _query(filters), repeatable=False).ids

    def retry(self, ids: Sequence[str], attempts: int = 1) -> list[JobInfo]:
        """These jobs, and then those that had failed only because of them."""
        body = {"ids": ids, "attempts": attempts}
        return self._call(list[JobInfo], "POST", "/jobs/retry", body=body, repeatable=False)

    def set_priority(self, job_id: str, priority: int) -> JobInfo:
        path = _path("jobs", job_id, "priority")
        return self._call(JobInfo, "PUT", path, body={"priority": priority})

    def group(self, group_id: str, user: str | None = None) -> GroupInfo:
        """With no user named, the caller's group, or else the only one with this id."""
        return self._call(GroupInfo, "GET", _path("groups", group_id), {"user": user})

    def group_summary(self, group_id: str, user: str | None = None) -> GroupSummary:
        return self._call(GroupSummary, "GET", _path("groups", group_id, "summary"), {"user": user})

    def kill_group(self, group_id: str, user: str | None = None) -> None:
        self._connection.send("DELETE", _path("groups", group_id), {"user": user})

    def files(
        self, job_id: str, path: str = "", attempt: int | None = None, member: int | None = None
    ) -> list[FileInfo]:
        query = {"path": path, "attempt": attempt, "member": member}
        return self._call(list[FileInfo], "GET", _path("jobs", job_id, "files"), query)

    def read(
        self,
        job_id: str,
        path: str = "stdout",
        attempt: int | None = None,
        offset: int = 0,
        length: int | None = None,
        member: int | None = None,
    ) -> bytes:
        """A file of the sandbox. The default is the latest attempt's, and member 0's of a gang."""
        query = {"attempt": attempt, "offset": offset, "length": length, "member": member}
        return self._connection.send("GET", _path("jobs", job_id, "files", path), query).content

    def fetch(
        self,
        job_id: str,
        path: str,
        folder: str | Path = ".",
        attempt: int | None = None,
        member: int | None = None,
    ) -> Fetched:
        """Copy a file or a folder of the sandbox into a local folder. "." is the whole sandbox."""
        return fetch(
            lambda inner: self.files(job_id, inner, attempt, member),
            lambda inner, offset, length: self.read(job_id, inner, attempt, offset, length, member),
            path,
            Path(folder),
        )

    def upload(self, folder: str | Path, user: str | None = None) -> str:
        """Send a folder, less what git would ignore, and return the `upload` for its jobs."""
        from framework.client.uploading import pack

        with TemporaryFile() as archive:
            pack(Path(folder), archive)
            return self.upload_archive(archive, user)

    def upload_archive(self, archive: IO[bytes], user: str | None = None) -> str:
        """The same for a plain tar archive. Neither sends what the server has."""
        archive.seek(0)
        digest = hashlib.file_digest(cast(io.BufferedIOBase, archive), "sha256").hexdigest()
        path, query = _path("uploads", digest), {"user": user}
        try:
            self._connection.send("GET", path, query)
        except ApiError as error:
            if error.status != 404:
                raise
            self._connection.send("PUT", path, query, archive=archive)
        return digest

    @contextmanager
    def execute(
        self, job_id: str, command: Sequence[str], *, terminal: bool = False, member: int = 0
    ) -> Iterator["Execution"]:
        """Run a program, with its arguments, beside the job's task."""
        from framework.client.execution import Execution

        query = {"command": list(command), "terminal": terminal, "member": member}
        with self._connection.socket(_path("jobs", job_id, "exec"), query) as socket:
            yield Execution(socket)

    def secrets(self, user: str | None = None) -> list[SecretInfo]:
        return self._call(list[SecretInfo], "GET", "/secrets", {"user": user})

    def set_secret(self, name: str, value: str, user: str | None = None) -> None:
        self._connection.send("PUT", _path("secrets", name), {"user": user}, {"value": value})

    def delete_secret(self, name: str, user: str | None = None) -> None:
        self._connection.send("DELETE", _path("secrets", name), {"user": user}, repeatable=False)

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

    def teams(self, pool: str | None = None) -> list[TeamInfo]:
        return self._call(list[TeamInfo], "GET", "/teams", {"pool": pool})

    def shares(self, user: str | None = None, pool: str | None = None) -> list[ShareInfo]:
        return self._call(list[ShareInfo], "GET", "/shares", {"user": user, "pool": pool})

    def quotas(self, user: str | None = None, pool: str | None = None) -> list[QuotaInfo]:
        return self._call(list[QuotaInfo], "GET", "/quotas", {"user": user, "pool": pool})

    def accounting(
        self,
        by: str = "user",
        *,
        since: float | None = None,
        until: float | None = None,
        user: str | None = None,
        pool: str | None = None,
        team: str | None = None,
    ) -> list[AccountingRow]:
        """Totals for each user, pool or team."""
        query = {"by": by, "since": since, "until": until, "user": user, "pool": pool, "team": team}
        return self._call(list[AccountingRow], "GET", "/accounting", query)

    def settings(self) -> dict[str, Any]:
        """The scheduling settings in force, as the tables of a settings file."""
        return self._call(dict[str, Any], "GET", "/settings")

    def set_share(self, user: str, share: ShareSpec | None, pool: str | None = None) -> Amounts:
        """None goes back to the settings. Returns the old amounts that `share` drops."""
        return self._set(_path("shares", user), share, pool)

    def set_quota(self, user: str, quota: QuotaSpec | None, pool: str | None = None) -> Amounts:
        """None goes back to the settings. Returns the old amounts that `quota` drops."""
        return self._set(_path("quotas", user), quota, pool)

    def set_team(self, name: str, team: TeamSpec | None, pool: str | None = None) -> None:
        """Change the values that `team` gives. None goes back to the settings."""
        path, query = _path("teams", name), {"pool": pool}
        if team is None:
            self._connection.send("DELETE", path, query, repeatable=False)
        else:
            self._connection.send("PATCH", path, query, team.model_dump(exclude_unset=True))

    def move_to_front(self, job_id: str) -> None:
        self._connection.send("PUT", _path("jobs", job_id, "front"))

    def cordon(self, host: str, *, drain: bool = False, reason: str = "") -> None:
        body = {"drain": drain, "reason": reason}
        self._connection.send("PUT", _path("hosts", host, "cordon"), body=body)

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

    def _set(self, path: str, spec: ShareSpec | QuotaSpec | None, pool: str | None) -> Amounts:
        if spec is None:
            self._connection.send("DELETE", path, {"pool": pool})
            return {}
        return self._call(Replaced, "PUT", path, {"pool": pool}, spec.model_dump()).dropped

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


def _query(filters: Filters) -> dict[str, object]:
    for name in filters.keys() - Filters.__annotations__.keys():
        raise TypeError(f"there is no filter {name!r}")
    query: dict[str, object] = dict(filters)
    query["state"] = [*map(str, filters.get("states", ()))]
    query.pop("states", None)
    return query


def _path(*segments: str) -> str:
    # Dots too, or a name such as `..` would lead to another route.
    quoted = (quote(segment, safe="", errors="surrogatepass") for segment in segments)
    return "".join(f"/{segment.replace('.', '%2E')}" for segment in quoted)
