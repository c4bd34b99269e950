"""A batch that has waited longer than its jobs take keeps hosts from its owner's later jobs.

Its jobs would otherwise trickle out through two guards, while smaller ones take all other room.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable
from itertools import islice

import numpy as np

from placement.model.resources import total
from placement.packing.amounts import Amounts, Mask, wanted
from placement.planning.guards import SEARCH_AFTER, promising
from placement.planning.openings import openings
from placement.planning.plan import LATE, Plan
from placement.planning.pool import Guard, KeptHosts
from placement.queue.entry import Entry, Status

_HOSTS_PER_JOB = 2
"""With one each, the last job would wait for the slowest of them."""

Overdue = tuple[Entry, ...]
"""Some batches, each by a job of it that guards."""


class OverdueBatches:
    """What they keep in one plan."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._spare: Amounts | None = None
        self._counted = 0
        """How many of the plan's placements have been taken from `_spare`."""

    def ahead_of(self, entry: Entry, guards: Iterable[Guard]) -> Overdue:
        """Those that keep hosts from this job."""
        found: Overdue = ()
        for guard in guards:
            if guard.entry.account is entry.account and self._keeps_from(guard.entry, entry):
                found += (guard.entry,)
        return found

    def open_to(self, entry: Entry, ahead: Overdue) -> Mask:
        """The hosts where the job would delay none of them."""
        plan, left = self._plan, np.ones(len(self._plan.fleet.agents), np.bool_)
        for guarding in ahead:
            kept = plan.kept_hosts[guarding.batch]
            assert kept is not None
            harmless = plan.now + plan.runtime(entry) <= kept.begins
            if not guarding.job.exclusive:
                harmless |= self._room_for_both(guarding, entry)
            left &= harmless
        return left

    def next_look(self) -> float:
        """When a job that was kept off hosts may find them open, though nothing has happened."""
        plan, at = self._plan, math.inf
        for begins, searched_at, _ in filter(None, plan.kept_hosts.values()):
            is_current = searched_at == plan.now and not plan.placements
            outlived_at = float(begins.min()) + LATE if is_current else 0
            at = min(at, max(searched_at + SEARCH_AFTER, outlived_at))
        return at

    def _keeps_from(self, guarding: Entry, entry: Entry) -> bool:
        plan, batch, order = self._plan, guarding.batch, entry.queue.ranking.own_order
        if entry.batch is batch or entry.promoted_at is not None or order(entry) < order(guarding):
            return False
        if batch not in plan.kept_hosts:
            plan.kept_hosts[batch] = _kept_hosts(plan, guarding)
        return plan.kept_hosts[batch] is not None

    def _room_for_both(self, guarding: Entry, entry: Entry) -> Mask:
        """Where the job takes nothing that the batch lacks, such as cpus beside busy gpus."""
        plan = self._plan
        spare = self._spare = self._spare or plan.fleet.spare().copy()
        for slots in islice(plan.placements.values(), self._counted, None):
            for slot in slots:
                spare.set(slot.row, plan.free_on(plan.fleet.agents[slot.row]))
        self._counted = len(plan.placements)
        roomy, theirs = np.ones(spare.rows, np.bool_), dict(wanted(guarding.need))
        for name, own in wanted(entry.need):
            if name in theirs:
                roomy &= spare.column(name) >= theirs[name] + own
        return roomy


def _kept_hosts(plan: Plan, guarding: Entry) -> KeptHosts | None:
    """If it is overdue: where its jobs can start soonest, within as long as they have waited."""
    pool, fleet, job = plan.pool, plan.fleet, guarding.job
    if len(fleet.agents) < 2 or not pool.policy.least_work_first:
        return None
    if job.gang > 1 or guarding.status is not Status.QUEUED:
        return None
    since = guarding.queued_at if job.after or job.after_any else guarding.record.submitted_at
    waited = plan.now - since
    if waited <= pool.settings.queue.starve_after or waited <= plan.runtime(guarding):
        return None
    known = pool.kept_hosts.get(guarding.batch)
    if known and known.version == fleet.version and plan.now < known.searched_at + SEARCH_AFTER:
        return known
    waiting = _waiting(plan, guarding)
    if waiting <= pool.settings.window.guard_depth:
        return None
    most = min(_HOSTS_PER_JOB * waiting, pool.window.max)
    capable = np.flatnonzero(plan.vetting.hosts_of(guarding)).tolist()
    found = sorted(openings(plan, guarding, promising(plan, guarding, capable, most)))
    begins = np.full(len(fleet.agents), math.inf)
    for at, _, row in found[:most]:
        if at <= plan.now + waited:
            begins[row] = at
    return KeptHosts(begins, plan.now, fleet.version) if begins.min() < math.inf else None


def _waiting(plan: Plan, guarding: Entry) -> int:
    """How many jobs of its batch and shape wait, as far as a quota lets them run together."""
    shape, batch = plan.pool.queue.backlog.shape_of.get(guarding), guarding.batch
    if shape is None:
        return 0
    count = sum(len(alike) for alike in shape.alike.values() if alike[0].batch is batch)
    count = min(count, batch.jobs) - sum(job.batch is batch for job in plan.placements)

    def exceeds(jobs: int) -> bool:
        return bool(guarding.account.excess(total([guarding.need] * jobs), jobs))

    return bisect_left(range(1, count + 1), True, key=exceeds) if guarding.account.capped else count
