"""Each user's usage, share and quota in one pool."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from placement.model.resources import NOTHING, Resources, to_milli
from placement.settings import PoolSettings, Quota, Share

if TYPE_CHECKING:
    from placement.queue.entry import Entry

DEFAULT_USER = "default"
_MAX_IDLE_ACCOUNTS = 10_000

_Terms = TypeVar("_Terms", Share, Quota)
Overrides = Mapping[tuple[str | None, str], _Terms]
"""What operators set while running, by pool (None for all) and user."""


class Divisors(NamedTuple):
    """A share in thousandths. A resource that does not count is infinite."""

    cpus: float
    mem: float
    gpus: float

    def dru(self, usage: Resources) -> float:
        return max(usage.cpus / self.cpus, usage.mem / self.mem, usage.gpus / self.gpus)


class Account:
    def __init__(self, user: str, share: Share, quota: Quota) -> None:
        self.user = user
        self.jobs = 0
        self.queued = 0
        self.waits_since = 0
        """The number of the event since which some job of theirs has been queued."""
        self.tasks: dict[Entry, None] = {}
        """The jobs with a live attempt, backfilled ones included, oldest first."""
        self.task_count = 0
        self.used = NOTHING
        self.set_terms(share, quota)

    def set_terms(self, share: Share, quota: Quota) -> None:
        self.share = share
        self.quota = quota
        self.weights = [_milli(amount, 0) for amount in (share.cpus, share.mem, share.gpus)]
        self._caps = [_milli(amount, math.inf) for amount in (quota.cpus, quota.mem, quota.gpus)]
        self._max_tasks = math.inf if quota.count is None else quota.count
        self.capped = min(*self._caps, self._max_tasks) < math.inf

    def start(self, entry: Entry) -> None:
        self.tasks[entry] = None
        self.used = self.used.plus(entry.total)
        self.task_count += entry.job.gang

    def stop(self, entry: Entry) -> None:
        del self.tasks[entry]
        self.used = self.used.minus(entry.total)
        self.task_count -= entry.job.gang

    def excess(self, usage: Resources, tasks: int) -> str | None:
        """The part of the quota that this usage would exceed."""
        cpus, mem, gpus = self._caps
        if tasks > self._max_tasks:
            return "count"
        if usage.cpus > cpus:
            return "cpus"
        if usage.mem > mem:
            return "mem"
        return "gpus" if usage.gpus > gpus else None


class Allowance:
    """The quotas as they would stand, had some more jobs started."""

    def __init__(self) -> None:
        self.started: dict[Entry, None] = {}
        self._promised: set[Entry] = set()
        self._more: dict[Account, tuple[Resources, int]] = {}

    def admits(self, entry: Entry) -> bool:
        if entry in self._promised:
            return not self.excess(entry.account, NOTHING, 0)
        return not entry.account.capped or not self.excess(
            entry.account, entry.total, entry.job.gang
        )

    def excess(self, account: Account, need: Resources, members: int = 1) -> str | None:
        more, tasks = self._more.get(account, (NOTHING, 0))
        return account.excess(
            account.used.plus(more).plus(need), account.task_count + tasks + members
        )

    def promise(self, entry: Entry) -> None:
        """Keep quota for a job that hosts are being cleared for."""
        if entry.account.capped:
            self._count(entry, 1)
            self._promised.add(entry)

    def start(self, entry: Entry) -> None:
        self.started[entry] = None
        if entry.account.capped and entry not in self._promised:
            self._count(entry, 1)

    def take_back(self, entry: Entry) -> None:
        del self.started[entry]
        if entry.account.capped and entry not in self._promised:
            self._count(entry, -1)

    def _count(self, entry: Entry, sign: int) -> None:
        more, tasks = self._more.get(entry.account, (NOTHING, 0))
        more = more.plus(entry.total) if sign > 0 else more.minus(entry.total)
        self._more[entry.account] = more, tasks + sign * entry.job.gang


class Accounts:
    def __init__(
        self, pool: str, settings: PoolSettings, shares: Overrides[Share], quotas: Overrides[Quota]
    ) -> None:
        self.by_user: dict[str, Account] = {}
        """Those with a job here."""
        self.active: dict[Account, None] = {}
        """Those with a job that is queued or has a task."""
        self.running: dict[Account, None] = {}
        self.pool = pool
        self.settings = settings
        self._shares = shares
        self._quotas = quotas
        self._known: dict[str, Account] = {}

    def of(self, user: str) -> Account:
        """The user's account, or what it would be if they had a job here."""
        account = self._known.get(user)
        if account is None:
            if len(self._known) > len(self.by_user) + _MAX_IDLE_ACCOUNTS:
                self._known = dict(self.by_user)
            account = self._known[user] = Account(user, *self._terms_of(user))
        return account

    def join(self, user: str) -> Account:
        account = self.by_user[user] = self.of(user)
        account.jobs += 1
        return account

    def leave(self, account: Account) -> None:
        account.jobs -= 1
        if not account.jobs:
            del self.by_user[account.user]

    def reload_terms(self) -> None:
        self._known = dict(self.by_user)
        for user, account in self.by_user.items():
            account.set_terms(*self._terms_of(user))

    def equal_split(self, supply: Resources) -> Divisors:
        """What each active user gets of a resource for which no share is set."""
        users = max(1, len(self.active))
        cpus, mem, gpus = supply.cpus / users, supply.mem / users, supply.gpus / users
        return Divisors(cpus or math.inf, mem or math.inf, gpus or math.inf)

    def scale(self, supply: Resources) -> Divisors:
        """A split that ranks users as the equal split does, but changes as seldom as it can."""
        if self.settings.shares or self._shares:
            split = self.equal_split(supply)
            return self.divisors(self.of(DEFAULT_USER), split)
        return Divisors(supply.cpus or math.inf, supply.mem or math.inf, supply.gpus or math.inf)

    def divisors(self, account: Account, split: Divisors) -> Divisors:
        cpus, mem, gpus = account.weights
        if self.settings.dru_mode == "gpu":
            return Divisors(math.inf, math.inf, gpus or split.gpus)
        return Divisors(cpus or split.cpus, mem or split.mem, gpus or split.gpus)

    def _terms_of(self, user: str) -> tuple[Share, Quota]:
        return (
            self._resolve(Share, user, self._shares, self.settings.shares),
            self._resolve(Quota, user, self._quotas, self.settings.quotas),
        )

    def _resolve(
        self, kind: type[_Terms], user: str, overrides: Overrides[_Terms], file: dict[str, _Terms]
    ) -> _Terms:
        """Amount by amount, the user beats `default`, and the operator beats the settings."""
        amounts: dict[str, float] = {}
        for name in (DEFAULT_USER, user):
            layers = file.get(name), overrides.get((None, name)), overrides.get((self.pool, name))
            for terms in filter(None, layers):
                amounts |= terms.model_dump(exclude_none=True)
        return kind.model_construct(None, **amounts)


def _milli(amount: float | None, unset: float) -> float:
    return unset if amount is None else to_milli(amount)
