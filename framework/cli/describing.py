"""One job or group, written out for a person."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from framework.cli.arrays import format_indices
from framework.cli.printing import clock, needs, print_table, say, start_of
from placement.model.constraints import Group, GroupRule
from placement.model.phrases import counted
from placement.model.units import format_duration

if TYPE_CHECKING:
    from framework.api.schemas.jobs import AttemptInfo, GroupSummary, JobInfo, Why


def describe_job(job: JobInfo) -> None:
    options = {
        "exclusive": job.exclusive,
        "no backfill": not job.backfill,
        "no borrowing": not job.borrow,
        "no free retries": not job.free_retries,
    }
    facts = {
        "id": job.id,
        "name": job.name,
        "state": _state(job),
        "user": job.user,
        "team": job.team,
        "room": job.borrowed and "borrowed: a team may take it back for its guarantee",
        "command": job.command,
        "script": job.script
        and f"{counted(len(job.script.splitlines()), 'line')}, sent with the job",
        "folder": job.chdir,
        "pod": _listed([pod.name for pod in job.pods]),
        "needs": needs(job),
        "gang": job.gang > 1 and _gang(job),
        "failed first": job.failed_member is not None and _first_failure(job, job.failed_member),
        "pool": job.pool,
        "priority": str(job.priority),
        "limit": job.max_runtime and format_duration(job.max_runtime),
        "expected": job.expected_runtime and format_duration(job.expected_runtime),
        "start by": job.start_by and clock(job.start_by),
        "retries": job.max_attempts > 1 and f"{job.failures} of {job.max_attempts} attempts failed",
        "options": ", ".join(option for option, chosen in options.items() if chosen),
        "requires": "; ".join(str(test) for test in job.constraints if not test.soft),
        "prefers": "; ".join(str(test) for test in job.constraints if test.soft),
        "group": job.group and _group(job.group),
        "index": job.array_index is not None and str(job.array_index),
        "after": _prerequisites(job.after_as_given, job),
        "after any": _prerequisites(job.after_any_as_given, job),
        "image": job.image,
        "upload": job.upload and job.upload[:12],
        "outputs": ", ".join(job.outputs or ()),
        "secrets": ", ".join(job.secrets or ()),
        "grace": job.grace is not None and format_duration(job.grace),
        "uris": ", ".join(uri.value for uri in job.uris or ()),
        "env": _pairs(job.env or {}),
        "labels": _pairs(job.labels),
        "submitted": clock(job.submitted_at),
        "ended": job.ended_at and clock(job.ended_at),
    }
    print_table((), ((label, fact) for label, fact in facts.items() if fact))
    if job.attempts:
        say("")
        header = ("attempt", "member", "host", "launched", "took", "state", "notes")
        table = [header, *map(_attempt, job.attempts)]
        if job.gang == 1:
            table = [(row[0], *row[2:]) for row in table]
        print_table(table[0], table[1:])


def describe_group(summary: GroupSummary) -> None:
    states = summary.states
    runtimes = [format_duration(seconds) for seconds in summary.runtimes or ()]
    hours = {"cpu": summary.cpu_hours, "gpu": summary.gpu_hours}
    facts = {
        "group": _group(summary.group),
        "user": summary.user,
        "jobs": ", ".join(f"{jobs:,} {state}" for state, jobs in states.items() if jobs),
        "failed indices": format_indices(summary.failed_indices),
        "attempts": f"{summary.attempts:,}",
        "used": ", ".join(f"{used:,.2f} {name} hours" for name, used in hours.items() if used),
        "run time": runtimes and "{} to {}, median {}".format(*runtimes[::2], runtimes[1]),
        "submitted": clock(summary.submitted_at),
        "ended": summary.ended_at and clock(summary.ended_at),
    }
    print_table((), ((label, fact) for label, fact in facts.items() if fact))
    if summary.failures:
        say("")
        rows = ((each.jobs, each.example, each.reason) for each in summary.failures)
        print_table(("jobs", "such as", "did not succeed because"), rows)


def describe_why(why: Why) -> None:
    say(why.summary)
    if why.estimate:
        say(f"  Start: {start_of(why.estimate)}")
    for detail in why.details:
        say(f"  {detail}")
    if why.ruled_out:
        say("")
        say("Ruled out:")
    for item in why.ruled_out:
        say(f"  {counted(item.hosts, 'host')}: {item.reason}")
    if why.story:
        say("")
    for line in why.story:
        say(f"{clock(line.time)}  {line.text}")


def _state(job: JobInfo) -> str:
    hosts = _listed(job.hosts)
    if job.backfilled:
        return f"{job.state}, backfilled on {hosts}: it runs out of turn, and may be preempted"
    if job.reason:
        return f"{job.state}: {job.reason}"
    return f"{job.state} on {hosts}" if job.host else job.state


def _gang(job: JobInfo) -> str:
    wishes = ["one a host"] * job.gang_unique + [f"the same {job.gang_same}"] * bool(job.gang_same)
    softly = ["if possible"] * bool(wishes and job.gang_soft)
    return ", ".join([f"{job.gang} members", *wishes, *softly])


def _first_failure(job: JobInfo, member: int) -> str:
    task = job.attempts[member - job.gang]
    return f"member {member} on {task.host}: {task.reason}"


def _group(group: Group) -> str:
    title = f"{group.id} ({group.name})" if group.name else group.id
    rules = [f"at most {group.max_running} at once"] if group.max_running else []
    if group.rule is not GroupRule.ANY:
        rules.append(f"{group.rule} {group.attribute}{', if possible' if group.soft else ''}")
    return f"{title}: {'; '.join(rules)}" if rules else title


def _prerequisites(ids: Sequence[str], job: JobInfo) -> str:
    awaiting = set() if job.ended_at else set(job.awaiting)
    pending = [f"{one} (not yet)" for one in ids if one in awaiting]
    return _listed(pending + [one for one in ids if one not in awaiting])


def _listed(items: Sequence[str], most: int = 8) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def _pairs(pairs: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in pairs.items())


def _attempt(attempt: AttemptInfo) -> tuple[str, ...]:
    notes = []
    if attempt.backfilled:
        upgrade = attempt.upgraded_at and f", upgraded at {clock(attempt.upgraded_at)}"
        notes.append(f"backfilled{upgrade or ''}")
    if attempt.ports:
        notes.append(f"ports {', '.join(map(str, attempt.ports))}")
    if attempt.devices:
        notes.append(f"gpu {', '.join(map(str, attempt.devices))}")
    stop = attempt.stop
    if stop and stop.for_job:
        notes.append(f"for job {stop.for_job} of {stop.for_user} ({stop.cause}): {stop.reason}")
    elif reason := attempt.reason or (stop and stop.reason):
        notes.append(reason)
    took = format_duration(max(0, (attempt.ended_at or time.time()) - attempt.launched_at))
    task = str(attempt.number), str(attempt.member), attempt.host
    return *task, clock(attempt.launched_at), took, attempt.state, "; ".join(notes)
