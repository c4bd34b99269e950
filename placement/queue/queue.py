"""One pool's jobs by status, with their order and their owners' usage."""

import heapq
from bisect import insort
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from operator import itemgetter

from placement.alarms import Alarm
from placement.cluster.agent import LiveTask
from placement.cluster.fleet import Fleet
from placement.effects import Effects
from placement.model.constraints import GroupRule
from placement.model.devices import charged
from placement.model.jobs import Job
from placement.model.records import JobRecord
from placement.model.resources import NOTHING, total
from placement.plugins import Plugin
from placement.queue.accounts import Account, Accounts
from placement.queue.allowance import Allowance
from placement.queue.entry import RANKED, Entry, Rank, Status
from placement.queue.fifo import FifoRanking
from placement.queue.groups import Members
from placement.queue.parking import Parking
from placement.queue.ranking import DruRanking
from placement.queue.runtimes import RunTimes
from placement.queue.shapes import Shapes
from placement.rules.eligibility import attach_pod_rules, attach_rules, has_wishes
from placement.rules.inquiries import Inquiries
from placement.rules.request import Moment
from placement.settings import Extender, Team

# Every move compares these, and a global is read faster than a member of an enum.
_NONE, _, _BACKOFF, _PARKED, _ASKING, _QUEUED, _BACKFILLED, _RUNNING, _CAPPED, _CROWDED_OUT = Status
_set_aside = itemgetter(_BACKOFF, _PARKED, _ASKING, _CAPPED, _CROWDED_OUT)


