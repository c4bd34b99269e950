"""Which queued jobs one plan may consider, and on which hosts."""

from collections.abc import Hashable, Iterator

import numpy as np

from placement.model.constraints import GroupRule
from placement.packing.amounts import Mask
from placement.queue.admission import has_a_host
from placement.queue.allowance import Allowance
from placement.queue.entry import Entry
from placement.queue.queue import Queue
from placement.queue.shapes import CapableHosts
from placement.rules.eligibility import capable
from placement.rules.filters import GROUP
from placement.rules.request import Moment

_FEW = 64


class Runnable:
    def __init__(self, queue: Queue, moment: Moment, allowance: Allowance) -> None:
        self.turned_away: list[Entry] = []
        self._queue = queue
        self._fleet = queue.fleet
        self._shape_of = queue.shapes.of
        self._moment = moment
        self._allowance = allowance
        self._judged: dict[Hashable, tuple[bool, int]] = {}

    def among(self, ranked: Iterator[Entry]) -> Iterator[Entry]:
        """Leave out the jobs that free resources cannot help.

        Each is judged as it comes up, when those placed earlier count against quotas and groups.
        """
        # Maintenance draws nearer by itself, so while any is planned no answer lasts.
        version = None if self._fleet.any_maintenance else self._fleet.version
        return (
            ranked
            if self._queue.all_had_host_in == version
            else self._judging_each(ranked, version)
        )

    def _judging_each(self, ranked: Iterator[Entry], version: int | None) -> Iterator[Entry]:
        allowance = self._allowance
        for entry in ranked:
            in_doubt = entry.had_host_in != version or entry.account.capped
            if not in_doubt or entry.tasks or entry in allowance.started:
                yield entry
            elif allowance.admits(entry):
                if entry.had_host_in == version or self.has_a_host(entry):
                    yield entry
                else:
                    self.turned_away.append(entry)

    def includes(self, entry: Entry) -> bool:
        """Whether this job is unplaced, and would pass `among` if it came up now."""
        fleet, allowance = self._fleet, self._allowance
        if entry in allowance.started or (entry.account.capped and not allowance.admits(entry)):
            return False
        return (
            entry.had_host_in == fleet.version and not fleet.any_maintenance
        ) or self.has_a_host(entry)

    def has_a_host(self, entry: Entry) -> bool:
        """Jobs of one shape get one answer, until a placement may have changed it."""
        if (
            entry.job.group
            and self._fleet.by_id
            and (cached := self.known_hosts(entry))
            and cached.rows != []
        ):
            return True
        shape, placed = (entry.shape(), entry.job.max_runtime), len(self._allowance.started)
        known = self._judged.get(shape)
        if known is None or (known[0] and known[1] != placed):
            known = self._judged[shape] = has_a_host(self._queue, entry, self._moment), placed
        return known[0]

    def hosts_of(self, entry: Entry) -> Mask:
        """A fresh mask of the hosts that could take the job if they were empty."""
        cached = self.known_hosts(entry)
        return cached.mask.copy() if cached else capable(entry, self._moment)

    def rows_of(self, entry: Entry) -> list[int]:
        """The same as a list. Do not write to it."""
        if (
            len(self._fleet.agents) == 1
            and entry.had_host_in == self._fleet.version
            and not self._fleet.any_maintenance
        ):
            return [0]
        cached = self.known_hosts(entry)
        if cached and cached.rows is not None:
            return cached.rows
        return [*np.flatnonzero(cached.mask if cached else capable(entry, self._moment)).tolist()]

    def known_hosts(self, entry: Entry) -> CapableHosts | None:
        """The same from its shape's memory, where the answer changes only with what we can see."""
        shape, fleet, members = (
            self._shape_of.get(entry),
            self._fleet,
            self._queue.members_of(entry),
        )
        if shape is None or fleet.any_maintenance or entry.filters or entry.extenders:
            return None
        by_peers = members if GROUP in entry.rules else None
        if by_peers and self._moment.has_added_peers(entry.job):
            settled = by_peers.group.rule is GroupRule.SAME and len(fleet.peers(entry.job))
            if not settled:
                return None
        versions = fleet.version + fleet.census.version, by_peers.version if by_peers else None
        if shape.hosts is None or shape.hosts.versions != versions:
            mask = capable(entry, self._moment)
            few = np.count_nonzero(mask) <= _FEW
            shape.hosts = CapableHosts(
                versions, mask, np.flatnonzero(mask).tolist() if few else None
            )
        return shape.hosts
