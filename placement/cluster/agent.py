"""One agent: its offers in hand, our tasks on it, and whether it may be used.

Only the fleet writes to these.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from placement.model.hosts import Attributes, Host
from placement.model.jobs import Job
from placement.model.offers import Offer, Part
from placement.model.resources import NOTHING, Resources

Ends = list[tuple[float, Resources]]
"""When each task ends, soonest first, and what it holds."""
_TIME = itemgetter(0)


@dataclass(slots=True, eq=False)
class OfferSet:
    """The offers of one agent and role, which are summed, used and given up together."""

    agent: Agent
    role: str
    received_at: float
    offers: dict[str, Offer] = field(default_factory=dict)
    parts: Sequence[Part] = ()
    """Of all of them, with one for each reservation."""
    resources: Resources = NOTHING
    stashed: bool = False


@dataclass(slots=True, eq=False)
class LiveTask:
    id: str
    job: Job
    agent: Agent
    held: Resources
    launched_at: float
    ends_by: float
    """Going by its limit, or by the grace period once it is being killed."""
    expected_end: float
    """Going by what was learned when it was launched."""
    end_is_a_guess: bool
    member: int = 0
    dying: bool = False

    def end(self, now: float, *, by_limit: bool) -> float:
        """A task that has outlived what was expected may well run as long again."""
        if by_limit:
            return self.ends_by
        if self.expected_end > now:
            return self.expected_end
        age = now - self.launched_at
        end = now + age if age > 1 else now + 1
        return end if end < self.ends_by else self.ends_by


@dataclass(slots=True, eq=False)
class Claim:
    """Hosts that are being cleared for a job, and that no other may use until it has started."""

    job: Job
    need: Resources
    agents: tuple[Agent, ...]
    """One for each member."""
    launched: bool = False


class Agent:
    def __init__(self, agent_id: str, hostname: str, pool: str, cordoned: bool = False) -> None:
        self.id = agent_id
        self.hostname = hostname
        self.pool = pool
        self.row = -1
        self.attributes: Attributes = ()
        self.url = ""
        self.size = NOTHING
        """The most seen of it, offered plus in our use, or what the master reports."""
        self.reach = NOTHING
        """The most that one task could have, since it can use the resources of only one role."""
        self.reserved: dict[str, Resources] = {}
        """By role, the most seen of what no other role is offered."""
        self.widest = NOTHING
        """The most offered to one role, once any is in `reserved`."""
        self.reported = False
        self.present = False
        """False until it is first seen, and once it is lost."""
        self.cordoned = cordoned
        self.unavailable_at = self.unavailable_until = math.inf
        self.resting_until: float | None = None

        self.offers: dict[str, OfferSet] = {}
        """By role."""
        self.offered = NOTHING
        self.spare = NOTHING
        """What is offered, plus what we expect back: declined, left over, or freed by a task."""
        self.others = NOTHING
        """What other schedulers' tasks hold, where the cluster shows that."""
        self.tried = NOTHING
        self.tried_epoch = -1
        """What the queue last could not use here, and the pool's epoch at the time."""

        self.tasks: dict[LiveTask, None] = {}
        self.used = NOTHING
        self.known_ends: dict[bool, tuple[Ends, float]] = {}
        self.exclusive_tasks = 0
        self.last_task_ended = -math.inf
        self.claims: dict[Claim, int] = {}
        """With the number of members that each means to put here."""

    @property
    def usable(self) -> bool:
        return self.present and not self.cordoned

    @property
    def open(self) -> bool:
        """Whether its offers go to the packer."""
        return not (self.exclusive_tasks or self.cordoned or self.resting_until is not None)

    @property
    def host(self) -> Host:
        return Host(self.hostname, self.size, self.attributes, self.used, self.unavailable_at)

    def ends(self, now: float, *, by_limits: bool) -> Ends:
        """Kept until a task starts, ends or outlives its time. Do not write to the list."""
        ends, first_due = self.known_ends.get(by_limits) or ([], -math.inf)
        if now >= first_due:
            ends = sorted(((t.end(now, by_limit=by_limits), t.held) for t in self.tasks), key=_TIME)
            due = () if by_limits else (task.expected_end for task in self.tasks)
            if now < (first_due := min(due, default=math.inf)):
                self.known_ends[by_limits] = ends, first_due
        return ends
