"""Which hosts some jobs are confined to, so that other jobs leave those for last."""

from collections import OrderedDict

import numpy as np

from placement.cluster.hosts import Hosts
from placement.model.constraints import Constraint
from placement.model.resources import Resources
from placement.packing.amounts import Mask

_MOST_SETS = 64
_MOST_NEW = 32
"""Kinds that one cycle looks at. The rest are noted again with their next job."""
_MOST_KNOWN = 4096
_MOST_TIERS = 6

_Kind = tuple[Resources, tuple[Constraint, ...]]


class Scarcity:
    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._version = -1
        self._new: dict[_Kind, None] = {}
        self._known: set[_Kind] = set()
        self._sets: OrderedDict[bytes, tuple[_Kind, Mask]] = OrderedDict()
        """Each set of hosts that jobs were confined to, with one such kind of job."""
        self._tiers: list[Mask] = []

    def note(self, need: Resources, constraints: tuple[Constraint, ...]) -> None:
        kind = need, constraints
        if len(self._new) < _MOST_NEW and kind not in self._known:
            self._new[kind] = None

    def tiers(self) -> list[Mask]:
        """The hosts, from those in the fewest such sets. Empty if all are alike in that."""
        hosts = self._hosts
        if self._new or self._version != hosts.version:
            kinds, self._new = [*self._new], {}
            if self._version != hosts.version:
                kinds[:0] = (kind for kind, _ in self._sets.values())
                self._known.clear()
                self._sets.clear()
            if sum(map(self._add, kinds)) or self._version != hosts.version:
                self._version, self._tiers = hosts.version, self._count()
        return self._tiers

    def _add(self, kind: _Kind) -> bool:
        """Returns whether its hosts are a new set."""
        hosts = self._hosts
        if len(self._known) > _MOST_KNOWN:
            self._known.clear()
        self._known.add(kind)
        mask, allowed = (
            hosts.sizes.covering(kind[0]) & hosts.present,
            hosts.attributes.hard(kind[1]),
        )
        if allowed is not None:
            mask &= allowed
        key = np.packbits(mask).tobytes()
        is_new = key not in self._sets
        self._sets[key] = kind, mask
        self._sets.move_to_end(key)
        if len(self._sets) > _MOST_SETS:
            self._sets.popitem(last=False)
            self._known.clear()
        return is_new

    def _count(self) -> list[Mask]:
        present = self._hosts.present
        wanted = np.sum([np.zeros_like(present), *(m for _, m in self._sets.values())], axis=0)
        levels = np.unique(wanted[present])[:_MOST_TIERS]
        if len(levels) < 2:
            return []
        return [*(wanted == level for level in levels[:-1]), wanted >= levels[-1]]
