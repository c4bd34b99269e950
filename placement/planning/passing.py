"""The order in which jobs pass a blocked head: by their owner's usage, then the least work."""

from collections.abc import Collection, Container, Iterator
from heapq import heapify, heappop, heappush, heapreplace

from placement.model.resources import NOTHING
from placement.planning.plan import Plan
from placement.queue.accounts import Account
from placement.queue.backlog import Alike, Shape
from placement.queue.entry import Entry

_Next = tuple[int, float, int, str, float, Shape, Alike, int]
"""A job's turn by its priority, its work and its age; how long it runs; and where it is filed."""


def in_passing_order(
    plan: Plan, shapes: Collection[Shape], tried: Container[Entry]
) -> Iterator[tuple[Entry, float]]:
    """Each job and how long it runs. The next like job comes only once the last was placed.

    `shapes` may shrink meanwhile. Each owner has a heap, so a placement ranks only them anew.
    """
    policy, placed = plan.pool.policy, plan.placements
    dru_with = plan.pool.queue.ranking.usage_rank() if policy.by_owner else None
    heaps: dict[Account | None, list[_Next]] = {}

    def push(shape: Shape, alike: Alike, index: int) -> None:
        while alike[index] in placed:
            index += 1
            if index == len(alike):
                return
        entry = alike[index]
        if entry.may_backfill and entry not in tried:
            owner, turn = (entry.account, -entry.priority) if dru_with else (None, 0)
            lasts = plan.runtime(entry)
            work = lasts * (shape.total_cpus or 1) if policy.least_work_first else 0
            item = turn, work, entry.number, entry.id, lasts, shape, alike, index
            heappush(heaps.setdefault(owner, []), item)

    for shape in shapes:
        for alike in shape.alike.values():
            push(shape, alike, 0)
    owners = [
        (dru_with(owner, NOTHING) if dru_with and owner else 0, heap[0], heap, NOTHING)
        for owner, heap in heaps.items()
    ]
    heapify(owners)
    while owners and shapes:
        dru, (_, _, _, _, lasts, shape, alike, index), heap, taken = owners[0]
        heappop(heap)
        if shape in shapes:
            yield (entry := alike[index]), lasts
            if entry in placed:
                push(shape, alike, index)
                if dru_with:
                    taken = taken.plus(entry.total)
                    dru = dru_with(entry.account, taken)
        if heap:
            heapreplace(owners, (dru, heap[0], heap, taken))
        else:
            heappop(owners)
