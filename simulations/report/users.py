"""Who waited how long, and who used what against their share."""

from typing import NamedTuple

import numpy as np

from placement.settings import Settings, Share
from simulations.report.columns import SHOWN, Columns, Floats, Indices, fraction

_MAX_USERS = 8
_MAX_DOUBLINGS = 8
_SMALLEST_CLASS = 0.25


class Waits(NamedTuple):
    label: str
    jobs: int
    mean: float
    p95: float
    longest: float


class Usage(NamedTuple):
    user: str
    resource: str
    """The one of which the user took the largest part."""
    used: Floats
    share: Floats
    """Both are fractions of the cluster. The share is NaN while the user has no job."""


def waits_by_size(columns: Columns) -> list[Waits]:
    """In classes of cpus that double."""
    cpus = np.maximum(columns.size[:, 0], _SMALLEST_CLASS)
    doublings = np.ceil(np.log2(cpus)).astype(np.intp)
    doublings = np.maximum(doublings, doublings.max(initial=0) - _MAX_DOUBLINGS)
    rows = [
        _waits(f"up to {2.0**power:,g} cpu{'s' * (power != 0)}", columns, doublings, power)
        for power in np.unique(doublings).tolist()
    ]
    return [row for row in rows if row.jobs]


def waits_by_user(columns: Columns) -> list[Waits]:
    heaviest = _heaviest(columns)
    rows = [_waits(columns.users[user], columns, columns.user, user) for user in heaviest]
    if others := len(columns.users) - len(heaviest):
        rest = np.isin(columns.user, heaviest).astype(np.intp)
        rows.append(_waits(f"{others:,} more", columns, rest, 0))
    return [row for row in rows if row.jobs]


def usage(columns: Columns, settings: Settings) -> list[Usage]:
    """Over the whole cluster, by the shares that hold for every pool."""
    present_from, present_until, present_user = _presence(columns)
    active = np.maximum(columns.level(present_from, present_until), 1)
    result = []
    for user in _heaviest(columns):
        name, own = columns.users[user], present_user == user
        filled = [columns.filled(resource, columns.user == user) for resource in range(len(SHOWN))]
        resource = int(np.argmax(np.sum(filled, axis=1)))
        shares = (settings.shares.get(owner, Share()) for owner in (name, "default"))
        fixed = next(filter(None, (getattr(share, SHOWN[resource]) for share in shares)), None)
        share = fraction(np.full_like(active, fixed), columns.supply[resource]) if fixed else None
        here = columns.level(present_from[own], present_until[own]) > 1e-6
        line = np.where(here, 1 / active if share is None else share, np.nan)
        result.append(Usage(name, SHOWN[resource], filled[resource], line))
    return result


def _waits(label: str, columns: Columns, classes: Indices, wanted: int) -> Waits:
    rows = columns.last & (classes == wanted)
    waits = columns.start[rows] - columns.submit[rows]
    if not len(waits):
        return Waits(label, 0, 0, 0, 0)
    p95 = np.sort(waits)[int(0.95 * len(waits))]
    return Waits(label, len(waits), float(waits.mean()), float(p95), float(waits.max()))


def _heaviest(columns: Columns) -> list[int]:
    cpu_time = np.bincount(columns.user, (columns.end - columns.start) * columns.size[:, 0])
    return [int(user) for user in np.argsort(-cpu_time, kind="stable")[:_MAX_USERS]]


def _presence(columns: Columns) -> tuple[Floats, Floats, Indices]:
    """Intervals that do not overlap for one user, and cover the time in which they had a job."""
    order = np.lexsort((columns.queued_at, columns.user))
    user = columns.user[order]
    # Each user gets a stretch of the axis, so that one running maximum serves them all.
    offset = user * 2 * columns.span
    reach = np.maximum.accumulate(columns.end[order] + offset)
    starts = np.maximum(columns.queued_at[order] + offset, np.append(0, reach)[:-1])
    return starts - offset, reach - offset, user
