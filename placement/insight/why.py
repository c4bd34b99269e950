"""Why a job is not running, in plain words. Worked out when asked, so the first asking answers."""

from itertools import islice

import numpy as np

from placement.insight.phrases import counted, in_words, no_host_because
from placement.insight.shortages import shortages
from placement.insight.story import explain_ended, tell
from placement.insight.views import Explanation, RuledOut
from placement.matching.eligibility import sieve
from placement.model.lifecycle import JOB_ENDS
from placement.model.resources import MILLI
from placement.model.units import format_amount, format_duration
from placement.packing.amounts import Mask
from placement.queueing.dru import DruRanking
from placement.state.entry import Entry, Place
from placement.state.pool import Pool
from placement.state.state import State

_MAX_POSITION = 20_000


def explain(state: State, entry: Entry, now: float) -> Explanation:
    record = entry.record
    if record.state in JOB_ENDS:
        return explain_ended(record)
    ruled_out: list[RuledOut] = []
    position, roomy = None, 0
    if entry.agent is None and entry.place is not Place.BLOCKED:
        capable, _, ruled_out = sieve(state, entry)
        busy, roomy = _busy_hosts(entry, capable)
        if entry.pool.fleet.present and not capable.any():
            summary = f"It is parked, because {no_host_because(ruled_out)}."
            return _explanation(entry, summary, [], None, ruled_out)
        ruled_out += busy
        position = _position(entry)
    summary = _summary(state, entry, position, roomy, now)
    details = _queue_details(entry, position, now) if entry.place is Place.QUEUED else []
    return _explanation(entry, summary, details, position, ruled_out)


def head_waits_for(pool: Pool) -> str:
    head = pool.head
    if head is None or head.place is not Place.QUEUED:
        return ""
    place = f"{head.held_host.hostname}, which is being cleared" if head.held_host else "one host"
    return f"{in_words(head.need)} on {place}"


def _explanation(
    entry: Entry, summary: str, details: list[str], position: int | None, ruled_out: list[RuledOut]
) -> Explanation:
    details += _account_details(entry)
    story = tell(entry.record, entry.notes)
    state = entry.record.state.value
    return Explanation(entry.id, state, summary, tuple(details), position, tuple(ruled_out), story)


def _summary(state: State, entry: Entry, position: int | None, roomy: int, now: float) -> str:
    record, pool = entry.record, entry.pool
    if attempt := record.live_attempt:
        if attempt.stop:
            return f"It is being stopped on {attempt.host}: {attempt.stop.reason}."
        if entry.place is Place.BACKFILLED:
            return (
                f"It is running on {attempt.host}, backfilled: it started out of turn, "
                "and may be preempted until no job waits ahead of it."
            )
        return f"It is {attempt.state} on {attempt.host}."
    if entry.place is Place.BLOCKED:
        more = f" and {len(record.awaiting) - 5:,} more" if len(record.awaiting) > 5 else ""
        return f"It waits for other jobs to succeed: {', '.join(record.awaiting[:5])}{more}."
    if entry.place is Place.BACKOFF:
        left = format_duration(max(0.0, entry.backoff_until - now))
        return f"It is backing off for another {left}: {entry.reason}."
    if entry.place is Place.PARKED:
        return f"It is parked, because {entry.reason}."
    if entry.place is Place.ASKING:
        return "It waits for an extender's answer."
    account = entry.account
    if part := account.excess(account.used.plus(entry.need), len(account.tasks) + 1):
        return (
            f"It would take {account.user} over their {part} quota, so it waits outside the queue."
        )
    if not state.connected:
        return "The scheduler is not connected to the master."
    if pool.paused:
        return f"An operator has paused pool {pool.name}."
    if not pool.fleet.present:
        return f"No host of pool {pool.name} has been seen yet."
    if entry.held_host:
        return f"{entry.held_host.hostname} is being cleared for it."
    return _queued_summary(entry, position, roomy)


def _queued_summary(entry: Entry, position: int | None, roomy: int) -> str:
    if not roomy:
        return f"No host has {in_words(entry.need)} free for it."
    if position == 1:
        return "It is next, and starts with the next offer of a host that has room."
    if not entry.may_backfill or entry.pool.settings.policy == "fcfs":
        return "There is room, but it may not start out of turn, and jobs ahead of it still wait."
    if entry.pool.guarded or position is None or position > entry.pool.window.size:
        return "There is room, but it is being kept for the jobs ahead."
    return "There is room, and it is tried with the next offers."


def _busy_hosts(entry: Entry, capable: Mask) -> tuple[list[RuledOut], int]:
    """Why the hosts that could take it some day cannot now, and how many can."""
    fleet, found = entry.pool.fleet, []
    held = [job.held_host for job in entry.pool.claimants if job.held_host]
    closed = {
        "resting after repeated failures": list(entry.pool.resting),
        "held for another job": [agent for agent in held if agent is not entry.held_host],
        "taken by an exclusive job": [agent for agent in fleet.present if agent.exclusive_tasks],
    }
    if entry.record.job.exclusive:
        closed["needs a host to itself"] = [agent for agent in fleet.present if agent.tasks]
    for reason, agents in closed.items():
        rows = [row for row in {agent.row for agent in agents} if capable[row]]
        capable[np.array(rows, np.intp)] = False
        found += [RuledOut(len(rows), reason)] if rows else []
    found += shortages(entry.need, fleet.spare(), capable)
    return found, int((capable & fleet.spare().covering(entry.need)).sum())


def _position(entry: Entry) -> int | None:
    if entry.place is not Place.QUEUED:
        return None
    queue = (
        job for job in entry.pool.ranking if job.agent is None and job.account.admits(job.need)
    )
    return next((n for n, job in enumerate(islice(queue, _MAX_POSITION), 1) if job is entry), None)


def _queue_details(entry: Entry, position: int | None, now: float) -> list[str]:
    pool, details = entry.pool, []
    if position:
        details.append(f"It is number {position:,} of {pool.queued:,} in pool {pool.name}'s queue.")
    elif entry.account.admits(entry.need):
        details.append(f"More than {_MAX_POSITION:,} jobs are ahead of it in pool {pool.name}.")
    details.append(f"The window is {pool.window.size:,} of {pool.window.max:,} jobs.")
    if pool.head and (wanted := head_waits_for(pool)):
        who = "It is the head, and" if pool.head is entry else f"The head, job {pool.head.id},"
        details.append(f"{who} has waited {format_duration(pool.head_wait(now))} for {wanted}.")
    if entry.priority != entry.record.job.priority:
        details.append(f"It has priority {entry.priority}, from a job that waits for it.")
    return details


def _account_details(entry: Entry) -> list[str]:
    pool, account = entry.pool, entry.account
    usage = f"{account.user} uses {in_words(account.used)} in {counted(len(account.tasks), 'task')}"
    if isinstance(pool.ranking, DruRanking) and pool.fleet.present:
        share = pool.accounts.divisors(account, pool.accounts.equal_split(pool.fleet.supply()))
        amounts = [format_amount(k, v / MILLI) for k, v in share._asdict().items() if v < np.inf]
        if amounts:
            usage += f": {share.dru(account.used):.0%} of a share of {' and '.join(amounts)}"
    caps = [
        counted(cap, "task") if name == "count" else format_amount(name, cap)
        for name, cap in account.quota.model_dump(exclude_none=True).items()
    ]
    return [f"{usage}.", *([f"Their quota is {', '.join(caps)}."] if caps else [])]
