"""The policies. They differ in who may take the room that a blocked job guards."""

import math

from placement.settings import PoolSettings


class Policy:
    """`window`, the default. Each of the others changes a little of it."""

    shrinks = True
    """Whether the window does, and the head may reclaim."""
    lets_pass = True
    learns = True
    """If false, only limits say when a task ends."""
    max_guards = math.inf
    """How many jobs may guard at most, if that is fewer than `window.guard_depth`."""
    guards_all = False
    """If true, the head guards every host that it could ever use."""
    sees_all = True
    """Whether jobs beyond the first `window.max` are tried."""
    least_work_first = True
    """If false, jobs pass in the queue's order."""
    by_owner = True
    """Whether, before that, the user with the lowest DRU goes first."""
    express = False
    """Whether short jobs may briefly pass a head that fits."""

    def may_take(self, guard_begins: float, job_ends: float, *, in_window: bool) -> bool:
        return in_window or job_ends <= guard_begins < math.inf


class WindowToTheLetter(Policy):
    """Every host that the head could ever use is guarded, and no start is ever known."""

    max_guards = 1
    guards_all = True
    least_work_first = False


class Lookahead(Policy):
    by_owner = False
    express = True

    def may_take(self, guard_begins: float, job_ends: float, *, in_window: bool) -> bool:
        return job_ends <= guard_begins if guard_begins < math.inf else in_window


class Easy(Lookahead):
    shrinks = learns = sees_all = least_work_first = express = False
    max_guards = 1


class Greedy(Policy):
    shrinks = least_work_first = False
    max_guards = 0


class Fcfs(Greedy):
    lets_pass = False


_BY_NAME = {
    "window": Policy(),
    "lookahead": Lookahead(),
    "easy": Easy(),
    "greedy": Greedy(),
    "fcfs": Fcfs(),
}


def policy_for(settings: PoolSettings) -> Policy:
    policy = _BY_NAME[settings.policy]
    return WindowToTheLetter() if policy.shrinks and settings.window.guard == "all" else policy
