"""Acting on what a job's extenders said."""

from placement.alarms import Alarm
from placement.events import ExtenderAnswered
from placement.lifecycle.state import State
from placement.lifecycle.stopping import preempt
from placement.model.records import Stop
from placement.planning.guarantees import guaranteed
from placement.planning.plan import Plan
from placement.planning.victims import needed
from placement.queue.admission import back_off, enqueue, wake
from placement.queue.entry import Entry, Status
from placement.rules.eligibility import capable
from placement.rules.filters import EXTENDERS
from placement.rules.inquiries import Inquiry


def on_answer(state: State, answer: ExtenderAnswered) -> None:
    state.inquiries.answered(answer)


def on_inquiry_slow(state: State, inquiry: Inquiry) -> None:
    """A slow extender may delay its own jobs, but not those behind them."""
    if inquiry.request.inquiry is inquiry:
        entry = state.jobs[inquiry.request.id]
        if entry.status is Status.QUEUED:
            state.queue_of(entry).withdraw(entry, Status.ASKING)


def on_inquiry_done(state: State, inquiry: Inquiry) -> None:
    state.alarms.cancel(Alarm.INQUIRY_SLOW, inquiry)
    if inquiry.request.inquiry is not inquiry:
        return
    entry = state.jobs[inquiry.request.id]
    entry.forget_extenders()
    if inquiry.stop is not None:
        _preempt_if_approved(state, entry, inquiry, inquiry.stop)
    elif inquiry.error is not None:
        back_off(state.queue_of(entry), entry, inquiry.error)
    else:
        verdict = inquiry.conclude(state.now)
        if inquiry.refusals:
            state.alarms.set(Alarm.VERDICT_STALE, entry, verdict.stale_at)
        kept_its_place = entry.status is Status.QUEUED
        enqueue(state.queue_of(entry), entry)
        if kept_its_place:  # It is no mere arrival: as the head, it may now reclaim.
            state.queue_of(entry).reconsider(entry)
        missed_a_change = inquiry.announced != inquiry.fleet.changes.announced
        if missed_a_change and EXTENDERS in entry.rejected_by:
            wake(state.queue_of(entry), entry)


def on_verdict_stale(state: State, entry: Entry) -> None:
    """An extender may change its mind for reasons of which we hear nothing."""
    state.queue_of(entry).reconsider(entry)
    if EXTENDERS in entry.rejected_by:
        wake(state.queue_of(entry), entry)


def on_vetoes_lapse(state: State, entry: Entry) -> None:
    entry.forget_vetoes()
    state.queue_of(entry).reconsider(entry)


def _preempt_if_approved(state: State, entry: Entry, inquiry: Inquiry, stop: Stop) -> None:
    queue = state.queue_of(entry)
    claim = queue.fleet.claims.get(entry.id)
    if claim is None or queue.paused:
        queue.fleet.release(entry.id)
        return
    live = (task for task in inquiry.victims if task in task.agent.tasks and not task.dying)
    approved = [*dict.fromkeys(state.jobs[task.job.id] for task in live)]
    plan = Plan(state.pools[entry.job.pool], queue.moment())
    # An extender may name any job, and a guarantee may have come to cover one meanwhile.
    covered, own = guaranteed(queue.accounts, queue.running), entry.account.path
    approved = [job for job in approved if covered.get(job, own[0]) in own]
    victims = needed(plan, entry, claim.agents, approved)
    if inquiry.error is None and inquiry.agents and victims is not None:
        preempt(state, victims, stop)
        return
    agent = claim.agents[0]
    entry.claim_vetoed(
        claim.agents,
        int(capable(entry, queue.moment()).sum()),
        state.now + queue.settings.queue.max_backoff,
    )
    state.alarms.set(Alarm.VETOES_LAPSE, entry, state.now + queue.settings.queue.flush_after)
    entry.note(state.now, inquiry.error or f"an extender refused preemption on {agent.hostname}")
    queue.fleet.release(entry.id)
