"""The one step that makes a plan real: claims, kills, upgrades, stored attempts and launches."""

import math
from collections.abc import Sequence

from placement.actions import Launch, Task
from placement.alarms import Alarm
from placement.cluster.agent import Claim, LiveTask, OfferSet
from placement.lifecycle.state import PendingLaunch, State
from placement.lifecycle.stopping import preempt
from placement.lifecycle.supply import let_go
from placement.model.lifecycle import JobState
from placement.model.offers import Part, carve, port_numbers
from placement.model.records import Attempt, task_id
from placement.planning.plan import Clearing, Plan
from placement.planning.turns import Turns
from placement.plugins import ChangeKind
from placement.queue.entry import Entry, Status
from placement.queue.hints import announce

_NO_TURNS = Turns()


def commit(state: State, plan: Plan, turns: Turns = _NO_TURNS, *, tried: bool = False) -> int:
    """Returns how many jobs were backfilled. One that starts on its claim never is."""
    pool, fleet = plan.pool, plan.fleet
    pool.guarded = plan.guarded
    for request in plan.questions:
        state.inquiries.ask_again(request, fleet)
    for clearing in plan.clearings:
        _clear(state, clearing)
    for entry in turns.upgrades:
        _upgrade(state, entry)
    if tried:
        pool.changes.untried = False
    backfilled = {entry for entry in plan.placements if entry.id not in fleet.claims}
    backfilled.difference_update(turns.in_turn)
    by_offers: dict[OfferSet, list[Entry]] = {}
    for entry, [slot] in plan.placements.items():
        agent, job = fleet.agents[slot.row], entry.job
        by_offers.setdefault(agent.offers[slot.role], []).append(entry)
        ends_by = math.inf if job.max_runtime is None else state.now + job.max_runtime
        task = LiveTask(task_id(job.id, entry.record.launches + 1), job, agent, slot.held, ends_by)
        fleet.occupy(task)
        pool.queue.start(entry, (task,), backfilled=entry in backfilled)
    for offers, entries in by_offers.items():
        _launch(state, offers, entries, backfilled)
    return len(backfilled)


def _clear(state: State, clearing: Clearing) -> None:
    claimant, agents, victims, stop = clearing
    fleet = claimant.queue.fleet
    claimant.note(state.now, f"{agents[0].hostname} was held for it")
    fleet.claim(Claim(claimant.job, claimant.need, agents))
    if victims and any(extender.preempt_verb for extender in claimant.extenders):
        tasks = [task for victim in victims for task in victim.tasks]
        state.inquiries.ask_about_victims(claimant, fleet, [*agents], tasks, stop)
    else:
        preempt(state, victims, stop)


def _upgrade(state: State, entry: Entry) -> None:
    record = entry.record
    attempt = record.attempts[-1]
    if attempt.stop is None:
        attempt = attempt._replace(upgraded_at=state.now)
        state.save(entry, record.with_latest(attempt, JobState.RUNNING))
        entry.queue.move(entry, Status.RUNNING)


def _launch(state: State, offers: OfferSet, entries: list[Entry], backfilled: set[Entry]) -> None:
    agent = offers.agent
    state.next_launch += 1
    pending = PendingLaunch(state.next_launch, offers, tuple(offers.offers), offers.offers, [])
    state.launches[pending.id] = pending
    left: Sequence[Part] = [part for offer in offers.offers.values() for part in offer.parts]
    unused, tasks = agent.offered, []
    for entry in entries:
        parts, left = carve(left, entry.need)
        unused = unused.minus(entry.need)
        tasks.append(_begin_attempt(state, entry, pending, parts, entry in backfilled))
    for offer_id in let_go(state, offers, unused):
        state.offers[offer_id] = pending
    grace = agent.fleet.settings.preemption.grace
    state.emit(Launch(pending.id, agent.id, offers.role, pending.offer_ids, tuple(tasks), grace))
    state.alarms.set(Alarm.LAUNCH_TIMEOUT, pending, state.now + state.settings.tasks.launch_timeout)


def _begin_attempt(
    state: State, entry: Entry, pending: PendingLaunch, parts: tuple[Part, ...], backfilled: bool
) -> Task:
    record, job, agent = entry.record, entry.job, pending.source.agent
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
    task = state.tasks[attempt.task_id] = entry.tasks[0]
    state.launching[task] = pending
    pending.tasks.append(task)
    announce(entry.queue, ChangeKind.TASK_STARTED, agent, job)
    return Task(attempt.task_id, job, parts, ports)
