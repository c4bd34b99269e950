"""One job inside the engine."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import TYPE_CHECKING

from placement.model.lifecycle import AttemptState
from placement.model.records import JobRecord, StopCause

if TYPE_CHECKING:
    from placement.extenders.inquiries import Inquiry
    from placement.matching.rules import Rule, Verdict
    from placement.plugins import ConstraintPlugin, FitnessPlugin, Hint
    from placement.settings import Extender
    from placement.state.accounts import Account
    from placement.state.agent import Agent
    from placement.state.pool import Pool
    from placement.state.state import PendingLaunch

_MAX_NOTES = 8


class Place(IntEnum):
    NOWHERE = 0
    """Just arrived, ended, or on its way between two places."""
    BLOCKED = 1
    """Waits for other jobs."""
    BACKOFF = 2
    PARKED = 3
    ASKING = 4
    """Waits for an extender."""
    QUEUED = 5
    BACKFILLED = 6
    """Has a live attempt, and still ranks in the queue."""
    RUNNING = 7


class Entry:
    """Most jobs never use the fields with a default here, so those cost them no memory."""

    launch: PendingLaunch | None = None
    """Set until Mesos has shown that the ACCEPT arrived."""

    rules: tuple[Rule, ...] = ()
    filters: tuple[ConstraintPlugin, ...] = ()
    scorers: tuple[FitnessPlugin, ...] = ()
    extenders: tuple[Extender, ...] = ()
    plain = True
    """Only its size decides where it goes."""
    verdict: Verdict | None = None
    inquiry: Inquiry | None = None
    fault: str | None = None
    """What a plugin last raised, so that a repeat is not logged."""

    rejected_by: tuple[Hint, ...] = ()
    reason = ""
    """Why it is out of the queue."""
    setbacks = 0
    backoff_until = -math.inf
    flushed = False

    failed_on: tuple[str, ...] = ()
    head_time = 0.0
    promoted_at: float | None = None
    held_host: Agent | None = None
    vain_claims = 0
    claim_after = -math.inf
    vetoed_on: tuple[Agent, ...] = ()
    notes: tuple[tuple[float, str], ...] = ()

    def __init__(self, record: JobRecord, pool: Pool, account: Account) -> None:
        job = record.job
        self.record = record
        self.id = job.id
        self.need = job.resources
        self.number = record.number
        self.priority = job.priority
        """Its own, or that of the most urgent job of its owner that waits for it."""
        self.pool = pool
        self.account = account
        self.place = Place.NOWHERE
        # Every cycle reads these, which is slower if the class has a default.
        self.agent: Agent | None = None
        """Where its live attempt is. Set as soon as the packer has chosen."""
        self.ends_by = math.inf
        self.vetted = -1
        """The fleet's version when some host was last found that could ever take it."""
        self.may_backfill = True

    def note(self, now: float, text: str) -> None:
        if not self.notes or self.notes[-1][1] != text:
            self.notes = (*self.notes[1 - _MAX_NOTES :], (now, text))

    def learn_from_attempts(self) -> None:
        attempts = self.record.attempts
        stops = (a.stop for a in attempts if a.flagged and a.state is AttemptState.PREEMPTED)
        evictions = sum(stop is None or stop.cause is not StopCause.DRAIN for stop in stops)
        limit = self.pool.settings.backfill.max_preemptions
        self.may_backfill = self.record.job.backfill and evictions < limit
        self.failed_on = tuple(
            attempt.agent_id
            for attempt in attempts
            if attempt.state in (AttemptState.FAILED, AttemptState.LOST)
        )
        self.plain = self.plain and not self.failed_on

    def work_done(self, now: float) -> float:
        """Milli-cpu seconds that killing its live attempt would throw away."""
        return max(self.need.cpus, 1) * (now - self.record.attempts[-1].launched_at)
