"""Who waited how long, and who used what against their share."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from placement.model.resources import total
from placement.model.units import format_amount
from placement.queue.accounts import Accounts
from placement.settings import Settings, Share
from placement.teams import downwards, lineage, teams_in
from simulations.capacity.shapes import pool_of
from simulations.report.levels import Intervals, Level, Steps, fraction, level_of_steps
from simulations.results.columns import Columns, Floats, Indices, Mask, amounts
from simulations.results.run import Run
from simulations.results.summary import CHARTED

_MAX_USERS = 8
_MAX_TEAMS = 20
_MAX_DOUBLINGS = 8
_SMALLEST_CLASS = 1 / 8


class WaitsRow(NamedTuple):
    label: str
    jobs: int
    mean: float
    p95: float
    longest: float
    recorded: float | None
    """The mean of the same jobs in the log."""


class UsageLines(NamedTuple):
    name: str
    resource: str
    """The one of which the user or team took the largest part."""
    used: Level
    share: Level
    """Both are fractions of the cluster. The share is NaN while the user has no job.

    For a team it is the guarantee, and NaN without one.
    """


def waits_by_size(columns: Columns, resource: int) -> list[WaitsRow]:
    """In classes that double. A gang's size is that of all its members."""
    name, size = CHARTED[resource], columns.size[:, resource] * columns.members
    doublings = np.ceil(np.log2(np.maximum(size, _SMALLEST_CLASS))).astype(np.intp)
    doublings = np.maximum(doublings, doublings.max(initial=0) - _MAX_DOUBLINGS)
    classes = {f"no {name.replace('mem', 'memory')}": size == 0} | {
        f"up to {format_amount(name, 2.0**power)}": (doublings == power) & (size > 0)
        for power in sorted(set(doublings.tolist()))
    }
    return _table(columns, classes)


def waits_by_user(columns: Columns, resource: int) -> list[WaitsRow]:
    """The heaviest users, whoever had the longest wait, and whoever waited longest on average."""
    shown = _heaviest(columns, resource)
    if columns.counted.any():
        user, waits = (
            one[columns.counted] for one in (columns.user, columns.start - columns.submit)
        )
        means = fraction(np.bincount(user, waits).astype(float), np.bincount(user).astype(float))
        shown += [int(user[waits.argmax()]), int(means.argmax())]
    rows = _table(columns, {columns.users[user]: columns.user == user for user in shown})
    others = f"{len(columns.users) - len(set(shown)):,} more"
    rest = _table(columns, {others: ~np.isin(columns.user, shown)})
    return sorted(rows, key=lambda row: -row.mean) + rest


def usage(columns: Columns, scarce: int, supply: Sequence[Steps], run: Run) -> list[UsageLines]:
    """Over the whole cluster, by the shares that hold for every pool."""
    span = columns.span
    present_from, present_until, present_user = _presence(columns)
    active = np.maximum(Intervals(present_from, present_until, span).level().mean, 1)
    had = np.array([level_of_steps(*steps, span).mean for steps in supply])
    result = []
    for user in _heaviest(columns, scarce):
        name, rows, own = columns.users[user], columns.user == user, present_user == user
        work = (columns.end - columns.start)[rows] @ columns.size[rows]
        resource = int(fraction(work, had.mean(axis=1)).argmax())
        running = Intervals(columns.start[rows], columns.end[rows], span)
        used = running.part_of(supply[resource], columns.size[rows, resource])
        shares = (run.settings.shares.get(owner, Share()) for owner in (name, "default"))
        fixed = next(filter(None, (getattr(share, CHARTED[resource]) for share in shares)), None)
        share = fraction(np.full_like(active, fixed), had[resource]) if fixed else 1 / active
        here = Intervals(present_from[own], present_until[own], span).level().mean > 1e-6
        line = Level.of_bins(np.where(here, share, np.nan), span)
        result.append(UsageLines(name, CHARTED[resource], used, line))
    return result


def waits_by_team(columns: Columns, resource: int, settings: Settings) -> list[WaitsRow]:
    return _table(columns, _heaviest_teams(columns, resource, settings, _MAX_TEAMS))


def team_usage(
    columns: Columns, scarce: int, supply: Sequence[Steps], run: Run
) -> list[UsageLines]:
    """In what is guaranteed to each, or else in the scarce resource."""
    span, result, pools = columns.span, [], [*_accounts_by_pool(run)]
    for name, rows in _heaviest_teams(columns, scarce, run.settings, _MAX_USERS).items():
        promised = amounts(pool.teams[name].guarantee for pool in pools).sum(axis=0)
        resource = max(range(len(CHARTED)), key=lambda r: (promised[r] > 0, r == scarce))
        running = Intervals(columns.start[rows], columns.end[rows], span)
        used = running.part_of(supply[resource], columns.size[rows, resource])
        had = level_of_steps(*supply[resource], span).mean
        line = fraction(np.full_like(had, promised[resource] or np.nan), had)
        result.append(UsageLines(name, CHARTED[resource], used, Level.of_bins(line, span)))
    return result


def _accounts_by_pool(run: Run) -> Iterator[Accounts]:
    """With the guarantees that hold there: a pool may have its own, or be too small for them."""
    sizes = [(pool_of(host, run.settings.pool_attribute), host.resources) for host in run.hosts]
    for pool in dict(sizes):
        accounts = Accounts(pool, run.settings, {}, {})
        accounts.reload(teams_in(pool, run.settings, {}), run.start)
        accounts.fit_guarantees(total(size for where, size in sizes if where == pool))
        yield accounts


def _heaviest_teams(
    columns: Columns, resource: int, settings: Settings, most: int
) -> dict[str, Mask]:
    """Each after its parent, with its own rows and those of the teams in it."""
    under: dict[str, list[int]] = {name: [] for name, _ in downwards(settings.teams)}
    for number, team in enumerate(columns.teams):
        for name in lineage(settings.teams, team):
            under[name].append(number)
    work = np.bincount(columns.team, (columns.end - columns.start) * columns.size[:, resource])
    shown = sorted(filter(under.__getitem__, under), key=lambda name: -work[under[name]].sum())
    return {name: np.isin(columns.team, own) for name, own in under.items() if name in shown[:most]}


def _table(columns: Columns, classes: dict[str, Mask]) -> list[WaitsRow]:
    table = []
    for label, rows in classes.items():
        waits = np.sort((columns.start - columns.submit)[rows & columns.counted])
        if jobs := len(waits):
            p95 = float(waits[int(0.95 * jobs)])
            real = columns.recorded[rows & columns.counted & ~np.isnan(columns.recorded)]
            recorded = float(real.mean()) if len(real) else None
            table.append(
                WaitsRow(label, jobs, float(waits.mean()), p95, float(waits[-1]), recorded)
            )
    return table


def _heaviest(columns: Columns, resource: int) -> list[int]:
    work = np.bincount(columns.user, (columns.end - columns.start) * columns.size[:, resource])
    return [int(user) for user in np.argsort(-work, kind="stable")[:_MAX_USERS]]


def _presence(columns: Columns) -> tuple[Floats, Floats, Indices]:
    """Intervals that do not overlap for one user, and cover the time in which they had a job."""
    order = np.lexsort((columns.queued_at, columns.user))
    user = columns.user[order]
    # Each user gets a stretch of the axis, so that one running maximum serves them all.
    offset = user * 2 * columns.span
    reach = np.maximum.accumulate(columns.end[order] + offset)
    starts = np.maximum(columns.queued_at[order] + offset, np.append(0, reach)[:-1])
    return starts - offset, reach - offset, user
