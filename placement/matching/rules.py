"""The built-in hard rules. Each is a filter, its reasons in words, and its queueing hint."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from placement.explain.shortages import shortages
from placement.matching.attributes import Scores
from placement.matching.groups import describe, group_mask
from placement.model.constraints import Group, GroupRule
from placement.model.jobs import Job
from placement.model.phrases import RuledOut, commonest
from placement.packing.amounts import Mask
from placement.plugins import Change, ChangeKind, Hint
from placement.state.entry import Entry

_NEW_OR_CHANGED = frozenset({ChangeKind.HOST_ADDED, ChangeKind.HOST_CHANGED})
_MOMENT = 0.001


class Rule(Hint, ABC):
    wakes_on = _NEW_OR_CHANGED

    @abstractmethod
    def mask(self, entry: Entry, among: Mask, now: float) -> Mask:
        """The rows that pass. `among` holds those that passed every earlier rule."""

    @abstractmethod
    def reasons(self, entry: Entry, refused: Mask) -> list[RuledOut]: ...

    def reads(self, job: Job) -> Hashable:
        """All that its hint looks at in a job, so that it is asked once for all jobs alike."""
        return None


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

    def reads(self, job: Job) -> Hashable:
        return job.resources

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

    def reads(self, job: Job) -> Hashable:
        return job.constraints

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

    def next_closing(self, entry: Entry, now: float) -> float:
        """When the passing of time alone will next have closed some host to the job."""
        last_starts = entry.pool.fleet.columns.unavailable_at - (entry.record.job.max_runtime or 0)
        return float(last_starts[last_starts >= now].min(initial=math.inf)) + _MOMENT


class HardGroup(Rule):
    wakes_on = frozenset(ChangeKind) - {ChangeKind.LARGER_OFFER, ChangeKind.QUOTA_CHANGED}

    def mask(self, entry: Entry, among: Mask, now: float) -> Mask:
        group, peers = _group_and_peers(entry)
        if _any_unseen(entry, group, peers):
            return np.zeros_like(among)
        return group_mask(group, entry.pool.fleet.attributes, peers, among)

    def reasons(self, entry: Entry, refused: Mask) -> list[RuledOut]:
        group, peers = _group_and_peers(entry)
        known = entry.pool.fleet.attributes.codes(group.attribute) > 0
        reason = describe(group)
        if _any_unseen(entry, group, peers):
            reason = f"the {group.attribute} of another member of its group is not known yet"
        lacking = _counted(refused & ~known, f"no {group.attribute}, which its group goes by")
        return lacking + _counted(refused & known, reason)

    def reads(self, job: Job) -> Hashable:
        return job.group and (job.user, job.group.id)

    def hint(self, job: Job, change: Change) -> bool:
        return change.kind is not ChangeKind.TASK_STARTED or is_balanced(job)


def is_balanced(job: Job) -> bool:
    """Only in such a group can one member's start open a host to the others."""
    return job.group is not None and job.group.rule is GroupRule.BALANCED and not job.group.soft


def are_peers(entry: Entry, other: Entry) -> bool:
    """Whether the place of `other` bears on where `entry` may go."""
    return GROUP in entry.rules and GROUP.reads(entry.record.job) == GROUP.reads(other.record.job)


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
        return commonest(refusals, int(refused.sum()), "refused by an extender")


CORDON, SIZE, ATTRIBUTES = Cordon(), Size(), Attributes()
MAINTENANCE, EXTENDERS, GROUP = Maintenance(), Extenders(), HardGroup()


def _group_and_peers(entry: Entry) -> tuple[Group, NDArray[np.intp]]:
    job = entry.record.job
    assert job.group is not None
    return job.group, entry.pool.groups[job.user, job.group.id].rows()


def _any_unseen(entry: Entry, group: Group, peers: NDArray[np.intp]) -> bool:
    """After a restart, a task's host has no attributes until the master tells of it."""
    fleet = entry.pool.fleet
    unseen = ~fleet.columns.present[peers] & (fleet.attributes.codes(group.attribute)[peers] == 0)
    return bool(unseen.any())


def _counted(rows: Mask, reason: str) -> list[RuledOut]:
    count = int(rows.sum())
    return [RuledOut(count, reason)] if count else []
