"""Each user's usage, share and quota in one pool."""

import math
from collections.abc import Mapping
from operator import attrgetter
from typing import NamedTuple, TypeVar

from placement.model.resources import NOTHING, Resources, to_milli
from placement.model.units import DAY
from placement.settings import PoolSettings, Quota, Share

DEFAULT_USER = "default"
WHOLE_SHARE = 1 - 1e-9
"""The DRU of someone who has just their share, however it was rounded."""
_HALF_LIFE = DAY
_FORGOTTEN_AFTER = 10 * _HALF_LIFE
_FEW_ACCOUNTS = 10_000

_Amounts = TypeVar("_Amounts", Share, Quota)
Overrides = Mapping[tuple[str | None, str], _Amounts]
"""What operators set while running, by pool (None for all) and user."""


class Divisors(NamedTuple):
    """A share in thousandths. A resource that does not count is infinite."""

    cpus: float
    mem: float
    gpus: float

    def dru(self, usage: Resources) -> float:
        return max(usage.cpus / self.cpus, usage.mem / self.mem, usage.gpus / self.gpus)


class Remembered:
    """Usage as a mean over time, with a half-life."""

    __slots__ = ("_cpus", "_gpus", "_mem", "at")

    def __init__(self) -> None:
        self.at = -math.inf
        self._cpus = self._mem = self._gpus = 0.0

    def advance(self, now: float, used: Resources) -> None:
        """`used` is what was held since the last call."""
        self._cpus, self._mem, self._gpus = self._mean(now, used)
        self.at = now

    def add(self, held: Resources, began: float, ended: float) -> None:
        weight = _kept(self.at - ended) - _kept(self.at - began)
        self._cpus += weight * held.cpus
        self._mem += weight * held.mem
        self._gpus += weight * held.gpus

    def dru(self, now: float, used: Resources, share: Divisors) -> float:
        cpus, mem, gpus = self._mean(now, used)
        return max(cpus / share.cpus, mem / share.mem, gpus / share.gpus)

    def _mean(self, now: float, used: Resources) -> tuple[float, float, float]:
        kept = _kept(now - self.at)
        cpus, mem, _, gpus, _, _ = used
        return (
            cpus + kept * (self._cpus - cpus),
            mem + kept * (self._mem - mem),
            gpus + kept * (self._gpus - gpus),
        )


class Account:
    def __init__(self, user: str, share: Share, quota: Quota) -> None:
        self.user = user
        self.jobs = 0
        self.queued = 0
        self.task_count = 0
        self.used = NOTHING
        self.remembered = Remembered()
        self.set_share_and_quota(share, quota)

    def set_share_and_quota(self, share: Share, quota: Quota) -> None:
        self.share = share
        self.quota = quota
        self.weights = [_milli(amount, 0) for amount in (share.cpus, share.mem, share.gpus)]
        self._caps = [_milli(amount, math.inf) for amount in (quota.cpus, quota.mem, quota.gpus)]
        self._max_tasks = math.inf if quota.count is None else quota.count
        self.capped = min(*self._caps, self._max_tasks) < math.inf

    def start(self, held: Resources, tasks: int, since: float, now: float) -> None:
        self.recall(held, since, now, now)
        self.used = self.used.plus(held)
        self.task_count += tasks

    def stop(self, held: Resources, tasks: int, now: float) -> None:
        self.remembered.advance(now, self.used)
        self.used = self.used.minus(held)
        self.task_count -= tasks

    def recall(self, held: Resources, began: float, ended: float, now: float) -> None:
        """Count what was held before a restart."""
        self.remembered.advance(now, self.used)
        if began < ended:
            self.remembered.add(held, began, ended)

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


class Accounts:
    def __init__(
        self, pool: str, settings: PoolSettings, shares: Overrides[Share], quotas: Overrides[Quota]
    ) -> None:
        self.by_user: dict[str, Account] = {}
        """Those with a job here."""
        self.active: dict[Account, None] = {}
        """Those with a job that is queued or has a task."""
        self.pool = pool
        self.settings = settings
        self._shares = shares
        self._quotas = quotas
        self._known: dict[str, Account] = {}
        self._purge_beyond = _FEW_ACCOUNTS

    def of(self, user: str) -> Account:
        """The user's account, or what it would be if they had a job here."""
        return self._known.get(user) or Account(user, *self._share_and_quota(user))

    def open(self, user: str, now: float) -> Account:
        """The same, kept for as long as its past usage counts."""
        if user not in self._known:
            if len(self._known) > self._purge_beyond:
                self._known = {
                    name: account
                    for name, account in self._known.items()
                    if account.jobs or account.remembered.at > now - _FORGOTTEN_AFTER
                }
                self._purge_beyond = 2 * len(self._known) + _FEW_ACCOUNTS
            self._known[user] = self.of(user)
        return self._known[user]

    def join(self, user: str, now: float) -> Account:
        account = self.by_user[user] = self.open(user, now)
        account.jobs += 1
        return account

    def leave(self, account: Account) -> None:
        account.jobs -= 1
        if not account.jobs:
            del self.by_user[account.user]

    def reload_shares_and_quotas(self) -> None:
        for user, account in self._known.items():
            account.set_share_and_quota(*self._share_and_quota(user))

    def equal_split(self, supply: Resources) -> Divisors:
        """What each active user gets of a resource for which no share is set."""
        return _split(supply, len(self.active))

    def dru(self, account: Account, supply: Resources) -> float:
        return self.divisors(account, self.equal_split(supply)).dru(account.used)

    def share_of_part(
        self, account: Account, part: Resources, supply: Resources, users: int
    ) -> Divisors:
        """Its share of some of the hosts, which so many users want."""
        whole = self.divisors(account, _split(supply, users))
        cpus, mem, gpus = (
            share * some / all_ if some else math.inf
            for share, some, all_ in zip(whole, _shared(part), _shared(supply), strict=True)
        )
        return Divisors(cpus, mem, gpus)

    def divisors(self, account: Account, split: Divisors) -> Divisors:
        cpus, mem, gpus = account.weights
        if self.settings.dru_mode == "gpu":
            return Divisors(math.inf, math.inf, gpus or split.gpus)
        return Divisors(cpus or split.cpus, mem or split.mem, gpus or split.gpus)

    def _share_and_quota(self, user: str) -> tuple[Share, Quota]:
        return (
            self._resolve(Share, user, self._shares, self.settings.shares),
            self._resolve(Quota, user, self._quotas, self.settings.quotas),
        )

    def _resolve(
        self,
        kind: type[_Amounts],
        user: str,
        overrides: Overrides[_Amounts],
        file: dict[str, _Amounts],
    ) -> _Amounts:
        """Amount by amount, the user beats `default`, and the operator beats the settings."""
        amounts: dict[str, float] = {}
        for name in (DEFAULT_USER, user):
            layers = file.get(name), overrides.get((None, name)), overrides.get((self.pool, name))
            for layer in filter(None, layers):
                amounts |= layer.model_dump(exclude_none=True)
        return kind.model_construct(None, **amounts)


_shared = attrgetter(*Divisors._fields)


def _split(supply: Resources, users: int) -> Divisors:
    users = users or 1
    cpus, mem, gpus = supply.cpus / users, supply.mem / users, supply.gpus / users
    return Divisors(cpus or math.inf, mem or math.inf, gpus or math.inf)


def _kept(seconds: float) -> float:
    return math.exp2(-seconds / _HALF_LIFE) if seconds > 0 else 1.0


def _milli(amount: float | None, unset: float) -> float:
    return unset if amount is None else to_milli(amount)
