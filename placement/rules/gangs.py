"""Which hosts could take all the members of a gang together."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placement.cluster.hosts import Hosts
from placement.model.jobs import Job
from placement.packing.amounts import Mask

Counts = NDArray[np.int64]


class Layout(NamedTuple):
    one_per_host: bool
    same: str
    """An attribute of which all the hosts have one value, or nothing."""

    def __str__(self) -> str:
        wishes = ["on different hosts"] * self.one_per_host
        return " ".join(wishes + [f"in one {self.same}"] * bool(self.same))


def hard_layout(job: Job) -> Layout:
    if job.gang == 1 or job.gang_soft:
        return Layout(job.exclusive, "")
    return Layout(job.exclusive or job.gang_unique, job.gang_same)


def layouts(job: Job) -> Iterator[Layout]:
    """From the one that it wishes for to the one that it must have."""
    wished, hard = Layout(job.exclusive or job.gang_unique, job.gang_same), hard_layout(job)
    yield from dict.fromkeys(
        (
            wished,
            Layout(hard.one_per_host, wished.same),
            Layout(wished.one_per_host, hard.same),
            hard,
        )
    )


def most_per_host(job: Job) -> int:
    return 1 if job.gang == 1 or hard_layout(job).one_per_host else job.gang


def together(layout: Layout, hosts: Hosts, slots: Counts) -> Counts:
    """For each row, how many members fit there and on the hosts that may go with it."""
    slots = np.minimum(slots, 1) if layout.one_per_host else slots
    if not layout.same:
        return np.full(len(slots), slots.sum())
    codes = hosts.attributes.codes(layout.same)
    totals = np.bincount(codes, slots, minlength=1).astype(np.int64)
    totals[0] = 0
    return totals[codes]


def tightest(layout: Layout, hosts: Hosts, slots: Counts, members: int) -> Mask | None:
    """The hosts of the value with the least room that is enough, if any has enough."""
    totals = together(layout, hosts, slots)
    enough = (totals >= members) & (slots > 0)
    if not enough.any():
        return None
    if layout.same:
        codes = hosts.attributes.codes(layout.same)
        enough &= codes == codes[np.where(enough, totals, np.inf).argmin()]
    return np.asarray(enough)
