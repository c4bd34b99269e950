"""What every client command shares: reaching the server, batching, and naming jobs by prefix."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TypeVar

import click

from placement.errors import InputError

if TYPE_CHECKING:
    from framework.api.schemas.jobs import GroupInfo
    from framework.client import Client

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_BATCH = 10_000
_POD = re.compile(r"([a-z0-9][-a-z0-9]*)/([a-z0-9][-.a-z0-9]*)")
_SHORTEST_PREFIX = 4
_TRUST_ADVICE = "use the name in its certificate, and set SSL_CERT_FILE to the one that signed it"


@contextmanager
def connect() -> Iterator[Client]:
    """A refusal is bad input. A server that fails or is away is failed work."""
    from pydantic import ValidationError

    from framework.api.schemas.fields import describe_fault
    from framework.client import ApiError, Client, UnreachableError

    try:
        with Client() as client:
            yield client
    except UnreachableError as error:
        untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
        advice = _TRUST_ADVICE if untrusted else "is `offerpack serve` running?"
        raise click.ClickException(f"{error}; {advice}") from None
    except ApiError as error:
        kind = InputError if 400 <= error.status < 500 else click.ClickException
        raise kind(str(error)) from None
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(": ".join(describe_fault(fault["loc"], fault))) from None


def in_batches(send: Callable[[Sequence[Item]], Answer], items: Sequence[Item]) -> Iterator[Answer]:
    """In one batch if the server's limits allow, and otherwise in order, in several."""
    from framework.client import ApiError

    size, start = min(_BATCH, len(items)), 0
    while start < len(items):
        try:
            yield send(items[start : start + size])
            start += size
        except ApiError as error:
            if error.status != 413 or size == 1:
                raise
            size //= 2


def resolve(client: Client, names: Sequence[str]) -> list[str]:
    """The ids of the jobs that these name, in whole, by a prefix or as NAMESPACE/POD."""
    from framework.api.schemas.fields import is_id

    pods = (_POD.fullmatch(name) for name in names)
    names = [
        client.job_of_pod(*pod.groups()).id if pod else name
        for name, pod in zip(names, pods, strict=True)
    ]
    for name in names:
        if not is_id(name):
            raise InputError(f"{name!r} is not a job id; `offerpack jobs` lists them")
    known = client.states(names) if names else {}
    return [name if name in known else _expand(client, name) for name in names]


def _expand(client: Client, prefix: str) -> str:
    from framework.api.schemas.fields import is_uuid

    # Only a UUID may be shortened. Otherwise `kill run-1` could reach `run-10`.
    ids = [job_id for job_id in client.ids(prefix) if is_uuid(job_id)]
    if not ids:
        raise InputError(f"there is no job {prefix}; `offerpack jobs` lists them")
    if len(ids) > 1 or len(prefix) < _SHORTEST_PREFIX:
        raise InputError(f"{prefix} could be {' or '.join(ids[:3])}; give more of the id")
    return ids[0]


def find_group(client: Client, group_id: str, user: str | None = None) -> GroupInfo | None:
    from framework.client import ApiError

    try:
        return client.group(group_id, user)
    except ApiError as error:
        if error.status != 404:
            raise
    return None


def complete_id(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    """For the shell, which has no place to show an error."""
    with suppress(InputError, click.ClickException), connect() as client:
        if start:
            return client.ids(start)
        return [job.id for job in client.jobs(user=client.whoami().user, limit=20)]
    return []
