"""A pool's agents as rows, with the arrays and totals that are worked out from them on demand."""

import math
from collections import deque
from collections.abc import Iterable
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from placement.cluster.agent import Agent
from placement.cluster.attributes import AttributeIndex
from placement.cluster.hosts import Hosts, Rows
from placement.cluster.peers import Peers
from placement.model.constraints import Constraint
from placement.model.devices import charged, fit
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.resources import NOTHING, Resources, total
from placement.packing.amounts import BUILT_IN, Amounts, Mask
from placement.packing.table import HostTable
from placement.settings import PoolSettings

_NO_ROWS = np.zeros(0, np.intp)


class AgentRows(Hosts):
    """The half of a fleet that answers questions."""

    def __init__(self, pool: str, settings: PoolSettings) -> None:
        self.pool = pool
        self.settings = settings
        self.fitness = settings.fitness_for(gpus=False)
        self.sizes = Amounts()
        self.attributes = AttributeIndex()
        self.agents: list[Agent] = []
        """By row. A removed agent leaves a vacant row, until another takes it."""
        self.by_id: dict[str, Agent] = {}
        """Those that are present."""
        self.in_maintenance: dict[Agent, None] = {}
        self.offering: dict[Agent, None] = {}

        self._peers: dict[tuple[str, str], Peers] = {}
        self._witnesses: deque[Agent] = deque(maxlen=8)
        self._tables: dict[str, HostTable] = {}
        self._stale_tables: dict[Agent, None] = {}
        self._stale_totals: dict[Agent, None] = {}
        self._stale_ends: dict[Agent, None] = {}
        self._stale_spare: dict[Agent, None] = {}
        self._spare = Amounts()
        self._supplies: list[Resources] = []
        self._supply = NOTHING
        self._any_divided = False
        self._without_gpus: tuple[int, Mask | None] = -1, None
        self._smallest = -1, NOTHING
        self._columns = [
            np.zeros(1, kind) for kind in (bool, bool, float, np.int64, np.int64, float)
        ]
        self._grow()

    @property
    def without_gpus(self) -> Mask | None:
        if self._without_gpus[0] != self.version:
            mask = self.sizes.column("gpus") == 0
            self._without_gpus = self.version, None if mask.all() else mask
        return self._without_gpus[1]

    def host(self, row: int) -> Host:
        return self.agents[row].host

    def slots(self, need: Resources) -> NDArray[np.int64]:
        slots = self.sizes.slots(need)
        for row in np.flatnonzero(slots).tolist() if self._any_divided else ():
            if len(parts := self.agents[row].reserved) > 1:
                slots[row] = max(slots[row], Amounts.of(parts.values()).slots(need).sum())
        return slots

    def peers(self, job: Job) -> Rows:
        peers = self._peers.get((job.user, job.group.id)) if job.group else None
        return peers.rows() if peers else _NO_ROWS

    def named(self, agent_ids: Iterable[str]) -> Mask:
        return self.mask(filter(None, map(self.by_id.get, agent_ids)))

    def mask(self, agents: Iterable[Agent]) -> Mask:
        mask = np.zeros(len(self.agents), np.bool_)
        mask[[agent.row for agent in agents if agent.pool == self.pool]] = True
        return mask

    def could_hold(self, need: Resources, allowed: Mask | None) -> bool:
        """Whether some allowed host is big enough. Hosts that were so before are tried first."""
        for agent in self._witnesses:
            if agent.usable and fit(agent.reach, need) and (allowed is None or allowed[agent.row]):
                return True
        capable = self.sizes.covering(need) & self.usable
        if allowed is not None:
            capable &= allowed
        if not capable.any():
            return False
        bulk = (self.sizes.column("cpus") + 1.0) * (self.sizes.column("mem") + 1.0)
        self._witnesses.appendleft(self.agents[int(np.argmax(bulk * capable))])
        return True

    def tables(self) -> dict[str, HostTable]:
        """By role, the offers in hand on open hosts. Commit whatever you leave placed in them."""
        tables = self._tables
        for agent in self._stale_tables:
            offers = agent.offers if agent.offers and agent.open else None
            for role, table in tables.items():
                if offers and role in offers:
                    table.set(agent.row, offers[role].resources, agent.offered.plus(agent.used))
                else:
                    table.clear(agent.row)
        self._stale_tables.clear()
        return tables

    def spare(self) -> Amounts:
        self._refresh_totals()
        for agent in self._stale_spare:
            self._spare.set(agent.row, agent.spare)
        self._stale_spare.clear()
        return self._spare

    def idle(self) -> Mask:
        idle: Mask = self.task_counts() == 0
        return idle

    def task_counts(self) -> NDArray[np.int64]:
        self._refresh_ends()
        return self._task_counts

    def next_ends(self) -> NDArray[np.float64]:
        """For each row, a time before which none of our tasks is expected to end."""
        self._refresh_ends()
        return self._next_ends

    def supply(self) -> Resources:
        """What we run plus what we are offered."""
        self._refresh_totals()
        return self._supply

    def spare_cpus(self) -> int:
        return int(self.spare().column("cpus").sum())

    def supply_of(self, hosts: Mask) -> Resources:
        self._refresh_totals()
        return total(compress(self._supplies, hosts.tolist()))

    def suits_all(self, need: Resources, constraints: tuple[Constraint, ...]) -> bool:
        """True only if every host could hold such a task."""
        if self._smallest[0] != self.version:
            sizes = self.sizes.matrix[: len(BUILT_IN), : self.sizes.rows][:, self.present]
            least = Resources(*sizes.min(axis=1).tolist()) if self.by_id else NOTHING
            self._smallest = self.version, least
        return not constraints and self._smallest[1].covers(need)

    def _add_table(self, role: str) -> None:
        """Not on demand, or a mere question could change the order in which roles are tried."""
        self._tables[role] = HostTable(self.fitness)
        self._tables[role].grow(len(self.agents))

    def _grow(self) -> None:
        rows = len(self.agents)
        if rows > len(self._columns[0]):
            self._columns = [np.pad(column, (0, rows)) for column in self._columns]
        columns = [column[:rows] for column in self._columns]
        self.present, self.usable, self.unavailable_at, self.versions = columns[:4]
        self._task_counts, self._next_ends = columns[4:]
        self.sizes.grow(rows)
        self._spare.grow(rows)
        for table in self._tables.values():
            table.grow(rows)

    def _write_row(self, agent: Agent) -> None:
        row = agent.row
        self.version += 1
        self.versions[row], self.unavailable_at[row] = self.version, agent.unavailable_at
        self.present[row], self.usable[row] = agent.present, agent.usable
        self.sizes.set(row, agent.reach)
        if agent.size.gpus and self.fitness != self.settings.fitness_for(gpus=True):
            self.fitness = self.settings.fitness_for(gpus=True)
            for role in self._tables:
                self._add_table(role)
            self._stale_tables |= self.offering
        self.attributes.set(row, agent.host)
        self._stale_tables[agent] = self._stale_totals[agent] = None
        self._stale_ends[agent] = None
        if agent.present:
            self.by_id[agent.id] = agent
        else:
            self.by_id.pop(agent.id, None)
        if agent.present and agent.unavailable_at < math.inf:
            self.in_maintenance[agent] = None
        else:
            self.in_maintenance.pop(agent, None)
        self.any_maintenance = bool(self.in_maintenance)

    def _refresh_ends(self) -> None:
        for agent in self._stale_ends:
            self._task_counts[agent.row] = len(agent.tasks)
            ends = (task.expected_end for task in agent.tasks)
            self._next_ends[agent.row] = min(ends, default=math.inf)
        self._stale_ends.clear()

    def _refresh_totals(self) -> None:
        for agent in self._stale_totals:
            row, supply = agent.row, agent.used.plus(agent.spare) if agent.present else NOTHING
            supply = charged(supply)
            self._stale_spare[agent] = None
            if supply != self._supplies[row]:
                self._supply = self._supply.plus(supply).minus(self._supplies[row])
                self._supplies[row] = supply
        self._stale_totals.clear()
