"""One agent: its offers in hand, our tasks on it, and whether it may be used."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from placement.model.hosts import Attributes, Host
from placement.model.offers import Offer
from placement.model.resources import NOTHING, Resources

if TYPE_CHECKING:
    from placement.state.entry import Entry
    from placement.state.pool import Pool


class Lot:
    """The offers of one agent and role, which are summed, used and given up together."""

    __slots__ = ("agent", "offers", "received_at", "resources", "role", "stashed")

    def __init__(self, agent: Agent, role: str, received_at: float) -> None:
        self.agent = agent
        self.role = role
        self.received_at = received_at
        self.offers: dict[str, Offer] = {}
        self.resources = NOTHING
        self.stashed = False


class Agent:
    def __init__(self, agent_id: str, hostname: str, pool: Pool) -> None:
        self.id = agent_id
        self.hostname = hostname
        self.pool = pool
        self.row = -1
        self.version = 0
        self.attributes: Attributes = ()
        self.url = ""
        self.size = NOTHING
        """The most seen of it, offered plus in our use, or what the master reports."""
        self.reported = False
        self.present = False
        """False until it is first seen, and once it is lost."""
        self.cordoned = False
        self.unavailable_at = self.unavailable_until = math.inf

        self.lots: dict[str, Lot] = {}
        self.offered = NOTHING
        self.spare = NOTHING
        """What is offered, plus what we expect back: declined, left over, or freed by a task."""
        self.tried = NOTHING
        self.tried_epoch = -1
        """What the queue last could not use here, and the pool's epoch at the time."""

        self.tasks: dict[Entry, None] = {}
        self.dying: dict[Entry, None] = {}
        self.used = NOTHING
        self.exclusive_tasks = 0
        self.emptied_at = -math.inf
        self.held_for: dict[Entry, None] = {}

        self.resting_until: float | None = None
        self.rests = 0
        self.failed_jobs: set[str] = set()
        self.failed_launches = 0
        self.launches_before_failing = 0

        self.timeline: list[Entry] | None = None
        self._host: Host | None = None

    @property
    def usable(self) -> bool:
        return self.present and not self.cordoned

    @property
    def open(self) -> bool:
        """Whether the packer may choose it for any job."""
        return not (
            self.held_for or self.exclusive_tasks or self.cordoned or self.resting_until is not None
        )

    @property
    def supply(self) -> Resources:
        return self.used.plus(self.spare) if self.present else NOTHING

    @property
    def host(self) -> Host:
        if self._host is None:
            self._host = Host(
                self.hostname, self.size, self.attributes, self.used, self.unavailable_at
            )
        return self._host

    def changed(self) -> None:
        """Drop everything that was derived from it."""
        self.timeline = self._host = None
        fleet = self.pool.fleet
        fleet.stale_rows[self] = fleet.stale_totals[self] = None
