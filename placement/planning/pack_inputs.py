"""The hosts and the jobs of one pool that `pack` was given, checked and turned into arrays."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import count

import numpy as np

from placement.cluster.attributes import AttributeIndex
from placement.cluster.hosts import Hosts, Rows
from placement.errors import InputError
from placement.model.constraints import Constraint
from placement.model.devices import (
    as_devices,
    as_offered,
    by_device,
    counting_devices,
    name_of,
    refusal,
    with_devices,
)
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.resources import MILLI, NOTHING, Resources
from placement.packing.amounts import Amounts, Mask
from placement.packing.columns import all_have, column_of, resources_of

_MOST = 10**12 * MILLI
"""The kernel compares amounts as floats, which are exact up to here."""
_MOST_DEVICES = 256
_NO_ROWS = np.zeros(0, np.intp)


class ListedJobs:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self.jobs = jobs
        self.ids: list[str] = column_of(jobs, "id")
        self.needs = _checked("job", self.ids, jobs)
        self.want_parts = bool((self.needs.column("gpus") % MILLI).any())
        if self.want_parts or self.needs.numbers:
            for job in jobs:
                if reason := refusal(job.resources):
                    raise InputError(f"job {job.id}: {reason}")

        self.kinds: list[tuple[Constraint, ...]] = [()]
        """The distinct sets of constraints."""
        self.kind_of = np.zeros(len(jobs), np.intp)
        if not all_have(jobs, "constraints", ()):
            # Hashing constraints is slow, and many jobs share one object.
            held = column_of(jobs, "constraints")
            objects = dict(zip(map(id, held), held, strict=True))
            numbers: dict[tuple[Constraint, ...], int] = {}
            by_object = {
                key: numbers.setdefault(kind, len(numbers)) for key, kind in objects.items()
            }
            self.kind_of[:] = [*map(by_object.__getitem__, map(id, held))]
            self.kinds = [*numbers]

        self.singles = sorted(self._singles())
        """The positions of those that need more than a fixed mask, and so go one at a time."""

    @cached_property
    def positions(self) -> dict[str, int]:
        return dict(zip(self.ids, count()))

    def group_size(self, job: Job) -> int:
        return self._group_sizes[job.user, job.group.id] if job.group else 1

    @cached_property
    def _group_sizes(self) -> Counter[tuple[str, str]]:
        return Counter((job.user, job.group.id) for job in self.jobs if job.group)

    def _singles(self) -> set[int]:
        soft = np.array([any(constraint.soft for constraint in kind) for kind in self.kinds])
        found = {*soft[self.kind_of].nonzero()[0].tolist()}
        for field, usual in (("exclusive", False), ("group", None), ("gang", 1)):
            if not all_have(self.jobs, field, usual):
                found.update(n for n, job in enumerate(self.jobs) if getattr(job, field) != usual)
        for position in found:
            if self.jobs[position].gang < 1:
                raise InputError(f"job {self.ids[position]}: a gang has at least one member")
        return found


class ListedHosts(Hosts):
    """All are usable. Maintenance, and keeping jobs off gpus that they lack, are the engine's."""

    def __init__(self, hosts: Sequence[Host]) -> None:
        self._hosts = hosts
        self.names: list[str] = column_of(hosts, "name")
        self.sizes = _checked("host", self.names, hosts)
        self.attributes = AttributeIndex(hosts)
        self.present = self.usable = np.ones(len(hosts), np.bool_)
        self.unavailable_at = np.full(len(hosts), math.inf)
        self.versions = np.zeros(len(hosts), np.int64)
        self.busy = np.zeros(len(hosts), np.bool_)
        """The rows with a task. A pass adds to them."""
        if not all_have(hosts, "used", NOTHING):
            self.busy[:] = [host.used != NOTHING for host in hosts]

    def have_gpus(self) -> bool:
        return bool(self.sizes.numbers or self.sizes.column("gpus").any())

    def free(self, *, share_plain_gpus: bool) -> Amounts:
        """What is free at the start. It first brings `sizes` into the same form."""
        hosts, reform = self._hosts, cache(_sharing if share_plain_gpus else counting_devices)
        too_many = self.sizes.column("gpus") > _MOST_DEVICES * MILLI
        if share_plain_gpus and too_many.any():
            name = self.names[too_many.argmax()]
            raise InputError(f"host {name}: at most {_MOST_DEVICES} gpus a host can be shared")
        if share_plain_gpus or self.sizes.numbers:
            self.sizes = Amounts.of([reform(host.resources) for host in hosts])
        free = self.sizes.copy()
        for row in self.busy.nonzero()[0].tolist():
            free.set(row, _unused(self.sizes.get(row), hosts[row].used))
        return free

    @property
    def without_gpus(self) -> None:
        return None

    def host(self, row: int) -> Host:
        return self._hosts[row]

    def idle(self) -> Mask:
        return ~self.busy

    def peers(self, job: Job) -> Rows:
        return _NO_ROWS

    def named(self, agent_ids: Iterable[str]) -> Mask:
        return np.isin(self.names, [*agent_ids])


def _sharing(size: Resources) -> Resources:
    return with_devices(as_devices(as_offered(counting_devices(size))))


def _unused(size: Resources, used: Resources) -> Resources:
    """Gpus in use on no stated device are the plain ones first, and then the last devices."""
    left = as_offered(size).minus(as_offered(counting_devices(used)))
    for number, amount in sorted(by_device(left).items(), reverse=True):
        if (taken := min(-left.gpus, amount)) > 0:
            left = left.plus(Resources(gpus=taken, scalars=((name_of(number), -taken),)))
    return with_devices(left.most(NOTHING))


def _checked(kind: str, names: Sequence[str], rows: Sequence[Host] | Sequence[Job]) -> Amounts:
    with suppress(OverflowError, ValueError):
        amounts = resources_of(rows)
        cells = amounts.matrix, amounts.devices
        if all(each.min(initial=0) >= 0 and each.max(initial=0) <= _MOST for each in cells):
            return amounts
    sizes = (row.resources for row in rows)
    name = next(
        name
        for name, size in zip(names, sizes, strict=True)
        if not all(0 <= amount <= _MOST for amount in (*size[:5], *dict(size.scalars).values()))
    )
    raise InputError(f"{kind} {name}: an amount is negative, or above {_MOST / MILLI:g}")
