"""The cheapest victims that make room for a job, with no needless one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from placement.cluster.agent import Agent
from placement.model.resources import NOTHING
from placement.packing.amounts import Amounts, Mask
from placement.planning.displaceable import Victim
from placement.planning.plan import Plan
from placement.planning.room import Room
from placement.queue.entry import Entry
from placement.rules.gangs import hard_layout
from placement.rules.unlike_gangs import arrange

_LOOK_FURTHER = 32


class Eviction(NamedTuple):
    agents: tuple[Agent, ...]
    """One for each member."""
    victims: list[Victim]

    @property
    def cost(self) -> tuple[float, float]:
        return sum(each.cost for each in self.victims), sum(each.loss for each in self.victims)


def cheapest_eviction(
    plan: Plan, claimant: Entry, hosts: Mask, candidates: Iterable[Victim]
) -> Eviction | None:
    """Take candidates, cheapest first, until all members fit. None if they never do.

    For a single task, it tries some more while one could still cost less than the best so far.
    """
    search = (_UnlikeSearch if claimant.subgangs else _Search)(plan, claimant, hosts)
    best, more = None, _LOOK_FURTHER
    for value in search.count:
        if search.is_enough(value):
            return search.eviction(value)
    for candidate in candidates:
        if best and (candidate[:2] >= best.cost or not (more := more - 1)):
            break
        for value in search.take(candidate):
            if search.is_enough(value):
                found = search.eviction(value)
                if claimant.job.gang > 1:
                    return found
                best = found if best is None or found.cost < best.cost else best
    return best


def needed(
    plan: Plan, claimant: Entry, agents: Sequence[Agent], victims: Sequence[Entry]
) -> list[Entry] | None:
    """`victims` less the needless ones, or None if not even all make the room that it claimed."""
    plan.claimants.remove(claimant)  # Its gpus are chosen anew, among those of these victims.
    timeline = plan.timeline
    timeline.evict(task for victim in victims for task in victim.tasks)
    timeline.claim(claimant, agents)
    if any(timeline.cleared(agent).overbooked for agent in agents):
        return None
    return [victim for victim in victims[::-1] if not spare_if_needless(plan, victim)][::-1]


def spare_if_needless(plan: Plan, victim: Entry) -> bool:
    """Take back its eviction, if every claim on its hosts has room without that."""
    timeline, tasks = plan.timeline, [task for task in victim.tasks if not task.dying]
    timeline.spare(tasks)
    if any(timeline.cleared(task.agent).overbooked for task in tasks):
        timeline.evict(tasks)
        return False
    return True


class _Search:
    """How many members would fit on each host, as more and more candidates are taken away."""

    def __init__(self, plan: Plan, claimant: Entry, hosts: Mask) -> None:
        self.count: Counter[int] = Counter()
        """By value: that of a gang's attribute, or the row for a single task."""
        self._timeline, self._claimant, self._hosts = plan.timeline, claimant, hosts
        self._fleet = fleet = plan.fleet
        same = hard_layout(claimant.job).same
        self._codes = fleet.attributes.codes(same) if same else None
        if self._codes is not None:
            self._hosts = hosts & (self._codes > 0)
        self._rooms: dict[Agent, Room] = {}
        self._members: dict[int, Counter[Agent]] = {}
        self._taken: dict[int, list[Victim]] = {}
        roomy = fleet.spare().covering(claimant.need) | fleet.mask(plan.timeline.leaving)
        for agent in map(fleet.agents.__getitem__, np.flatnonzero(roomy & self._hosts).tolist()):
            self._set(agent, self._timeline.cleared(agent))
            if self.is_enough(self._value_of(agent)):
                break

    def is_enough(self, value: int) -> bool:
        return self.count[value] >= self._claimant.job.gang

    def take(self, candidate: Victim) -> Iterable[int]:
        """Returns the values on whose hosts that frees room."""
        values = self._move(candidate.job, freeing=True)
        for value in values:
            self._taken.setdefault(value, []).append(candidate)
        return values

    def eviction(self, value: int) -> Eviction:
        """The dearest are spared first, but for the latest: the sets without it have been seen."""
        victims, spared = self._taken.get(value, [])[:], []
        for victim in victims[-2::-1] + victims[-1:]:
            self._move(victim.job, freeing=False)
            if self.is_enough(value):
                victims.remove(victim)
                spared.append(victim)
            else:
                self._move(victim.job, freeing=True)
        agents = self._agents(value)
        for victim in spared:
            self._move(victim.job, freeing=True)
        return Eviction(agents, victims)

    def _agents(self, value: int) -> tuple[Agent, ...]:
        return (*self._members[value].elements(),)[: self._claimant.job.gang]

    def _value_of(self, agent: Agent) -> int:
        if self._claimant.job.gang == 1:
            return agent.row
        return 0 if self._codes is None else int(self._codes[agent.row])

    def _move(self, victim: Entry, *, freeing: bool) -> dict[int, None]:
        values: dict[int, None] = {}
        for task in victim.tasks:
            agent = task.agent
            if agent.pool == self._fleet.pool and self._hosts[agent.row] and not task.dying:
                room = self._rooms.get(agent) or self._timeline.cleared(agent)
                self._set(agent, (room.freeing if freeing else room.taking)(task.job, task.held))
                values[self._value_of(agent)] = None
        return values

    def _set(self, agent: Agent, room: Room) -> None:
        self._rooms[agent], value = room, self._value_of(agent)
        members = room.members(self._claimant)
        if members or value in self._members:
            there = self._members.setdefault(value, Counter())
            self.count[value] += members - there[agent]
            there[agent] = members


class _UnlikeSearch(_Search):
    """Members that differ cannot be counted, so there is enough once they can all be arranged."""

    def __init__(self, plan: Plan, claimant: Entry, hosts: Mask) -> None:
        self._moment, self._free = plan.moment, Amounts()
        self._free.grow(len(hosts))
        super().__init__(plan, claimant, hosts)

    def is_enough(self, value: int) -> bool:
        return super().is_enough(value) and bool(self._agents(value))

    def _agents(self, value: int) -> tuple[Agent, ...]:
        rows = arrange(self._claimant, self._moment, self._free, self._hosts)
        return tuple(self._fleet.agents[row] for row in rows or ())

    def _set(self, agent: Agent, room: Room) -> None:
        super()._set(agent, room)
        self._free.set(agent.row, NOTHING if room.exclusive_tasks else room.free)
