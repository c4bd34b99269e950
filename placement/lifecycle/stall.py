"""A head that waits for hosts which others have must not stop the queue for ever."""

import numpy as np

from placement.actions import Log
from placement.alarms import Alarm
from placement.lifecycle.state import State
from placement.model.units import format_duration
from placement.planning.pool import Pool
from placement.queue.admission import park
from placement.queue.entry import Status
from placement.queue.hints import STALLED
from placement.queue.queue import Queue
from placement.rules.eligibility import capable


def watch_for_stall(state: State, pool: Pool) -> None:
    # With nothing changing there are no cycles, so the window may stop short of 1.
    window, limit = pool.window, pool.settings.window.stall_limit
    if window.shrinks and (window.size == 1 or window.size < min(pool.queue.queued, window.max)):
        state.alarms.ensure(Alarm.STALL, pool.queue, state.now + limit)


def on_stall(state: State, queue: Queue) -> None:
    head, fleet, limit = queue.head, queue.fleet, queue.settings.window.stall_limit
    if head is None or head.status is not Status.QUEUED or queue.paused or not state.connected:
        return
    agents = [fleet.agents[row] for row in np.flatnonzero(capable(head, queue.moment()))]
    if not agents or any(agent.tasks for agent in agents):
        return  # The cycle that follows the end of one of those tasks sets this alarm again.
    due = max(agent.last_task_ended for agent in agents) + limit
    if due > state.now:
        state.alarms.set(Alarm.STALL, queue, due)
        return
    reason = f"others have held the hosts that it could use for {format_duration(limit)}"
    state.emit(Log("warning", f"set the head of pool {fleet.pool} aside: {reason}", head.id))
    park(queue, head, (STALLED,), reason)
    state.alarms.set(Alarm.BACKOFF, head, state.now + limit)
