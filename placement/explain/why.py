"""Why a job is not running, in plain words. Worked out when asked, so the first asking answers."""

import math
from collections import Counter
from itertools import islice
from typing import NamedTuple

from placement.explain.accounts import kept_out, of_accounts
from placement.explain.answers import Estimate, Explanation, GuardView
from placement.explain.outlook import TOO_FAR_BACK, Outlook
from placement.explain.policy import of_claim, of_rank
from placement.explain.room import NOT_EMPTY, Obstacles, obstacles
from placement.explain.story import explain_ended, tell
from placement.lifecycle.state import State
from placement.model.jobs import Job
from placement.model.lifecycle import JOB_ENDS, AttemptState
from placement.model.phrases import (
    RuledOut,
    counted,
    in_words,
    listed,
    no_host_because,
    sentence,
)
from placement.model.records import Attempt
from placement.model.units import format_duration
from placement.planning.pool import Pool
from placement.queue.entry import Entry, Status
from placement.queue.queue import Queue
from placement.rules.eligibility import HostsLeft, attach_rules, rule_out
from placement.rules.gangs import hard_layout, together
from placement.rules.request import Moment, Request

_MAX_POSITION = 10_000
"""The queue is ranked only this far for one question, as the engine waits meanwhile."""
_MAX_NAMED = 5


def explain(state: State, entry: Entry, now: float) -> Explanation:
    record = entry.record
    if record.state in JOB_ENDS:
        return explain_ended(record)
    details: list[str] = []
    ruled_out: list[RuledOut] = []
    position, estimate = None, None
    if attempt := record.live_attempt:
        summary = _of_live_job(state, entry, attempt)
    elif entry.status is Status.BLOCKED:
        summary = _of_blocked_job(state, state.dependencies.blockers(entry), entry.job)
        estimate = Estimate(None, "it waits for other jobs")
    else:
        summary, details, position, ruled_out, estimate = _of_waiting_job(state, entry, now)
    return Explanation(
        entry.id,
        record.state.value,
        sentence(summary),
        tuple(map(sentence, details + of_accounts(state.pools[entry.job.pool], entry))),
        position,
        tuple(ruled_out),
        tell(record, entry.notes),
        estimate,
    )


class _Waiting(NamedTuple):
    summary: str
    details: list[str]
    position: int | None
    ruled_out: list[RuledOut]
    estimate: Estimate


def _of_waiting_job(state: State, entry: Entry, now: float) -> _Waiting:
    pool, estimate = state.pools[entry.job.pool], Estimate(None, "it is not in the queue")
    capable, _, ruled_out, _ = rule_out(entry, Moment(pool.fleet, now))
    if ruled_out and not capable.any():
        summary = f"It waits outside the queue, because {no_host_because(ruled_out)}"
        return _Waiting(summary, _other_pools(state, entry, now), None, ruled_out, estimate)
    outlook, position, details = Outlook(pool, now), None, []
    queued = entry.status is Status.QUEUED and outlook.plan.allowance.admits(entry)
    if queued:
        position = _position(outlook, entry)
        details = _queue_details(pool, entry, position, now)
    in_window = position is not None and position <= pool.window.size
    ahead = outlook.guards_ahead_of(entry, _MAX_POSITION)
    found = obstacles(outlook.plan, entry, capable, ahead, in_window=in_window)
    fits = found.members == entry.job.gang
    summary = (
        _set_aside(pool.queue, entry, now)
        or _held_up(state, entry)
        or (_has_room(pool, entry, position, found) if fits else _has_no_room(entry, found))
    )
    guards = [guard for guard in outlook.plan.guards if guard.entry is entry] + found.guards
    details += [_of_guard(outlook.view(guard), entry, now) for guard in guards]
    if queued:
        if not (fits or outlook.plan.is_claiming(entry)):
            details += of_claim(pool, entry, now, ahead, is_head=position == 1)
        estimate = _estimate(state, outlook, entry)
        if estimate.guess:
            details.append("Its start is a guess: it waits for jobs whose run time is not known")
    if not fits:
        details += _other_pools(state, entry, now, free_now=bool(pool.fleet.by_id))
    ruled_out += found.closed + found.short + found.guarded
    return _Waiting(summary, details, position, ruled_out, estimate)


def no_estimate(state: State, pool: Pool) -> Estimate | None:
    """What keeps every job of the pool from having one."""
    if not state.connected:
        return Estimate(None, "the scheduler is not connected")
    if not pool.fleet.by_id:
        return Estimate(None, "no host is known")
    return Estimate(None, "its pool is paused") if pool.queue.paused else None


