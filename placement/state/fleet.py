"""A pool's agents as rows, with the arrays that the packer and the rules read."""

from collections import deque
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from placement.matching.attributes import AttributeIndex
from placement.model.resources import NOTHING, Resources
from placement.packing.amounts import Amounts, Mask
from placement.packing.table import HostTable
from placement.settings import FitnessName
from placement.state.agent import Agent

SPARE_LIFETIME = 30.0
"""Seconds after which resources that were not offered again are taken to be another framework's."""


class Columns:
    """Facts about every row that hold until an agent is added, changed or removed."""

    def __init__(self, agents: list[Agent]) -> None:
        self._agents = agents

    @cached_property
    def usable(self) -> Mask:
        return np.array([agent.usable for agent in self._agents], np.bool_)

    @cached_property
    def present(self) -> Mask:
        return np.array([agent.present for agent in self._agents], np.bool_)

    @cached_property
    def versions(self) -> NDArray[np.int64]:
        return np.array([agent.version for agent in self._agents], np.int64)

    @cached_property
    def unavailable_at(self) -> NDArray[np.float64]:
        return np.array([agent.unavailable_at for agent in self._agents], np.float64)

    @cached_property
    def without_gpus(self) -> Mask | None:
        """None unless the pool has hosts of both kinds."""
        mask = np.array([not agent.size.gpus for agent in self._agents], np.bool_)
        return mask if mask.any() and not mask.all() else None


class Fleet:
    def __init__(self, fitness: FitnessName) -> None:
        self.agents: list[Agent] = []
        """By row. A removed agent keeps its row, absent, until another takes it."""
        self.present: dict[Agent, None] = {}
        self.in_maintenance: dict[Agent, None] = {}
        self.version = 0
        self.columns = Columns(self.agents)
        self.sizes = Amounts()
        self.attributes = AttributeIndex()

        self.tables: dict[str, HostTable] = {}
        """By role. Brought up to date by `prepare_tables`."""
        self.offering: dict[Agent, None] = {}
        self.offered_cpus = 0
        self.awaited: dict[Agent, float] = {}
        """Agents with spare resources that are not in hand, and since when, oldest first."""

        self.stale_rows: dict[Agent, None] = {}
        self.stale_totals: dict[Agent, None] = {}
        self._fitness = fitness
        self._vacant_rows: list[int] = []
        self._witnesses: deque[Agent] = deque(maxlen=8)
        self._spare = Amounts()
        self._idle = np.zeros(0, np.bool_)
        self._supplies: list[Resources] = []
        self._supply = NOTHING

    def add(self, agent: Agent) -> None:
        if self._vacant_rows:
            agent.row = self._vacant_rows.pop()
            self.agents[agent.row] = agent
        else:
            agent.row = len(self.agents)
            self.agents.append(agent)
            self._supplies.append(NOTHING)
            self.sizes.grow(len(self.agents))
            self._spare.grow(len(self.agents))
            for table in self.tables.values():
                table.grow(len(self.agents))
        self.update(agent)

    def update(self, agent: Agent) -> None:
        """Take note of a change in what the agent is, as opposed to what runs on it."""
        self.version += 1
        agent.version = self.version
        agent.changed()
        self.columns = Columns(self.agents)
        self.sizes.set(agent.row, agent.size)
        self.attributes.set(agent.row, agent.host)
        _keep_if(agent.present, self.present, agent)
        _keep_if(agent.present and agent.unavailable_at < np.inf, self.in_maintenance, agent)

    def remove(self, agent: Agent) -> None:
        """Free the row of an agent that has no offers in hand."""
        vacancy = self.agents[agent.row] = Agent("", "", agent.pool)
        vacancy.row = agent.row
        for members in (self.present, self.in_maintenance, self.stale_rows, self.stale_totals):
            members.pop(agent, None)
        self.awaited.pop(agent, None)
        self._witnesses.clear()
        self._vacant_rows.append(agent.row)
        self.update(vacancy)

    def could_hold(self, need: Resources, allowed: Mask | None) -> bool:
        """Whether some allowed host is big enough. Hosts that were so before are tried first."""
        for agent in self._witnesses:
            if agent.size.covers(need) and agent.usable and (allowed is None or allowed[agent.row]):
                return True
        capable = self.sizes.covering(need) & self.columns.usable
        if allowed is not None:
            capable &= allowed
        if not capable.any():
            return False
        bulk = (self.sizes.column("cpus") + 1.0) * (self.sizes.column("mem") + 1.0)
        self._witnesses.appendleft(self.agents[int(np.argmax(bulk * capable))])
        return True

    def prepare_tables(self) -> None:
        """Show the packer the offers now in hand on open hosts."""
        for agent in self.stale_rows:
            lots = agent.lots if agent.lots and agent.open else None
            for role in lots or ():
                if role not in self.tables:
                    self.tables[role] = HostTable(self._fitness)
                    self.tables[role].grow(len(self.agents))
            for role, table in self.tables.items():
                if lots and role in lots:
                    table.set(agent.row, lots[role].resources, agent.offered.plus(agent.used))
                else:
                    table.clear(agent.row)
        self.stale_rows.clear()

    def forget_stale_spare(self, now: float, revived_at: float) -> None:
        while self.awaited:
            agent, since = next(iter(self.awaited.items()))
            if now < max(since, revived_at) + SPARE_LIFETIME:
                return
            del self.awaited[agent]
            agent.spare = agent.offered
            agent.changed()

    def spare(self) -> Amounts:
        self._refresh_totals()
        return self._spare

    def idle(self) -> Mask:
        """The rows with none of our tasks."""
        self._refresh_totals()
        return self._idle[: len(self.agents)]

    def supply(self) -> Resources:
        """What we run plus what we are offered."""
        self._refresh_totals()
        return self._supply

    def _refresh_totals(self) -> None:
        if len(self._idle) < len(self.agents):
            self._idle = np.pad(self._idle, (0, len(self.agents)))
        for agent in self.stale_totals:
            row, supply = agent.row, agent.supply
            self._spare.set(row, agent.spare)
            self._idle[row] = not agent.tasks
            if supply != self._supplies[row]:
                self._supply = self._supply.plus(supply).minus(self._supplies[row])
                self._supplies[row] = supply
        self.stale_totals.clear()


def _keep_if(wanted: bool, members: dict[Agent, None], agent: Agent) -> None:
    if wanted:
        members[agent] = None
    else:
        members.pop(agent, None)
