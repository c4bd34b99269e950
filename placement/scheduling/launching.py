"""Turns a cycle's placements into stored attempts and one ACCEPT for each lot."""

from collections.abc import Iterable, Mapping, Sequence

from placement.actions import Launch, Task
from placement.model.offers import Part, carve, port_numbers
from placement.model.records import Attempt, task_id
from placement.plugins import ChangeKind
from placement.queueing.hints import announce
from placement.scheduling.holding import let_go
from placement.state.agent import Lot
from placement.state.alarms import Alarm
from placement.state.entry import Entry, Place
from placement.state.state import PendingLaunch, State


def launch(state: State, placed: Mapping[Entry, Lot], in_turn: Iterable[Entry]) -> int:
    """Returns how many were backfilled. A job that has a host held for it never is."""
    by_lot: dict[Lot, list[Entry]] = {}
    for entry, lot in placed.items():
        by_lot.setdefault(lot, []).append(entry)
    if not by_lot:
        return 0
    backfilled = {entry for entry in placed if entry.held_host is None}.difference(in_turn)
    for lot, entries in by_lot.items():
        _accept(state, lot, entries, backfilled)
    return len(backfilled)


def _accept(state: State, lot: Lot, entries: list[Entry], backfilled: set[Entry]) -> None:
    agent, pool = lot.agent, lot.agent.pool
    state.next_launch += 1
    pending = PendingLaunch(state.next_launch, lot, tuple(lot.offers), lot.offers, entries)
    state.launches[pending.id] = pending
    left: Sequence[Part] = [part for offer in lot.offers.values() for part in offer.parts]
    unused, tasks = agent.offered, []
    for entry in entries:
        parts, left = carve(left, entry.need)
        unused = unused.minus(entry.need)
        entry.launch = pending
        tasks.append(_begin_attempt(state, entry, lot, parts, entry in backfilled))
    for offer_id in let_go(state, lot, unused):
        state.offers[offer_id] = pending
    grace = pool.settings.preemption.grace
    state.emit(Launch(pending.id, agent.id, lot.role, pending.offer_ids, tuple(tasks), grace))
    state.alarms.set(Alarm.LAUNCH_TIMEOUT, pending, state.now + state.settings.tasks.launch_timeout)


def _begin_attempt(
    state: State, entry: Entry, lot: Lot, parts: tuple[Part, ...], backfilled: bool
) -> Task:
    record, agent = entry.record, lot.agent
    ports = port_numbers(parts) if entry.need.ports else ()
    attempt = Attempt(
        task_id=task_id(entry.id, record.launches + 1),
        agent_id=agent.id,
        host=agent.hostname,
        launched_at=state.now,
        backfilled=backfilled,
        protected=entry.promoted_at is not None,
        ports=ports,
        agent_url=agent.url,
    )
    state.save(entry, record.launched(attempt))
    entry.inquiry = None
    entry.pool.put(entry, Place.BACKFILLED if backfilled else Place.RUNNING)
    announce(state, entry.pool, ChangeKind.TASK_STARTED, agent, record.job)
    return Task(attempt.task_id, record.job, parts, ports)