def _estimate(state: State, outlook: Outlook, entry: Entry) -> Estimate:
    own = (estimate for job, estimate in outlook.estimates() if job is entry)
    return no_estimate(state, outlook.plan.pool) or next(own, TOO_FAR_BACK)


def _of_guard(guard: GuardView, entry: Entry, now: float) -> str:
    hosts = guard.hosts[0] if len(guard.hosts) == 1 else counted(len(guard.hosts), "host")
    who = "It" if guard.job_id == entry.id else f"Job {guard.job_id}"
    if guard.start is None:
        return f"{who} guards {hosts}, until room comes free there whose end is not known"
    if guard.job_id == entry.id:
        return f"It guards {hosts}"
    wait = format_duration(max(0.0, guard.start - now))
    return f"{who} guards {hosts}, and should start there in about {wait}"


def _other_pools(state: State, entry: Entry, now: float, *, free_now: bool = False) -> list[str]:
    names = []
    for pool in state.pools.values():
        if pool.queue is not state.queue_of(entry) and pool.fleet.by_id and not entry.subgangs:
            hosts = _hosts_left_in(state, entry.job, pool, now).capable
            slots = (pool.fleet.spare() if free_now else pool.fleet.sizes).slots(entry.need) * hosts
            if together(hard_layout(entry.job), pool.fleet, slots).max() >= entry.job.gang:
                names.append(pool.name)
    ending = " now" if free_now else ""
    return [f"Pool {name} could take it{ending}" for name in names[:_MAX_NAMED]]


def _hosts_left_in(state: State, job: Job, pool: Pool, now: float) -> HostsLeft:
    request, moment = Request(job._replace(group=None)), Moment(pool.fleet, now)
    attach_rules(request, moment, (), state.settings.extenders)
    return rule_out(request, moment)


def no_host_for(state: State, job: Job) -> str | None:
    pool = state.pools.get(job.pool)
    if pool is None or not pool.fleet.by_id:
        known = any(other.fleet.by_id for other in state.pools.values())
        return f"no host is known in pool {job.pool}" if known else None
    found = _hosts_left_in(state, job, pool, state.now)
    return None if found.capable.any() else no_host_because(found.ruled_out)


def head_waits_for(pool: Pool) -> str:
    head = pool.queue.head
    if head is None or head.status is not Status.QUEUED:
        return ""
    place = "an empty host" if head.job.exclusive else "one host"
    if head.subgangs:
        return f"room for its {_pods_of(head)}"
    if head.job.gang > 1:
        return f"{in_words(head.need)} for each of {head.job.gang:,} members"
    if claim := pool.fleet.claims.get(head.id):
        place = f"{claim.agents[0].hostname}, which is being cleared"
    return f"{in_words(head.need)} on {place}"


def _of_live_job(state: State, entry: Entry, attempt: Attempt) -> str:
    hosts = {task.agent for task in entry.tasks}
    if len(hosts) > 1:
        attempt = attempt._replace(host=f"{len(hosts):,} hosts")
    if attempt.stop:
        whom = f" for job {attempt.stop.for_job}" if attempt.stop.for_job else ""
        return f"It is being stopped on {attempt.host}{whom}: {attempt.stop.reason}"
    if attempt.state is AttemptState.UNREACHABLE:
        grace = state.settings.tasks.unreachable_grace
        then = f", and after {format_duration(grace)} of that it counts as lost"
        return f"It is out of reach on {attempt.host}{then if grace < math.inf else ''}"
    doing = f"It is {'running' if attempt.state is AttemptState.RUNNING else 'starting'}"
    if entry.status is Status.BACKFILLED:
        return (
            f"{doing} on {attempt.host}, backfilled: it went out of turn, "
            "and may be preempted until no job waits ahead of it"
        )
    return f"{doing} on {attempt.host}"


def _of_blocked_job(state: State, awaiting: tuple[str, ...], job: Job) -> str:
    group_of = {
        entry.id: entry.job.group.id
        for entry in map(state.jobs.get, awaiting)
        if entry and entry.job.group
    }
    sizes = {group: size for group, size in Counter(group_of.values()).items() if size > 1}
    named = [f"{size:,} jobs of group {group}" for group, size in sizes.items()]
    if ids := [each for each in awaiting if group_of.get(each) not in sizes]:
        named += [f"{'job' if len(ids) == 1 else 'jobs'} {ids[0]}", *ids[1:]]
    more = [f"{len(named) - _MAX_NAMED:,} more"] if len(named) > _MAX_NAMED else []
    end = "end" if job.after_any and set(awaiting).isdisjoint(job.after) else "succeed"
    return f"It waits for {listed([*named[:_MAX_NAMED], *more])} to {end}"


