"""Gpus by device. A job asks for whole devices, or for a part of one.

A host's scalars `gpu0`, `gpu1`, ... hold what is free of each device that can be shared. Its `gpus`
are their sum, plus any *plain* gpus, which the cluster assigns itself and so only whole. What a
task holds has the same form, so `plus` and `minus` keep both in step.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from placement.model.resources import MILLI, Resources

_NAME = re.compile(r"gpu(0|[1-9][0-9]{0,8})")
_SLICE = re.compile(r"nvidia\.com/(?:mig-(?:\d+c\.)?(\d+)g\..*|gpu\.shared)")
_MIG_PARTS = 7


@lru_cache(maxsize=4096)
def number_of(scalar: str) -> int | None:
    """The device that a scalar of this name stands for, if any."""
    match = _NAME.fullmatch(scalar)
    return int(match[1]) if match else None


def name_of(number: int) -> str:
    return f"gpu{number}"


def by_device(resources: Resources) -> dict[int, int]:
    """The amount of each device, by its number."""
    return {
        number: amount
        for name, amount in resources.scalars
        if (number := number_of(name)) is not None
    }


def numbers(held: Resources) -> tuple[int, ...]:
    return tuple(sorted(by_device(held))) if held.scalars else ()


def with_devices(offered: Resources) -> Resources:
    """What Mesos offers, with its devices counted in `gpus` too."""
    if not offered.scalars:
        return offered
    return offered._replace(gpus=offered.gpus + sum(by_device(offered).values()))


def counting_devices(size: Resources) -> Resources:
    """A host as people describe it: `gpus` include the devices that it names, or are left out."""
    if not size.scalars:
        return size
    return size._replace(gpus=max(size.gpus, sum(by_device(size).values())))


def as_offered(held: Resources) -> Resources:
    """The inverse of `with_devices`: its `gpus` are only the plain ones."""
    if not held.scalars:
        return held
    return held._replace(gpus=held.gpus - sum(by_device(held).values()))


def as_devices(offered: Resources) -> Resources:
    """As Mesos would offer it if its plain gpus were declared for sharing, after any that are."""
    if not offered.gpus:
        return offered
    first = max(by_device(offered), default=-1) + 1
    devices = tuple(
        (name_of(first + count), min(left, MILLI))
        for count, left in enumerate(range(offered.gpus, 0, -MILLI))
    )
    return offered.plus(Resources(gpus=-offered.gpus, scalars=devices))


def holding(need: Resources, devices: Sequence[int]) -> Resources:
    """What a task holds that has its gpus on these devices. With none, its gpus are plain."""
    each = min(need.gpus, MILLI)
    return need.plus(Resources(scalars=tuple((name_of(number), each) for number in devices)))


def fit(free: Resources, need: Resources) -> Resources | None:
    """What a task would hold here, or None if there is no room for it.

    A part goes on the tightest device that serves. Whole gpus are all plain if they can be, which
    keeps the others for sharing, and else the first devices that are wholly free.
    """
    if not free.covers(need):
        return None
    if not need.gpus:
        return need
    devices = by_device(free)
    count, rest = divmod(need.gpus, MILLI)
    if not count:
        serving = [(amount, number) for number, amount in devices.items() if amount >= rest]
        return holding(need, [min(serving)[1]]) if serving else None
    if rest:
        return None
    if free.gpus - sum(devices.values()) >= need.gpus:
        return need
    whole = sorted(number for number, amount in devices.items() if amount >= MILLI)
    return holding(need, whole[:count]) if len(whole) >= count else None


def charged(resources: Resources) -> Resources:
    """As shares, quotas and accounting count it: slices of gpus, which have names, are gpus too."""
    if not resources.scalars:
        return resources
    sliced = sum(
        amount // MILLI * (_sevenths(name) * MILLI // _MIG_PARTS)
        for name, amount in resources.scalars
    )
    return resources._replace(gpus=resources.gpus + sliced) if sliced else resources


@lru_cache(maxsize=4096)
def _sevenths(scalar: str) -> int:
    """A time slice reaches all of its device, so it counts whole."""
    match = _SLICE.fullmatch(scalar)
    return int(match[1] or _MIG_PARTS) if match else 0


def refusal(need: Resources) -> str | None:
    """Why no job may ask for this, or None if it may."""
    if need.gpus > MILLI and need.gpus % MILLI:
        return f"ask for whole gpus or for a part of one, not for {need.gpus / MILLI:g}"
    if named := numbers(need):
        return f"{name_of(named[0])} names a device; ask for gpus, and one is chosen"
    return None
