"""The built-in hard rules. Each is a filter, its reasons in words, and its queueing hint."""

import math
from collections.abc import Hashable

import numpy as np

from placement.cluster.hosts import Hosts, Rows
from placement.model.constraints import Group, GroupRule
from placement.model.jobs import Job
from placement.model.phrases import RuledOut, commonest
from placement.packing.amounts import Mask
from placement.plugins import Change, ChangeKind
from placement.rules.gangs import Counts, hard_layout, together
from placement.rules.groups import describe, group_mask
from placement.rules.request import Moment, Request, Rule
from placement.rules.shortages import shortages

_INSTANT = 0.001


class Cordon(Rule):
    def mask(self, request: Request, moment: Moment, among: Mask) -> Mask:
        return moment.hosts.usable

    def reasons(self, request: Request, moment: Moment, refused: Mask) -> list[RuledOut]:
        return counted_as(refused, "cordoned")


class Size(Rule):
    def mask(self, request: Request, moment: Moment, among: Mask) -> Mask:
        return moment.hosts.sizes.covering(request.need)

    def reasons(self, request: Request, moment: Moment, refused: Mask) -> list[RuledOut]:
        return shortages(request.need, moment.hosts.sizes, refused, "the largest has")

    def reads(self, job: Job) -> Hashable:
        return job.resources

    def hint(self, job: Job, change: Change) -> bool:
        # Named scalars are left out, since an extender may be the one that counts them.
        need = job.resources._replace(scalars=()) if job.resources.scalars else job.resources
        return change.host is not None and change.host.resources.covers(need)


class Attributes(Rule):
    def mask(self, request: Request, moment: Moment, among: Mask) -> Mask:
        allowed = moment.hosts.attributes.hard(request.job.constraints)
        return among if allowed is None else allowed

    def reasons(self, request: Request, moment: Moment, refused: Mask) -> list[RuledOut]:
        found = []
        for constraint in request.job.constraints:
            if not constraint.soft:
                passing = moment.hosts.attributes.mask(constraint)
                found += counted_as(refused & ~passing, f"needs {constraint}")
                refused = refused & passing
        return found

    def reads(self, job: Job) -> Hashable:
        return job.constraints

    def hint(self, job: Job, change: Change) -> bool:
        host = change.host
        return host is not None and all(c.soft or c.allows(host) for c in job.constraints)


class Maintenance(Rule):
    """A job with no limit is only kept off while maintenance is under way."""

    def mask(self, request: Request, moment: Moment, among: Mask) -> Mask:
        starts, limit = moment.hosts.unavailable_at, request.job.max_runtime
        return starts > moment.now if limit is None else starts >= moment.now + limit

    def reasons(self, request: Request, moment: Moment, refused: Mask) -> list[RuledOut]:
        if request.job.max_runtime is None:
            return counted_as(refused, "in maintenance")
        return counted_as(refused, "maintenance starts before its limit ends")

    def next_closing(self, job: Job, hosts: Hosts, now: float) -> float:
        """When the passing of time alone will next have closed some host to the job."""
        last_starts = hosts.unavailable_at - (job.max_runtime or 0)
        return float(last_starts[last_starts >= now].min(initial=math.inf)) + _INSTANT


class HardGroup(Rule):
    wakes_on = frozenset(ChangeKind) - {ChangeKind.LARGER_OFFER, ChangeKind.QUOTA_CHANGED}

    def mask(self, request: Request, moment: Moment, among: Mask) -> Mask:
        group, peers = _group_and_peers(request.job, moment)
        if _any_unseen(moment.hosts, group, peers):
            return np.zeros_like(among)
        return group_mask(group, moment.hosts.attributes, peers, among)

    def reasons(self, request: Request, moment: Moment, refused: Mask) -> list[RuledOut]:
        group, peers = _group_and_peers(request.job, moment)
        known = moment.hosts.attributes.codes(group.attribute) > 0
        reason = describe(group)
        if _any_unseen(moment.hosts, group, peers):
            reason = f"the {group.attribute} of another member of its group is not known yet"
        lacking = counted_as(refused & ~known, f"no {group.attribute}, which its group goes by")
        return lacking + counted_as(refused & known, reason)

    def reads(self, job: Job) -> Hashable:
        return job.group and (job.user, job.group.id)

    def hint(self, job: Job, change: Change) -> bool:
        return change.kind is not ChangeKind.TASK_STARTED or is_balanced(job)


class Gang(Rule):
    """A host passes if, with the others that pass, it could take all the members."""

    def mask(self, request: Request, moment: Moment, among: Mask) -> Mask:
        return self._room(request, moment, among) >= request.job.gang

    def reasons(self, request: Request, moment: Moment, refused: Mask) -> list[RuledOut]:
        most, job = self._room(request, moment, refused).max(), request.job
        layout = f" {words}" if (words := str(hard_layout(job))) else ""
        return counted_as(refused, f"could hold only {most:,} of its {job.gang:,} members{layout}")

    def _room(self, request: Request, moment: Moment, among: Mask) -> Counts:
        slots = moment.hosts.slots(request.need) * among
        return together(hard_layout(request.job), moment.hosts, slots)


class Extenders(Rule):
    """Hosts that the extenders have not seen yet pass, until they have been asked."""

    wakes_on = frozenset(ChangeKind)

    def mask(self, request: Request, moment: Moment, among: Mask) -> Mask:
        verdict = request.verdict
        if verdict is None:
            return among
        passed = np.pad(verdict.passed, (0, len(among) - len(verdict.passed)))
        return passed | (moment.hosts.versions > verdict.version)

    def reasons(self, request: Request, moment: Moment, refused: Mask) -> list[RuledOut]:
        refusals = request.verdict.refusals if request.verdict else {}
        return commonest(refusals, int(refused.sum()), "refused by an extender")

    def judged(self, request: Request, moment: Moment, among: Mask, leeway: float = 0) -> Mask:
        """Those of `among` on which there is a fresh answer."""
        verdict = request.verdict
        if verdict is None or moment.now >= verdict.stale_at + leeway:
            return np.zeros_like(among)
        return among & (moment.hosts.versions <= verdict.version)


CORDON, SIZE, ATTRIBUTES = Cordon(), Size(), Attributes()
MAINTENANCE, EXTENDERS, GROUP, GANG = Maintenance(), Extenders(), HardGroup(), Gang()


def is_balanced(job: Job) -> bool:
    """Only in such a group can one member's start open a host to the others."""
    return job.group is not None and job.group.rule is GroupRule.BALANCED and not job.group.soft


def are_peers(request: Request, other: Job) -> bool:
    """Whether the place of `other` bears on where the job may go."""
    ours, theirs = request.job.workload, other.workload
    if ours and theirs and (request.job.user, ours.controller) == (other.user, theirs.controller):
        return ours.pods[0].rules.minds_its_like
    return GROUP in request.rules and GROUP.reads(request.job) == GROUP.reads(other)


def counted_as(rows: Mask, reason: str) -> list[RuledOut]:
    count = int(rows.sum())
    return [RuledOut(count, reason)] if count else []


def _group_and_peers(job: Job, moment: Moment) -> tuple[Group, Rows]:
    assert job.group is not None
    return job.group, moment.peers(job)


def _any_unseen(hosts: Hosts, group: Group, peers: Rows) -> bool:
    """After a restart, a task's host has no attributes until the master tells of it."""
    unseen = ~hosts.present[peers] & (hosts.attributes.codes(group.attribute)[peers] == 0)
    return bool(unseen.any())
