"""A batch that has waited longer than its jobs take keeps hosts from its owner's later jobs.

Its jobs would otherwise trickle out through two guards, while smaller ones take all other room.
"""

import math

import numpy as np

from placement.packing.amounts import BUILT_IN, Mask
from placement.planning.guards import SEARCH_AFTER, promising
from placement.planning.openings import openings
from placement.planning.plan import LATE, Plan
from placement.planning.pool import KeptHosts
from placement.queue.entry import Entry

_HOSTS_PER_JOB = 2
"""With one each, the last job would wait for the slowest of them."""


def open_to(plan: Plan, first: Entry, entry: Entry) -> Mask | None:
    """The hosts that the batch of `first`, which guards, leaves to the job. None for all."""
    if not (_comes_after(entry, first) and _is_overdue(plan, first)):
        return None
    if first.batch not in plan.kept_hosts:
        plan.kept_hosts[first.batch] = _keep(plan, first)
    if (kept := plan.kept_hosts[first.batch]) is None:
        return None
    left: Mask = plan.now + plan.runtime(entry) <= kept.begins
    return left if first.job.exclusive else left | _room_for_both(plan, first, entry)


def next_look(plan: Plan) -> float:
    """When a job that was kept off hosts may find them open, though nothing has happened."""
    at = math.inf
    for begins, searched_at, _ in filter(None, plan.kept_hosts.values()):
        is_current = searched_at == plan.now and not plan.placements
        outlived_at = float(begins.min()) + LATE if is_current else 0
        at = min(at, max(searched_at + SEARCH_AFTER, outlived_at))
    return at


def _comes_after(entry: Entry, first: Entry) -> bool:
    if entry.account is not first.account or entry.batch is first.batch:
        return False
    order = entry.queue.ranking.own_order
    return entry.promoted_at is None and order(first) < order(entry)


def _is_overdue(plan: Plan, first: Entry) -> bool:
    if len(plan.fleet.agents) <= len(plan.guards) or not plan.pool.policy.least_work_first:
        return False
    waited = plan.now - first.record.submitted_at
    return waited > plan.pool.settings.queue.starve_after and waited > plan.runtime(first)


def _keep(plan: Plan, first: Entry) -> KeptHosts | None:
    """Those where its jobs can start soonest. A host with no known start might idle for ever."""
    fleet, known = plan.fleet, plan.pool.kept_hosts.get(first.batch)
    if known and known.version == fleet.version and plan.now < known.searched_at + SEARCH_AFTER:
        return known
    waiting = _waiting(plan, first)
    if waiting <= plan.pool.settings.window.guard_depth or first.job.gang > 1:
        return None
    wanted = min(_HOSTS_PER_JOB * waiting, plan.pool.window.max)
    rows = promising(plan, first, np.flatnonzero(plan.vetting.hosts_of(first)).tolist(), wanted)
    begins = np.full(len(fleet.agents), math.inf)
    for at, _, row in sorted(openings(plan, first, rows))[:wanted]:
        begins[row] = at
    return KeptHosts(begins, plan.now, fleet.version)


def _waiting(plan: Plan, first: Entry) -> int:
    shape = plan.pool.queue.backlog.shape_of.get(first)
    groups = shape.alike.values() if shape else ()
    queued = sum(len(alike) for alike in groups if alike[0].batch is first.batch)
    return queued - sum(job.batch is first.batch for job in plan.placements)


def _room_for_both(plan: Plan, first: Entry, entry: Entry) -> Mask:
    """Where the job takes nothing that `first` lacks, such as cpus beside busy gpus."""
    spare, roomy = plan.fleet.spare(), np.ones(len(plan.fleet.agents), np.bool_)
    for name, theirs, own in zip(BUILT_IN, first.need[:5], entry.need[:5], strict=True):
        if theirs and own:
            roomy &= spare.column(name) >= theirs + own
    return roomy
