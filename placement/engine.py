"""Events in, actions out. The same events give the same actions, on any run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from placement import events
from placement.actions import Action, Decline
from placement.alarms import Alarm
from placement.explain.invariants import check_invariants
from placement.explain.view import EngineView
from placement.lifecycle import (
    agents,
    cycle,
    endings,
    extenders,
    jobs,
    offers,
    operators,
    pods,
    reconciliation,
    refusals,
    session,
    stall,
    stash,
    stopping,
    supply,
    updates,
)
from placement.lifecycle.state import State
from placement.lifecycle.submissions import check_and_number
from placement.model.jobs import Job
from placement.model.lifecycle import JobState
from placement.model.records import JobRecord
from placement.plugins import Plugin, load_plugins
from placement.queue import admission, hints
from placement.settings import Settings
from placement.teams import check_teams

_Handler = Callable[[State, Any], None]


class Engine:
    """Not safe to share between threads. It starts disconnected, until `Subscribed`."""

    def __init__(self, settings: Settings | None = None, plugins: Iterable[Plugin] = ()) -> None:
        settings = settings or Settings()
        check_teams(settings, {})
        self._state = State(settings, (*load_plugins(settings.plugins), *plugins))
        self.view = EngineView(self._state)

    def handle(self, event: events.Event, now: float) -> list[Action]:
        """The only way that scheduling state changes. A clock that steps back stands still."""
        state = self._state
        if now > state.now:
            state.now = now
            if not state.events:
                state.began_at = now
        state.events += 1
        _ON_EVENT[type(event)](state, event)
        if state.dependencies.stale and not state.dependencies.costly:
            state.dependencies.lend_urgency()
        if state.declines:
            # Before any SUPPRESS or REVIVE, whose purpose a later filter would undo.
            state.actions[:0] = [Decline(tuple(ids), time) for time, ids in state.declines.items()]
            state.declines.clear()
        actions = state.actions.copy()
        state.actions.clear()
        return actions

    def admit(
        self,
        jobs: Sequence[Job],
        now: float,
        ended: Mapping[str, JobState] | None = None,
        *,
        any_id: bool = False,
    ) -> tuple[JobRecord, ...]:
        """Check and number a batch, so that it can be stored before `JobsStored` brings it in.

        Changes nothing, so admit one batch at a time. Raises `RefusedError`. `any_id` is for
        jobs that reach no real cluster, whose ids need not make task ids that Mesos takes.
        """
        return check_and_number(self._state, jobs, now, ended or {}, any_id)

    def validate(self) -> None:
        """Assert that the engine's books agree with each other. Slow; meant for tests."""
        check_invariants(self._state)


def _on_timer(state: State, event: events.TimerFired) -> None:
    for alarm, subject in state.alarms.ring(event.timer, state.now):
        _ON_ALARM[alarm](state, subject)


_ON_EVENT: dict[type, _Handler] = {
    events.Subscribed: session.on_subscribed,
    events.Disconnected: session.on_disconnected,
    events.OffersReceived: offers.on_offers,
    events.OfferRescinded: offers.on_rescind,
    events.AgentsReported: agents.on_agents_reported,
    events.AgentLost: agents.on_agent_lost,
    events.InverseOfferReceived: agents.on_inverse_offer,
    events.TaskUpdated: updates.on_update,
    events.LaunchFailed: stash.on_launch_failed,
    events.TasksRefused: refusals.on_refused,
    events.RefusalsLifted: refusals.on_lifted,
    events.FenceConfirmed: stash.on_fence_confirmed,
    events.CensusTaken: pods.on_census,
    events.PodsQueued: pods.on_pods_queued,
    events.JobsSubmitted: jobs.on_submitted,
    events.JobsStored: jobs.on_stored,
    events.KillRequested: jobs.on_kill,
    events.PriorityChanged: jobs.on_priority,
    events.JobsRecalled: jobs.on_recalled,
    events.MovedToFront: jobs.on_moved_to_front,
    events.SettingsChanged: operators.on_settings,
    events.ShareSet: operators.on_share,
    events.QuotaSet: operators.on_quota,
    events.TeamSet: operators.on_team,
    events.HostCordoned: operators.on_cordon,
    events.PoolPaused: operators.on_pause,
    events.ExtenderAnswered: extenders.on_answer,
    events.TimerFired: _on_timer,
}

_ON_ALARM: dict[Alarm, _Handler] = {
    Alarm.CYCLE: cycle.run_cycle,
    Alarm.RECLAIM: lambda state, pool: pool.changes.request_cycle(),
    Alarm.REBALANCE: lambda state, pool: pool.changes.request_cycle(),
    Alarm.CLAIM_EXPIRY: stopping.on_claim_expiry,
    Alarm.STALL: stall.on_stall,
    Alarm.BACKOFF: lambda state, entry: admission.try_again(state.queue_of(entry), entry),
    Alarm.FLUSH: lambda state, queue: hints.flush(
        queue, outside_rules=bool(state.plugins or state.settings.extenders)
    ),
    Alarm.OFFER_EXPIRY: offers.on_offer_expiry,
    Alarm.IDLE: supply.go_idle,
    Alarm.REVIVE: supply.on_revive_unanswered,
    Alarm.LAUNCH_TIMEOUT: stash.on_launch_timeout,
    Alarm.RUN_LIMIT: updates.on_run_limit,
    Alarm.KILL_TIMEOUT: stopping.send_kill,
    Alarm.UNREACHABLE: updates.on_unreachable_too_long,
    Alarm.UNTOLD: updates.on_cause_untold,
    Alarm.ORPHAN: stopping.on_orphan_due,
    Alarm.GANG_DEADLINE: stopping.on_gang_deadline,
    Alarm.START_BY: endings.on_start_by,
    Alarm.CONSTRAINT_TESTS: lambda state, queue: admission.test_more_constraints(queue),
    Alarm.RECONCILE_ROUND: reconciliation.on_reconcile_round,
    Alarm.RECONCILE_ALL: reconciliation.reconcile_all,
    Alarm.REST_OVER: lambda state, agent: state.fleets[agent.pool].end_rest(agent),
    Alarm.RETRY: lambda state, pool: pool.changes.note(),
    Alarm.MAINTENANCE_OVER: agents.on_maintenance_over,
    Alarm.INQUIRY_SLOW: extenders.on_inquiry_slow,
    Alarm.INQUIRY_DONE: extenders.on_inquiry_done,
    Alarm.VERDICT_STALE: extenders.on_verdict_stale,
    Alarm.VETOES_LAPSE: extenders.on_vetoes_lapse,
}
