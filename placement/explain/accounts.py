"""What users and teams have, and were promised: as figures, and in words for `why`."""

import math
from collections.abc import Iterator, Sequence

from placement.explain.answers import TeamView, UserView
from placement.model.phrases import beyond_quota, counted, in_words, listed, quota_amount
from placement.model.resources import MILLI, NOTHING, Resources
from placement.model.units import format_amount
from placement.planning.guarantees import guaranteed
from placement.planning.pool import Pool
from placement.queue.accounts import Account, Accounts
from placement.queue.allowance import Allowance
from placement.queue.entry import Entry
from placement.queue.ranking import DruRanking
from placement.queue.shares import Shares
from placement.settings import Guarantee, Share


def user_views(pool: Pool, now: float) -> Iterator[UserView]:
    shares = Shares(pool.queue.accounts, pool.fleet.supply())
    for account in sorted(pool.queue.accounts.with_jobs, key=lambda each: (each.name, each.team)):
        yield UserView(
            user=account.name,
            pool=pool.name,
            used=account.used,
            tasks=account.task_count,
            waiting=_waiting(pool, account),
            share=account.share.model_copy(update=_in_force(shares, account)),
            quota=account.quota,
            dru=shares.dru(account),
            team=account.team or "",
            remembered=_remembered(account, now),
        )


def team_views(accounts: Accounts, pool: Pool | None, now: float) -> Iterator[TeamView]:
    """There is no pool until it has a host or a job."""
    shares = Shares(accounts, pool.fleet.supply() if pool else NOTHING)
    waiting = dict.fromkeys(accounts.teams.values(), 0)
    for user in accounts.with_jobs:
        for team in user.path[1:]:
            waiting[team] += _waiting(pool, user) if pool else 0
    borrowed = _borrowed_by_team(accounts)
    for team in accounts.teams.values():
        yield TeamView(
            team=team.name,
            pool=accounts.pool,
            parent=team.parent.name,
            weight=team.weight,
            promised=team.promised,
            guarantee=team.guarantee,
            quota=team.quota,
            share=Share.model_construct(None, **_in_force(shares, team) if team.active else {}),
            used=team.used,
            borrowed=borrowed[team],
            remembered=_remembered(team, now),
            tasks=team.task_count,
            waiting=waiting[team],
            dru=shares.dru(team),
        )


def borrowing(pool: Pool, running: Sequence[Entry]) -> list[Entry]:
    """Those of these jobs that run in the pool, if it has guarantees, and that none covers."""
    queue, jobs = pool.queue, [job for job in running if job.job.pool == pool.name]
    if not (jobs and has_guarantees(queue.accounts)):
        return []
    tops = {job.account.path[-1] for job in jobs}
    kin = {user: theirs for user, theirs in queue.running.items() if user.path[-1] in tops}
    covered = guaranteed(queue.accounts, kin)
    return [job for job in jobs if job.job.borrow and not (job in covered or job.tasks[0].dying)]


def kept_out(entry: Entry) -> str | None:
    """Why a quota or a guarantee does not admit the job."""
    allowance, tasks = Allowance(), entry.job.gang
    if allowance.admits(entry):
        return None
    for account in entry.account.path:
        if part := account.excess(entry.total, tasks):
            return beyond_quota(
                entry.total, tasks, account.title, part, getattr(account.quota, part)
            )
    if excess := allowance.excess(entry.account, entry.total, tasks):
        account, part = excess
        cap = quota_amount(part, getattr(account.quota, part))
        return f"it would take {account.title} over their quota of {cap}"
    whose = (
        f"the guarantee of team {entry.job.team} has no room for it"
        if entry.job.team
        else "its owner is in no team"
    )
    return f"it may not borrow, and {whose}"


def of_accounts(pool: Pool, entry: Entry) -> list[str]:
    account, shares = entry.account, Shares(pool.queue.accounts, pool.fleet.supply())
    usage = f"{in_words(account.used)} in {counted(account.task_count, 'task')}"
    details = [f"Its owner, {account.name}, runs {usage if account.task_count else 'nothing'}"]
    if isinstance(pool.queue.ranking, DruRanking) and (share := _in_force(shares, account)):
        amounts = [format_amount(name, round(amount, 2)) for name, amount in share.items()]
        details[0] += f": {shares.dru(account):.0%} of their share of {listed(amounts)}"
    for each in account.path:
        if each is not account:
            details.append(_of_team(each, shares))
        if caps := each.quota.model_dump(exclude_none=True):
            amounts = [quota_amount(*cap) for cap in caps.items()]
            details.append(f"The quota of {each.title} is {listed(amounts)}")
    if entry.tasks and not entry.tasks[0].dying and has_guarantees(pool.queue.accounts):
        details.append(_of_room(pool, entry))
    return details


def _of_room(pool: Pool, entry: Entry) -> str:
    if borrowing(pool, [entry]):
        return "It runs on borrowed room"
    teams = (team for team in entry.account.path[1:] if team.promised != NOTHING)
    if not entry.job.borrow or any(_beyond(team, team.guarantee) == NOTHING for team in teams):
        return "It runs within a guarantee"
    return "It runs within a guarantee, but may have to go in place of its team's borrowed tasks"


def has_guarantees(accounts: Accounts) -> bool:
    """One of gpus, set for every pool, is none in a pool without gpus."""
    return any(team.guarantee != NOTHING for team in accounts.teams.values())


def _of_team(team: Account, shares: Shares) -> str:
    clauses = []
    for name in Guarantee.model_fields:
        used, promised, kept = (
            getattr(each, name) / MILLI for each in (team.used, team.promised, team.guarantee)
        )
        if kept:
            gap = (
                format_amount(name, abs(used - kept))
                .removesuffix("s")
                .removesuffix(f" {name[:-1]}")
            )
            side = "all of" if used == kept else f"{gap} {'beyond' if used > kept else 'short of'}"
            scaled = f", which is scaled down to {format_amount(name, kept)}" * (kept < promised)
            clauses.append(f"{format_amount(name, used)}, {side} its guarantee{scaled}")
    return (
        f"Team {team.name} uses {'; and '.join(clauses) or f'{shares.dru(team):.0%} of its share'}"
    )


def _in_force(shares: Shares, account: Account) -> dict[str, float]:
    return {name: n / MILLI for name, n in shares.of(account)._asdict().items() if n < math.inf}


def _waiting(pool: Pool, user: Account) -> int:
    return user.jobs - len(pool.queue.running.get(user, ()))


def _remembered(account: Account, now: float) -> Resources:
    cpus, mem, gpus = map(round, account.remembered.mean(now, account.used))
    return Resources(cpus, mem, gpus=gpus)


def _borrowed_by_team(accounts: Accounts) -> dict[Account, Resources]:
    """A team with no guarantee of its own is covered by those of the teams in it."""
    borrowed = dict.fromkeys(accounts.teams.values(), NOTHING)
    covered = dict.fromkeys((accounts.root, *borrowed), NOTHING)
    for team in reversed(accounts.teams.values()) if has_guarantees(accounts) else ():
        borrowed[team] = _beyond(
            team, covered[team] if team.promised == NOTHING else team.guarantee
        )
        covered[team.parent] = covered[team.parent].plus(team.used.minus(borrowed[team]))
    return borrowed


def _beyond(team: Account, covered: Resources) -> Resources:
    """Of the resources that it has a guarantee of, or of all if it has none."""
    beyond = team.used.minus(covered).most(NOTHING)
    names = [name for name in Guarantee.model_fields if getattr(team.promised, name)]
    return Resources(**{name: getattr(beyond, name) for name in names or Guarantee.model_fields})
