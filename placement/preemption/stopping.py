"""Killing tasks: for a user, for a limit, or to make room."""

import numpy as np

from placement.actions import Kill
from placement.matching.eligibility import capable
from placement.matching.rules import EXTENDERS, MAINTENANCE, are_peers
from placement.model.records import Stop
from placement.packing.amounts import Mask
from placement.preemption.holds import hold_host
from placement.state.agent import Agent
from placement.state.alarms import Alarm
from placement.state.entry import Entry
from placement.state.state import State


def stop_task(state: State, entry: Entry, stop: Stop) -> None:
    """The first reason given for stopping an attempt is the one that stands."""
    record = entry.record
    attempt = record.attempts[-1]
    if attempt.stop is None:
        state.save(entry, record.with_latest(attempt._replace(stop=stop)))
        mark_dying(state, entry)
        send_kill(state, entry)


def mark_dying(state: State, entry: Entry) -> None:
    assert entry.agent is not None
    entry.agent.dying[entry] = entry.pool.dying[entry] = None
    entry.ends_by = min(entry.ends_by, state.now + entry.pool.settings.preemption.grace)
    entry.agent.changed()


def send_kill(state: State, entry: Entry) -> None:
    # A KILL that overtook its ACCEPT would be answered TASK_UNKNOWN, and then the task would run.
    if entry.launch is None and state.connected:
        attempt, grace = entry.record.attempts[-1], entry.pool.settings.preemption.grace
        state.emit(Kill(attempt.task_id, attempt.agent_id, grace))
        again_at = state.now + grace + state.settings.tasks.kill_timeout
        state.alarms.set(Alarm.KILL_TIMEOUT, entry, again_at)


def clearable(state: State, claimant: Entry) -> Mask:
    """The hosts on which it makes sense to preempt for this job."""
    pool, mask = claimant.pool, capable(state, claimant)
    if any(other.agent is None and are_peers(claimant, other) for other in pool.claimants):
        return np.zeros_like(mask)  # Where that peer starts decides where this job may.
    if pool.fleet.in_maintenance:
        mask &= MAINTENANCE.mask(claimant, mask, state.now + pool.settings.preemption.grace)
    if EXTENDERS in claimant.rules:
        mask = state.inquiries.judged(claimant, mask, leeway=pool.settings.rebalancer.interval)
    shunned = (*pool.resting, *claimant.vetoed_on)
    mask[np.array([agent.row for agent in shunned if agent.pool is pool], np.intp)] = False
    return mask


def clear_host(
    state: State, claimant: Entry, agent: Agent, victims: list[Entry], stop: Stop
) -> None:
    hold_host(state, claimant, agent)
    if victims and any(extender.preempt_verb for extender in claimant.extenders):
        state.inquiries.ask_about_victims(claimant, agent, victims, stop)
    else:
        preempt(state, victims, stop)


def preempt(state: State, victims: list[Entry], stop: Stop) -> None:
    for victim in victims:
        if victim.record.attempts[-1].stop is None:
            state.tally.preemptions[stop.cause.value] += 1
            stop_task(state, victim, stop)
