"""`offerpack capacity`: what a live server's waiting jobs lack."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from framework.cli.connecting import connect
from framework.cli.printing import json_option, note, print_json, say
from placement.model.hosts import Host
from placement.model.jobs import Job

if TYPE_CHECKING:
    from framework.api.schemas.cluster import Demand, HostInfo
    from framework.client import Client
    from simulations.capacity.shortfall import Shortfall, Waiting

_MAX_QUESTIONS = 32
"""`why` is asked about this many kinds of job in each pool, the commonest first."""
_IN_SERVICE = ("ready", "held")
_NOT_OURS = ("lost", "closed")


@click.command()
@click.option("--pool", help="Only this pool.")
@json_option
def capacity(pool: str | None, as_json: bool) -> None:
    """Say how many more hosts would start the waiting jobs now, and which hosts are idle.

    For the hosts that would keep waits short over time, simulate what `export --what-if` writes.
    """
    with connect() as client:
        hosts, demand = client.hosts(pool), client.demand(pool)
        names = [pool] if pool else sorted(info.name for info in client.pools())
        shortfalls = {
            name: _shortfall(
                client,
                name,
                [host for host in hosts if host.pool == name and host.status not in _NOT_OURS],
                [kind for kind in demand if kind.pool == name],
            )
            for name in names
        }
    if as_json:
        print_json({name: asdict(shortfall) for name, shortfall in shortfalls.items()})
        return
    if not shortfalls:
        note("no host is known yet, and no job waits")
    for name, shortfall in shortfalls.items():
        say(f"pool {name}")
        for sentence in shortfall.sentences():
            say(f"  {sentence}")


def _shortfall(client: Client, pool: str, hosts: list[HostInfo], demand: list[Demand]) -> Shortfall:
    from simulations.capacity.shortfall import shortfall

    demand.sort(key=lambda kind: -kind.jobs)
    waiting = [
        _waiting(client, kind, len(hosts), ask=number < _MAX_QUESTIONS)
        for number, kind in enumerate(demand)
    ]
    unstarted = sum(user.waiting for user in client.usage(pool=pool))
    by_name = {host.name: host for host in hosts}.values()  # A rebooted agent is listed twice.
    return shortfall(
        [_host(host) for host in by_name if host.status in _IN_SERVICE],
        [_host(host) for host in by_name if host.status not in _IN_SERVICE],
        waiting,
        held_back=max(0, unstarted - sum(kind.jobs for kind in demand)),
    )


def _host(info: HostInfo) -> Host:
    from simulations.traces.server import resources_of

    size, used = resources_of(info.size), resources_of(info.used).plus(resources_of(info.others))
    is_taken = any(task.exclusive for task in info.tasks)
    return Host(info.name, size, info.attributes, size if is_taken else used.least(size))


def _waiting(client: Client, kind: Demand, hosts: int, *, ask: bool) -> Waiting:
    from simulations.capacity.shortfall import Waiting
    from simulations.traces.server import resources_of

    job = Job(
        kind.first,
        resources_of(kind.resources),
        exclusive=kind.exclusive,
        constraints=kind.constraints,
        group=kind.group,
        gang=kind.gang,
        gang_unique=kind.gang_unique,
        gang_same=kind.gang_same,
        gang_soft=kind.gang_soft,
    )
    if not ask:
        return Waiting(job, kind.jobs)
    why = client.why(kind.first)
    shut_out = sum(item.hosts for item in why.ruled_out) >= hosts
    return Waiting(job, kind.jobs, f"Job {kind.first}: {why.summary}", shut_out)
