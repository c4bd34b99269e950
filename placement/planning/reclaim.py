"""Reclaim: a head that has waited long takes its room back from backfilled jobs, if that pays."""

import math
from collections.abc import Iterable, Reversible, Sequence
from itertools import accumulate, takewhile

from placement.cluster.agent import Agent
from placement.cluster.fleet import SPARE_LIFETIME
from placement.model.records import Stop, StopCause
from placement.model.units import format_duration
from placement.packing.amounts import Mask
from placement.planning.guards import guard_for
from placement.planning.plan import LATE, Clearing, Plan
from placement.planning.room import Room
from placement.planning.snapshot import Snapshot
from placement.planning.victims import Scales, Way, clearable, find_way, needed
from placement.queue.entry import SPARED_AFTER, Entry

_IMPATIENCE = 86400.0
"""For each such time that a head has waited, it must gain less, so that its wait is bounded."""
_SEARCH_STEPS = 2000
"""The cheapest set is a knapsack problem. This is exact for about ten tasks on a host."""


def plan_reclaim(plan: Plan, head: Entry) -> None:
    pool, queue, rules, now = plan.pool, plan.pool.queue, plan.pool.settings.backfill, plan.now
    if not (queue.backfilled and rules.reclaim and pool.policy.shrinks) or plan.is_claiming(head):
        return
    due = max(queue.head_since + rules.reclaim_after - head.head_time, head.claim_after)
    if now < due:
        plan.reclaim_at = min(plan.reclaim_at, due)
        return
    backfilled = _backfilled_where_it_could_run(plan, head)
    least = _least_loss(plan, head, backfilled)
    if least == math.inf:
        return
    scales = Scales(plan)
    affordable = _affordable_loss(plan, head, scales.size(head))
    if least > affordable:
        return
    candidates = [
        job for job in _candidates(plan, head, backfilled) if scales.loss(job) <= affordable
    ]
    if not candidates or _least_loss(plan, head, candidates) > affordable:
        return
    candidates.sort(key=scales.loss)
    snapshot, hosts = Snapshot.of(plan), clearable(plan, head)
    way = find_way(snapshot, head, hosts, candidates if head.job.gang > 1 else (), scales)
    if way and not way.victims:
        plan.reclaim_at = min(plan.reclaim_at, _written_off_at(plan))  # It needs only the offer.
        return
    if head.job.gang == 1:
        way = _cheapest_way(snapshot, head, hosts, candidates, scales, affordable)
    if way and scales.losses(way.victims) <= affordable:
        waited = format_duration(queue.head_wait(now))
        reason = f"it was backfilled, and the head of the queue had waited {waited}"
        stop = Stop(StopCause.RECLAIM, reason, head.id, head.account.user)
        plan.guards.clear()
        plan.clear(Clearing(head, way.agents, way.victims, stop))


def _backfilled_where_it_could_run(plan: Plan, head: Entry) -> Reversible[Entry]:
    """In order of launch."""
    known = plan.vetting.known_hosts(head) if head.rules else None
    backfilled = plan.pool.queue.backfilled
    if not known or known.rows is None or len(known.rows) >= len(backfilled):
        return backfilled
    tasks = (task for row in known.rows for task in plan.fleet.agents[row].tasks)
    return sorted(backfilled.keys() & {plan.pool.jobs[t.job.id] for t in tasks}, key=_launch_order)


def _launch_order(job: Entry) -> tuple[float, int]:
    return job.tasks[0].launched_at, job.number


def _candidates(plan: Plan, head: Entry, backfilled: Iterable[Entry]) -> list[Entry]:
    found, due_for_upgrade = [], {*takewhile(lambda job: job is not head, plan.ranked())}
    for job in backfilled:
        task = job.tasks[0]
        if task.safe_until > plan.now:
            plan.reclaim_at = min(plan.reclaim_at, task.safe_until)
        elif not (task.dying or job.preemptions >= SPARED_AFTER or job in due_for_upgrade):
            found.append(job)
    return found


