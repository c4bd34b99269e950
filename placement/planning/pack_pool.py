"""What `pack` does with the jobs of one pool.

The engine's placer decides. A run of jobs for which it would only pass a fixed mask on to the table
goes there directly, in one compiled call.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from placement.cluster.hosts import Rows
from placement.model.devices import numbers
from placement.model.jobs import Job
from placement.model.phrases import RuledOut
from placement.model.resources import Resources, total
from placement.packing.table import HostTable
from placement.planning.pack_inputs import ListedHosts, ListedJobs
from placement.planning.placer import Placer, Slot
from placement.rules.eligibility import attach_rules, lasting
from placement.rules.filters import GANG, counted_as
from placement.rules.gangs import hard_layout, together
from placement.rules.request import Moment, Request
from placement.rules.shortages import shortages
from placement.settings import FitnessName

_SHORTEST_BATCH = 32
_MOST_MASKS = 256


class Member(NamedTuple):
    host: str
    devices: tuple[int, ...] = ()
    """Empty unless some job of its pool wants a part of a gpu, or the host names its devices."""


class PackedPool:
    def __init__(self, hosts: ListedHosts, jobs: ListedJobs, fitness: FitnessName) -> None:
        self.jobs, self._hosts = jobs, hosts
        free = hosts.free(share_plain_gpus=jobs.want_parts)
        self.offered = free.total()
        self._table = HostTable.filled(fitness, free, hosts.sizes, jobs.needs)
        self._placer = Placer(Moment(hosts, now=0, group_size=jobs.group_size), {"*": self._table})
        self._taken_whole = np.zeros(len(hosts.names), np.bool_)
        """The rows with an exclusive job."""
        self._rows = np.full(len(jobs.ids), -1)
        """By position. For a gang, that of its first member."""
        self._devices = np.zeros((len(jobs.ids), len(free.numbers)), np.bool_)
        self._slots: dict[int, tuple[Slot, ...]] = {}
        """By position, for the jobs that went one at a time. The others are in `_devices`."""
        self._groups: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._peers_met: dict[int, int] = {}
        """How many of the rows in `_groups` were there at a job's turn."""
        if hosts.names:
            self._run()

    def assignments(self) -> Iterator[tuple[str, str]]:
        placed = self._rows >= 0
        ids = self.jobs.ids if placed.all() else compress(self.jobs.ids, placed.tolist())
        names = np.fromiter(self._hosts.names, object)[self._rows[placed]].tolist()
        return zip(ids, names, strict=True)

    def hosts_used(self) -> int:
        used = np.zeros(len(self._hosts.names), np.bool_)
        used[self._rows[self._rows >= 0]] = True
        used[[slot.row for slot in self._later_members()]] = True
        return int(np.count_nonzero(used))

    def placed(self) -> Resources:
        later = total(slot.held for slot in self._later_members())
        return self.jobs.needs.total(self._rows >= 0).plus(later)

    def members(self, position: int) -> list[Member]:
        names, row = self._hosts.names, self._rows[position]
        if position in self._slots or row < 0:
            slots = self._slots.get(position, ())
            return [Member(names[slot.row], numbers(slot.held)) for slot in slots]
        devices = compress(self._table.free().numbers, self._devices[position].tolist())
        return [Member(names[row], (*devices,))]

    def why(self, position: int) -> list[RuledOut]:
        """Each host counts once, under the first thing that rules it out after the pass."""
        job, hosts = self.jobs.jobs[position], self._hosts
        if self._rows[position] >= 0:
            return []
        if not hosts.names:
            return [RuledOut(0, f"no host is in pool {job.pool}")]
        peers = self._groups[job.user, job.group.id] if job.group else []
        moment = _AtItsTurn(hosts, peers[: self._peers_met.get(position, 0)])
        request, found, left = self._request(job), [], hosts.present
        for rule in (rule for rule in request.rules if rule is not GANG):
            allowed = rule.mask(request, moment, lasting(request, moment))
            found += rule.reasons(request, moment, left & ~allowed)
            left = left & allowed
        found += counted_as(left & self._taken_whole, "an exclusive job runs there")
        left = left & ~self._taken_whole
        if job.exclusive:
            found += counted_as(left & hosts.busy, "needs a host to itself")
            left = left & hosts.idle()
        free = self._table.free()
        found += shortages(job.resources, free, left)
        if job.gang > 1:
            slots = free.slots(job.resources) * left
            fitting = min(together(hard_layout(job), hosts, slots).max(), job.gang - 1)
            found += counted_as(slots > 0, f"only {fitting:,} of its {job.gang:,} members fit")
        return found

    def _run(self) -> None:
        start, end = 0, len(self._rows)
        for single in (*self.jobs.singles, end):
            if single - start < _SHORTEST_BATCH:
                for position in range(start, single):
                    self._place_one(position)
            else:
                step = single - start if len(self.jobs.kinds) <= _MOST_MASKS else _MOST_MASKS
                for first in range(start, single, step):
                    self._place_batch(slice(first, min(first + step, single)))
            if single < end:
                self._place_one(single)
            start = single + 1

    def _place_batch(self, positions: slice) -> None:
        jobs, hosts = self.jobs, self._hosts
        kinds = np.bincount(jobs.kind_of[positions]).nonzero()[0]
        mask_of = kinds.searchsorted(jobs.kind_of[positions])
        hard = (hosts.attributes.hard(jobs.kinds[kind]) for kind in kinds)
        masks = [hosts.present if mask is None else mask for mask in hard]
        rows, devices = self._table.place_each(jobs.needs, positions, masks, mask_of)
        self._rows[positions], self._devices[positions, : devices.shape[1]] = rows, devices
        hosts.busy[rows[rows >= 0]] = True

    def _place_one(self, position: int) -> None:
        job = self.jobs.jobs[position]
        slots = self._placer.place(self._request(job))
        if job.group:
            peers = self._groups[job.user, job.group.id]
            self._peers_met[position] = len(peers)
            peers += (slot.row for slot in slots)
        if slots:
            self._rows[position], self._slots[position] = slots[0].row, slots
        for slot in slots:
            self._hosts.busy[slot.row] = True
            if job.exclusive:
                self._taken_whole[slot.row] = True
                self._table.clear(slot.row)

    def _request(self, job: Job) -> Request:
        request = Request(job)
        attach_rules(request, self._placer.moment)
        return request

    def _later_members(self) -> Iterator[Slot]:
        return (slot for slots in self._slots.values() for slot in slots[1:])


class _AtItsTurn(Moment):
    """Members placed later may have lifted what a group's rule then refused."""

    def __init__(self, hosts: ListedHosts, peers: list[int]) -> None:
        super().__init__(hosts, now=0)
        self._rows = np.array(peers, np.intp)

    def peers(self, job: Job) -> Rows:
        return self._rows
