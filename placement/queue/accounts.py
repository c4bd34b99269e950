"""A pool's accounts. They form a tree: teams, and then users."""

import math
from collections.abc import Mapping
from typing import TypeVar

from placement.model.resources import NOTHING, Resources, to_milli, total
from placement.queue.usage import HALF_LIFE, Remembered
from placement.settings import Guarantee, PoolSettings, Quota, Share, Team
from placement.teams import downwards

DEFAULT_USER = "default"
_FORGOTTEN_AFTER = 10 * HALF_LIFE
_FEW_ACCOUNTS = 10_000
_NO_SHARE, _NO_QUOTA = Share.model_construct(), Quota.model_construct()

_Amounts = TypeVar("_Amounts", Share, Quota)
Overrides = Mapping[tuple[str | None, str], _Amounts]
"""What operators set while running, by pool (None for all) and user."""


class Account:
    """Of a team, or of one user within one team or none."""

    def __init__(self, name: str, team: str | None = None) -> None:
        self.name = name
        self.team = team
        """The team that a user's account is in, or nothing. None for a team's own account."""
        self.is_team = team is None
        self.parent = self
        self.path: tuple[Account, ...] = (self,)
        """Itself, and then each team above it. All of them are charged."""
        self.twins = [self]
        """The accounts that share its quota: a user has one in each of their teams."""
        self.weight = 1.0
        self.promised = self.guarantee = NOTHING
        """As set, and as far as the pool can keep it."""
        self.jobs = self.queued = self.task_count = 0
        self.used = NOTHING
        self.remembered = Remembered()
        self.active = False
        """Some job under it is queued or has a task."""
        self.active_users = 0
        self.active_teams: dict[Account, None] = {}
        self.may_not_borrow = False
        """Some job of its has asked to stay within the guarantee."""
        self.set_share_and_quota(_NO_SHARE, _NO_QUOTA)

    @property
    def title(self) -> str:
        return f"team {self.name}" if self.is_team else self.name

    def set_share_and_quota(self, share: Share, quota: Quota) -> None:
        self.share, self.quota = share, quota
        self.stated = [_milli(amount, 0) for amount in (share.cpus, share.mem, share.gpus)]
        self._caps = [_milli(amount, math.inf) for amount in (quota.cpus, quota.mem, quota.gpus)]
        self._max_tasks = math.inf if quota.count is None else quota.count
        self.has_quota = min(*self._caps, self._max_tasks) < math.inf
        self.capped = self.may_not_borrow or any(account.has_quota for account in self.path)
        """Whether anything but room may keep its jobs from starting."""

    def charge(self, held: Resources, tasks: int, now: float) -> None:
        """Both are negative when tasks end."""
        for account in self.path:
            account.remembered.advance(now, account.used)
            account.used = account.used.plus(held)
            account.task_count += tasks

    def recall(self, held: Resources, began: float, ended: float, now: float) -> None:
        """Count what was held before a restart."""
        for account in self.path:
            account.remembered.advance(now, account.used)
            account.remembered.add(held, began, ended)

    def set_active(self, active: bool) -> None:
        for account in self.path:
            if account.active == active:
                return
            account.active, parent = active, account.parent
            if not account.is_team:
                parent.active_users += 1 if active else -1
            elif active:
                parent.active_teams[account] = None
            else:
                del parent.active_teams[account]
            active = bool(parent.active_users or parent.active_teams)

    def active_weight(self) -> float:
        """Of its children together."""
        teams = self.active_teams
        return self.active_users + (sum(team.weight for team in teams) if teams else 0)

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

    def guarantees(self, need: Resources, beside: Resources) -> bool:
        return is_within(self.guarantee, need, beside)


def is_within(guarantee: Resources, need: Resources, beside: Resources) -> bool:
    """The job must need something that is guaranteed, and gpus only if those are."""
    cpus, mem, _, gpus, _, _ = guarantee
    if need.gpus and beside.gpus + need.gpus > gpus:
        return False
    if (cpus and beside.cpus + need.cpus > cpus) or (mem and beside.mem + need.mem > mem):
        return False
    return bool(need.gpus or (cpus and need.cpus) or (mem and need.mem))


