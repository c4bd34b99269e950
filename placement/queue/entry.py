"""One job inside the engine. Only this folder writes to it."""

from __future__ import annotations

import math
from collections.abc import Hashable
from enum import IntEnum
from typing import TYPE_CHECKING

from placement.alarms import doubled
from placement.cluster.agent import Agent, LiveTask
from placement.model.lifecycle import AttemptState
from placement.model.records import JobRecord, culprit
from placement.plugins import Hint
from placement.queue.runtimes import kind_of
from placement.rules.request import Request

if TYPE_CHECKING:
    from placement.queue.accounts import Account
    from placement.queue.groups import Members
    from placement.queue.queue import Queue

SPARED_AFTER = 3
"""A job that has been preempted this often is left alone, unless a newcomer needs its room."""
_MAX_NOTES = 8
_MAX_VETOES = 32
_MAX_CLAIM_DELAY = 3600.0


class Status(IntEnum):
    NONE = 0
    """Just arrived, ended, or on its way between two others."""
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
    CAPPED = 8
    """Its group has as many members queued or running as it may."""
    CROWDED_OUT = 9
    """Only where its peers run keeps it from every host."""


RANKED = frozenset({Status.QUEUED, Status.BACKFILLED})


OwnOrder = tuple[int, int, str]


def own_order(entry: Entry) -> OwnOrder:
    """The order among one user's jobs."""
    return -entry.priority, entry.number, entry.id


class Entry(Request):
    members: Members | None = None
    rejected_by: tuple[Hint, ...] = ()
    reason = ""
    """Why it is out of the queue."""
    setbacks = 0
    backoff_until = -math.inf
    flushed = False

    head_time = 0.0
    promoted_at: float | None = None
    """When it went to the front of the queue."""
    gives_way = 0.0
    """There, jobs that follow within so many seconds still go first."""
    unprepared_on: tuple[str, ...] = ()
    """For each attempt that lacked a file, image or account, its agent."""
    preemptions = 0
    """How often it has made way for another job."""
    longest_run = 0.0
    """Of those attempts."""
    passed_at = math.inf
    """When short jobs first went ahead of it although it fitted."""
    expired_claims = 0
    claim_after = -math.inf
    vetoed_on: tuple[Agent, ...] = ()
    notes: tuple[tuple[float, str], ...] = ()

    def __init__(self, record: JobRecord, queue: Queue, account: Account) -> None:
        super().__init__(record.job)
        self.record = record
        self.total = self.need
        """Of all its members."""
        self.number = record.number
        self.priority = record.job.priority
        """Its own, or that of the most urgent job of its owner that waits for it."""
        self.queue = queue
        self.account = account
        self.status = Status.NONE
        # Every cycle reads these, which is slower if the class has a default.
        self.tasks: tuple[LiveTask, ...] = ()
        self.vetted = -1
        """The fleet's version when some host was last found that could ever take it."""
        self.may_backfill = True
        self.queued_at, self.queued_in = 0.0, -1
        """When it last joined the queue, and the number of that event."""
        self.started_in = -1
        """The number of the event that launched it, or -1 if that was before a restart."""
        self.kind = kind_of(record.job)
        self.batch = queue.batches.join(self.kind, record.submitted_at)

    @property
    def due_at_front(self) -> float:
        """What orders the promoted jobs."""
        return (self.promoted_at or 0) + self.gives_way

    def update(self, record: JobRecord) -> None:
        self.record, self.job = record, record.job

    def note(self, now: float, text: str) -> None:
        if not self.notes or self.notes[-1][1] != text:
            self.notes = (*self.notes[1 - _MAX_NOTES :], (now, text))

    def learn_from_attempts(self) -> None:
        ends = [attempt for members in self.record.tries if (attempt := culprit(members))]
        preempted = [
            attempt
            for attempt in ends
            if attempt.state is AttemptState.PREEMPTED and attempt.stop and attempt.stop.for_job
        ]
        self.preemptions = len(preempted)
        runs = ((each.ended_at or 0) - each.launched_at for each in preempted)
        self.longest_run = max(runs, default=0.0)
        evictions = sum(attempt.flagged for attempt in preempted)
        limit = self.queue.settings.backfill.max_preemptions
        self.may_backfill = (
            self.job.backfill and evictions < limit and self.preemptions < SPARED_AFTER
        )
        bad_ends = AttemptState.FAILED, AttemptState.LOST
        failed = [attempt for attempt in ends if attempt.state in bad_ends]
        timed_out = (members for members in self.record.tries if not culprit(members))
        failed += (each for members in timed_out for each in members if each.started_at is None)
        self.avoid([attempt.agent_id for attempt in failed])
        self.forget_extenders(verdict=True)

    def came_alive(self) -> None:
        """The cluster has its task, so its wait is over."""
        if self.head_time:
            self.head_time = 0.0
        if self.verdict:
            self.verdict = None

    def failed_to_prepare(self, agent: Agent) -> None:
        self.unprepared_on += (agent.id,)

    def claim_expired(self, now: float) -> None:
        """Another framework may have taken what was freed. Wait ever longer to kill again."""
        self.expired_claims += 1
        first = self.queue.settings.preemption.hold
        self.claim_after = now + doubled(first, self.expired_claims, _MAX_CLAIM_DELAY)
        self.note(now, "the host held for it did not come free in time")

    def claim_vetoed(self, agents: tuple[Agent, ...], usable_hosts: int, now: float) -> None:
        """Other hosts get their turn. Once all have had it, these may be asked about again."""
        vetoed = (*self.vetoed_on, *agents)
        self.vetoed_on = vetoed[-_MAX_VETOES:] if len(vetoed) < usable_hosts else ()
        self.claim_after = now + self.queue.settings.queue.max_backoff

    def forget_vetoes(self) -> None:
        self.vetoed_on = ()

    def expected_runtime(self) -> float:
        job, expected = self.job, self.batch.mean_run
        if expected is None:
            expected = self.queue.runtimes.expect(job, self.kind)
            if self.batch.jobs > 1:
                expected = max(expected, self.batch.run_time(self.queue.effects.now))
        if expected < self.longest_run:  # It has outlived that before.
            expected = 2 * self.longest_run
        limit = job.max_runtime
        return expected if limit is None or expected < limit else limit

    def likeness(self) -> Hashable:
        """Equal for jobs of one shape that a plan cannot tell apart."""
        if self.record.attempts or self.promoted_at is not None:
            return self.id
        job, batch = self.job, self.batch
        # With nothing like it, such as by a name of its own, it goes by its owner's other jobs.
        alone = batch.jobs == 1 and not self.queue.runtimes.knows(self.kind)
        judged_by = (job.user, job.max_runtime) if alone else batch
        return judged_by, job.expected_runtime, self.may_backfill

    def was_passed(self, now: float) -> None:
        self.passed_at = min(self.passed_at, now)