def _least_loss(plan: Plan, head: Entry, oldest_first: Reversible[Entry]) -> float:
    """A quick bound: the loss if the youngest could give up just the cpus that the head lacks."""
    if head.job.gang > 1 or plan.fleet.dying:
        return 0
    least, now, need = math.inf, plan.now, head.need.cpus
    so_far: dict[Agent, tuple[int, float]] = {}
    for job in reversed(oldest_first):
        for task in job.tasks:
            agent, cpus, age = task.agent, task.held.cpus, now - task.launched_at
            lack, loss = so_far[agent] if agent in so_far else (need - agent.spare.cpus, 0)
            if cpus >= lack:
                least = min(least, loss + max(lack, 0) * age)
                if len(plan.fleet.agents) == 1:
                    return least
            so_far[agent] = lack - cpus, loss + cpus * age
    return least


def _affordable_loss(plan: Plan, head: Entry, size: float) -> float:
    """The most work that may be thrown away to start the head now."""
    if head.promoted_at is not None and plan.pool.waste.affords(head.account, plan.now):
        return math.inf
    guard, rules = guard_for(plan, head), plan.pool.settings.backfill
    if guard is None:
        return math.inf
    plan.guards.append(guard)
    changes_at = guard.begins + LATE if guard.begins > plan.now else _written_off_at(plan)
    plan.reclaim_at = min(plan.reclaim_at, changes_at)
    payoff = rules.lookahead_payoff / (1 + plan.pool.queue.head_wait(plan.now) / _IMPATIENCE)
    return size * (guard.begins - plan.now) / payoff if payoff else math.inf


def _written_off_at(plan: Plan) -> float:
    """When room that is expected back, but never offered, will no longer be counted on."""
    lifetime = SPARE_LIFETIME + plan.pool.settings.offers.refuse
    return plan.now + lifetime if plan.fleet.awaited else math.inf


def _cheapest_way(
    snapshot: Snapshot,
    head: Entry,
    hosts: Mask,
    candidates: Sequence[Entry],
    scales: Scales,
    affordable: float,
) -> Way | None:
    """`candidates` go by ascending loss."""
    by_host: dict[Agent, dict[Entry, float]] = {}
    for job in candidates:
        for task in job.tasks:
            if task.agent.fleet is snapshot.plan.fleet and hosts[task.agent.row]:
                by_host.setdefault(task.agent, {})[job] = scales.loss(job)
    best, least = None, (math.inf, 0)
    for agent, losses in by_host.items():
        victims = _cheapest_on(agent, snapshot.room(agent), head, losses, min(least[0], affordable))
        if victims and (cost := (sum(map(losses.__getitem__, victims)), len(victims))) < least:
            best, least = Way((agent,), victims), cost
    return best and best._replace(victims=needed(snapshot, head, best.agents, best.victims) or [])


def _cheapest_on(
    agent: Agent, room: Room, head: Entry, losses: dict[Entry, float], to_beat: float
) -> list[Entry] | None:
    def without(room: Room, job: Entry) -> Room:
        for task in job.tasks:
            if task.agent is agent:
                room = room.freeing(task.job, task.held)
        return room

    jobs, cleared, best = [*losses], room, []
    for job in jobs:
        if not cleared.fit(head):
            cleared = without(cleared, job)
            best.append(job)
    if not cleared.fit(head):
        return None
    bound = min(math.nextafter(to_beat, math.inf), sum(losses[job] for job in best))
    stack: list[tuple[int, Room, float, tuple[Entry, ...]]] = [(0, room, 0.0, ())]
    # What the jobs from each index on could free at most, to leave dead ends early.
    cpus_from = [*accumulate(job.total.cpus for job in reversed(jobs))][::-1]
    for _ in range(_SEARCH_STEPS):
        if not stack:
            break
        index, left, loss, chosen = stack.pop()
        if loss < bound and left.fit(head):
            best, bound = [*chosen], loss
        elif (
            index < len(jobs)
            and loss + losses[jobs[index]] < bound
            and left.free.cpus + cpus_from[index] >= head.need.cpus
        ):
            job = jobs[index]
            stack.append((index + 1, left, loss, chosen))
            stack.append((index + 1, without(left, job), loss + losses[job], (*chosen, job)))
    return best
