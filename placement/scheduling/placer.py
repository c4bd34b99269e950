"""Tries jobs on the offers in hand, one at a time, under every hard and soft rule."""

from collections.abc import Iterable

import numpy as np

from placement.matching.attributes import Scores
from placement.matching.eligibility import capable, is_static, static_mask
from placement.matching.preferences import bonus
from placement.matching.rules import EXTENDERS
from placement.model.resources import Resources
from placement.packing.amounts import Mask
from placement.packing.table import HostTable
from placement.state.agent import Lot
from placement.state.entry import Entry
from placement.state.occupancy import occupy
from placement.state.pool import Pool
from placement.state.state import State


class Placer:
    def __init__(self, state: State, pool: Pool) -> None:
        self.placed: dict[Entry, Lot] = {}
        self.considered = 0
        self.free_cpus = pool.fleet.offered_cpus
        """On all hosts together: a cheap way to pass over jobs that cannot fit."""
        self._no_room: set[Resources] = set()
        """Sizes that fit no host. Room only shrinks in a cycle, and jobs come in few sizes."""
        self._state = state
        self._fleet = pool.fleet
        pool.fleet.prepare_tables()

    def place(self, entry: Entry, among: Mask | None = None) -> Lot | None:
        """Put the job on the best open host of `among`."""
        self.considered += 1
        need, fleet = entry.need, self._fleet
        if need.cpus > self.free_cpus or need in self._no_room or not entry.account.admits(need):
            return None
        wishes = None
        if not entry.plain or fleet.in_maintenance:
            among = self._allowed(entry, among)
            wishes = bonus(self._state, entry, among)
        without_gpus = fleet.columns.without_gpus
        if without_gpus is not None and wishes is None and not need.gpus:
            first_choice = without_gpus if among is None else without_gpus & among
            if lot := self._pack(entry, first_choice, None):
                return lot
        return self._pack(entry, among, wishes)

    def place_on_held_host(self, entry: Entry) -> None:
        agent, need = entry.held_host, entry.need
        assert agent is not None
        lot = next((lot for lot in agent.lots.values() if lot.resources.covers(need)), None)
        if lot is None or agent.exclusive_tasks or agent.resting_until is not None:
            return
        there = np.arange(len(self._fleet.agents)) == agent.row
        if entry.account.admits(need) and self._narrow(entry, there)[agent.row]:
            self.considered += 1
            lot.resources = lot.resources.minus(need)
            self._take(entry, lot)

    def _allowed(self, entry: Entry, among: Mask | None) -> Mask | None:
        if is_static(entry) and not entry.scorers and not entry.record.job.exclusive:
            mask = static_mask(entry)
            return mask if among is None else among if mask is None else mask & among
        roomy = np.zeros(len(self._fleet.agents), np.bool_)
        for table in self._fleet.tables.values():
            roomy |= table.covering(entry.need)
        return self._narrow(entry, roomy if among is None else roomy & among)

    def _narrow(self, entry: Entry, roomy: Mask) -> Mask:
        if entry.record.job.exclusive:
            roomy &= self._fleet.idle()
        if EXTENDERS in entry.rules and roomy.any():
            roomy = self._state.inquiries.judged(entry, roomy)
        return capable(self._state, entry, roomy) if roomy.any() else roomy

    def _pack(self, entry: Entry, allowed: Mask | None, wishes: Scores | None) -> Lot | None:
        for role, table in self._by_promise(entry, allowed, wishes):
            row = table.place(entry.need, allowed, wishes)
            if row >= 0:
                lot = self._fleet.agents[row].lots[role]
                self._take(entry, lot)
                return lot
        if allowed is None:
            self._no_room.add(entry.need)
        return None

    def _by_promise(
        self, entry: Entry, allowed: Mask | None, wishes: Scores | None
    ) -> Iterable[tuple[str, HostTable]]:
        """Each role's offers, starting with those that can best meet the job's wishes."""
        tables = self._fleet.tables.items()
        if wishes is None or len(tables) < 2:
            return tables
        scores = wishes if allowed is None else np.where(allowed, wishes, -np.inf)
        return sorted(
            tables, key=lambda item: -scores[item[1].covering(entry.need)].max(initial=-np.inf)
        )

    def _take(self, entry: Entry, lot: Lot) -> None:
        self.placed[entry] = lot
        self.free_cpus -= entry.need.cpus
        occupy(entry, lot.agent, self._state.now)
        if lot.agent.exclusive_tasks:
            for table in self._fleet.tables.values():
                table.clear(lot.agent.row)
