"""Guards: a job that does not fit keeps the hosts where it can start soonest, from then on."""

import math
from collections import deque
from collections.abc import Hashable, Sequence

import numpy as np

from placement.model.devices import fit
from placement.model.pods import Preemptible
from placement.model.resources import Resources
from placement.planning.placer import Slot
from placement.planning.plan import Plan
from placement.planning.pool import Guard
from placement.planning.timeline import Start
from placement.queue.entry import Entry
from placement.rules.filters import are_peers

_SEARCH_AFTER = 20.0
"""Seconds for which a guard stays where it is without a look at other hosts."""
_CLEARLY_BETTER = 0.75
"""A guard moves only if that cuts its wait, or what it lacks, to this much."""


class Guards:
    """Those of one plan. Each is worked out only once some later job has to respect it."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._blocked: deque[tuple[Entry, bool]] = deque()
        self._hostless: set[Hashable] = set()
        self._hosts_left = len(plan.fleet.by_id)
        self.has_room = self._hosts_left > 0 and plan.pool.guard_depth > 0
        """For more than those that have been worked out."""

    def add(self, blocked: Entry, *, even_with_room: bool = True) -> None:
        """A job with room may lack only the offer. One that waits its turn guards nothing."""
        self._blocked.append((blocked, even_with_room))

    def current(self) -> list[Guard]:
        plan = self._plan
        while self.has_room and self._blocked:
            entry, even_with_room = self._blocked.popleft()
            if self._hostless and entry.shape() in self._hostless:
                continue
            if guard := guard_for(plan, entry):
                if even_with_room or guard.start.at > plan.now:
                    plan.guards.append(guard)
                    self._hosts_left -= len(guard.slack)
                    self.has_room = (
                        self._hosts_left > 0 and len(plan.guards) < plan.pool.guard_depth
                    )
            else:
                self._hostless.add(entry.shape())
        return plan.guards

    def are_complete(self) -> bool:
        """Whether no later job would get one."""
        self.current()
        return not self.has_room

    def may_be_complete(self) -> bool:
        """The same, if every blocked job so far finds a host."""
        more = min(self._plan.pool.guard_depth - len(self._plan.guards), self._hosts_left)
        return len(self._blocked) >= more


def guard_for(plan: Plan, entry: Entry) -> Guard | None:
    """Among the hosts that no earlier guard or claim has. None if it could use none of those."""
    if not plan.pool.policy.guards_all:
        return soonest_guard(plan, entry)
    rows = plan.runnable.rows_of(entry)
    return Guard(entry, Start(math.inf, 0, tuple(rows)), dict.fromkeys(rows), plan.now)


def soonest_guard(plan: Plan, entry: Entry) -> Guard | None:
    timeline, left, searched_at = plan.timeline, _hosts_left(plan, entry), plan.now
    known, start = plan.pool.guards.get(entry), None
    if known and len(left) > 1:
        start = timeline.soonest(entry, [row for row in known.slack if row in left])
    if known and start and plan.now < known.searched_at + _SEARCH_AFTER:
        searched_at = known.searched_at
    elif (best := timeline.soonest(entry, left, known.slack if known else ())) and (
        not start or _is_clearly_better(best, start, plan.now)
    ):
        start = best
    if start is None:
        return None
    slack: dict[int, Resources | None] = dict.fromkeys(start.rows)
    needs: dict[int, list[Resources]] = {}
    for member, row in enumerate(start.rows) if not entry.job.exclusive else ():
        needs.setdefault(row, []).append(entry.need_of(member))
    for row, there in needs.items():
        agent = plan.fleet.agents[row]
        if len(agent.reserved) < 2:  # Or what looks left over may be another role's.
            slack[row] = timeline.left_over(agent, there, start.at)
    return Guard(entry, start, slack, searched_at)


def gone_by(plan: Plan, entry: Entry) -> float:
    """If it started now. Only its limit counts for a job that could not be made to give way."""
    if entry.job.preemptible is Preemptible.YES:
        return plan.now + plan.timeline.lasts(entry)
    return plan.now + (entry.job.max_runtime or math.inf)


def would_delay(guards: Sequence[Guard], ends_at: float) -> list[Guard]:
    """Those whose job should start before one that runs until then has gone."""
    return [guard for guard in guards if not ends_at <= guard.start.at < math.inf]


def binding(plan: Plan, delayed: list[Guard], entry: Entry, *, in_window: bool) -> list[Guard]:
    """Those of them whose room it may not take all the same."""
    often_preempted = entry.preemptions >= plan.pool.settings.backfill.max_preemptions
    if not in_window or often_preempted or entry.job.preemptible is not Preemptible.YES:
        return delayed
    if plan.pool.policy.window_takes_guarded:
        return []
    return [guard for guard in delayed if guard.start.at < math.inf]


def closed_to(entry: Entry, guards: Sequence[Guard]) -> list[int]:
    """The rows where what these guards leave over is not enough for the job."""
    rows: list[int] = []
    for guard in guards:
        if entry.job.exclusive or (entry.rules and are_peers(guard.entry, entry.job)):
            rows += guard.slack
        else:
            rows += (
                row for row, slack in guard.slack.items() if not (slack and fit(slack, entry.need))
            )
    return rows


def take_slack(guards: Sequence[Guard], slots: Sequence[Slot], *, force: bool) -> bool:
    """Unless forced, it takes none and returns False if the slots together need more."""
    left = [(guard, {**guard.slack}) for guard in guards]
    for _, slack in left:
        for row, _, held in slots:
            if room := slack.get(row):
                if not (force or room.covers(held)):
                    return False
                slack[row] = room.minus(held)
    for guard, slack in left:
        guard.slack = slack
    return True


def _hosts_left(plan: Plan, entry: Entry) -> list[int]:
    rows = plan.runnable.rows_of(entry)
    if not (plan.guards or plan.fleet.resting or plan.unclaimed is not None):
        return rows
    taken = {row for guard in plan.guards for row in guard.slack}
    taken.update(agent.row for agent in plan.fleet.resting)
    if plan.unclaimed is not None:
        taken.update(np.flatnonzero(~plan.unclaimed).tolist())
    return [row for row in rows if row not in taken]


def _is_clearly_better(new: Start, old: Start, now: float) -> bool:
    if new.at < math.inf:
        return new.at - now < (old.at - now) * _CLEARLY_BETTER
    return old.at == math.inf and new.lack < old.lack * _CLEARLY_BETTER
