"""Whose tasks make way for one waiting job, and on which host."""

import heapq
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from placement.cluster.agent import Agent
from placement.packing.amounts import Amounts, Mask
from placement.planning.plan import Plan
from placement.planning.pool import Pool
from placement.planning.room import Room
from placement.planning.snapshot import Snapshot
from placement.queue.accounts import Account
from placement.queue.entry import Entry, Status
from placement.rules.eligibility import capable
from placement.rules.filters import EXTENDERS, MAINTENANCE, are_peers
from placement.rules.request import Moment

_ROUNDING = 1e-9
_MAX_STEPS = 300_000
"""Tasks that one pass may weigh in all, so that hopeless claims cannot stall the engine."""


class Decision(NamedTuple):
    claimant: Entry
    dru: float
    agent: Agent
    victims: list[Entry]


class Search:
    """One pass's search for room. `snapshot` moves on with each decision that is applied."""

    def __init__(self, pool: Pool) -> None:
        self.snapshot = Snapshot.of(pool)
        self.steps_left = _MAX_STEPS
        self.cleared: dict[Agent, None] = {}
        """The hosts on which this pass has chosen victims."""
        self._pool = pool
        self._rules = pool.settings.rebalancer
        self._safe = self._rules.safe_dru_threshold + _ROUNDING
        self._standings = dict(self.snapshot.standings)
        self._peaks = {user: h.share.dru(h.usage) for user, h in self._standings.items()}
        self._ceiling: Amounts | None = None

    def apply(self, decision: Decision) -> None:
        self.snapshot = self.snapshot.after(decision.claimant, decision.agent, decision.victims)
        if decision.victims:
            self.cleared[decision.agent] = None
        for entry in (decision.claimant, *decision.victims):
            standing = self._standings[entry.account] = self.snapshot.standings[entry.account]
            self._peaks[entry.account] = standing.share.dru(standing.usage)

    def may_claim(self, claimant: Entry) -> bool:
        """Whether some task is far enough beyond its share to yield to this job."""
        standing = self._standings[claimant.account]
        floor = self._floor(standing.dru_of(claimant))
        lowest = [tasks[-1].priority for tasks in (standing.in_turn, standing.backfilled) if tasks]
        outranks_own = any(priority < claimant.priority for priority in lowest)
        return any(
            peak > floor and (user is not claimant.account or outranks_own)
            for user, peak in self._peaks.items()
        )

    def decide(self, claimant: Entry, hosts: Mask) -> Decision | None:
        dru = self._standings[claimant.account].dru_of(claimant)
        if agent := self._with_room(claimant, hosts):
            return Decision(claimant, dru, agent, [])
        if self._ceiling is not None:
            hosts = hosts & self._ceiling.covering(claimant.need)
        if hosts.any() and (found := self._first_cleared(claimant, self._floor(dru), hosts)):
            return Decision(claimant, dru, *found)
        self._ceiling = self._ceiling or self._most_that_could_be_freed()
        return None

    def left_over_for(self, claimant: Entry, hosts: Mask) -> Decision | None:
        """What victims free beyond the need that they died for goes to the next jobs in rank."""
        for agent in self.cleared:
            if hosts[agent.row] and self.snapshot.room(agent).fits(claimant):
                dru = self._standings[claimant.account].dru_of(claimant)
                return Decision(claimant, dru, agent, [])
        return None

    def _floor(self, dru: float) -> float:
        """Only a task whose DRU is above this may yield to a claimant with this DRU."""
        floor = dru + self._rules.min_dru_diff
        if dru <= 1:
            # Within its share, a claimant may take from anyone who is beyond theirs.
            floor = min(floor, 1)
        return max(floor + _ROUNDING, self._safe)

    def _with_room(self, claimant: Entry, hosts: Mask) -> Agent | None:
        fleet = self._pool.fleet
        roomy = fleet.spare().covering(claimant.need)
        roomy[[agent.row for agent in self.snapshot.rooms]] = True
        agents = (fleet.agents[row] for row in np.flatnonzero(roomy & hosts))
        return next((agent for agent in agents if self.snapshot.room(agent).fits(claimant)), None)

    def _first_cleared(
        self, claimant: Entry, floor: float, hosts: Mask
    ) -> tuple[Agent, list[Entry]] | None:
        """Take candidates in turn until one host has enough: its last victim is the least safe."""
        cleared: dict[Agent, tuple[Room, list[Entry]]] = {}
        spared = _made_way_for(claimant)
        for task in self._candidates(claimant.account, claimant.priority, floor):
            self.steps_left -= 1
            agent = task.tasks[0].agent
            if agent.fleet is not self._pool.fleet or not hosts[agent.row]:
                continue
            if task.id in spared:
                continue
            room, victims = cleared.get(agent) or (self.snapshot.room(agent), [])
            room = room.without([task])
            victims.append(task)
            cleared[agent] = room, victims
            if room.fits(claimant):
                start = self.snapshot.room(agent)
                victims = start.needed(claimant, victims)
                return agent, self._spare_the_urgent(start, claimant, victims, floor)
        return None

    def _candidates(self, owner: Account | None, priority: int, floor: float) -> Iterator[Entry]:
        """Backfilled tasks whatever their DRU, then the others down to `floor`."""
        standings, peaks = self._standings.items(), self._peaks
        backfilled = [h.by_descending_dru(backfilled=True) for _, h in standings if h.backfilled]
        beyond = (h.beyond(floor, self._safe) for user, h in standings if peaks[user] > floor)
        for *_, task in chain(heapq.merge(*backfilled), heapq.merge(*beyond)):
            if task.record.attempts[-1].protected:
                continue
            if task.account is not owner or task.priority < priority:
                yield task

    def _spare_the_urgent(
        self, room: Room, claimant: Entry, victims: list[Entry], floor: float
    ) -> list[Entry]:
        """Swap a backfilled victim for a less urgent task of its owner, where that would do."""
        spared = _made_way_for(claimant)
        for victim in [task for task in victims if task.status is Status.BACKFILLED]:
            if victim not in victims:
                continue
            others = [task for task in victims if task is not victim]
            for *_, task in self._standings[victim.account].beyond(floor, self._safe):
                if task.priority >= victim.priority:
                    break
                if (
                    task.tasks[0].agent is not victim.tasks[0].agent
                    or task.record.attempts[-1].protected
                ):
                    continue
                if task.id in spared:
                    continue
                if task not in others and room.without([*others, task]).fits(claimant):
                    victims = room.needed(claimant, [*others, task])
                    break
        return victims

    def _most_that_could_be_freed(self) -> Amounts:
        """For any claimant at all. Worth working out only once some claim has failed."""
        agents = self._pool.fleet.agents
        free = [self.snapshot.room(agent).free for agent in agents]
        for task in self._candidates(None, 0, self._floor(0)):
            agent = task.tasks[0].agent
            if agent.fleet is self._pool.fleet:
                free[agent.row] = free[agent.row].plus(task.need)
        ceiling = Amounts()
        ceiling.grow(len(agents))
        for row, resources in enumerate(free):
            ceiling.set(row, resources)
        return ceiling


