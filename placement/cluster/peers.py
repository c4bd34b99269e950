"""Where the live members of one group are."""

import numpy as np

from placement.cluster.agent import LiveTask
from placement.cluster.hosts import Hosts, Rows

_STALE = -1


class Peers:
    def __init__(self, hosts: Hosts, pool: str) -> None:
        self.tasks: dict[LiveTask, None] = {}
        self._hosts = hosts
        self._pool = pool
        self._rows = np.zeros(0, np.intp)
        self._version = _STALE

    def add(self, task: LiveTask) -> None:
        self.tasks[task] = None
        if self._version == self._hosts.version and task.agent.pool == self._pool:
            self._rows = np.append(self._rows, task.agent.row)

    def remove(self, task: LiveTask) -> None:
        del self.tasks[task]
        self._version = _STALE

    def rows(self) -> Rows:
        """Kept between placements, as a group may have thousands."""
        hosts = self._hosts
        if self._version != hosts.version:
            rows = [task.agent.row for task in self.tasks if task.agent.pool == self._pool]
            self._rows, self._version = np.array(rows, np.intp), hosts.version
        return self._rows
