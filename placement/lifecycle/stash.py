"""The stash: if anything fails between packing and launch, no offer is lost or used twice."""

from placement.actions import Fence, Log
from placement.alarms import Alarm
from placement.cluster.agent import LiveTask
from placement.events import FenceConfirmed, LaunchFailed
from placement.lifecycle.agents import forget_if_gone
from placement.lifecycle.bad_hosts import note_failed_launch
from placement.lifecycle.endings import retract
from placement.lifecycle.reconciliation import confirm
from placement.lifecycle.state import PendingLaunch, State
from placement.lifecycle.stopping import send_kill
from placement.lifecycle.supply import decline_offer


def on_launch_failed(state: State, event: LaunchFailed) -> None:
    pending = state.launches.get(event.launch_id)
    if pending is None:
        # An update of another of its tasks has come first.
        late = filter(None, map(state.tasks.get, event.task_ids or ()))
        retract(state, [task for task in late if not event.outcome_unknown], event.reason)
        return
    state.tally.launch_failures += 1
    state.emit(Log("warning", f"launch on {pending.source.agent.hostname} failed: {event.reason}"))
    if event.outcome_unknown:
        fence(state, pending)
    elif event.task_ids is None:
        _stash(state, pending, event.reason)
    else:
        withdraw(state, [task for task in pending.tasks if task.id in event.task_ids], event.reason)


def withdraw(state: State, refused: list[LiveTask], reason: str) -> None:
    """Take back some tasks of launches whose offers are spent."""
    for task in refused:
        if pending := state.launching.pop(task, None):
            pending.tasks.remove(task)
            if not pending.tasks:
                settle(state, pending)
    retract(state, refused, reason)


def on_launch_timeout(state: State, pending: PendingLaunch) -> None:
    if pending.id in state.launches:
        fence(state, pending)
    else:
        confirm(state, [task for task in pending.tasks if state.unheard.pop(task, None)])


def fence(state: State, pending: PendingLaunch) -> None:
    """Make a late launch harmless. Only then can the cluster's word on its tasks be trusted."""
    pending.fenced = True
    if state.connected:
        state.emit(Fence(pending.id, pending.offer_ids))
        again_at = state.now + state.settings.tasks.launch_timeout
        state.alarms.set(Alarm.LAUNCH_TIMEOUT, pending, again_at)


def on_fence_confirmed(state: State, event: FenceConfirmed) -> None:
    pending = state.launches.get(event.launch_id)
    if pending is not None and pending.fenced:
        settle(state, pending)
        confirm(state, pending.tasks)


def settle(state: State, pending: PendingLaunch) -> None:
    """The launch has taken effect, or never will. Either way its offers are spent."""
    state.tally.offers["accepted"] += len(pending.offers)
    _close(state, pending)
    for task in pending.tasks:
        if task.dying:
            send_kill(state, task)


def settle_by(state: State, heard: LiveTask) -> None:
    """One update shows that the launch arrived, but not what became of its other tasks."""
    pending = state.launching[heard]
    settle(state, pending)
    if len(pending.tasks) > 1:
        pending.unheard = len(pending.tasks)
        state.unheard |= dict.fromkeys(pending.tasks, pending)
        ask_at = heard.launched_at + state.settings.tasks.launch_timeout
        state.alarms.set(Alarm.LAUNCH_TIMEOUT, pending, max(ask_at, state.now))


def note_heard(state: State, task: LiveTask) -> None:
    if pending := state.unheard.pop(task, None):
        pending.unheard -= 1
        if not pending.unheard:
            state.alarms.cancel(Alarm.LAUNCH_TIMEOUT, pending)


def _stash(state: State, pending: PendingLaunch, reason: str) -> None:
    source, agent = pending.source, pending.source.agent
    _close(state, pending)
    retract(state, pending.tasks, reason)
    for offer in pending.offers.values():
        # A fence has declined them already, or is about to.
        if pending.fenced:
            state.tally.offers["declined"] += 1
        elif agent.usable and state.agents.get(agent.id) is agent:
            state.offers[offer.id] = state.fleets[agent.pool].stash(
                agent, offer, source.received_at
            )
            state.tally.offers_stashed += 1
        else:
            decline_offer(state, offer.id, 0)
    if agent.present:
        note_failed_launch(state, agent)
        state.fleets[agent.pool].changes.note()
    forget_if_gone(state, agent)


def _close(state: State, pending: PendingLaunch) -> None:
    del state.launches[pending.id]
    state.alarms.cancel(Alarm.LAUNCH_TIMEOUT, pending)
    for offer_id in pending.offers:
        del state.offers[offer_id]
    for task in pending.tasks:
        del state.launching[task]
