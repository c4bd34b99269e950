"""What is guarded, and when waiting jobs will start: from a plan that is never committed."""

import math
from collections.abc import Iterator

from placement.explain.answers import Estimate, GuardView
from placement.planning.backfill import Backfill
from placement.planning.fitting import fitting
from placement.planning.forecast import Forecast
from placement.planning.plan import Plan
from placement.planning.pool import Guard, Pool
from placement.queue.entry import Entry
from placement.rules.request import Moment

_STEPS = 100_000
TOO_FAR_BACK = Estimate(None, "it is too far back in the queue")
_UNKNOWN = Estimate(
    None, "it needs room from tasks that have no limit, and none like them has ended"
)


class Outlook:
    def __init__(self, pool: Pool, now: float) -> None:
        self.plan = plan = Plan(pool, Moment(pool.fleet, now))
        self.backfill: Backfill | None = None
        if pool.policy.max_guards and (head := plan.first_unplaced()):
            self.backfill = Backfill(plan, head, fitting(plan, pool.queue.backlog.shapes()), 0)
            self.backfill.set_guards(placing=False)

    def guards(self) -> list[GuardView]:
        return [self.view(guard) for guard in self.plan.guards]

    def view(self, guard: Guard) -> GuardView:
        hosts = tuple(self.plan.fleet.agents[row].hostname for row in guard.rows)
        start = None if guard.begins == math.inf else guard.begins
        return GuardView(guard.entry.id, guard.entry.job.user, hosts, start)

    def guards_ahead_of(self, entry: Entry) -> list[Guard]:
        if self.backfill is None or entry is self.backfill.head:
            return []
        return [guard for guard in self.backfill.guards_for(entry) if guard.entry is not entry]


def estimates(plan: Plan) -> Iterator[tuple[Entry, Estimate]]:
    """In rank order. Each job is given the soonest room that those ahead of it leave."""
    forecast, last = Forecast(plan, _STEPS), plan.now
    for entry in plan.unplaced():
        start = forecast.book(entry)
        if forecast.steps_left <= 0:
            return
        if not (entry.may_backfill and plan.pool.policy.lets_pass):
            start = max(start, last)
        last = max(start, last)
        yield entry, _UNKNOWN if start == math.inf else Estimate(start)
