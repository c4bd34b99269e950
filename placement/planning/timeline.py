"""The one timeline: what is free on each host, and when its tasks are expected to end.

Guards, claims and start estimates all read it. It follows one plan, and changes nothing that lasts.
"""

import math
from bisect import bisect_right
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from placement.cluster.agent import Agent, Ends, LiveTask
from placement.cluster.fleet import Fleet
from placement.model.devices import fit
from placement.model.jobs import Job
from placement.model.resources import NOTHING, Resources, total
from placement.packing.amounts import BUILT_IN, Amounts
from placement.planning.room import Room
from placement.queue.entry import Entry
from placement.rules.gangs import hard_layout, most_per_host
from placement.rules.request import Moment
from placement.rules.unlike_gangs import arrange

LATE = 5.0
"""Seconds past its expected end after which a task is taken to have outlived it."""
_MOST_HOSTS = 48
"""Of more, only those that lack least and those whose next task ends first are weighed."""
_TIME, _HELD = itemgetter(0), itemgetter(1)


class Start(NamedTuple):
    """When and where all the members of a job could start. They sort best first."""

    at: float
    lack: float
    """If `at` is not known, the share of a member's need that is missing now."""
    rows: tuple[int, ...]


class Timeline:
    def __init__(
        self, fleet: Fleet, moment: Moment, jobs: Mapping[str, Entry], *, learns: bool
    ) -> None:
        """Unless it `learns`, only limits say when a task ends."""
        self.leaving: dict[Agent, dict[LiveTask, None]] = {}
        """The tasks that are being killed, or that this plan would kill."""
        self._fleet, self._now, self._placed = fleet, moment.now, moment.added
        self._moment, self._jobs, self._learns = moment, jobs, learns
        self._claimed: dict[int, list[tuple[Job, Resources]]] = {}
        self._booked: dict[Agent, Ends] = {}
        self.evict(fleet.dying)

    # What the plan has decided, besides its placements

    def evict(self, tasks: Iterable[LiveTask]) -> None:
        for task in tasks:
            self.leaving.setdefault(task.agent, {})[task] = None

    def spare(self, tasks: Iterable[LiveTask]) -> None:
        for task in tasks:
            del self.leaving[task.agent][task]

    def claim(self, claimant: Entry, agents: Iterable[Agent]) -> None:
        for member, agent in enumerate(agents):
            need = claimant.need_of(member)
            held = fit(self.cleared(agent).free, need) or need
            self._claimed.setdefault(agent.row, []).append((claimant.job, held))

    def book(self, entry: Entry, start: Start) -> None:
        """Give a waiting job its room from then on, so that the next is estimated around it."""
        for member, agent in enumerate(map(self._fleet.agents.__getitem__, start.rows)):
            held = agent.size if entry.job.exclusive else entry.need_of(member)
            steps = (start.at, NOTHING.minus(held)), (start.at + self.lasts(entry), held)
            self._booked.setdefault(agent, []).extend(steps)

    # One host

    def lasts(self, entry: Entry) -> float:
        if self._learns:
            return entry.expected_runtime()
        return math.inf if entry.job.max_runtime is None else entry.job.max_runtime

    def room(self, agent: Agent) -> Room:
        """What is free there, once the placed jobs and the claimants have started."""
        room = Room(agent.spare, len(agent.tasks), agent.exclusive_tasks)
        for job, held in self._coming(agent) if self._placed or self._claimed else ():
            room = room.taking(job, held)
        return room

    def cleared(self, agent: Agent) -> Room:
        """The same, once the tasks that are leaving have gone."""
        room = self.room(agent)
        for task in self.leaving.get(agent, ()):
            room = room.freeing(task.job, task.held)
        return room

    def openings(self, entry: Entry, agent: Agent, members: int) -> list[float]:
        """From when each of so many members would have room there, for as long as it needs."""
        need, earliest, room, steps = entry.need, self._now, self.room(agent), self._steps(agent)
        if steps and (entry.job.exclusive or room.exclusive_tasks):
            earliest = max(earliest, steps[-1][0])
        # A gang's members wait for each other, so each needs its room from then on.
        lasts = -math.inf
        if agent in self._booked:
            lasts = self.lasts(entry) if entry.job.gang == 1 else math.inf
        # Cpus and memory are quick to add up, and most jobs need nothing else.
        free, simple = room.free, members == 1 and not any(need[2:])
        cpus, mem = free.cpus - need.cpus, free.mem - need.mem
        times, fitted = list[float](), 0
        for at, change in chain(((earliest, NOTHING),), steps):
            if fitted == members and not at < times[-1] + lasts:
                break
            cpus, mem = cpus + change[0], mem + change[1]
            if not simple:
                free = free.plus(change)
            fitting = 0 if cpus < 0 or mem < 0 else 1 if simple else _count(free, need, members)
            if fitting != fitted:
                times, fitted = times[:fitting] + [max(at, earliest)] * (fitting - fitted), fitting
        return times + [math.inf] * (members - fitted)

    def left_over(self, agent: Agent, needs: Iterable[Resources], at: float) -> Resources:
        """What is free there once these members have started. With no known start, of today's."""
        free = self.room(agent).free
        if at < math.inf:
            steps = self._steps(agent)
            free = total(map(_HELD, steps[: bisect_right(steps, at, key=_TIME)]), free)
        for need in needs:
            free = free.minus((need.gpus and fit(free, need)) or need)
        return free if at < math.inf else free.most(NOTHING)

    def steps_on(self, agent: Agent) -> int:
        """How many changes a look at that host goes through."""
        return len(agent.tasks) + len(self._booked.get(agent, ()))

    # Many hosts

    def soonest(
        self, entry: Entry, rows: Sequence[int], preferred: Container[int] = ()
    ) -> Start | None:
        """None if those hosts could never take all its members."""
        job, fleet = entry.job, self._fleet
        if entry.subgangs:
            return self._soonest_for_unlike(entry, rows)
        if job.gang == 1 and len(rows) > _MOST_HOSTS and self._learns:
            rows = self._promising(entry, rows)
        most = most_per_host(job)
        sizes = fleet.slots(entry.need) if most > 1 else None
        same = hard_layout(job).same if job.gang > 1 else ""
        codes = fleet.attributes.codes(same) if same else None
        # By value of the attribute that a gang shares, each place for a member, as it sorts:
        # when it opens, what it lacks if that is unknown, whether it is not preferred, and its row.
        by_value: dict[int, list[tuple[float, float, bool, int]]] = {}
        for row in rows:
            agent, members = fleet.agents[row], most if sizes is None else min(most, sizes[row])
            found = by_value.setdefault(1 if codes is None else codes[row], [])
            for member, at in enumerate(self.openings(entry, agent, members)):
                if at == math.inf:
                    found.append((at, member + self._lack(entry, agent), row not in preferred, row))
                elif at + (job.max_runtime or 0) <= agent.unavailable_at:
                    found.append((at, 0, row not in preferred, row))
        enough = (
            sorted(each)[: job.gang]
            for value, each in by_value.items()
            if value and len(each) >= job.gang
        )
        best = min(enough, key=itemgetter(-1), default=None)
        return Start(*best[-1][:2], tuple(each[3] for each in best)) if best else None

    def _soonest_for_unlike(self, entry: Entry, rows: Sequence[int]) -> Start | None:
        """Lasting room only grows with time, so the first time that will do is found by halving."""
        fleet, moment = self._fleet, self._moment
        among, free = fleet.mask(map(fleet.agents.__getitem__, rows)), Amounts()
        free.grow(len(among))
        gains: dict[float, dict[int, Resources]] = {}
        for row in rows:
            for at, room in self._lasting_room(fleet.agents[row]):
                gains.setdefault(at, {})[row] = room
        times, best = sorted(gains), None
        low, high = 0, len(times)
        while low < high:
            middle, trial = (low + high) // 2, free.copy()
            for at in times[low : middle + 1]:
                for row, room in gains[at].items():
                    trial.set(row, room)
            if found := arrange(entry, moment, trial, among):
                best, high = Start(times[middle], 0, found), middle
            else:
                free, low = trial, middle + 1
        if best is None and (found := arrange(entry, moment, fleet.sizes, among)):
            return Start(math.inf, 0, found)
        return best

    def _lasting_room(self, agent: Agent) -> Ends:
        """What is free there from each time on, and stays so."""
        room, steps = self.room(agent), self._steps(agent)
        rooms = [(self._now, room.free)]
        for at, change in steps:
            rooms.append((max(at, self._now), rooms[-1][1].plus(change)))
        for step in reversed(range(len(rooms) - 1)) if agent in self._booked else ():
            rooms[step] = rooms[step][0], rooms[step][1].least(rooms[step + 1][1])
        return rooms[-1:] if room.exclusive_tasks else rooms

    def _promising(self, entry: Entry, among: Sequence[int]) -> list[int]:
        fleet, rows = self._fleet, np.array(among, np.intp)
        lack = fleet.task_counts()[rows].astype(np.float64)
        if not entry.job.exclusive:
            spare, lack = fleet.spare(), np.zeros(len(rows))
            for name, wanted in zip(BUILT_IN, entry.need[:5], strict=True):
                if wanted:
                    lack += np.maximum(wanted - spare.room(name, wanted)[rows], 0) / wanted
        ends = fleet.next_ends()
        orders = (np.argsort(key, kind="stable")[: _MOST_HOSTS // 4] for key in (lack, ends[rows]))
        return sorted({row for order in orders for row in rows[order].tolist()})

    def _coming(self, agent: Agent) -> Sequence[tuple[Job, Resources]]:
        placed = self._placed.get(agent.row, ()) if agent.pool == self._fleet.pool else ()
        return [*placed, *self._claimed.get(agent.row, ())] if self._claimed else placed

    def _steps(self, agent: Agent) -> Ends:
        """Each change in what is free there, in order. Do not write to the list."""
        now, leaving = self._now, self.leaving.get(agent)
        steps = agent.ends(now, by_limits=not self._learns)
        if not (leaving or self._placed or self._claimed or self._booked):
            return steps
        if leaving:
            ends = ((task, task.end(now, by_limit=not self._learns)) for task in agent.tasks)
            steps = [
                (now if task in leaving and not task.dying else at, task.held) for task, at in ends
            ]
        more = [(now + self.lasts(self._jobs[job.id]), held) for job, held in self._coming(agent)]
        more += self._booked.get(agent, ())
        return sorted(steps + more, key=_TIME) if more or leaving else steps

    def _lack(self, entry: Entry, agent: Agent) -> float:
        room, need = self.room(agent), entry.need
        if entry.job.exclusive or room.exclusive_tasks:
            return room.tasks
        pairs = [*zip(need[:5], room.free[:5], strict=True)]
        pairs += [(amount, room.free.scalar(name)) for name, amount in need.scalars]
        missing = [1 - free / wanted for wanted, free in pairs if wanted > max(free, 0)]
        return max(missing, default=0) + sum(missing) / 1000


def _count(free: Resources, need: Resources, most: int) -> int:
    count = 0
    while count < most and (held := fit(free, need)):
        free, count = free.minus(held), count + 1
    return count
