"""What is guarded, and when waiting jobs will start: from a plan that is never committed."""

import math
from collections.abc import Iterator
from itertools import takewhile

from placement.explain.answers import Estimate, GuardView
from placement.planning.forecast import forecast, set_guards
from placement.planning.plan import Plan
from placement.planning.pool import Guard, Pool
from placement.planning.timeline import Start
from placement.queue.entry import Entry
from placement.rules.request import Moment

TOO_FAR_BACK = Estimate(None, "it is too far back in the queue")
_UNKNOWN = Estimate(None, "it needs room whose end is not known")


class Outlook:
    def __init__(self, pool: Pool, now: float) -> None:
        self.plan = Plan(pool, Moment(pool.fleet, now))
        set_guards(self.plan)

    def guards(self) -> list[GuardView]:
        return [self.view(guard) for guard in self.plan.guards]

    def view(self, guard: Guard) -> GuardView:
        hosts = tuple(self.plan.fleet.agents[row].hostname for row in guard.slack)
        start = None if guard.start.at == math.inf else guard.start.at
        return GuardView(guard.entry.id, guard.entry.job.user, hosts, start)

    def guards_ahead_of(self, entry: Entry, most: int) -> list[Guard]:
        queue = zip(self.plan.unplaced(), range(most), strict=False)
        ahead = {job for job, _ in takewhile(lambda pair: pair[0] is not entry, queue)}
        return [guard for guard in self.plan.guards if guard.entry in ahead]

    def estimates(self) -> Iterator[tuple[Entry, Estimate]]:
        """In rank order. This books the timeline, so ask it last."""
        booked_by_guess: set[int] = set()
        for entry, start in forecast(self.plan):
            if start.at == math.inf:
                yield entry, _UNKNOWN
                continue
            guess = start.at > self.plan.now and (
                not booked_by_guess.isdisjoint(start.rows) or self._waits_for_a_guess(start)
            )
            if guess or entry.is_runtime_a_guess():
                booked_by_guess.update(start.rows)
            yield entry, Estimate(start.at, guess=guess)

    def _waits_for_a_guess(self, start: Start) -> bool:
        """Whether it needs the room of a task that has outlived its time, or had none to go by."""
        plan = self.plan
        return plan.pool.reclaims and any(
            task.expected_end <= plan.now or task.end_is_a_guess
            for row in set(start.rows)
            for task in plan.fleet.agents[row].tasks
            if not task.dying and task.end(plan.now, by_limit=False) <= start.at
        )
