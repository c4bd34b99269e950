"""A head that waits for hosts which others hold must not stop the queue for ever."""

import math

import numpy as np

from placement.actions import Log
from placement.matching.eligibility import capable
from placement.model.jobs import Job
from placement.model.units import format_duration
from placement.plugins import Change, ChangeKind, Hint
from placement.queueing.admission import park
from placement.state.alarms import Alarm
from placement.state.entry import Place
from placement.state.pool import Pool
from placement.state.state import State


class _Stalled(Hint):
    wakes_on = frozenset({ChangeKind.LARGER_OFFER})

    def hint(self, job: Job, change: Change) -> bool:
        host = change.host
        return (
            host is not None
            and change.offered.covers(job.resources)
            and all(constraint.soft or constraint.allows(host) for constraint in job.constraints)
        )


STALLED = _Stalled()


def watch_for_stall(state: State, pool: Pool) -> None:
    # With nothing changing there are no cycles, so the window may stop short of 1.
    window = pool.window
    if window.shrinks and (window.size == 1 or window.size < min(pool.queued, window.max)):
        state.alarms.ensure(Alarm.STALL, pool, state.now + pool.settings.window.stall_limit)


def on_stall(state: State, pool: Pool) -> None:
    head, limit = pool.head, pool.settings.window.stall_limit
    if head is None or head.place is not Place.QUEUED or pool.paused or not state.connected:
        return
    agents = [pool.fleet.agents[row] for row in np.flatnonzero(capable(state, head))]
    if not agents or any(agent.tasks for agent in agents):
        return  # The cycle that follows the end of one of those tasks sets this alarm again.
    due = max((agent.emptied_at for agent in agents), default=-math.inf) + limit
    if due > state.now:
        state.alarms.set(Alarm.STALL, pool, due)
        return
    reason = f"others have held the hosts that it could use for {format_duration(limit)}"
    state.emit(Log("warning", f"set the head of pool {pool.name} aside: {reason}", head.id))
    park(state, head, (STALLED,), reason)
    state.alarms.set(Alarm.BACKOFF, head, state.now + limit)
