"""Soft rules, as a bonus on each host's fitness. None of them ever keeps a job waiting."""

import math

import numpy as np

from placement.matching.attributes import SOFT_WEIGHT, Scores
from placement.matching.eligibility import describe_error, report_plugin_error
from placement.matching.groups import group_bonus
from placement.model.constraints import GroupRule
from placement.packing.amounts import Mask
from placement.state.entry import Entry
from placement.state.state import State

_FAILED_THERE = -2 * SOFT_WEIGHT
_MAINTENANCE_AHEAD = -SOFT_WEIGHT
_LEAVES_GPUS_FREE = SOFT_WEIGHT / 2


def bonus(state: State, entry: Entry, allowed: Mask | None) -> Scores | None:
    """None if the job has no wish of its own, which keeps it on the packer's fastest path."""
    job, fleet = entry.record.job, entry.pool.fleet
    parts = [fleet.attributes.soft(job.constraints)]
    if job.group and job.group.soft and job.group.rule is not GroupRule.ANY:
        peers = entry.pool.groups[job.user, job.group.id]
        parts.append(group_bonus(job.group, fleet.attributes, peers.rows()))
    if entry.failed_on:
        parts.append(np.where(failed_hosts(state, entry), _FAILED_THERE, 0))
    if fleet.in_maintenance and job.max_runtime is None:
        parts.append(np.where(fleet.columns.unavailable_at < math.inf, _MAINTENANCE_AHEAD, 0))
    if entry.verdict and entry.verdict.bonus is not None:
        parts.append(np.pad(entry.verdict.bonus, (0, len(fleet.agents) - len(entry.verdict.bonus))))
    if entry.scorers and allowed is not None:
        parts.append(_plugin_scores(state, entry, allowed))
    wishes = [part for part in parts if part is not None]
    if wishes and not entry.need.gpus and fleet.columns.without_gpus is not None:
        wishes.append(np.where(fleet.columns.without_gpus, _LEAVES_GPUS_FREE, 0))
    return np.sum(wishes, axis=0) if wishes else None


def failed_hosts(state: State, entry: Entry) -> Mask:
    mask = np.zeros(len(entry.pool.fleet.agents), np.bool_)
    for agent in map(state.agents.get, entry.failed_on):
        if agent and agent.pool is entry.pool:
            mask[agent.row] = True
    return mask


def _plugin_scores(state: State, entry: Entry, allowed: Mask) -> Scores:
    job, rows = entry.record.job, np.flatnonzero(allowed)
    hosts = [entry.pool.fleet.agents[row].host for row in rows]
    scores = np.zeros(len(allowed))
    for plugin in entry.scorers:
        try:
            given = np.array([float(plugin.score(job, host)) for host in hosts])
            scores[rows] += np.nan_to_num(given).clip(0, 1) * plugin.weight
        except Exception as error:
            report_plugin_error(state, entry, describe_error(plugin, error))
            entry.scorers = tuple(other for other in entry.scorers if other is not plugin)
    return scores
