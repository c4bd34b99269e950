"""The order in which jobs pass a blocked head: by their owner's usage, then the least work."""

from collections.abc import Collection, Container, Iterator
from heapq import heappop, heappush, heapreplace

from placement.model.resources import NOTHING, Resources
from placement.planning.plan import Plan
from placement.queue.accounts import Account
from placement.queue.backlog import Alike, Shape
from placement.queue.entry import Entry

_Turn = tuple[int, float, int, str, float, Shape, Alike, int]
"""A job's turn by its priority, its work and its age; how long it runs; and where it is filed."""
_Owner = tuple[float, _Turn | tuple[()], int, Account | None, list[_Turn], Resources]
"""Their DRU and first turn, then their heap of turns, and what this plan has given them."""


def in_passing_order(
    plan: Plan, shapes: Collection[Shape], tried: Container[Entry]
) -> Iterator[tuple[Entry, float]]:
    """Each job and how long it runs. The next like job comes only once the last was placed.

    `shapes` may shrink meanwhile. Each owner has a heap, so a placement ranks only them anew. It
    is filled only when their turn comes, since the room is often gone by then.
    """
    policy, placed = plan.pool.policy, plan.placements
    dru_with = plan.pool.queue.ranking.usage_rank() if policy.by_owner else None

    def push(heap: list[_Turn], shape: Shape, alike: Alike, index: int) -> None:
        while alike[index] in placed:
            index += 1
            if index == len(alike):
                return
        entry = alike[index]
        if entry.may_backfill and entry not in tried:
            lasts, urgency = plan.runtime(entry), -entry.priority if dru_with else 0
            work = lasts * (shape.total_cpus or 1) if policy.least_work_first else 0
            heappush(heap, (urgency, work, entry.number, entry.id, lasts, shape, alike, index))

    filed: dict[Account | None, list[tuple[Shape, Alike]]] = {}
    for shape in shapes:
        for alike in shape.alike.values():
            filed.setdefault(alike[0].account if dru_with else None, []).append((shape, alike))
    owners: list[_Owner] = []
    for owner in filed:
        dru = dru_with(owner, NOTHING) if dru_with and owner else 0
        heappush(owners, (dru, (), len(owners), owner, [], NOTHING))
    while owners and shapes:
        dru, _, _, owner, heap, taken = owners[0]
        if not heap:
            for shape, alike in filed[owner]:
                if shape in shapes:
                    push(heap, shape, alike, 0)
        elif (turn := heappop(heap))[5] in shapes:
            lasts, shape, alike, index = turn[4:]
            yield (entry := alike[index]), lasts
            if entry in placed:
                push(heap, shape, alike, index)
                if dru_with:
                    taken = taken.plus(entry.total)
                    dru = dru_with(entry.account, taken)
        if heap:
            heapreplace(owners, (dru, heap[0], 0, owner, heap, taken))
        else:
            heappop(owners)
