"""How many more hosts of each known shape would place the waiting jobs, and which are idle."""

from collections.abc import Sequence
from dataclasses import dataclass

from placement.model.hosts import HOSTNAME, Host
from placement.model.jobs import DEFAULT_POOL, Job
from placement.model.phrases import counted
from placement.model.resources import NOTHING, total
from placement.model.units import format_amount
from placement.packing.packer import Packing, Problem

_MAX_JOBS = 20_000
"""Of more than this, an even sample is packed and the answer scaled up."""
_MAX_SHAPES = 32
_IDLE_NAMED = 8


@dataclass(frozen=True, slots=True)
class Purchase:
    like: str
    """A host of this shape."""
    size: dict[str, float]
    hosts: int
    places: int
    """How many of the jobs that lack room these hosts would take."""


@dataclass(frozen=True, slots=True)
class Advice:
    waiting: int
    without_room: int
    """Waiting jobs that do not fit in what is free."""
    purchases: tuple[Purchase, ...]
    """Alternatives, of which one is enough. Those that place most with fewest hosts come first."""
    idle: tuple[str, ...]
    """Hosts with no task, which the waiting jobs would not use either."""
    sampled: bool = False

    def sentences(self) -> list[str]:
        about = "about " if self.sampled else ""
        waiting = counted(self.waiting, "waiting job")
        if self.without_room == self.waiting > 0:
            lines = [f"There is no room for the {waiting}."]
        elif self.without_room:
            lines = [f"Of {waiting}, there is no room for {about}{self.without_room:,}."]
        else:
            lines = [f"There is room for the {waiting}." if self.waiting else "No job is waiting."]
        for index, purchase in enumerate(self.purchases):
            size = ", ".join(format_amount(*amount) for amount in purchase.size.items())
            places = "all" if purchase.places == self.without_room else f"{purchase.places:,}"
            lines.append(
                f"{'Or add' if index else 'Add'} {about}{counted(purchase.hosts, 'host')} like "
                f"{purchase.like} ({size}) to place {places} of them."
            )
        if self.without_room and not self.purchases:
            lines.append("No host of a known shape could take any of them.")
        return [*lines, self._idle()]

    def _idle(self) -> str:
        if not self.idle:
            return "No host is idle."
        more = len(self.idle) - _IDLE_NAMED
        names = ", ".join(self.idle[:_IDLE_NAMED]) + (f" and {more:,} more" if more > 0 else "")
        return f"Idle: {names}."


def advise(hosts: Sequence[Host], waiting: Sequence[Job]) -> Advice:
    """For one pool. It asks what would place the jobs all at once, and knows nothing of quotas."""
    jobs = [job if job.pool == DEFAULT_POOL else job._replace(pool=DEFAULT_POOL) for job in waiting]
    jobs.sort(key=lambda job: job.resources, reverse=True)
    hosts = list({host.name: host for host in hosts}.values())  # A rebooted agent is listed twice.
    placed = _pack(hosts, jobs).assignments
    wanted = set(placed.values())
    idle = tuple(host.name for host in hosts if host.used == NOTHING and host.name not in wanted)
    left = [job for job in jobs if job.id not in placed]
    sample = left[:: len(left) // _MAX_JOBS + 1]
    purchases = [_purchase(model, sample, len(left)) for model in _shapes(hosts, sample)]
    useful = sorted((p for p in purchases if p.places), key=lambda p: (-p.places, p.hosts))
    return Advice(len(waiting), len(left), tuple(useful), idle, len(sample) < len(left))


def _pack(hosts: Sequence[Host], jobs: Sequence[Job]) -> Packing:
    return Problem(hosts, jobs, pool_attribute="").pack("first-fit")


def _shapes(hosts: Sequence[Host], jobs: Sequence[Job]) -> list[Host]:
    """One host of each size, and of each kind that the jobs' constraints tell apart."""
    asked = sorted({c.attribute for job in jobs for c in job.constraints if not c.soft})
    asked = [name for name in asked if name.lower() != HOSTNAME]
    alike: dict[object, list[Host]] = {}
    for host in hosts if jobs else ():
        alike.setdefault((host.resources, *map(host.values, asked)), []).append(host)
    return [kind[0] for kind in sorted(alike.values(), key=len, reverse=True)[:_MAX_SHAPES]]


def _purchase(model: Host, sample: Sequence[Job], stands_for: int) -> Purchase:
    size = {name: amount for name, amount in model.resources.amounts().items() if amount}
    jobs = [job for job in sample if model.resources.covers(job.resources)]
    need = total(job.resources for job in jobs).amounts()
    least = max((int(need.get(name, 0) / amount) for name, amount in size.items()), default=0)
    count = least + least // 4 + 2
    while True:
        new = [Host(f"{model.name}+{n}", model.resources, model.attributes) for n in range(count)]
        packing = _pack(new, jobs)
        if packing.hosts_used < count:
            break
        count *= 2
    scale = stands_for / len(sample)
    hosts, places = round(packing.hosts_used * scale), round(len(packing.assignments) * scale)
    return Purchase(model.name, size, hosts, places)
