"""Where the live members of one group are."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from placement.model.constraints import Group

if TYPE_CHECKING:
    from placement.state.agent import Agent
    from placement.state.entry import Entry
    from placement.state.pool import Pool

_STALE = -1


class Peers:
    def __init__(self, pool: Pool, group: Group) -> None:
        self.group = group
        self.members = 0
        """Live or not."""
        self._pool = pool
        self._live: dict[Entry, Agent] = {}
        self._rows = np.zeros(0, np.intp)
        self._version = _STALE

    def add(self, entry: Entry, agent: Agent) -> None:
        self._live[entry] = agent
        if self._version == self._pool.fleet.version and agent.pool is self._pool:
            self._rows = np.append(self._rows, agent.row)

    def remove(self, entry: Entry) -> None:
        del self._live[entry]
        self._version = _STALE

    def rows(self) -> NDArray[np.intp]:
        """One for each live member. Kept between placements, as a group may have thousands."""
        pool = self._pool
        if self._version != pool.fleet.version:
            rows = [agent.row for agent in self._live.values() if agent.pool is pool]
            self._rows, self._version = np.array(rows, np.intp), pool.fleet.version
        return self._rows
