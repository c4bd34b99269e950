"""Acting on what a job's extenders said."""

import numpy as np

from placement.events import ExtenderAnswered
from placement.extenders.inquiries import Inquiry
from placement.matching.eligibility import capable
from placement.matching.rules import EXTENDERS, Verdict
from placement.model.phrases import MAX_REASONS
from placement.model.records import Stop
from placement.preemption.holds import release_hold
from placement.preemption.room import Room
from placement.preemption.stopping import preempt
from placement.queueing.admission import back_off, enqueue, wake
from placement.state.alarms import Alarm
from placement.state.entry import Entry, Place
from placement.state.state import State

_MAX_VETOES = 32


def on_answer(state: State, answer: ExtenderAnswered) -> None:
    state.inquiries.answered(answer)


def on_inquiry_slow(state: State, inquiry: Inquiry) -> None:
    """A slow extender may delay its own jobs, but not those behind them."""
    entry = inquiry.entry
    if entry.inquiry is inquiry and entry.place is Place.QUEUED:
        release_hold(state, entry)
        entry.pool.put(entry, Place.ASKING)
        entry.pool.touch()


def on_inquiry_done(state: State, inquiry: Inquiry) -> None:
    entry = inquiry.entry
    state.alarms.cancel(Alarm.INQUIRY_SLOW, inquiry)
    if entry.inquiry is not inquiry:
        return
    entry.inquiry = None
    if inquiry.stop is not None:
        _preempt_if_approved(state, entry, inquiry, inquiry.stop)
    elif inquiry.error is not None:
        back_off(state, entry, inquiry.error)
    else:
        entry.verdict = _verdict(state, entry, inquiry)
        if inquiry.refusals:
            state.alarms.set(Alarm.VERDICT_STALE, entry, entry.verdict.stale_at)
        enqueue(state, entry)
        missed_a_change = inquiry.changes != entry.pool.parking.changes
        if missed_a_change and EXTENDERS in entry.rejected_by:
            wake(state, entry)


def on_verdict_stale(state: State, entry: Entry) -> None:
    """An extender may change its mind for reasons of which we hear nothing."""
    if entry.place is Place.QUEUED:
        entry.pool.touch()
    elif EXTENDERS in entry.rejected_by:
        wake(state, entry)


def on_vetoes_lapse(state: State, entry: Entry) -> None:
    entry.vetoed_on = ()
    if entry.place is Place.QUEUED:
        entry.pool.touch()


def _verdict(state: State, entry: Entry, inquiry: Inquiry) -> Verdict:
    rows = len(entry.pool.fleet.agents)
    agents = [agent for agent in inquiry.agents or () if agent.pool is entry.pool]
    passed = np.zeros(rows, np.bool_)
    passed[[agent.row for agent in agents]] = True
    bonus = None
    if inquiry.scores:
        bonus = np.zeros(rows)
        bonus[[agent.row for agent in agents]] = [inquiry.scores[a.hostname] for a in agents]
    # It must outlast the wait for the next cycle, or the job would be asked about for ever.
    stale_at = state.now + entry.pool.settings.cycle.interval
    stale_at += min(extender.refresh_after for extender in entry.extenders)
    refusals = dict(inquiry.refusals.most_common(MAX_REASONS))
    return Verdict(passed, bonus, refusals, inquiry.version, stale_at)


def _preempt_if_approved(state: State, entry: Entry, inquiry: Inquiry, stop: Stop) -> None:
    agent = entry.held_host
    if agent is None or entry.pool.paused:
        release_hold(state, entry)
        return
    victims = [task for task in inquiry.victims if task.agent is agent and task not in agent.dying]
    room = Room.of(agent).without([entry])
    if inquiry.error is None and inquiry.agents and room.without(victims).fits(entry):
        preempt(state, room.needed(entry, victims), stop)
        return
    # Other hosts get their turn. Once all have had it, this one may be asked about again.
    vetoed, queue = (*entry.vetoed_on, agent), entry.pool.settings.queue
    entry.vetoed_on = vetoed[-_MAX_VETOES:] if len(vetoed) < capable(state, entry).sum() else ()
    entry.claim_after = state.now + queue.max_backoff
    state.alarms.set(Alarm.VETOES_LAPSE, entry, state.now + queue.flush_after)
    entry.note(state.now, inquiry.error or f"an extender refused preemption on {agent.hostname}")
    release_hold(state, entry)