class Queue:
    def __init__(
        self,
        fleet: Fleet,
        accounts: Accounts,
        effects: Effects,
        inquiries: Inquiries,
        runtimes: RunTimes,
    ) -> None:
        self.settings = fleet.settings
        self.fleet = fleet
        self.accounts = accounts
        self.effects = effects
        self.inquiries = inquiries
        self.running: dict[Account, dict[Entry, None]] = {}
        """The jobs with a live attempt, backfilled ones included, oldest first."""
        self.ranking: DruRanking | FifoRanking = (
            DruRanking(accounts, fleet, self.running)
            if self.settings.ranking == "dru"
            else FifoRanking()
        )
        self.shapes = Shapes(self.ranking.own_order)
        self.runtimes = runtimes
        self.parking = Parking()
        self.counts = [0] * len(Status)
        self.queued = 0
        self.all_had_host_in = -1
        """The fleet's version, if every queued job has a host in it and no quota. Else -1."""
        self.groups: dict[tuple[str, str], Members] = {}
        """By owner and id."""
        self.holding_back: dict[Members, None] = {}
        """The groups that may have members outside the queue."""
        self.front: list[Entry] = []
        """The jobs that an operator put before all others."""
        self.untested: dict[Entry, None] = {}
        """Jobs whose constraints are left for a later event to test."""
        self.effort_before = -1, 0
        """An event's number, and the attribute index's effort when it began."""
        self.backfilled: dict[Entry, None] = {}
        self.head: Entry | None = None
        self.head_since = 0.0
        self.paused = False
        self.needs_cpus = True
        """Whether every job so far has."""
        self._changes = fleet.changes
        self._guarantees_fit = -1
        """The fleet's version when they were last scaled to its size."""
        self._restored = True
        """No job has been launched since the engine began."""

    @property
    def wants_offers(self) -> bool:
        """Parked jobs count: they must not suppress the offers that would wake them."""
        return self.queued > 0 or any(_set_aside(self.counts))

    def order(self, now: float, allowance: Allowance, ranks: dict[Entry, Rank]) -> Iterator[Entry]:
        ranked = self.ranking.order(now, allowance, ranks)
        return chain(self.front, ranked) if self.front else ranked

    def order_among(
        self,
        lists: Mapping[Account, Iterable[Iterable[Entry]]],
        now: float,
        allowance: Allowance,
        ranks: dict[Entry, Rank],
    ) -> Iterator[Entry]:
        """Only these jobs, by rank. Each list is in its owner's order."""
        order = self.ranking.own_order
        lines = {account: heapq.merge(*each, key=order) for account, each in lists.items()}
        return self.ranking.order(now, allowance, ranks, lines)

    def refresh(self) -> None:
        self._fit_guarantees()
        self.ranking.refresh(self.effects.now, self._became_first)

    def members_of(self, entry: Entry) -> Members | None:
        group = entry.job.group
        return self.groups[entry.job.user, group.id] if group else None

    def moment(self) -> Moment:
        return Moment(self.fleet, self.effects.now, self.effects, self._group_size)

    def add(
        self, record: JobRecord, plugins: Sequence[Plugin], extenders: Sequence[Extender]
    ) -> Entry:
        job = record.job
        entry = Entry(record, self._join(job), self.runtimes.join(job))
        if plugins or extenders or has_wishes(job) or self.fleet.census.submitted:
            attach_rules(entry, self.moment(), plugins, extenders)
            entry.total = charged(total(map(entry.need_of, range(job.gang))))
        if not entry.need.cpus:
            self.needs_cpus = False
        if job.group:
            key = job.user, job.group.id
            self.groups[key] = self.groups.get(key) or Members(job.group)
            self.groups[key].count += 1
        if record.attempts or record.fronted_at is not None or job.workload:
            entry.learn_from_attempts()
        return entry

    def forget(self, entry: Entry) -> None:
        self.accounts.leave(entry.account)
        self.runtimes.leave(entry.runs)
        if members := self.members_of(entry):
            members.count -= 1
            if not members.count:
                del self.groups[entry.job.user, members.group.id]

    def move(self, entry: Entry, status: Status) -> None:
        """The only way that a job's status changes."""
        old, entry.status = entry.status, status
        self.counts[old] -= 1
        self.counts[status] += 1
        self.queued, account = self.counts[_QUEUED], entry.account
        if old is _QUEUED:
            account.queued -= 1
        elif old is _BACKFILLED:
            del self.backfilled[entry]
        elif old is _PARKED:
            self.parking.remove(entry)
        elif old is _BACKOFF:
            self.untested.pop(entry, None)
        if old is not _QUEUED and old is not _ASKING:  # An extender's answer resets no wait.
            entry.queued_at = self.effects.now
        if status is _QUEUED:
            account.queued += 1
            version = entry.had_host_in
            like_the_rest = self.queued == 1 or version == self.all_had_host_in
            self.all_had_host_in = version if like_the_rest and not account.capped else -1
            if not self.fleet.suits_all(entry.need, entry.job.constraints):
                self.fleet.scarcity.note(entry.need, entry.job.constraints)
        elif status is _BACKFILLED:
            self.backfilled[entry] = None
        if account.active != bool(account.queued or account.task_count):
            account.set_active(not account.active)
        self._refile(entry, old, status)
        if status is _QUEUED:
            self._changes.note()
        # With the queue empty, the end of a running task leaves a cycle nothing to do.
        elif old is not _RUNNING or self.queued or self.backfilled:
            self._changes.request_cycle()

    def start(self, entry: Entry, tasks: tuple[LiveTask, ...], *, backfilled: bool) -> None:
        entry.tasks = tasks
        entry.forget_extenders()
        entry.first_since = min(entry.first_since, tasks[0].launched_at)
        self._charge(entry, since=tasks[0].launched_at)
        if entry.status is _QUEUED:
            self._restored = False
        if members := self.members_of(entry):
            members.version += 1
        self.move(entry, _BACKFILLED if backfilled else _RUNNING)

    def keep_rank(self, backfilled: Entry, rank: Rank | None) -> None:
        backfilled.rank_at_launch = rank

    def end_task(self, entry: Entry, task: LiveTask) -> None:
        """A gang counts in full until its last member has ended."""
        if len(entry.tasks) > 1:
            index = entry.tasks.index(task)
            entry.tasks = entry.tasks[:index] + entry.tasks[index + 1 :]
        else:
            entry.tasks = ()
            self._stop_charging(entry)
            self.move(entry, _NONE)
        if members := self.members_of(entry):
            members.version += 1
        frees_more = (
            entry.account.capped
            or entry.job.team
            or entry.job.exclusive
            or entry.filters
            or entry.extenders
        )
        if frees_more or (members and self._frees_peers(entry, members)):
            self._changes.note()  # No offer will show what this frees.

    def learn(self, entry: Entry, seconds: float) -> None:
        entry.runs.learn(seconds)
        self.ranking.usage_changed(entry)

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
        self._refile(entry, entry.status, Status.NONE)
        entry.priority, entry.rank_at_launch = priority, None
        self._refile(entry, Status.NONE, entry.status)
        self._changes.note()

    def heed_census(self, entry: Entry) -> None:
        """For a job that came before the cluster told of its nodes' rules."""
        self._refile(entry, entry.status, Status.NONE)
        attach_pod_rules(entry)
        entry.had_host_in = self.all_had_host_in = -1
        self._refile(entry, Status.NONE, entry.status)

    def move_to_front(self, entry: Entry, fronted: JobRecord) -> None:
        self._refile(entry, entry.status, Status.NONE)
        entry.update(fronted)
        entry.fronted_at, entry.rank_at_launch = fronted.fronted_at, None
        self._refile(entry, Status.NONE, entry.status)
        self._changes.note()

    def pause(self, paused: bool) -> None:
        self.paused = paused
        self._changes.note()

    def reload_accounts(self, teams: Mapping[str, Team]) -> None:
        self.settings = self.accounts.settings = self.fleet.settings
        self.accounts.reload(teams, self.effects.now)
        self.ranking.reload()
        self.all_had_host_in = self._guarantees_fit = -1
        self._fit_guarantees()
        self._changes.note()

    def change_account(self, entry: Entry) -> None:
        """The job's team has changed. It keeps its place, and takes what it holds along."""
        now, status, old = self.effects.now, entry.status, entry.account
        self._refile(entry, status, Status.NONE)
        self.runtimes.leave(entry.runs)
        if entry.tasks:
            self._stop_charging(entry)
        entry.account, entry.runs = self._join(entry.job), self.runtimes.join(entry.job)
        self.accounts.leave(old)
        if entry.tasks:
            self._charge(entry, since=now)
        for account, change in ((old, -1), (entry.account, 1)):
            account.queued += change * (status is _QUEUED)
            account.set_active(bool(account.queued or account.task_count))
        self._refile(entry, Status.NONE, status)
        self.all_had_host_in = -1

    def set_head(self, entry: Entry | None, *, tried: bool) -> None:
        now = self.effects.now
        if self.head is not None:
            self.head.head_time += now - self.head_since
            self.effects.alarms.cancel(Alarm.STALL, self)
        self.head, self.head_since = entry, now
        if entry is not None and self._restored and not entry.head_time:
            running = (job for jobs in self.running.values() for job in jobs)
            entry.head_time = now - self._waiting_since(entry, running)
        if not tried:
            self._changes.note()

    def head_wait(self, now: float) -> float:
        return self.head.head_time + now - self.head_since if self.head else 0.0

    def _join(self, job: Job) -> Account:
        account = self.accounts.join(job.user, job.team, self.effects.now)
        if not (job.borrow or account.may_not_borrow):
            account.may_not_borrow = account.capped = True
            self.all_had_host_in = -1
            self.ranking.reload()
        return account

    def _charge(self, entry: Entry, since: float) -> None:
        account, now = entry.account, self.effects.now
        if since < now:
            account.recall(entry.total, since, now, now)
        account.charge(entry.total, entry.job.gang, now)
        self.running.setdefault(account, {})[entry] = None
        self.ranking.usage_changed(entry)

    def _stop_charging(self, entry: Entry) -> None:
        account = entry.account
        account.charge(NOTHING.minus(entry.total), -entry.job.gang, self.effects.now)
        del self.running[account][entry]
        if not self.running[account]:
            del self.running[account]
        self.ranking.usage_changed(entry)

    def _fit_guarantees(self) -> None:
        if self.accounts.teams and self._guarantees_fit != self.fleet.version:
            self._guarantees_fit = self.fleet.version
            self.accounts.fit_guarantees(total(agent.size for agent in self.fleet.by_id.values()))

    def _became_first(self, entry: Entry) -> float:
        return self._waiting_since(entry, self.running.get(entry.account, ()))

    def _waiting_since(self, entry: Entry, ahead: Iterable[Entry]) -> float:
        """Since when a job that now comes first has done so. `ahead` are the running jobs.

        After a restart, that is since the last of those started in turn.
        """
        now, record = self.effects.now, entry.record
        if not self._restored or record.submitted_at >= self.effects.began_at:
            return now
        starts = (
            job.tasks[0].launched_at for job in ahead if not job.record.attempts[-1].backfilled
        )
        ends = (attempt.ended_at or 0 for attempt in record.latest)
        return min(now, max([record.submitted_at, *starts, *ends]))

    def _frees_peers(self, entry: Entry, members: Members) -> bool:
        """Whether the end of its task, which is still counted, could let another member start."""
        if members.group.max_running:
            return True
        if members.group.rule is GroupRule.SAME:
            return len(self.fleet.peers(entry.job)) < 2 or bool(members.crowded_out)
        return members.group.rule is not GroupRule.ANY

    def _group_size(self, job: Job) -> int:
        return self.groups[job.user, job.group.id].count if job.group else 1

    def _refile(self, entry: Entry, old: Status, new: Status) -> None:
        if old is _QUEUED:
            self.shapes.remove(entry)
        if new is _QUEUED:
            self.shapes.unfiled[entry] = None
        if (joins := new in RANKED) != (old in RANKED):
            if entry.fronted_at is None:
                (self.ranking.add if joins else self.ranking.remove)(entry)
            elif joins:
                insort(self.front, entry, key=_latest_first)
            else:
                self.front.remove(entry)
        if members := self.members_of(entry):
            members.unfile(entry, old)
            members.file(entry, new)
            if new is _CAPPED or new is _CROWDED_OUT:
                self.holding_back[members] = None


def _latest_first(entry: Entry) -> tuple[float, int]:
    return -(entry.fronted_at or 0), entry.number
