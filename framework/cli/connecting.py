"""What every client command shares: reaching the server, and naming jobs by prefix."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import click

from placement.errors import InputError

if TYPE_CHECKING:
    from framework.client import Client

_SHORTEST_PREFIX = 4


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
        raise click.ClickException(f"{error}; is `offerpack serve` running?") from None
    except ApiError as error:
        kind = InputError if 400 <= error.status < 500 else click.ClickException
        raise kind(str(error)) from None
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(": ".join(describe_fault(fault["loc"], fault))) from None


def resolve(client: Client, names: Sequence[str]) -> list[str]:
    """The ids of the jobs that these name, in whole or by a prefix."""
    from framework.api.schemas.fields import is_id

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


def complete_id(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    """For the shell, which has no place to show an error."""
    with suppress(InputError, click.ClickException), connect() as client:
        if start:
            return client.ids(start)
        return [job.id for job in client.jobs(user=client.whoami().user, limit=20)]
    return []
