"""Guards: a job that does not fit keeps the hosts where it can start soonest, from then on."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from placement.model.devices import fit
from placement.model.resources import Resources
from placement.packing.amounts import BUILT_IN
from placement.planning.openings import Opening, left_over, openings, start_times
from placement.planning.placer import Slot
from placement.planning.plan import Plan
from placement.planning.pool import Guard
from placement.queue.entry import Entry
from placement.rules.eligibility import capable
from placement.rules.filters import are_peers
from placement.rules.gangs import hard_layout

_MOST_HOSTS = 48
"""In a larger pool, only those that lack least and those whose next task ends first are weighed."""
SEARCH_AFTER = 20.0
"""Seconds for which a guard stays where it is without a look at other hosts."""
_CLEARLY_BETTER = 0.75
"""A guard moves only if that cuts its wait, or what it lacks, to this much."""


def guard_for(plan: Plan, entry: Entry) -> Guard | None:
    """Among the hosts that no earlier guard or claim has. None if it could use none of those."""
    if plan.pool.policy.guards_all:
        return Guard(entry, np.flatnonzero(capable(entry, plan.moment)).tolist(), math.inf, {}, 0)
    return soonest_guard(plan, entry)


def soonest_guard(plan: Plan, entry: Entry) -> Guard | None:
    fleet = plan.fleet
    if len(fleet.agents) == 1 and entry.job.gang == 1 and not fleet.any_maintenance:
        [agent] = fleet.agents  # Any job in the queue could use the only host.
        if plan.guards or fleet.resting or plan.unclaimed is not None or not agent.usable:
            return None
        return _guard(plan, entry, {0: 1}, start_times(plan, entry, agent, 1)[0], plan.now)
    left = _hosts_left(plan, entry)
    if not left:
        return None
    known, kept = plan.pool.guards.get(entry), None
    if known and entry.job.gang == 1 and known.rows[0] in left:
        kept = openings(plan, entry, known.rows)
        if kept and plan.now < known.searched_at + SEARCH_AFTER:
            return _guard(plan, entry, {kept[0].row: 1}, kept[0].at, known.searched_at)
    if len(left) > _MOST_HOSTS and entry.job.gang == 1 and plan.pool.policy.learns:
        left = promising(plan, entry, left, _MOST_HOSTS // 2 // (1 + len(plan.guards)) + 1)
    best = _choose(plan, entry, openings(plan, entry, left))
    if kept and not (best and _is_clearly_better(best[0], kept[0], plan.now)):
        best = kept
    if not best:
        return None
    members = Counter(each.row for each in best) if len(best) > 1 else {best[0].row: 1}
    return _guard(plan, entry, members, max(best).at, plan.now)


def soonest_start(plan: Plan, entry: Entry) -> float:
    """Were it alone in the queue."""
    rows = np.flatnonzero(plan.vetting.hosts_of(entry)).tolist()
    chosen = _choose(plan, entry, openings(plan, entry, rows))
    return max(chosen).at if chosen else math.inf


def promising(plan: Plan, entry: Entry, among: list[int], count: int) -> list[int]:
    """So many rows that lack least, and as many whose next task ends first."""
    fleet, rows = plan.fleet, np.array(among, np.intp)
    lack = fleet.task_counts()[rows].astype(np.float64)
    if not entry.job.exclusive:
        spare, lack = fleet.spare(), np.zeros(len(rows))
        for name, wanted in zip(BUILT_IN, entry.need[:5], strict=True):
            if wanted:
                lack += np.maximum(wanted - spare.room(name, wanted)[rows], 0) / wanted
    nearest = np.argsort(lack, kind="stable")[:count]
    soonest = np.argsort(fleet.next_ends()[rows], kind="stable")[:count]
    return sorted({*rows[nearest].tolist(), *rows[soonest].tolist()})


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
        shuts_out = entry.job.exclusive or (entry.rules and are_peers(guard.entry, entry.job))
        if shuts_out or not guard.slack:
            rows += guard.rows
            continue
        for row in guard.rows:
            if row not in guard.slack or not fit(guard.slack[row], entry.need):
                rows.append(row)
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


def _choose(plan: Plan, entry: Entry, found: list[Opening]) -> list[Opening]:
    """One for each member, or none."""
    members, same = entry.job.gang, hard_layout(entry.job).same
    if members == 1:
        return [min(found)] if found else []
    codes = plan.fleet.attributes.codes(same) if same else None
    known = plan.pool.guards.get(entry)
    guarded = set(known.rows if known else ())
    by_value: dict[int, list[Opening]] = {}
    for opening in sorted(found, key=lambda each: (*each[:2], each.row not in guarded)):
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


def _is_clearly_better(new: Opening, old: Opening, now: float) -> bool:
    if new.at < math.inf:
        return new.at - now < (old.at - now) * _CLEARLY_BETTER
    return old.at == math.inf and new.lack < old.lack * _CLEARLY_BETTER


def _guard(
    plan: Plan, entry: Entry, members: Mapping[int, int], begins: float, searched_at: float
) -> Guard:
    """`members` says how many go on each row."""
    slack = {}
    for row, count in members.items() if not entry.job.exclusive else ():
        agent = plan.fleet.agents[row]
        if len(agent.reserved) < 2:  # Or what looks left over may be another role's.
            slack[row] = left_over(plan, entry, agent, count, begins)
    return Guard(entry, [*members], begins, slack, searched_at)
