"""Which shapes of job are worth trying on the offers that a plan leaves."""

from bisect import bisect_left
from collections.abc import Iterable

from placement.cluster.fleet import Fleet
from placement.planning.plan import Plan
from placement.queue.shapes import Shape


def fitting(plan: Plan, shapes: Iterable[Shape]) -> list[Shape]:
    """The shapes that may fit. No other does."""
    free_cpus, fleet = plan.free_cpus, plan.fleet
    shapes = [shape for shape in shapes if shape.total_cpus <= free_cpus]
    if not shapes:
        return []
    found: list[Shape] = []
    roomy: set[int] = set()
    unchanged = None if fleet.any_maintenance else (fleet.version + fleet.census.version, None)
    steps_cpus, steps_mem, most_gpus = _staircase(fleet)
    for shape in shapes:
        if shape.mem > steps_mem[bisect_left(steps_cpus, shape.cpus)] or shape.gpus > most_gpus:
            continue
        if shape.ruled:
            known = shape.hosts
            if shape.cpus and known and known.rows is not None and known.versions == unchanged:
                roomy = roomy or {agent.row for agent in fleet.offering if agent.offered.cpus}
                if roomy.isdisjoint(known.rows):
                    continue
            if not plan.may_fit(next(iter(shape.alike.values()))[0]):
                continue
        found.append(shape)
    return found


def _staircase(fleet: Fleet) -> tuple[list[int], list[int], int]:
    """The offers that no other beats in both cpus and memory, by ascending cpus; and most gpus."""
    rooms: list[tuple[int, int, int]] = []
    for table in fleet.tables().values():
        rooms += table.roomiest()
    rooms.sort(reverse=True)
    steps_cpus: list[int] = []
    steps_mem, most_gpus = [-1], 0
    for cpus, mem, gpus in rooms:
        if gpus > most_gpus:
            most_gpus = gpus
        if mem > steps_mem[0]:
            steps_cpus.insert(0, cpus)
            steps_mem.insert(0, mem)
    return steps_cpus, steps_mem, most_gpus
