"""Guards: a job that does not fit keeps the hosts where it can start soonest, from then on."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from placement.cluster.agent import Agent
from placement.model.devices import fit
from placement.model.resources import NOTHING, Resources, total
from placement.packing.amounts import BUILT_IN
from placement.planning.placer import Slot
from placement.planning.plan import Plan
from placement.planning.pool import Guard
from placement.queue.entry import Entry
from placement.rules.eligibility import capable
from placement.rules.filters import are_peers
from placement.rules.gangs import hard_layout, most_per_host

_MOST_HOSTS = 48
"""In a larger pool, only those that lack least and those whose next task ends first are weighed."""
_SEARCH_AFTER = 20.0
"""Seconds for which a guard stays where it is without a look at other hosts."""
_CLEARLY_BETTER = 0.75
"""A guard moves only if that cuts its wait, or what it lacks, to this much."""


class _Opening(NamedTuple):
    """Room for one member. They sort best first."""

    at: float
    lack: float
    """Of what the member needs, the share that is missing now, if `at` is not known."""
    row: int


def guard_for(plan: Plan, entry: Entry) -> Guard | None:
    """Among the hosts that no earlier guard or claim has. None if it could use none of those."""
    if plan.pool.policy.guards_all:
        return Guard(entry, np.flatnonzero(capable(entry, plan.moment)).tolist(), math.inf, {}, 0)
    return soonest_guard(plan, entry)


def soonest_guard(plan: Plan, entry: Entry) -> Guard | None:
    fleet = plan.fleet
    if len(fleet.agents) == 1 and entry.job.gang == 1 and not fleet.any_maintenance:
        # Any job in the queue could use the only host.
        free = (
            fleet.agents[0].usable and not (plan.guards or fleet.resting) and plan.unclaimed is None
        )
        at = _times(plan, entry, fleet.agents[0], 1)[0] if free else None
        return None if at is None else _guard(plan, entry, [_Opening(at, 0, 0)], plan.now)
    left = _hosts_left(plan, entry)
    if not left:
        return None
    known, kept = plan.pool.guards.get(entry), None
    if known and entry.job.gang == 1 and known.rows[0] in left:
        kept = _openings(plan, entry, known.rows)
        if kept and plan.now < known.searched_at + _SEARCH_AFTER:
            return _guard(plan, entry, kept, known.searched_at)
    best = _choose(plan, entry, _openings(plan, entry, _promising(plan, entry, left)))
    if kept and not (best and _is_clearly_better(best[0], kept[0], plan.now)):
        best = kept
    return _guard(plan, entry, best, plan.now) if best else None


def soonest_start(plan: Plan, entry: Entry) -> float:
    """Were it alone in the queue."""
    rows = np.flatnonzero(plan.vetting.hosts_of(entry)).tolist()
    openings = _choose(plan, entry, _openings(plan, entry, rows))
    return max(openings).at if openings else math.inf


def closed_to(
    plan: Plan, guards: Sequence[Guard], entry: Entry, ends_at: float, *, in_window: bool
) -> tuple[list[int], list[Guard]]:
    """The guarded rows that the job may not use, and the guards whose slack is all it may."""
    rows: list[int] = []
    binding: list[Guard] = []
    may_take = plan.pool.policy.may_take
    for guard in guards:
        if may_take(guard.begins, ends_at, in_window=in_window):
            continue
        binding.append(guard)
        if (
            not guard.slack
            or entry.job.exclusive
            or (entry.rules and are_peers(guard.entry, entry.job))
        ):
            rows += guard.rows
        else:
            slack, need = guard.slack, entry.need
            rows += [row for row in guard.rows if row not in slack or not fit(slack[row], need)]
    return rows, binding


def use_slack(binding: Iterable[Guard], slots: Sequence[Slot]) -> bool:
    """Returns False, and takes none, if the slots together would eat into what is guarded."""
    left: dict[int, tuple[Guard, Resources]] = {}
    for guard in binding:
        for row, _, held in slots:
            if row in guard.slack:
                slack = left[row][1] if row in left else guard.slack[row]
                if not slack.covers(held):
                    return False
                left[row] = guard, slack.minus(held)
    for row, (guard, slack) in left.items():
        guard.slack[row] = slack
    return True


def _hosts_left(plan: Plan, entry: Entry) -> list[int]:
    fleet, known = plan.fleet, plan.vetting.known_hosts(entry)
    taken = [row for guard in plan.guards for row in guard.rows]
    taken += [agent.row for agent in fleet.resting]
    if known and known.rows is not None and plan.unclaimed is None:
        return [row for row in known.rows if row not in taken] if taken else known.rows
    left = plan.vetting.hosts_of(entry)
    left[taken] = False
    return [*np.flatnonzero(left if plan.unclaimed is None else left & plan.unclaimed).tolist()]


def _promising(plan: Plan, entry: Entry, left: list[int]) -> list[int]:
    if len(left) > _MOST_HOSTS and entry.job.gang == 1 and plan.pool.policy.learns:
        rows = np.array(left)
        fleet, half = plan.fleet, _MOST_HOSTS // 2 // (1 + len(plan.guards))
        lack = fleet.task_counts()[rows].astype(np.float64)
        if not entry.job.exclusive:
            spare, lack = fleet.spare(), np.zeros(len(rows))
            for name, wanted in zip(BUILT_IN, entry.need[:5], strict=True):
                if wanted:
                    lack += np.maximum(wanted - spare.room(name, wanted)[rows], 0) / wanted
        nearest = np.argsort(lack, kind="stable")[: half + 1]
        soonest = np.argsort(fleet.next_ends()[rows], kind="stable")[: half + 1]
        return sorted({*rows[nearest].tolist(), *rows[soonest].tolist()})
    return left


def _openings(plan: Plan, entry: Entry, rows: Iterable[int]) -> list[_Opening]:
    found = []
    job, most = entry.job, most_per_host(entry.job)
    sizes = plan.fleet.slots(entry.need) if most > 1 else None
    for row in rows:
        agent = plan.fleet.agents[row]
        times = _times(plan, entry, agent, most if sizes is None else min(most, sizes[row]))
        for member, at in enumerate(times):
            if at == math.inf:
                found.append(_Opening(at, member + _lack(plan, entry, agent), row))
            elif at + (job.max_runtime or 0) <= agent.unavailable_at:
                found.append(_Opening(at, 0, row))
    return found


def _times(plan: Plan, entry: Entry, agent: Agent, members: int) -> list[float]:
    """When each of so many members could start there."""
    times: list[float] = []
    need, at = entry.need, plan.now
    free, tasks, exclusive_tasks = plan.room(agent)
    must_end = tasks if entry.job.exclusive or exclusive_tasks else 0
    ends = iter(plan.ends(agent))
    while len(times) < members:
        if must_end <= 0 and (held := fit(free, need)):
            times.append(at)
            if len(times) < members:
                free = free.minus(held)
            continue
        # Plain numbers are quicker to add up, and settle most cases.
        freed, cpus, mem = [free], need.cpus - free.cpus, need.mem - free.mem
        for end, held in ends:
            freed.append(held)
            at, cpus, mem = end if end > at else at, cpus - held[0], mem - held[1]
            if cpus <= 0 and mem <= 0:
                break
        if len(freed) == 1 or at == math.inf:
            return times + [math.inf] * (members - len(times))
        free, must_end = total(freed), must_end - len(freed) + 1
    return times


def _lack(plan: Plan, entry: Entry, agent: Agent) -> float:
    room, need = plan.room(agent), entry.need
    if entry.job.exclusive or room.exclusive_tasks:
        return room.tasks
    pairs = [*zip(need[:5], room.free[:5], strict=True)]
    pairs += [(amount, room.free.scalar(name)) for name, amount in need.scalars]
    missing = [1 - free / wanted for wanted, free in pairs if wanted > max(free, 0)]
    return max(missing, default=0) + sum(missing) / 1000


def _choose(plan: Plan, entry: Entry, openings: list[_Opening]) -> list[_Opening]:
    """One for each member, or none."""
    members, same = entry.job.gang, hard_layout(entry.job).same
    if members == 1:
        return [min(openings)] if openings else []
    codes = plan.fleet.attributes.codes(same) if same else None
    known = plan.pool.guards.get(entry)
    guarded = set(known.rows if known else ())
    by_value: dict[int, list[_Opening]] = {}
    for opening in sorted(openings, key=lambda each: (*each[:2], each.row not in guarded)):
        by_value.setdefault(1 if codes is None else codes[opening.row], []).append(opening)
    enough = [each for value, each in by_value.items() if value and len(each) >= members]
    if not enough:
        return []
    best = min(enough, key=lambda each: each[members - 1][:2])
    begins = best[members - 1].at
    if begins == math.inf:
        return best[:members]
    # Those that come free last will do, which leaves the others to be used meanwhile.
    return [opening for opening in best if opening.at <= begins][-members:]


def _is_clearly_better(new: _Opening, old: _Opening, now: float) -> bool:
    if new.at < math.inf:
        return new.at - now < (old.at - now) * _CLEARLY_BETTER
    return old.at == math.inf and new.lack < old.lack * _CLEARLY_BETTER


def _guard(plan: Plan, entry: Entry, openings: Sequence[_Opening], searched_at: float) -> Guard:
    begins, slack = max(openings).at, {}
    members = Counter(each.row for each in openings) if len(openings) > 1 else {openings[0].row: 1}
    for row, count in members.items() if not entry.job.exclusive else ():
        agent = plan.fleet.agents[row]
        if len(agent.reserved) > 1:
            continue  # What looks left over may be another role's.
        free = plan.room(agent).free
        if begins < math.inf:
            free = total([free, *[held for end, held in plan.ends(agent) if end <= begins]])
        for _ in range(count):
            free = free.minus(fit(free, entry.need) or entry.need)
        slack[row] = free if begins < math.inf else free.most(NOTHING)
    return Guard(entry, [*members], begins, slack, searched_at)
