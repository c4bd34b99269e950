"""Which of some running jobs must make way for a waiting one, and on which hosts."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from placement.cluster.agent import Agent
from placement.packing.amounts import Mask
from placement.planning.plan import Plan
from placement.planning.room import Room
from placement.planning.snapshot import Snapshot
from placement.queue.entry import Entry
from placement.rules.filters import EXTENDERS, MAINTENANCE, are_peers
from placement.rules.gangs import hard_layout
from placement.rules.request import Moment

_LOOK_FURTHER = 16


class Way(NamedTuple):
    """One way to make room."""

    agents: tuple[Agent, ...]
    """One for each member."""
    victims: list[Entry]


class Scales:
    """Weighs unlike jobs by the largest share that each takes of any of the pool's resources."""

    def __init__(self, plan: Plan) -> None:
        supply, self._now = plan.fleet.supply(), plan.now
        self._cpus = supply.cpus or 1
        self._mem = self._cpus / supply.mem if supply.mem else 0
        self._gpus = self._cpus / supply.gpus if supply.gpus else 0

    def size(self, entry: Entry) -> float:
        cpus, mem, _, gpus, _, _ = entry.total
        return max(cpus, mem * self._mem, gpus * self._gpus, 1)

    def loss(self, victim: Entry) -> float:
        """The work that killing it would throw away."""
        return self.size(victim) * max(0, self._now - victim.tasks[0].launched_at)

    def losses(self, victims: Iterable[Entry]) -> float:
        return sum(map(self.loss, victims))


def clearable(plan: Plan, claimant: Entry) -> Mask:
    """The hosts on which it makes sense to preempt for this job."""
    fleet, settings, mask = plan.fleet, plan.pool.settings, plan.vetting.hosts_of(claimant)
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


def find_way(
    snapshot: Snapshot, claimant: Entry, hosts: Mask, candidates: Iterable[Entry], scales: Scales
) -> Way | None:
    """Take candidates in their order until all members fit. None if they never do.

    For a single task, it tries a few more while one could still lose less than the best so
    far. No victim is needless.
    """
    places, best, least = _Places(snapshot, claimant, hosts), None, math.inf
    if (value := places.enough()) is not None:
        return Way(places.agents(value), [])
    first_tier, more = None, _LOOK_FURTHER
    for candidate in candidates:
        more -= best is not None
        if best and (
            candidate.status is not first_tier or scales.loss(candidate) >= least or not more
        ):
            break
        for agent in places.free(candidate):
            if places.count[places.value_of(agent)] >= claimant.job.gang:
                way = places.way(agent)
                if (loss := scales.losses(way.victims)) < least:
                    best, least, first_tier = way, loss, first_tier or candidate.status
                if claimant.job.gang > 1:
                    return best
    return best


def needed(
    snapshot: Snapshot, claimant: Entry, agents: Sequence[Agent], victims: Sequence[Entry]
) -> list[Entry] | None:
    """`victims` less the needless ones, or None if not even all of them make room there."""
    wanted = Counter(agents)

    def suffices(trial: Snapshot, among: Iterable[Agent]) -> bool:
        return all(trial.room(a).members(claimant) >= wanted[a] for a in among if a in wanted)

    cleared, kept = snapshot.without(victims), []
    if not suffices(cleared, wanted):
        return None
    for victim in reversed(victims):
        trial = cleared.sparing(victim)
        if suffices(trial, (task.agent for task in victim.tasks)):
            cleared = trial
        else:
            kept.append(victim)
    return kept[::-1]


class _Places:
    """How many members would fit on each host, as more and more candidates are taken away."""

    def __init__(self, snapshot: Snapshot, claimant: Entry, hosts: Mask) -> None:
        self.count: Counter[int] = Counter()
        """By value: that of a gang's attribute, or the row for a single task."""
        self._snapshot, self._claimant, self._hosts = snapshot, claimant, hosts
        self._fleet = fleet = snapshot.plan.fleet
        same = hard_layout(claimant.job).same
        self._codes = fleet.attributes.codes(same) if same else None
        if self._codes is not None:
            self._hosts = hosts & (self._codes > 0)
        self._rooms: dict[Agent, Room] = {}
        self._members: dict[Agent, int] = {}
        self._taken: dict[int, dict[Entry, None]] = {}
        roomy = fleet.spare().covering(claimant.need)
        roomy[[agent.row for agent in snapshot.rooms if agent.fleet is fleet]] = True
        for row in np.flatnonzero(roomy & self._hosts).tolist():
            self._recount(fleet.agents[row], snapshot.room(fleet.agents[row]))
            if claimant.job.gang == 1 and self._members:
                break

    def value_of(self, agent: Agent) -> int:
        if self._claimant.job.gang == 1:
            return agent.row
        return 0 if self._codes is None else int(self._codes[agent.row])

    def enough(self) -> int | None:
        return next(
            (v for v, count in self.count.items() if count >= self._claimant.job.gang), None
        )

    def free(self, candidate: Entry) -> list[Agent]:
        """Returns the hosts on which that makes room for more members."""
        gained = []
        for task in candidate.tasks:
            agent = task.agent
            if agent.fleet is self._fleet and self._hosts[agent.row] and not task.dying:
                room = self._rooms.get(agent) or self._snapshot.room(agent)
                self._rooms[agent] = room = room.freeing(task.job, task.held)
                self._taken.setdefault(self.value_of(agent), {})[candidate] = None
                if self._recount(agent, room):
                    gained.append(agent)
        return gained

    def agents(self, value: int) -> tuple[Agent, ...]:
        there = (agent for agent in self._members if self.value_of(agent) == value)
        slots = [agent for agent in there for _ in range(self._members[agent])]
        return tuple(slots[: self._claimant.job.gang])

    def way(self, agent: Agent) -> Way:
        """The way that is complete now that there is room on this host."""
        value, claimant = self.value_of(agent), self._claimant
        victims = [*self._taken[value]]
        if claimant.job.gang == 1:
            room = self._rooms[agent]
            for victim in victims[-2::-1]:  # The last is needed, since only it made room.
                if (trial := room.keeping(victim.tasks, agent)).fit(claimant):
                    room = trial
                    victims.remove(victim)
            return Way((agent,), victims)
        # Any hosts will do for a gang, so a victim is spared if the rest leave enough.
        for victim in victims[::-1]:
            self._put_back(victim)
            if self.count[value] >= claimant.job.gang:
                victims.remove(victim)
            else:
                self.free(victim)
        return Way(self.agents(value), victims)

    def _put_back(self, victim: Entry) -> None:
        for task in victim.tasks:
            if task.agent in self._rooms and not task.dying:
                room = self._rooms[task.agent] = self._rooms[task.agent].taking(task.job, task.held)
                self._recount(task.agent, room)

    def _recount(self, agent: Agent, room: Room) -> bool:
        more = room.members(self._claimant) - self._members.get(agent, 0)
        if more:
            self._members[agent] = self._members.get(agent, 0) + more
            self.count[self.value_of(agent)] += more
        return more > 0
