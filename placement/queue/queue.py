"""One pool's jobs by status, with their order and their owners' usage."""

from collections.abc import Sequence

from placement.alarms import Alarm
from placement.cluster.agent import LiveTask
from placement.cluster.fleet import Fleet
from placement.effects import Effects
from placement.model.constraints import Group
from placement.model.records import JobRecord
from placement.plugins import Plugin
from placement.queue.accounts import Accounts
from placement.queue.dru import DruRanking
from placement.queue.entry import Entry, Status
from placement.queue.fifo import FifoRanking
from placement.queue.parking import Parking
from placement.rules.eligibility import attach_rules, has_wishes
from placement.rules.inquiries import Inquiries
from placement.rules.request import Moment
from placement.settings import Extender

_, _, _BACKOFF, _PARKED, _ASKING, _QUEUED, _BACKFILLED, _RUNNING = Status


class Queue:
    def __init__(
        self, fleet: Fleet, accounts: Accounts, effects: Effects, inquiries: Inquiries
    ) -> None:
        self.settings = fleet.settings
        self.fleet = fleet
        self.accounts = accounts
        self.effects = effects
        self.inquiries = inquiries
        self.ranking: DruRanking | FifoRanking = (
            DruRanking(accounts, fleet) if self.settings.ranking == "dru" else FifoRanking()
        )
        self.parking = Parking()
        self.counts = [0] * len(Status)
        self.groups: dict[tuple[str, str], tuple[Group, int]] = {}
        """By owner and id, with the number of members that have not ended."""
        self.backfilled: dict[Entry, None] = {}
        self.head: Entry | None = None
        self.head_since = 0.0
        self.paused = False
        self._changes = fleet.changes

    @property
    def queued(self) -> int:
        return self.counts[_QUEUED]

    @property
    def wants_offers(self) -> bool:
        """Parked jobs count: they must not suppress the offers that would wake them."""
        counts = self.counts
        return bool(counts[_QUEUED] or counts[_PARKED] or counts[_BACKOFF] or counts[_ASKING])

    def moment(self) -> Moment:
        return Moment(self.fleet, self.effects.now, self.effects)

    def add(
        self, record: JobRecord, plugins: Sequence[Plugin], extenders: Sequence[Extender]
    ) -> Entry:
        job = record.job
        entry = Entry(record, self, self.accounts.join(job.user))
        if plugins or extenders or has_wishes(job):
            attach_rules(entry, self.moment(), plugins, extenders)
        if job.group:
            group, members = self.groups.get((job.user, job.group.id), (job.group, 0))
            self.groups[job.user, job.group.id] = group, members + 1
        if record.attempts or not job.backfill:
            entry.learn_from_attempts()
        if record.attempts and record.attempts[-1].live and record.attempts[-1].protected:
            entry.promoted_at = record.attempts[-1].launched_at
        return entry

    def forget(self, entry: Entry) -> None:
        job = entry.job
        self.accounts.leave(entry.account)
        if job.group:
            group, members = self.groups.pop((job.user, job.group.id))
            if members > 1:
                self.groups[job.user, job.group.id] = group, members - 1

    def move(self, entry: Entry, status: Status) -> None:
        """The only way that a job's status changes."""
        old, entry.status = entry.status, status
        self.counts[old] -= 1
        self.counts[status] += 1
        if old is _QUEUED:
            entry.account.queued -= 1
        elif old is _BACKFILLED:
            del self.backfilled[entry]
        elif old is _PARKED:
            self.parking.remove(entry)
        if status is _QUEUED:
            entry.account.queued += 1
        elif status is _BACKFILLED:
            self.backfilled[entry] = None
        self.ranking.move(entry, old, status)
        if status is _QUEUED:
            self._changes.note()
        # With the queue empty, the end of a running task leaves a cycle nothing to do.
        elif not self._changes.cycle_due and (
            old is not _RUNNING or self.queued or self.backfilled
        ):
            self._changes.request_cycle()

    def start(self, entry: Entry, tasks: tuple[LiveTask, ...], *, backfilled: bool) -> None:
        entry.tasks = tasks
        entry.forget_extenders()
        entry.account.start(entry)
        self.move(entry, _BACKFILLED if backfilled else _RUNNING)

    def end_task(self, entry: Entry, task: LiveTask) -> None:
        entry.tasks = ()
        entry.account.stop(entry)
        self.move(entry, Status.NONE)
        if entry.account.capped or not entry.plain:
            self._changes.note()  # No offer will show what this frees.

    def withdraw(self, entry: Entry, status: Status) -> None:
        """Take out a job whose place others may now have."""
        self.fleet.release(entry.id)
        self.effects.alarms.cancel(Alarm.BACKOFF, entry)
        self.reconsider(entry)
        self.move(entry, status)

    def reconsider(self, entry: Entry) -> None:
        """Something that only this job's rules can see has changed."""
        if entry.status is _QUEUED:
            self._changes.note()

    def set_priority(self, entry: Entry, priority: int) -> None:
        self.ranking.move(entry, entry.status, Status.NONE)
        entry.priority = priority
        self.ranking.move(entry, Status.NONE, entry.status)
        self._changes.note()

    def promote(self, entry: Entry) -> None:
        entry.promoted_at = self.effects.now
        self.ranking.promoted[entry] = None
        if entry is not self.head:
            self._changes.note()

    def pause(self, paused: bool) -> None:
        self.paused = paused
        self._changes.note()

    def reload_terms(self) -> None:
        self.accounts.reload_terms()
        self.ranking.terms_changed()
        self._changes.note()

    def set_head(self, entry: Entry | None, *, tried: bool) -> None:
        now = self.effects.now
        if self.head is not None:
            self.head.head_time += now - self.head_since
            self.effects.alarms.cancel(Alarm.STALL, self)
        self.head, self.head_since = entry, now
        if not tried:
            self._changes.note()

    def head_wait(self, now: float) -> float:
        return self.head.head_time + now - self.head_since if self.head else 0.0
