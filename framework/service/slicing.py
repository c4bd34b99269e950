"""Cuts a large batch into events that each take the engine only a moment."""

from collections.abc import Iterator, Mapping, Sequence

from placement.events import JobsStored
from placement.model.lifecycle import JobState
from placement.model.records import JobRecord

_SLICE = 10


def in_slices(records: Sequence[JobRecord], ended: Mapping[str, JobState]) -> Iterator[JobsStored]:
    """No job comes in an earlier slice than one that it waits for.

    `ended` must go on gaining the jobs that end, until the last slice has been handled.
    """
    positions = {record.job.id: position for position, record in enumerate(records)}
    start, furthest = 0, 0
    for end, record in enumerate(records, 1):
        furthest = max([furthest, *(positions.get(each, 0) for each in record.awaiting)])
        if end == len(records) or (end - start >= _SLICE and furthest < end):
            yield JobsStored(tuple(records[start:end]), ended)
            start = end
