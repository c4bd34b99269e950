"""Asking the master about our tasks until it has answered for each. Silence is not loss."""

from collections.abc import Iterable

from placement.actions import Reconcile
from placement.scheduling.suppression import revive
from placement.state.alarms import Alarm, doubled
from placement.state.entry import Entry
from placement.state.state import State

_TASKS_PER_CALL = 1000
_FIRST_WAIT, _LONGEST_WAIT = 2.0, 60.0


def confirm(state: State, entries: Iterable[Entry]) -> None:
    # While its ACCEPT may still be on the way, "unknown" would be a false answer about a task.
    asked = dict.fromkeys(entry for entry in entries if entry.launch is None)
    if asked:
        state.unconfirmed |= asked
        state.reconcile_rounds = 0
        state.alarms.set(Alarm.RECONCILE_ROUND, None, state.now)


def on_reconcile_round(state: State, _: None) -> None:
    if not state.connected or not state.unconfirmed:
        return
    attempts = [entry.record.attempts[-1] for entry in state.unconfirmed]
    tasks = tuple((attempt.task_id, attempt.agent_id) for attempt in attempts)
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
    if any(pool.wants_offers for pool in state.pools.values()):
        revive(state)
    interval = state.settings.tasks.reconcile_interval
    state.alarms.set(Alarm.RECONCILE_ALL, None, state.now + interval)