def clearable(plan: Plan, claimant: Entry) -> Mask:
    """The hosts on which it makes sense to preempt for this job."""
    fleet, settings, mask = plan.fleet, plan.pool.settings, capable(claimant, plan.moment)
    if any(not c.launched and are_peers(claimant, c.job) for c in fleet.claims.values()):
        return np.zeros_like(mask)  # Where that peer starts decides where this job may.
    if fleet.any_maintenance:
        after_grace = Moment(fleet, plan.now + settings.preemption.grace)
        mask &= MAINTENANCE.mask(claimant, after_grace, mask)
    if EXTENDERS in claimant.rules:
        judged = EXTENDERS.judged(claimant, plan.moment, mask, settings.rebalancer.interval)
        if (judged != mask).any():
            plan.questions[claimant] = None
        mask = judged
    if fleet.resting or claimant.vetoed_on:
        mask &= ~fleet.mask((*fleet.resting, *claimant.vetoed_on))
    return mask


def _made_way_for(claimant: Entry) -> set[str | None]:
    """The jobs that it may not preempt in return, or two jobs could kill each other in turn.

    One that has starved may, since nothing then preempts it again.
    """
    attempts = claimant.record.attempts if claimant.promoted_at is None else ()
    return {attempt.stop.for_job for attempt in attempts if attempt.stop}
