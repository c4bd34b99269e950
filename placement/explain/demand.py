"""Which waiting jobs more hosts would start, and sooner than they will start anyway."""

from itertools import chain, islice

from placement.explain.outlook import Outlook
from placement.model.jobs import Job
from placement.planning.forecast import forecast
from placement.planning.pool import Pool
from placement.queue.allowance import Allowance
from placement.queue.entry import Entry, Status

_MOST_JOBS = 5000
"""Of one pool. The next have their turn as these start."""
_LACKS_A_HOST = (Status.PARKED, Status.CROWDED_OUT)


def lacking_hosts(pool: Pool, now: float, host_takes: float) -> list[Job]:
    """In rank order. Together they keep within every quota. A host takes so long to come."""
    if pool.queue.paused or not pool.queue.wants_offers:
        return []
    plan = Outlook(pool, now).plan
    starts = {entry: start.at for entry, start in islice(forecast(plan), _MOST_JOBS)}
    # One that a change has woken lacks a host until it is found to have one.
    set_aside = (
        entry
        for entry in pool.jobs.values()
        if entry.job.pool == pool.name and (entry.status in _LACKS_A_HOST or entry.woken)
    )
    allowance, jobs = Allowance(), list[Job]()
    waiting: chain[Entry] = chain(plan.unplaced(), plan.runnable.turned_away, set_aside)
    for entry in islice(waiting, _MOST_JOBS):
        if allowance.admits(entry):
            allowance.start(entry)
            if entry not in starts or starts[entry] > now + host_takes:
                jobs.append(entry.job)
    return jobs