class Accounts:
    def __init__(
        self, pool: str, settings: PoolSettings, shares: Overrides[Share], quotas: Overrides[Quota]
    ) -> None:
        self.pool = pool
        self.settings = settings
        self.root = Account("")
        self.teams: dict[str, Account] = {}
        """Each after its parent."""
        self.with_jobs: dict[Account, None] = {}
        """Those of users."""
        self.any_guarantee = False
        self._shares = shares
        self._quotas = quotas
        self._of_user: dict[str, list[Account]] = {}
        self._purge_beyond = _FEW_ACCOUNTS

    def of_user(self, user: str) -> list[Account]:
        return self._of_user.get(user, [])

    def of(self, user: str, team: str = "") -> Account:
        """The account, or what it would be if the user had a job here."""
        for account in self.of_user(user):
            if account.team == team:
                return account
        self._attach(account := Account(user, team))
        return account

    def open(self, user: str, team: str, now: float) -> Account:
        """The same, kept for as long as its past usage counts."""
        account = self.of(user, team)
        if account not in self.of_user(user):
            if len(self._of_user) > self._purge_beyond:
                self._forget_idle(now - _FORGOTTEN_AFTER)
            account.twins = self._of_user.setdefault(user, [])
            account.twins.append(account)
        return account

    def join(self, user: str, team: str, now: float) -> Account:
        account = self.open(user, team, now)
        account.jobs += 1
        self.with_jobs[account] = None
        return account

    def leave(self, account: Account) -> None:
        account.jobs -= 1
        if not account.jobs:
            del self.with_jobs[account]

    def reload(self, teams: Mapping[str, Team], now: float) -> None:
        """Build the tree anew. Each account keeps what it has used."""
        old, self.teams, self.root = self.teams, {}, Account("")
        for name, parent in downwards(teams):
            team = self.teams[name] = Account(name)
            if name in old:
                team.remembered = old[name].remembered
                team.remembered.advance(now, old[name].used)
            team.parent = self.teams[parent] if parent else self.root
            team.path = (team, *team.parent.path) if parent else (team,)
            team.weight, team.promised = teams[name].weight or 1, _amounts(teams[name].guarantee)
            team.set_share_and_quota(_NO_SHARE, teams[name].quota)
        self.any_guarantee = any(team.promised != NOTHING for team in self.teams.values())
        for account in (each for twins in self._of_user.values() for each in twins):
            self._attach(account)
            for team in account.path[1:]:
                team.used = team.used.plus(account.used)
                team.task_count += account.task_count
            active, account.active = account.active, False
            account.set_active(active)

    def fit_guarantees(self, size: Resources) -> None:
        """Where teams were promised more than their parent or the pool has, all lose alike."""
        for team in self.teams.values():
            team.guarantee = NOTHING
        for resource in Guarantee.model_fields:
            own = {team: getattr(team.promised, resource) for team in self.teams.values()}
            below = dict.fromkeys((self.root, *own), 0)
            for team in reversed(own):
                below[team.parent] += own[team] or below[team]
            kept = {self.root: min(1.0, getattr(size, resource) / (below[self.root] or 1))}
            for team, amount in own.items():
                part = kept[team.parent]
                kept[team] = (
                    part * min(1.0, amount / below[team]) if amount and below[team] else part
                )
                team.guarantee = team.guarantee.plus(Resources(**{resource: round(amount * part)}))

    def used(self) -> Resources:
        return total(account.used for account in self.with_jobs)

    def _attach(self, account: Account) -> None:
        team = self.teams.get(account.team or "")
        account.parent, account.path = team or self.root, (account, *(team.path if team else ()))
        account.set_share_and_quota(
            self._resolve(Share, account.name, self._shares, self.settings.shares),
            self._resolve(Quota, account.name, self._quotas, self.settings.quotas),
        )

    def _forget_idle(self, since: float) -> None:
        self._of_user = {
            user: twins
            for user, twins in self._of_user.items()
            if any(account.jobs or account.remembered.at > since for account in twins)
        }
        self._purge_beyond = 2 * len(self._of_user) + _FEW_ACCOUNTS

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


def _amounts(guarantee: Guarantee) -> Resources:
    return Resources.of(guarantee.cpus or 0, guarantee.mem or 0, gpus=guarantee.gpus or 0)


def _milli(amount: float | None, unset: float) -> float:
    return unset if amount is None else to_milli(amount)
