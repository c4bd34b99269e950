"""Soft rules, as a bonus on each host's fitness. None of them ever keeps a job waiting."""

import math

import numpy as np

from placement.cluster.attributes import SOFT_WEIGHT, Scores
from placement.model.constraints import GroupRule
from placement.packing.amounts import Mask
from placement.rules.groups import group_bonus
from placement.rules.request import PLUGIN_ERRORS, Moment, Request, describe_error
from placement.rules.topology import Topology

_FAILED_THERE = -2 * SOFT_WEIGHT
_MAINTENANCE_AHEAD = -SOFT_WEIGHT


def bonus(request: Request, moment: Moment, allowed: Mask | None) -> Scores | None:
    """None if the job has no wish of its own, which keeps it on the packer's fastest path."""
    job, hosts, verdict = request.job, moment.hosts, request.verdict
    parts = [hosts.attributes.soft(job.constraints)]
    if job.group and job.group.soft and job.group.rule is not GroupRule.ANY:
        parts.append(group_bonus(job.group, hosts.attributes, moment.peers(job)))
    pod = job.workload.pods[0].rules if job.workload else hosts.census.submitted
    if pod and (likings := Topology(hosts).likings(pod)).any():
        parts.append(likings * SOFT_WEIGHT)
    if request.failed_on:
        parts.append(np.where(hosts.named(request.failed_on), _FAILED_THERE, 0))
    if hosts.any_maintenance and job.max_runtime is None:
        parts.append(np.where(hosts.unavailable_at < math.inf, _MAINTENANCE_AHEAD, 0))
    if verdict and verdict.bonus is not None:
        parts.append(np.pad(verdict.bonus, (0, len(hosts.present) - len(verdict.bonus))))
    if request.scorers and allowed is not None:
        parts.append(_plugin_scores(request, moment, allowed))
    wishes = [part for part in parts if part is not None]
    return np.sum(wishes, axis=0) if wishes else None


def _plugin_scores(request: Request, moment: Moment, allowed: Mask) -> Scores:
    rows = np.flatnonzero(allowed)
    hosts = [moment.host(row) for row in rows.tolist()]
    scores = np.zeros(len(allowed))
    for plugin in request.scorers:
        try:
            given = np.array([float(plugin.score(request.job, host)) for host in hosts])
            scores[rows] += np.nan_to_num(given).clip(0, 1) * plugin.weight
        except PLUGIN_ERRORS as error:
            moment.report(request, describe_error(plugin, error))
            request.scorers = tuple(other for other in request.scorers if other is not plugin)
    return scores
