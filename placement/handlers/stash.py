"""The stash: if anything fails between packing and launch, no offer is lost or used twice."""

from placement.actions import Fence, Log
from placement.events import FenceConfirmed, LaunchFailed
from placement.handlers.agents import forget_if_gone
from placement.handlers.bad_hosts import note_failed_launch
from placement.handlers.endings import retract_attempt
from placement.handlers.reconciliation import confirm
from placement.preemption.stopping import send_kill
from placement.scheduling.holding import decline_offer, hold
from placement.state.alarms import Alarm
from placement.state.state import PendingLaunch, State


def on_launch_failed(state: State, event: LaunchFailed) -> None:
    pending = state.launches.get(event.launch_id)
    if pending is None:
        return
    state.tally.launch_failures += 1
    state.emit(Log("warning", f"launch on {pending.lot.agent.hostname} failed: {event.reason}"))
    if event.outcome_unknown:
        fence(state, pending)
    else:
        _stash(state, pending)


def fence(state: State, pending: PendingLaunch) -> None:
    """Make a late ACCEPT harmless. Only then can the master's word on its tasks be trusted."""
    pending.fenced = True
    if state.connected:
        state.emit(Fence(pending.id, pending.offer_ids))
        again_at = state.now + state.settings.tasks.launch_timeout
        state.alarms.set(Alarm.LAUNCH_TIMEOUT, pending, again_at)


def on_fence_confirmed(state: State, event: FenceConfirmed) -> None:
    pending = state.launches.get(event.launch_id)
    if pending is not None and pending.fenced:
        settle(state, pending)
        confirm(state, pending.entries)


def settle(state: State, pending: PendingLaunch) -> None:
    """The ACCEPT has taken effect, or never will. Either way its offers are spent."""
    state.tally.offers["accepted"] += len(pending.offers)
    _close(state, pending)
    for entry in pending.entries:
        if entry.record.attempts[-1].stop:
            send_kill(state, entry)


def _stash(state: State, pending: PendingLaunch) -> None:
    lot, agent = pending.lot, pending.lot.agent
    _close(state, pending)
    for entry in pending.entries:
        retract_attempt(state, entry)
    for offer in pending.offers.values():
        # A fence has declined them already, or is about to.
        if pending.fenced:
            state.tally.offers["declined"] += 1
        elif agent.usable and state.agents.get(agent.id) is agent:
            hold(state, agent, offer, lot.received_at).stashed = True
            state.tally.offers_stashed += 1
        else:
            decline_offer(state, offer.id, 0)
    if agent.present:
        note_failed_launch(state, agent)
        agent.pool.touch()
    forget_if_gone(state, agent)


def _close(state: State, pending: PendingLaunch) -> None:
    del state.launches[pending.id]
    state.alarms.cancel(Alarm.LAUNCH_TIMEOUT, pending)
    for offer_id in pending.offers:
        del state.offers[offer_id]
    for entry in pending.entries:
        entry.launch = None
