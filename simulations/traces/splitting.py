"""Cuts multi-node jobs by node: into jobs of their own, or into the members of a gang."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from placement.model.resources import MILLI, Resources
from simulations.traces.trace import TraceJob

MAX_PIECES = 100_000


def split_jobs(
    jobs: Sequence[TraceJob], node: Resources, nodes: Mapping[str, int] | None
) -> list[TraceJob]:
    """Each piece starts and ends on its own."""
    cut = cache(_cut)
    result: list[TraceJob] = []
    pieces_of: dict[str, list[str]] = {}
    for row, count in _widths(jobs, node, nodes):
        job = row.job
        if count == 1:
            result.append(row)
            continue
        ids = pieces_of[job.id] = [f"{job.id}:{index}" for index in range(1, count + 1)]
        result += [
            row._replace(job=job._replace(id=piece, resources=resources))
            for piece, resources in zip(ids, cut(job.resources, count), strict=True)
        ]
    return [
        _after_pieces(row, pieces_of) if row.job.after or row.job.after_any else row
        for row in result
    ]


def gang_jobs(
    jobs: Sequence[TraceJob], node: Resources, nodes: Mapping[str, int] | None
) -> list[TraceJob]:
    """The pieces start and end together, as one job."""
    member = cache(_member)
    return [
        row._replace(job=row.job._replace(resources=member(row.job.resources, count), gang=count))
        if count > 1
        else row
        for row, count in _widths(jobs, node, nodes)
    ]


def _widths(
    jobs: Sequence[TraceJob], node: Resources, nodes: Mapping[str, int] | None
) -> Iterator[tuple[TraceJob, int]]:
    """The node counts that the log gives, or else the fewest pieces that fit `node`."""
    fewest = cache(_fewest_pieces)
    for row in jobs:
        job = row.job
        count = fewest(job.resources, node) if nodes is None else nodes.get(job.id, 1)
        yield row, count if job.gang == 1 and 0 < count <= MAX_PIECES else 1


def _fewest_pieces(need: Resources, node: Resources) -> int:
    """1 if it fits whole, or if even one cpu's part of it would not fit."""
    cpus = need.cpus // MILLI
    if node.covers(need) or not cpus:
        return 1
    for count in range(2, min(cpus, MAX_PIECES) + 1):
        if node.covers(_piece(need, count, 0)):
            return count
    return 1


def _cut(need: Resources, count: int) -> list[Resources]:
    return [_piece(need, count, index) for index in range(count)]


def _piece(need: Resources, count: int, index: int) -> Resources:
    """The pieces add up to the whole, and the first is the largest."""

    def even(amount: int, grain: int = 1) -> int:
        if amount % grain:
            grain = 1
        each, spare = divmod(amount // grain, count)
        return (each + (index < spare)) * grain

    cpus = even(need.cpus, MILLI if need.cpus >= count * MILLI else 1)

    def with_cpus(amount: int) -> int:
        return amount * cpus // need.cpus

    return Resources(
        cpus,
        with_cpus(need.mem),
        with_cpus(need.disk),
        even(need.gpus, MILLI),
        even(need.ports),
        tuple((name, part) for name, amount in need.scalars if (part := even(amount))),
    )


def _member(need: Resources, count: int) -> Resources:
    """An equal part, so that the gang does the job's work. Whole gpus stay whole."""

    def part(amount: int, grain: int = 1) -> int:
        return -(-amount // (count * grain)) * grain

    return Resources(
        part(need.cpus),
        need.mem // count,
        need.disk // count,
        part(need.gpus, 1 if need.gpus % MILLI else MILLI),
        part(need.ports),
        tuple((name, part(amount)) for name, amount in need.scalars),
    )


def _after_pieces(row: TraceJob, pieces_of: Mapping[str, list[str]]) -> TraceJob:
    after, after_any = (
        tuple(piece for name in names for piece in pieces_of.get(name, [name]))
        for names in (row.job.after, row.job.after_any)
    )
    return row._replace(job=row.job._replace(after=after, after_any=after_any))
