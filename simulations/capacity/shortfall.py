"""How many more hosts of each known shape would start a live pool's waiting jobs now."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from placement import Packing, pack
from placement.model.hosts import Host
from placement.model.jobs import DEFAULT_POOL, Job
from placement.model.phrases import counted
from placement.model.resources import NOTHING, total
from simulations.capacity.shapes import copies, could_run, described, shapes, size_of

_MAX_JOBS = 20_000
"""Of more than this, an even sample is packed and the answer scaled up."""
_MAX_SHAPES = 32
_IDLE_NAMED = 8


class Waiting(NamedTuple):
    """Jobs that ask for the same, and what the engine says of the first."""

    job: Job
    jobs: int
    why: str = ""
    shut_out: bool = False
    """Whether it rules out every host, perhaps by a rule that only it can apply."""


@dataclass(frozen=True, slots=True)
class Remedy:
    like: str
    """A host of this shape."""
    size: dict[str, float]
    hosts: int
    places: int
    """How many of the jobs that lack room these hosts would take."""


@dataclass(frozen=True, slots=True)
class Shortfall:
    waiting: int
    without_room: int
    """Waiting jobs that do not fit in what is free."""
    purchases: tuple[Remedy, ...]
    """Alternatives, of which one is enough. Those that place most with fewest hosts come first."""
    idle: tuple[str, ...]
    """Hosts with no task, which the waiting jobs would not use either."""
    sampled: bool = False
    why: str = ""
    """What the engine says of a job that would fit."""
    held_back: int = 0
    """Further jobs, which wait for another job or for a quota."""
    closed: int = 0
    """Hosts that are out of service."""

    def sentences(self) -> list[str]:
        lines = self._purchases() if self.without_room else []
        if fitting := self.waiting - self.without_room:
            lines.append(f"{counted(fitting, 'waiting job')} would fit in what is free. {self.why}")
        if self.held_back:
            lines.append(
                f"More hosts would not help {counted(self.held_back, 'job')} "
                "waiting for another job or for a quota."
            )
        lines = [line.strip() for line in lines] or ["No job is waiting."]
        if self.closed:
            lines.append(
                f"Out of service, and not counted as room: {counted(self.closed, 'host')}."
            )
        return [*lines, self._idle()]

    def _purchases(self) -> list[str]:
        about, waiting = "about " * self.sampled, counted(self.waiting, "waiting job")
        if self.without_room == self.waiting:
            lines = [f"There is no room for the {waiting}."]
        else:
            lines = [f"Of {waiting}, there is no room for {self.without_room:,}."]
        for index, purchase in enumerate(self.purchases):
            places = "all" if purchase.places == self.without_room else f"{purchase.places:,}"
            lines.append(
                f"{'Or add' if index else 'Add'} {about}{counted(purchase.hosts, 'host')} "
                f"{described(purchase.like, purchase.size)} to place {places} of them."
            )
        return lines if self.purchases else [*lines, "No host of a known shape could take any."]

    def _idle(self) -> str:
        if not self.idle:
            return "No host is idle."
        more = len(self.idle) - _IDLE_NAMED
        names = ", ".join(self.idle[:_IDLE_NAMED]) + (f" and {more:,} more" if more > 0 else "")
        return f"Idle: {names}."


def shortfall(
    hosts: Sequence[Host], closed: Sequence[Host], waiting: Sequence[Waiting], held_back: int = 0
) -> Shortfall:
    """For one pool. The `closed` hosts have no room, but theirs are shapes that could be added."""
    kinds = sorted(waiting, key=lambda kind: kind.job.resources, reverse=True)
    jobs = [
        (kind, kind.job._replace(id=f"{number}-{copy}", pool=DEFAULT_POOL))
        for number, kind in enumerate(kinds)
        for copy in range(kind.jobs)
    ]
    packing = _pack(hosts, [job for kind, job in jobs if not kind.shut_out])
    placed, taken = packing.assignments, _by_host(packing, [job for _, job in jobs])
    left = [job for _, job in jobs if job.id not in placed]
    sample = left[:: len(left) // _MAX_JOBS + 1]
    models = shapes([*hosts, *closed], sample)[:_MAX_SHAPES] if sample else []
    # Some members of a gang may fit in what is left, though not all do.
    leftovers = _leftovers(hosts, taken) if any(job.gang > 1 for job in sample) else []
    purchases = [_purchase(model, sample, len(left), leftovers) for model in models]
    return Shortfall(
        waiting=len(jobs),
        without_room=len(left),
        purchases=(*sorted((p for p in purchases if p.hosts), key=lambda p: (-p.places, p.hosts)),),
        idle=(*(host.name for host in hosts if host.used == NOTHING and host.name not in taken),),
        sampled=len(sample) < len(left),
        why=next((kind.why for kind, job in jobs if kind.why and job.id in placed), ""),
        held_back=held_back,
        closed=len(closed),
    )


def _pack(hosts: Sequence[Host], jobs: Sequence[Job]) -> Packing:
    """All in one pool, whatever the hosts' attributes say."""
    label = ("pool", DEFAULT_POOL)
    pooled = [host._replace(attributes=(label, *host.attributes)) for host in hosts]
    return pack(pooled, jobs, "first-fit")


def _by_host(packing: Packing, jobs: Sequence[Job]) -> dict[str, list[Job]]:
    """A gang is listed once for each member."""
    found = defaultdict(list)
    for job in jobs:
        if job.id in packing.assignments and job.gang == 1:
            found[packing.assignments[job.id]].append(job)
        elif job.id in packing.assignments:
            for member in packing.members(job.id):
                found[member.host].append(job)
    return found


def _leftovers(hosts: Sequence[Host], taken: dict[str, list[Job]]) -> list[Host]:
    return [
        host._replace(used=total((job.resources for job in taken.get(host.name, ())), host.used))
        for host in hosts
        if not any(job.exclusive for job in taken.get(host.name, ()))
    ]


def _purchase(
    model: Host, sample: Sequence[Job], stands_for: int, leftovers: Sequence[Host]
) -> Remedy:
    [copy] = copies(model, 1)
    jobs = [job for job in sample if could_run(job, copy)]
    widest = max((job.gang for job in jobs), default=1)
    count, old = widest + len(jobs) // 8, {host.name for host in leftovers}
    while True:
        packing = _pack([*leftovers, *copies(model, count, leftovers)], jobs)
        if (bought := len(_by_host(packing, jobs).keys() - old)) + widest <= count:
            break
        count *= 2
    scale = stands_for / len(sample)
    hosts, places = round(bought * scale), round(len(packing.assignments) * scale)
    return Remedy(model.name, size_of(model), hosts, places)
