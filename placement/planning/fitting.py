"""Which shapes of job are worth trying on the offers that a plan leaves."""

from bisect import bisect_left

from placement.planning.plan import Plan
from placement.queue.backlog import Shape


def fitting(plan: Plan, shapes: list[Shape]) -> list[Shape]:
    """The shapes that may fit. No other does."""
    free_cpus, fleet = plan.free_cpus, plan.fleet
    shapes = [shape for shape in shapes if shape.total_cpus <= free_cpus]
    found: list[Shape] = []
    roomy: set[int] = set()
    unchanged = None if fleet.any_maintenance else (fleet.version, None)
    for shape in shapes and _within_offers(plan, shapes):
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


def _within_offers(plan: Plan, shapes: list[Shape]) -> list[Shape]:
    """Those for which some host has the cpus and memory on offer, and some the gpus."""
    rooms = [room for table in plan.fleet.tables().values() for room in table.roomiest()]
    # The hosts that no other beats in both, by ascending cpus and so descending memory.
    steps_cpus: list[int] = []
    steps_mem, most_gpus = [-1], 0
    for cpus, mem, gpus in sorted(rooms, reverse=True):
        most_gpus = max(most_gpus, gpus)
        if mem > steps_mem[0]:
            steps_cpus.insert(0, cpus)
            steps_mem.insert(0, mem)
    return [
        shape
        for shape in shapes
        if shape.mem <= steps_mem[bisect_left(steps_cpus, shape.cpus)] and shape.gpus <= most_gpus
    ]
