"""The what-if state of a search for victims.

Each step gives a new snapshot and leaves the old one intact. So a search can clear hosts for half a
gang, or try one set of victims after another, and simply drop what does not work out.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pyrsistent import pmap
from pyrsistent.typing import PMap

from placement.cluster.agent import Agent
from placement.model.resources import NOTHING, Resources, total
from placement.planning.plan import Plan
from placement.planning.room import Room
from placement.queue.accounts import Account, Divisors
from placement.queue.entry import Entry, Status


class Standing(NamedTuple):
    """One user's running jobs, from the safest to the first to go. Backfilled ones count last."""

    share: Divisors
    in_turn: tuple[Entry, ...]
    """By priority, then age. Includes the waiting jobs that room has been made for."""
    backfilled: tuple[Entry, ...]
    in_turn_usage: Resources
    usage: Resources
    promised: Resources = NOTHING
    """The part of both that waiting jobs make up."""

    @classmethod
    def of(cls, account: Account, share: Divisors) -> Standing:
        in_turn, backfilled, dying = [], [], []
        for job in sorted(account.tasks, key=lambda job: -job.priority):
            if job.tasks[0].dying:
                dying.append(job.total)
            elif job.status is Status.BACKFILLED:
                backfilled.append(job)
            else:
                in_turn.append(job)
        usage = account.used.minus(total(dying))
        in_turn_usage = usage.minus(total(job.total for job in backfilled))
        return cls(share, tuple(in_turn), tuple(backfilled), in_turn_usage, usage)

    @property
    def dru(self) -> float:
        return self.share.dru(self.usage)

    def dru_of(self, waiting: Entry) -> float:
        """With all the owner's jobs that are at least as urgent, backfilled or not."""
        behind = [*self.in_turn[self._ahead_of(waiting) :]]
        if self.backfilled and self.backfilled[-1].priority < waiting.priority:
            behind += (job for job in self.backfilled if job.priority < waiting.priority)
        ahead = self.usage.minus(total(job.total for job in behind)) if behind else self.usage
        return self.share.dru(ahead.plus(waiting.total))

    def by_descending_dru(self, *, backfilled: bool) -> Iterator[tuple[float, Entry]]:
        jobs = self.backfilled if backfilled else self.in_turn
        usage = self.usage if backfilled else self.in_turn_usage
        for job in reversed(jobs):
            yield self.share.dru(usage), job
            usage = usage.minus(job.total)

    def beyond(self, floor: float, safe: float) -> Iterator[tuple[float, Entry]]:
        """Those in turn with a DRU above `floor`. Jobs yet to start push no task past `safe`."""
        running = self.in_turn_usage.minus(self.promised)
        for dru, job in self.by_descending_dru(backfilled=False):
            if dru <= floor or self.share.dru(running) <= safe:
                return
            if job.tasks:
                yield dru, job
                running = running.minus(job.total)

    def beyond_since(self, safe: float) -> float:
        """The number of the event since which the tasks that still run have been beyond `safe`."""
        usage, jobs = NOTHING, (job for job in self.in_turn + self.backfilled if job.tasks)
        for job in sorted(jobs, key=lambda job: job.started_in):
            usage = usage.plus(job.total)
            if self.share.dru(usage) > safe:
                return job.started_in
        return math.inf

    def gaining(self, claimant: Entry) -> Standing:
        index = self._ahead_of(claimant)
        return self._replace(
            in_turn=(*self.in_turn[:index], claimant, *self.in_turn[index:]),
            in_turn_usage=self.in_turn_usage.plus(claimant.total),
            usage=self.usage.plus(claimant.total),
            promised=self.promised.plus(claimant.total),
        )

    def losing(self, victim: Entry) -> Standing:
        usage = self.usage.minus(victim.total)
        if victim.status is Status.BACKFILLED:
            return self._replace(backfilled=_without(self.backfilled, victim), usage=usage)
        return self._replace(
            in_turn=_without(self.in_turn, victim),
            in_turn_usage=self.in_turn_usage.minus(victim.total),
            usage=usage,
        )

    def _ahead_of(self, waiting: Entry) -> int:
        return bisect_right(self.in_turn, -waiting.priority, key=lambda job: -job.priority)


_NO_ROOMS: PMap[Agent, Room] = pmap()


class Snapshot(NamedTuple):
    """The hosts' room. Work that is being killed counts as freed, and claims as taken."""

    plan: Plan
    rooms: PMap[Agent, Room]
    """Only for hosts whose room is not simply what the plan leaves."""

    @classmethod
    def of(cls, plan: Plan, but_for: Entry | None = None) -> Snapshot:
        snapshot, fleet = cls(plan, _NO_ROOMS), plan.fleet
        for task in fleet.dying:
            snapshot = snapshot._with(
                task.agent, snapshot.room(task.agent).freeing(task.job, task.held)
            )
        for job_id, claim in fleet.claims.items():
            claimant = plan.pool.jobs[job_id]
            if not (claim.launched or claimant is but_for or claimant in plan.placements):
                snapshot = snapshot.taking(claimant, claim.agents)
        return snapshot

    def room(self, agent: Agent) -> Room:
        return (self.rooms.get(agent) if self.rooms is not _NO_ROOMS else None) or self.plan.room(
            agent
        )

    def without(self, victims: Iterable[Entry]) -> Snapshot:
        snapshot = self
        for task in (task for victim in victims for task in victim.tasks if not task.dying):
            snapshot = snapshot._with(
                task.agent, snapshot.room(task.agent).freeing(task.job, task.held)
            )
        return snapshot

    def sparing(self, victim: Entry) -> Snapshot:
        snapshot = self
        for task in (task for task in victim.tasks if not task.dying):
            snapshot = snapshot._with(
                task.agent, snapshot.room(task.agent).taking(task.job, task.held)
            )
        return snapshot

    def taking(self, claimant: Entry, agents: Sequence[Agent]) -> Snapshot:
        snapshot = self
        for agent in agents:
            room = snapshot.room(agent)
            held = room.fit(claimant) or claimant.need
            snapshot = snapshot._with(agent, room.taking(claimant.job, held))
        return snapshot

    def is_overbooked(self, agent: Agent) -> bool:
        free, tasks, exclusive_tasks = self.room(agent)
        negative = min(free[:5]) < 0 or any(amount < 0 for _, amount in free.scalars)
        return negative or (exclusive_tasks > 0 and tasks > 1)

    def _with(self, agent: Agent, room: Room) -> Snapshot:
        return Snapshot(self.plan, self.rooms.set(agent, room))


def _without(jobs: tuple[Entry, ...], job: Entry) -> tuple[Entry, ...]:
    index = jobs.index(job)
    return jobs[:index] + jobs[index + 1 :]
