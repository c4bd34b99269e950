"""One job inside the engine. Only this folder writes to it."""

import math
from collections.abc import Hashable
from enum import IntEnum

from placement.alarms import doubled
from placement.cluster.agent import Agent, LiveTask
from placement.model.devices import charged
from placement.model.lifecycle import AttemptState
from placement.model.records import JobRecord, culprit
from placement.model.units import HOUR
from placement.plugins import Hint
from placement.queue.accounts import Account
from placement.queue.runtimes import Runs
from placement.rules.request import Request

NONE_LAST_TIME = "its last try found no host"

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


Rank = tuple[int, float]
"""A job's class and its due time."""
RANKED = frozenset({Status.QUEUED, Status.BACKFILLED})


class Entry(Request):
    rejected_by: tuple[Hint, ...] = ()
    reason = ""
    """Why it is out of the queue."""
    setbacks = 0
    """How often it was parked or backed off. Each doubles its backoff."""
    backoff_until = -math.inf
    flushed = False

    head_time = 0.0
    """Seconds for which it has been the head, up to the last change of head."""
    rank_at_launch: Rank | None = None
    """If it was backfilled. Forgotten once someone has said where the job belongs."""
    fronted_at: float | None = None
    """When an operator moved it to the front of the queue."""
    unprepared_on: tuple[str, ...] = ()
    """For each attempt that lacked a file, image or account, its agent."""
    preemptions = 0
    """How often it has made way for another job."""
    expired_claims = 0
    claim_after = -math.inf
    vetoed_on: tuple[Agent, ...] = ()
    """Where an extender refused to let it preempt."""
    notes: tuple[tuple[float, str], ...] = ()

    def __init__(self, record: JobRecord, account: Account, runs: Runs) -> None:
        super().__init__(record.job)
        self.record = record
        self.total = charged(self.need)
        """Of all its members, as shares and quotas count it."""
        self.number = record.number
        self.priority = record.job.priority
        """Its own, or that of the most urgent job of its owner that waits for it."""
        self.account = account
        self.status = Status.NONE
        # Every cycle reads these, which is slower if the class has a default.
        self.tasks: tuple[LiveTask, ...] = ()
        self.had_host_in = -1
        """The fleet's version when some host was last found that could ever take it."""
        self.queued_at = 0.0
        self.first_since = math.inf
        """Since when no job of its owner has waited ahead of it."""
        self.runs = runs

    @property
    def woken(self) -> bool:
        """It was parked, and is tried again once its backoff is over."""
        return self.status is Status.BACKOFF and self.reason == NONE_LAST_TIME

    def update(self, record: JobRecord) -> None:
        self.record, self.job = record, record.job

    def note(self, now: float, text: str) -> None:
        if not self.notes or self.notes[-1][1] != text:
            self.notes = (*self.notes[1 - _MAX_NOTES :], (now, text))

    def learn_from_attempts(self) -> None:
        ends = [attempt for members in self.record.tries if (attempt := culprit(members))]
        stops = (attempt.stop for attempt in ends if attempt.state is AttemptState.PREEMPTED)
        self.preemptions = sum(bool(stop and stop.for_job) for stop in stops)
        self.preemptions += self.job.workload.preemptions if self.job.workload else 0
        self.fronted_at = self.record.fronted_at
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

    def claim_expired(self, now: float, first_pause: float) -> None:
        """Another framework may have taken what was freed. Wait ever longer to kill again."""
        self.expired_claims += 1
        self.claim_after = now + doubled(first_pause, self.expired_claims, _MAX_CLAIM_DELAY)
        self.note(now, "the host held for it did not come free in time")

    def claim_vetoed(self, agents: tuple[Agent, ...], usable_hosts: int, retry_at: float) -> None:
        """Other hosts get their turn. Once all have had it, these may be asked about again."""
        vetoed = (*self.vetoed_on, *agents)
        self.vetoed_on = vetoed[-_MAX_VETOES:] if len(vetoed) < usable_hosts else ()
        self.claim_after = retry_at

    def forget_vetoes(self) -> None:
        self.vetoed_on = ()

    def expected_runtime(self) -> float:
        job, expected = self.job, self.runs.mean
        if expected is None:
            expected = job.expected_runtime
        if expected is None and self.runs.of_owner:
            expected = self.runs.of_owner.mean
        limit = job.max_runtime
        if limit is None:
            return HOUR if expected is None else expected
        return limit if expected is None or limit < expected else expected

    def is_runtime_a_guess(self) -> bool:
        """No job like it has ended, and it is not what its owner has said."""
        job = self.job
        unknown = self.runs.mean is None and job.expected_runtime is None
        return unknown and self.expected_runtime() != job.max_runtime

    def likeness(self) -> Hashable:
        """Equal for jobs of one shape that a plan cannot tell apart. Time does not change it."""
        if self.record.attempts or self.preemptions or self.fronted_at is not None:
            return self.id
        job = self.job
        asked = job.expected_runtime, job.backfill, job.borrow, job.preemptible
        return self.account, self.runs, asked


OwnOrder = tuple[int, int, str]


def own_order(entry: Entry) -> OwnOrder:
    """The order among one user's jobs."""
    return -entry.priority, entry.number, entry.id
