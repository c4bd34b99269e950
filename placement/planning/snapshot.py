"""The rebalancer's what-if state. Each decision gives a new snapshot and leaves the old intact."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pyrsistent import pmap
from pyrsistent.typing import PMap

from placement.cluster.agent import Agent
from placement.model.resources import NOTHING, Resources, total
from placement.planning.pool import Pool
from placement.planning.room import Room
from placement.queue.accounts import Account, Divisors
from placement.queue.entry import Entry, Status

Ranked = tuple[float, int, str, Entry]
"""Minus the DRU, then what breaks ties: the later submission is taken first."""


class Standing(NamedTuple):
    """One user's tasks, from the safest to the first to go. Backfilled ones count last."""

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
        for task in sorted(account.tasks, key=lambda task: -task.priority):
            if task.tasks[0].dying:
                dying.append(task.need)
            elif task.status is Status.BACKFILLED:
                backfilled.append(task)
            else:
                in_turn.append(task)
        usage = account.used.minus(total(dying))
        in_turn_usage = usage.minus(total(task.need for task in backfilled))
        return cls(share, tuple(in_turn), tuple(backfilled), in_turn_usage, usage)

    def dru_of(self, waiting: Entry) -> float:
        behind = self.in_turn[self._ahead_of(waiting) :]
        ahead = self.in_turn_usage.minus(total(task.need for task in behind))
        return self.share.dru(ahead.plus(waiting.need))

    def by_descending_dru(self, *, backfilled: bool) -> Iterator[Ranked]:
        tasks = self.backfilled if backfilled else self.in_turn
        usage = self.usage if backfilled else self.in_turn_usage
        for task in reversed(tasks):
            yield -self.share.dru(usage), -task.number, task.id, task
            usage = usage.minus(task.need)

    def beyond(self, floor: float, safe: float) -> Iterator[Ranked]:
        """Those in turn with a DRU above `floor`. Jobs yet to start push no task past `safe`."""
        running = self.in_turn_usage.minus(self.promised)
        for ranked in self.by_descending_dru(backfilled=False):
            if -ranked[0] <= floor or self.share.dru(running) <= safe:
                return
            if ranked[3].tasks:
                yield ranked
                running = running.minus(ranked[3].need)

    def gaining(self, claimant: Entry) -> Standing:
        index = self._ahead_of(claimant)
        return self._replace(
            in_turn=(*self.in_turn[:index], claimant, *self.in_turn[index:]),
            in_turn_usage=self.in_turn_usage.plus(claimant.need),
            usage=self.usage.plus(claimant.need),
            promised=self.promised.plus(claimant.need),
        )

    def losing(self, victim: Entry) -> Standing:
        usage = self.usage.minus(victim.need)
        if victim.status is Status.BACKFILLED:
            return self._replace(backfilled=_without(self.backfilled, victim), usage=usage)
        return self._replace(
            in_turn=_without(self.in_turn, victim),
            in_turn_usage=self.in_turn_usage.minus(victim.need),
            usage=usage,
        )

    def _ahead_of(self, waiting: Entry) -> int:
        return bisect_right(self.in_turn, -waiting.priority, key=lambda task: -task.priority)


class Snapshot(NamedTuple):
    standings: PMap[Account, Standing]
    rooms: PMap[Agent, Room]
    """Only for hosts whose room is not simply what they have spare."""

    @classmethod
    def of(cls, pool: Pool) -> Snapshot:
        split = pool.queue.accounts.equal_split(pool.fleet.supply())
        standings = {
            account: Standing.of(account, pool.queue.accounts.divisors(account, split))
            for account in pool.queue.accounts.by_user.values()
        }
        claims = pool.fleet.claims.values()
        for claimant in (pool.jobs[claim.job.id] for claim in claims if not claim.launched):
            standings[claimant.account] = standings[claimant.account].gaining(claimant)
        busy = [task.agent for task in pool.fleet.dying] + [claim.agents[0] for claim in claims]
        rooms = {agent: Room.of(agent) for agent in busy if agent.fleet is pool.fleet}
        return cls(pmap(standings), pmap(rooms))

    def room(self, agent: Agent) -> Room:
        return self.rooms.get(agent) or Room.of(agent)

    def after(self, claimant: Entry, agent: Agent, victims: Iterable[Entry]) -> Snapshot:
        standings, room = self.standings, self.room(agent)
        for victim in victims:
            standings = standings.set(victim.account, standings[victim.account].losing(victim))
            room = room.without([victim])
        standings = standings.set(claimant.account, standings[claimant.account].gaining(claimant))
        return Snapshot(standings, self.rooms.set(agent, room.taking(claimant.job, claimant.need)))


def _without(tasks: tuple[Entry, ...], task: Entry) -> tuple[Entry, ...]:
    index = tasks.index(task)
    return tasks[:index] + tasks[index + 1 :]
