"""Exact amounts. Scalars are whole thousandths, as in Mesos, so sums never drift."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import NamedTuple

MILLI = 1000

Scalars = tuple[tuple[str, int], ...]

_AMOUNT = itemgetter(1)
# Every offer and task does this arithmetic. So it skips argument parsing, and it unpacks `a + b`,
# since a plain tuple comes apart much faster than two named ones.
_new = tuple.__new__


def to_milli(amount: float) -> int:
    """Round to thousandths as Mesos does, halves up. Call it once, at the edge."""
    return int(amount * MILLI + 0.5)


def set_item(name: str, item: str) -> str:
    """The name under which one item of a Mesos set resource is counted, as a scalar of 1."""
    return f"{name}={item}"


class Resources(NamedTuple):
    """Thousandths of cpus, MB, gpus and named scalars, and a plain count of ports.

    Build one from everyday units with `Resources.of`. `scalars` is sorted and holds no zeros.
    """

    cpus: int = 0
    mem: int = 0
    disk: int = 0
    gpus: int = 0
    ports: int = 0
    scalars: Scalars = ()

    @classmethod
    def of(
        cls,
        cpus: float = 0,
        mem: float = 0,
        disk: float = 0,
        gpus: float = 0,
        ports: int = 0,
        scalars: Mapping[str, float] | None = None,
    ) -> Resources:
        named = _tidy({name: to_milli(value) for name, value in scalars.items()}) if scalars else ()
        return _new(
            cls, (to_milli(cpus), to_milli(mem), to_milli(disk), to_milli(gpus), ports, named)
        )

    def plus(self, other: Resources) -> Resources:
        cpus, mem, disk, gpus, ports, scalars, cpus2, mem2, disk2, gpus2, ports2, scalars2 = (
            self + other
        )
        if scalars2:
            scalars = _merge(scalars, scalars2, 1)
        return _new(
            Resources,
            (cpus + cpus2, mem + mem2, disk + disk2, gpus + gpus2, ports + ports2, scalars),
        )

    def minus(self, other: Resources) -> Resources:
        """The difference, which is negative where `other` is larger."""
        cpus, mem, disk, gpus, ports, scalars, cpus2, mem2, disk2, gpus2, ports2, scalars2 = (
            self + other
        )
        if scalars2:
            scalars = _merge(scalars, scalars2, -1)
        return _new(
            Resources,
            (cpus - cpus2, mem - mem2, disk - disk2, gpus - gpus2, ports - ports2, scalars),
        )

    def covers(self, need: Resources) -> bool:
        cpus, mem, disk, gpus, ports, _, cpus2, mem2, disk2, gpus2, ports2, scalars2 = self + need
        if cpus < cpus2 or mem < mem2 or disk < disk2 or gpus < gpus2 or ports < ports2:
            return False
        return not scalars2 or self._has(scalars2)

    def most(self, other: Resources) -> Resources:
        """The larger of each amount."""
        names = dict(self.scalars + other.scalars)
        scalars = _tidy({name: max(self.scalar(name), other.scalar(name)) for name in names})
        return _new(Resources, (*map(max, self[:5], other[:5]), scalars))

    def least(self, other: Resources) -> Resources:
        """The smaller of each amount."""
        return self.plus(other).minus(self.most(other))

    def scalar(self, name: str) -> int:
        for known, amount in self.scalars:
            if known == name:
                return amount
        return 0

    def amounts(self) -> dict[str, float]:
        """Every amount by name, in everyday units: cpus, MB, gpus, ports."""
        return {
            "cpus": self.cpus / MILLI,
            "mem": self.mem / MILLI,
            "disk": self.disk / MILLI,
            "gpus": self.gpus / MILLI,
            "ports": self.ports,
            **{name: amount / MILLI for name, amount in self.scalars},
        }

    def _has(self, scalars: Scalars) -> bool:
        return all(self.scalar(name) >= amount for name, amount in scalars)


NOTHING = Resources()


def total(amounts: Iterable[Resources], start: Resources = NOTHING) -> Resources:
    cpus, mem, disk, gpus, ports, scalars = start
    for cpus2, mem2, disk2, gpus2, ports2, scalars2 in amounts:
        cpus, mem, disk = cpus + cpus2, mem + mem2, disk + disk2
        gpus, ports = gpus + gpus2, ports + ports2
        if scalars2:
            scalars = _merge(scalars, scalars2, 1)
    return _new(Resources, (cpus, mem, disk, gpus, ports, scalars))


def _merge(left: Scalars, right: Scalars, sign: int) -> Scalars:
    merged = dict(left)
    for name, amount in right:
        merged[name] = merged.get(name, 0) + sign * amount
    return _tidy(merged)


def _tidy(scalars: Mapping[str, int]) -> Scalars:
    return tuple(sorted(filter(_AMOUNT, scalars.items())))