def _set_aside(queue: Queue, entry: Entry, now: float) -> str | None:
    if entry.status is Status.CAPPED and entry.job.group:
        cap = counted(entry.job.group.max_running, "job")
        return f"It waits outside the queue, because its group may run only {cap} at once"
    if entry.status is Status.BACKOFF and entry.backoff_until < now:
        return f"It waits outside the queue, because {entry.reason}"
    if entry.status is Status.BACKOFF:
        left = format_duration(max(0.0, entry.backoff_until - now))
        return f"It is backing off for another {left}, because {entry.reason}"
    if entry.status is Status.PARKED and queue.fleet.by_id:
        ago = format_duration(max(0.0, now - queue.parking.since[entry]))
        return f"It was set aside {ago} ago, because {entry.reason}"
    reason = kept_out(entry)
    return reason and f"It waits outside the queue, because {reason}"


def _held_up(state: State, entry: Entry) -> str | None:
    pool = state.pools[entry.job.pool]
    if not state.connected:
        return "The scheduler is not connected to the master"
    if pool.queue.paused:
        return f"An operator has paused pool {pool.name}"
    if not pool.fleet.by_id:
        return f"No host is known in pool {pool.name}"
    if entry.inquiry:
        return f"It waits for an answer from {entry.inquiry.awaited}"
    if claim := pool.fleet.claims.get(entry.id):
        if len(hosts := set(claim.agents)) > 1:
            return f"{len(hosts):,} hosts are being cleared for it"
        return f"Host {claim.agents[0].hostname} is being cleared for it"
    return None


def _pods_of(gang: Entry) -> str:
    return listed(
        [f"{counted(len(ranks), 'pod')} of {in_words(need)}" for ranks, need, _ in gang.subgangs]
    )


def _has_no_room(entry: Entry, found: Obstacles) -> str:
    if entry.subgangs:
        return f"There is no room yet for all of its {_pods_of(entry)}"
    if entry.job.gang > 1:
        layout = f" {words}" if (words := str(hard_layout(entry.job))) else ""
        fit = f"{found.members:,} of its {entry.job.gang:,} members would fit now{layout}"
        return f"Only {fit}; each of the rest lacks a place with {in_words(entry.need)} free"
    if found.short:
        return f"No host that it may use has {in_words(entry.need)} free"
    if any(item.reason == NOT_EMPTY for item in found.closed):
        return "It needs a host to itself, and none that it may use is empty"
    return f"Every host that it could use is {' or '.join(item.reason for item in found.closed)}"


def _has_room(pool: Pool, entry: Entry, position: int | None, found: Obstacles) -> str:
    if position == 1:
        return "It is next, and starts with the next offer of a host that has room"
    if not entry.job.backfill or not pool.policy.lets_pass:
        return "There is room, but it may not start out of turn, and jobs ahead of it still wait"
    if found.guards:
        return "There is room, but it is being kept for the jobs ahead"
    return "There is room, and it is tried with the next offers"


def _position(outlook: Outlook, entry: Entry) -> int | None:
    queue = islice(outlook.plan.unplaced(), _MAX_POSITION)
    return next((number for number, job in enumerate(queue, 1) if job is entry), None)


def _queue_details(pool: Pool, entry: Entry, position: int | None, now: float) -> list[str]:
    window = pool.window
    place = f"number {position:,}" if position else f"behind the first {_MAX_POSITION:,}"
    details = [f"It is {place} of {pool.queue.queued:,} in the queue of pool {pool.name}"]
    details += of_rank(pool, entry, now, _MAX_POSITION)
    if window.size < window.max:
        size = f"{window.size:,} of {counted(window.max, 'job')}"
        details.append(f"The window has shrunk to {size}, so that room gathers for the head")
    elif pool.policy.lets_pass:
        details.append(f"The window is at its full size of {counted(window.max, 'job')}")
    if pool.queue.head and (wanted := head_waits_for(pool)):
        who = (
            "It is the head, and"
            if pool.queue.head is entry
            else f"The head, job {pool.queue.head.id},"
        )
        details.append(
            f"{who} has waited {format_duration(pool.queue.head_wait(now))} for {wanted}"
        )
    if entry.priority != entry.job.priority:
        details.append(f"It has priority {entry.priority}, from a job that waits for it")
    return details
