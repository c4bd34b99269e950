"""One pass of the stand-alone packer over the jobs of one pool."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress

import numpy as np

from placement.errors import InputError
from placement.explain.shortages import shortages
from placement.matching.attributes import AttributeIndex
from placement.matching.groups import describe, group_bonus, group_mask
from placement.model.constraints import Constraint, Group, GroupRule
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.phrases import RuledOut
from placement.model.resources import MILLI, NOTHING, Resources
from placement.packing.amounts import Amounts, Mask
from placement.packing.table import HostTable
from placement.settings import FitnessName

_SHORTEST_BATCH = 32
_MOST_MASKS = 256
_MOST = 10**12 * MILLI
"""The kernel compares amounts as floats, which are exact up to here."""


class PoolProblem:
    """What stays the same from pass to pass."""

    def __init__(self, hosts: Sequence[Host], jobs: Sequence[Job]) -> None:
        self.jobs, self.ids = jobs, [job.id for job in jobs]
        self.names = np.array([host.name for host in hosts], object)
        self.needs = _checked("job", self.ids, [job.resources for job in jobs])
        self.size = _checked("host", self.names, [host.resources for host in hosts])
        self.busy = np.array([host.used != NOTHING for host in hosts], np.bool_)
        self.free = self.size.copy()
        for row in self.busy.nonzero()[0].tolist():
            self.free.set(row, hosts[row].resources.minus(hosts[row].used).most(NOTHING))
        self.offered = self.free.total()
        numbers: dict[tuple[Constraint, ...], int] = {}
        self.kind_of = np.array(
            [numbers.setdefault(job.constraints, len(numbers)) for job in jobs], np.intp
        )
        self.kinds = list(numbers)
        """The distinct sets of constraints."""
        self.attributes = AttributeIndex()
        if any(self.kinds) or any(job.group for job in jobs):
            for row, host in enumerate(hosts):
                self.attributes.set(row, host)
        for attribute in {constraint.attribute for kind in self.kinds for constraint in kind}:
            self.attributes.codes(attribute)
        soft = {n for n, kind in enumerate(self.kinds) if any(each.soft for each in kind)}
        self.singles = [
            position
            for position, (job, kind) in enumerate(zip(jobs, self.kind_of.tolist(), strict=True))
            if job.exclusive or job.group or kind in soft
        ]
        """The jobs that need more than a fixed mask, and so are placed one call at a time."""

    @cached_property
    def positions(self) -> dict[str, int]:
        return {job_id: position for position, job_id in enumerate(self.ids)}


class Pass:
    def __init__(self, problem: PoolProblem, fitness: FitnessName) -> None:
        self.problem = problem
        self._table = HostTable.filled(fitness, problem.free.copy(), problem.size, problem.needs)
        self._rows = np.full(len(problem.jobs), -1)
        self._everywhere = np.ones(len(problem.names), np.bool_)
        self._idle, self._unclaimed = ~problem.busy, self._everywhere.copy()
        self._peers: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._peers_met: dict[int, int] = {}
        if len(problem.names):
            self._run()

    def assignments(self) -> Iterator[tuple[str, str]]:
        placed = self._rows >= 0
        names = self.problem.names[self._rows[placed]].tolist()
        return zip(compress(self.problem.ids, placed.tolist()), names, strict=True)

    def hosts_used(self) -> int:
        return int(np.count_nonzero(np.bincount(self._rows[self._rows >= 0])))

    def placed(self) -> Resources:
        return self.problem.needs.total(self._rows >= 0)

    def why(self, position: int) -> list[RuledOut]:
        """Each host counts once, under the first thing that rules it out after the pass."""
        job = self.problem.jobs[position]
        if self._rows[position] >= 0:
            return []
        if not len(self._everywhere):
            return [RuledOut(0, f"no host is in pool {job.pool}")]
        found, left = [], self._everywhere
        for reason, allowed in self._rules(job, position):
            if count := np.count_nonzero(left & ~allowed):
                found.append(RuledOut(int(count), reason))
            left = left & allowed
        return found + shortages(job.resources, self._table.free(), left)

    def _rules(self, job: Job, position: int) -> Iterator[tuple[str, Mask]]:
        for constraint in job.constraints:
            if not constraint.soft:
                yield f"needs {constraint}", self.problem.attributes.mask(constraint)
        if position in self._peers_met and job.group:
            peers = self._peers[job.user, job.group.id][: self._peers_met[position]]
            yield describe(job.group), self._group_mask(job, job.group, peers)
        yield "an exclusive job runs there", self._unclaimed
        if job.exclusive:
            yield "needs a host to itself", self._idle

    def _run(self) -> None:
        start, end = 0, len(self._rows)
        for single in (*self.problem.singles, end):
            if single - start < _SHORTEST_BATCH:
                for position in range(start, single):
                    self._place_one(position)
            else:
                step = single - start if len(self.problem.kinds) <= _MOST_MASKS else _MOST_MASKS
                for first in range(start, single, step):
                    self._place_batch(slice(first, min(first + step, single)))
            if single < end:
                self._place_one(single)
            start = single + 1

    def _place_batch(self, jobs: slice) -> None:
        problem = self.problem
        kinds = np.bincount(problem.kind_of[jobs]).nonzero()[0]
        mask_of = kinds.searchsorted(problem.kind_of[jobs])
        masks = [self._hard(problem.kinds[kind]) for kind in kinds]
        rows = self._rows[jobs] = self._table.place_each(problem.needs, jobs, masks, mask_of)[0]
        self._idle[rows[rows >= 0]] = False

    def _place_one(self, position: int) -> None:
        job, attributes = self.problem.jobs[position], self.problem.attributes
        allowed, bonus = self._hard(job.constraints), attributes.soft(job.constraints)
        peers = self._peers[job.user, job.group.id] if job.group else []
        if job.group and job.group.rule is not GroupRule.ANY:
            if job.group.soft:
                bonus = group_bonus(job.group, attributes, peers) + (0 if bonus is None else bonus)
            else:
                allowed = allowed & self._group_mask(job, job.group, peers)
                self._peers_met[position] = len(peers)
        if job.exclusive:
            allowed = allowed & self._idle
        row = self._rows[position] = self._table.place(job.resources, allowed, bonus)
        if row >= 0:
            peers.append(row)
            self._idle[row] = False
            if job.exclusive:
                self._table.clear(row)
                self._unclaimed[row] = False

    def _hard(self, constraints: tuple[Constraint, ...]) -> Mask:
        allowed = self.problem.attributes.hard(constraints)
        return self._everywhere if allowed is None else allowed

    def _group_mask(self, job: Job, group: Group, peers: Sequence[int]) -> Mask:
        usable = self._hard(job.constraints) & self.problem.size.covering(job.resources)
        return group_mask(group, self.problem.attributes, peers, usable)


def _checked(kind: str, names: Iterable[str], rows: Sequence[Resources]) -> Amounts:
    for name, row in zip(names, rows, strict=True):
        amounts = (*row[:5], *dict(row.scalars).values()) if row.scalars else row[:5]
        if min(amounts) < 0 or max(amounts) > _MOST:
            raise InputError(f"{kind} {name}: an amount is negative, or above {_MOST / MILLI:g}")
    return Amounts.of(rows)
