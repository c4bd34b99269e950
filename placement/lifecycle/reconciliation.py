"""Asking the master about our tasks until it has answered for each. Silence is not loss."""

from collections.abc import Iterable

from placement.actions import Reconcile
from placement.alarms import Alarm, doubled
from placement.cluster.agent import LiveTask
from placement.lifecycle.state import State
from placement.lifecycle.supply import revive

_TASKS_PER_CALL = 1000
_FIRST_WAIT, _LONGEST_WAIT = 2.0, 60.0


def confirm(state: State, tasks: Iterable[LiveTask]) -> None:
    # While its ACCEPT may still be on the way, "unknown" would be a false answer about a task.
    asked = dict.fromkeys(task for task in tasks if task not in state.launching)
    if asked:
        state.unconfirmed |= asked
        state.reconcile_rounds = 0
        state.alarms.set(Alarm.RECONCILE_ROUND, None, state.now)


def on_reconcile_round(state: State, _: None) -> None:
    if not state.connected or not state.unconfirmed:
        return
    tasks = tuple((task.id, task.agent.id) for task in state.unconfirmed)
    for start in range(0, len(tasks), _TASKS_PER_CALL):
        state.emit(Reconcile(tasks[start : start + _TASKS_PER_CALL]))
    state.reconcile_rounds += 1
    wait = doubled(_FIRST_WAIT, state.reconcile_rounds, _LONGEST_WAIT)
    state.alarms.set(Alarm.RECONCILE_ROUND, None, state.now + wait)


def reconcile_all(state: State, _: None) -> None:
    """Ask about every task that we know of, and for every task that the master does."""
    if not state.connected:
        return
    state.emit(Reconcile(()))
    confirm(state, (task for agent in state.agents.values() for task in agent.tasks))
    if any(pool.queue.wants_offers for pool in state.pools.values()):
        revive(state)
    interval = state.settings.tasks.reconcile_interval
    state.alarms.set(Alarm.RECONCILE_ALL, None, state.now + interval)
