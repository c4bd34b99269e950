"""Commands that look at the whole cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from framework.cli.connecting import connect
from framework.cli.printing import (
    amount,
    clock,
    json_option,
    needs,
    print_json,
    print_table,
    say,
    start_of,
    state_of,
    title_of,
)
from framework.cli.teams import print_tree
from placement.model.units import format_duration

if TYPE_CHECKING:
    from framework.api.schemas.cluster import (
        GuardInfo,
        HostInfo,
        PoolInfo,
        UsageInfo,
    )
    from framework.api.schemas.jobs import JobInfo

_HOSTS_NAMED = 4
_pool = click.option("--pool", help="Only this pool.")


@click.command()
@_pool
@click.option("--limit", type=int, default=20, show_default=True, help="Jobs of each pool.")
@json_option
def queue(pool: str | None, limit: int, as_json: bool) -> None:
    """Show each pool's window and guards, and the front of its queue with start estimates."""
    with connect() as client:
        pools = {info.name: info for info in client.pools()}
        queues = {name: client.queue(name, limit) for name in ([pool] if pool else pools)}
    if as_json:
        print_json([dict(pools[name], jobs=queues[name]) for name in queues if name in pools])
        return
    for name, jobs in queues.items():
        if name in pools:
            _describe_pool(pools[name])
        rows = ((place, *_queue_row(job)) for place, job in enumerate(jobs, 1))
        header = ("place", "id", "user", "state", "needs", "host", "starts", "name or command")
        print_table(header, rows, "the queue is empty")
        for reason in dict.fromkeys(job.estimate.reason for job in jobs if job.estimate):
            if reason:
                say(f"start not known: {reason}")


def _queue_row(job: JobInfo) -> tuple[str, ...]:
    unknown = job.estimate is not None and job.estimate.start is None
    starts = "not known" if unknown else start_of(job.estimate)
    return job.id, job.user, state_of(job), needs(job), job.host or "-", starts, title_of(job)


def _describe_pool(pool: PoolInfo) -> None:
    limits_met = {"a quota": pool.over_quota, "their group's cap": pool.capped}
    held = "".join(f", {jobs} held by {limit}" for limit, jobs in limits_met.items() if jobs)
    say(
        f"pool {pool.name}{' (paused)' if pool.paused else ''}: "
        f"window {pool.window} of {pool.window_max}; {pool.queued} queued, "
        f"{pool.backfilled} backfilled, {pool.running} running, "
        f"{pool.backing_off} backing off, {pool.parked} parked{held}"
    )
    limits = {"by default": pool.default_runtime, "at most": pool.max_runtime}
    if given := [f"{format_duration(limit)} {kind}" for kind, limit in limits.items() if limit]:
        say(f"run time: {', '.join(given)}")
    if pool.head:
        say(f"head for {format_duration(pool.head_wait)}: {pool.head}: {pool.head_waits_for}")
    for guard in pool.guards:
        more = len(guard.hosts) - _HOSTS_NAMED
        names = ", ".join(guard.hosts[:_HOSTS_NAMED]) + (f" and {more} more" if more > 0 else "")
        say(f"{names}: {_guarded(guard)}")


def _guarded(guard: GuardInfo) -> str:
    until = f", until about {clock(guard.start)}" if guard.start else ""
    return f"guarded for job {guard.job_id} of {guard.user}{until}"


@click.command()
@_pool
@json_option
def hosts(pool: str | None, as_json: bool) -> None:
    """List the hosts, with how much of each our tasks use."""
    with connect() as client:
        found = client.hosts(pool)
    if as_json:
        print_json(found)
        return
    rows = (
        (
            host.name,
            host.pool,
            host.status,
            *(_part(name, host.used[name], host.size[name]) for name in ("cpus", "mem", "gpus")),
            len(host.tasks),
            " ".join(f"{name}={value}" for name, value in host.attributes) or "-",
            _remarks(host),
        )
        for host in found
    )
    header = ("host", "pool", "status", "cpus", "mem", "gpus", "tasks", "attributes", "notes")
    print_table(header, rows, "no host is known yet")


def _remarks(host: HostInfo) -> str:
    remarks = (
        host.cordon_reason,
        f"maintenance from {clock(host.unavailable_at)}" if host.unavailable_at else "",
        _guarded(host.guard) if host.guard else "",
    )
    return "; ".join(filter(None, remarks))


def _part(resource: str, used: float, whole: float | None) -> str:
    if not whole:
        return amount(resource, used or None)
    return f"{amount(resource, used)} / {amount(resource, whole)}"


@click.command()
@click.option("--user", help="Only this user.")
@_pool
@json_option
def usage(user: str | None, pool: str | None, as_json: bool) -> None:
    """Show what each team and user runs. For a user that is used / share."""
    with connect() as client:
        found = client.usage(user, pool)
        teams = [] if as_json or user else client.teams(pool)
    if as_json:
        print_json(found)
        return
    if teams:
        print_tree(teams)
        say("")
    header = ("user", "pool", "tasks", "waiting", "cpus", "mem", "gpus", "dru", "quota", "team")
    width = len(header) - (not any(info.team for info in found))
    rows = (_usage_row(info)[:width] for info in found)
    print_table(header[:width], rows, "nothing is running or waiting")


def _usage_row(info: UsageInfo) -> tuple[object, ...]:
    parts = (_part(name, info.used[name], share) for name, share in info.share)
    caps = (f"{name} {amount(name, cap)}" for name, cap in info.quota if cap is not None)
    rest = f"{info.dru:.2f}", ", ".join(caps) or "-", info.team or "-"
    return info.user, info.pool, info.tasks, info.waiting, *parts, *rest
