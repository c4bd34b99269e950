"""The built-in hard rules. Each is a filter, its reasons in words, and its queueing hint."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from placement.insight.shortages import shortages
from placement.insight.views import RuledOut
from placement.matching.attributes import Scores
from placement.matching.groups import describe, group_mask
from placement.model.constraints import Group
from placement.model.jobs import Job
from placement.packing.amounts import Mask
from placement.plugins import Change, ChangeKind, Hint
from placement.state.entry import Entry

_NEW_OR_CHANGED = frozenset({ChangeKind.HOST_ADDED, ChangeKind.HOST_CHANGED})


class Rule(Hint, ABC):
    wakes_on = _NEW_OR_CHANGED

    @abstractmethod
    def mask(self, entry: Entry, among: Mask, now: float) -> Mask:
        """The rows that pass. `among` holds those that passed every earlier rule."""

    @abstractmethod
    def reasons(self, entry: Entry, refused: Mask) -> list[RuledOut]: ...


class Cordon(Rule):
    def mask(self, entry: Entry, among: Mask, now: float) -> Mask:
        return entry.pool.fleet.columns.usable

    def reasons(self, entry: Entry, refused: Mask) -> list[RuledOut]:
        return _counted(refused, "cordoned")


class Size(Rule):
    def mask(self, entry: Entry, among: Mask, now: float) -> Mask:
        return entry.pool.fleet.sizes.covering(entry.need)

    def reasons(self, entry: Entry, refused: Mask) -> list[RuledOut]:
        return shortages(entry.need, entry.pool.fleet.sizes, refused, "the largest has")

    def hint(self, job: Job, change: Change) -> bool:
        # Named scalars are left out, since an extender may be the one that counts them.
        need = job.resources._replace(scalars=()) if job.resources.scalars else job.resources
        return change.host is not None and change.host.resources.covers(need)


class Attributes(Rule):
    def mask(self, entry: Entry, among: Mask, now: float) -> Mask:
        allowed = entry.pool.fleet.attributes.hard(entry.record.job.constraints)
        return among if allowed is None else allowed

    def reasons(self, entry: Entry, refused: Mask) -> list[RuledOut]:
        found = []
        for constraint in entry.record.job.constraints:
            if not constraint.soft:
                passing = entry.pool.fleet.attributes.mask(constraint)
                found += _counted(refused & ~passing, f"needs {constraint}")
                refused = refused & passing
        return found

    def hint(self, job: Job, change: Change) -> bool:
        host = change.host
        return host is not None and all(c.soft or c.allows(host) for c in job.constraints)


class Maintenance(Rule):
    """A job with no limit is only kept off while maintenance is under way."""

    def mask(self, entry: Entry, among: Mask, now: float) -> Mask:
        starts, limit = entry.pool.fleet.columns.unavailable_at, entry.record.job.max_runtime
        return starts > now if limit is None else starts >= now + limit

    def reasons(self, entry: Entry, refused: Mask) -> list[RuledOut]:
        limited = entry.record.job.max_runtime is not None
        return _counted(
            refused, "maintenance starts before its limit ends" if limited else "in maintenance"
        )


class Peers(Rule):
    """One group's members in a pool."""

    wakes_on = frozenset(ChangeKind) - {ChangeKind.LARGER_OFFER, ChangeKind.QUOTA_CHANGED}

    def __init__(self, user: str, group: Group) -> None:
        self.user = user
        self.group = group
        self.members = 0
        self.live: dict[Entry, None] = {}

    def rows(self) -> list[int]:
        return [e.agent.row for e in self.live if e.agent and e.agent.pool is e.pool]

    def mask(self, entry: Entry, among: Mask, now: float) -> Mask:
        return group_mask(self.group, entry.pool.fleet.attributes, self.rows(), among)

    def reasons(self, entry: Entry, refused: Mask) -> list[RuledOut]:
        return _counted(refused, describe(self.group))

    def concerns(self, change: Change) -> bool:
        """The same for every member, so it is asked once for all of them."""
        job = change.job
        return job is None or (job.user == self.user and job.group == self.group)


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a job's extenders said of the hosts, as they were at one version of the fleet."""

    passed: Mask
    bonus: Scores | None
    refusals: Mapping[str, int]
    version: int
    stale_at: float

    def unasked(self, entry: Entry) -> Mask:
        return entry.pool.fleet.columns.versions > self.version


class Extenders(Rule):
    """Hosts that the extenders have not seen yet pass, until they have been asked."""

    wakes_on = frozenset(ChangeKind)

    def mask(self, entry: Entry, among: Mask, now: float) -> Mask:
        if entry.verdict is None:
            return among
        passed = np.pad(entry.verdict.passed, (0, len(among) - len(entry.verdict.passed)))
        return passed | entry.verdict.unasked(entry)

    def reasons(self, entry: Entry, refused: Mask) -> list[RuledOut]:
        refusals = entry.verdict.refusals if entry.verdict else {}
        found = [RuledOut(hosts, reason) for reason, hosts in refusals.items()]
        return found or _counted(refused, "refused by an extender")


CORDON, SIZE, ATTRIBUTES = Cordon(), Size(), Attributes()
MAINTENANCE, EXTENDERS = Maintenance(), Extenders()


def _counted(rows: Mask, reason: str) -> list[RuledOut]:
    count = int(rows.sum())
    return [RuledOut(count, reason)] if count else []
