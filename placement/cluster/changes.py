"""Whether a pool's next cycle has anything to try.

Only the owners of state, the fleet and the queue, report here. So whoever changes a host or a job
through them cannot forget to ask for a cycle.
"""

import math
from collections.abc import Hashable

from placement.alarms import Alarm
from placement.effects import Effects


class Changes:
    def __init__(self, effects: Effects, pool: Hashable, interval: float) -> None:
        self.interval = interval
        self.epoch = 0
        """Counts the changes that could allow a launch on offers that were tried before."""
        self.untried = False
        self.announced = 0
        """Counts those that parked jobs were told of, so that none is missed during an inquiry."""
        self.cycle_due = False
        self.last_cycle = -math.inf
        self._next_cycle = -math.inf
        self._effects = effects
        self._pool = pool

    def note(self) -> None:
        self.epoch += 1
        self.untried = True
        self.request_cycle()

    def request_cycle(self) -> None:
        if not self.cycle_due:
            self.cycle_due, now = True, self._effects.now
            at = now if now > self._next_cycle else self._next_cycle
            self._effects.alarms.set(Alarm.CYCLE, self._pool, at)

    def cycle_ran(self, *, revived: bool) -> None:
        """One that had to ask for offers first does not hold up the one that gets them."""
        self.cycle_due, self.last_cycle = False, self._effects.now
        self._next_cycle = self.last_cycle + (0 if revived else self.interval)
