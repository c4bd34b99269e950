"""One job, written out for a person."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from framework.cli.printing import clock, needs, print_table, say
from placement.model.constraints import Group, GroupRule
from placement.model.units import format_duration

if TYPE_CHECKING:
    from framework.api.schemas.jobs import AttemptInfo, JobInfo, Why


def describe_job(job: JobInfo) -> None:
    options = {
        "exclusive": job.exclusive,
        "no backfill": not job.backfill,
        "no free retries": not job.free_retries,
    }
    facts = {
        "id": job.id,
        "name": job.name,
        "state": _state(job),
        "user": job.user,
        "command": job.command,
        "needs": needs(job),
        "pool": job.pool,
        "priority": str(job.priority),
        "limit": job.max_runtime and format_duration(job.max_runtime),
        "retries": job.max_attempts > 1 and f"{job.failures} of {job.max_attempts} attempts failed",
        "options": ", ".join(option for option, chosen in options.items() if chosen),
        "requires": "; ".join(str(test) for test in job.constraints if not test.soft),
        "prefers": "; ".join(str(test) for test in job.constraints if test.soft),
        "group": job.group and _group(job.group),
        "after": ", ".join(f"{one} (not yet)" if one in job.awaiting else one for one in job.after),
        "image": job.image,
        "uris": ", ".join(uri.value for uri in job.uris or ()),
        "env": _pairs(job.env or {}),
        "labels": _pairs(job.labels),
        "submitted": clock(job.submitted_at),
        "ended": job.ended_at and clock(job.ended_at),
    }
    print_table((), ((label, fact) for label, fact in facts.items() if fact))
    if job.attempts:
        say("")
        header = ("attempt", "host", "launched", "took", "state", "notes")
        print_table(header, map(_attempt, range(1, len(job.attempts) + 1), job.attempts))


def describe_why(why: Why) -> None:
    say(why.summary)
    for detail in why.details:
        say(f"  {detail}")
    if why.ruled_out:
        say("")
        say("Ruled out:")
    for item in why.ruled_out:
        say(f"  {item.hosts} {'host' if item.hosts == 1 else 'hosts'}: {item.reason}")
    if why.story:
        say("")
    for line in why.story:
        say(f"{clock(line.time)}  {line.text}")


def _state(job: JobInfo) -> str:
    if job.backfilled:
        return f"{job.state}, backfilled on {job.host}: it runs out of turn, and may be preempted"
    if job.reason:
        return f"{job.state}: {job.reason}"
    return f"{job.state} on {job.host}" if job.host else job.state


def _group(group: Group) -> str:
    title = f"{group.id} ({group.name})" if group.name else group.id
    if group.rule is GroupRule.ANY:
        return title
    return f"{title}: {group.rule} {group.attribute}{', if possible' if group.soft else ''}"


def _pairs(pairs: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in pairs.items())


def _attempt(number: int, attempt: AttemptInfo) -> tuple[object, ...]:
    notes = []
    if attempt.backfilled:
        upgrade = attempt.upgraded_at and f", upgraded at {clock(attempt.upgraded_at)}"
        notes.append(f"backfilled{upgrade or ''}")
    if attempt.ports:
        notes.append(f"ports {', '.join(map(str, attempt.ports))}")
    stop = attempt.stop
    if stop and stop.for_job:
        notes.append(f"for job {stop.for_job} of {stop.for_user} ({stop.cause}): {stop.reason}")
    elif reason := attempt.reason or (stop and stop.reason):
        notes.append(reason)
    took = format_duration(max(0, (attempt.ended_at or time.time()) - attempt.launched_at))
    return number, attempt.host, clock(attempt.launched_at), took, attempt.state, "; ".join(notes)
