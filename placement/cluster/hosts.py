"""A pool's hosts as rows of arrays: all that the rules and the placer know of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from placement.cluster.attributes import AttributeIndex
from placement.cluster.census import Census
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.resources import Resources
from placement.packing.amounts import Amounts, Mask

Rows = NDArray[np.intp]


class Hosts(ABC):
    """The arrays have one entry for each row. They are shared, so never write to them."""

    sizes: Amounts
    attributes: AttributeIndex
    present: Mask
    usable: Mask
    """Present and not cordoned."""
    unavailable_at: NDArray[np.float64]
    versions: NDArray[np.int64]
    """The `version` at which each row last changed."""
    version = 0
    any_maintenance = False
    census = Census()
    """Empty, unless these are nodes on which we also schedule others' pods."""

    @property
    @abstractmethod
    def without_gpus(self) -> Mask | None:
        """None unless some host has gpus that other jobs should leave usable."""

    def slots(self, need: Resources) -> NDArray[np.int64]:
        """How many tasks of this need each row could hold, were it empty."""
        return self.sizes.slots(need)

    @abstractmethod
    def host(self, row: int) -> Host: ...

    @abstractmethod
    def idle(self) -> Mask:
        """The rows with none of our tasks."""

    @abstractmethod
    def peers(self, job: Job) -> Rows:
        """The row of each live task of the job's group."""

    @abstractmethod
    def named(self, agent_ids: Iterable[str]) -> Mask: ...
