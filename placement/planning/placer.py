"""Gives a job the best host, under every hard and soft rule. `pack` and the engine both use it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from placement.cluster.attributes import SOFT_WEIGHT, Scores
from placement.model.constraints import Group, GroupRule
from placement.model.resources import MILLI, Resources
from placement.packing.amounts import Mask
from placement.packing.table import HostTable
from placement.rules.eligibility import capable, is_static, static_mask
from placement.rules.filters import EXTENDERS
from placement.rules.gangs import Counts, Layout, layouts, tightest, together
from placement.rules.preferences import bonus
from placement.rules.request import Moment, Request
from placement.rules.unlike_gangs import arrange

_ROOM_FOR_GROUP = 4 * SOFT_WEIGHT
_FIRST_CHOICE = 0.75 * SOFT_WEIGHT


class Slot(NamedTuple):
    """Where one task goes."""

    row: int
    role: str
    held: Resources


class Placer:
    """It takes what it places out of the tables, and adds it to `moment`."""

    def __init__(
        self,
        moment: Moment,
        tables: Mapping[str, HostTable],
        unjudged: dict[Request, None] | None = None,
        tiers: Sequence[Mask] = (),
    ) -> None:
        """`unjudged` gets each job that has room where its extenders must be asked again.

        `tiers` are the hosts in the order in which they are used up, before fitness has a say.
        """
        self._tiers = tiers
        self.moment = moment
        self._unjudged = {} if unjudged is None else unjudged
        self._tables = tables
        self._too_large: defaultdict[Hashable, list[Resources]] = defaultdict(list)
        """For each choice of hosts, the least needs that found no room there. Room only shrinks."""
        self._shared: Mask | None = None
        """The rows with no exclusive job placed. None if that is all."""

    def place(self, request: Request, among: Mask | None = None) -> tuple[Slot, ...]:
        """Returns a slot for each member, or none."""
        hosts, wishes = self.moment.hosts, None
        if self._shared is not None:
            among = both(among, self._shared)
        if not request.plain or hosts.any_maintenance:
            among = self._allowed(request, among)
            wishes = bonus(request, self.moment, among)
            group = request.job.group
            if group and group.rule is GroupRule.SAME and not len(self.moment.peers(request.job)):
                wishes = self._room_for_group(request, group, among) + (
                    0 if wishes is None else wishes
                )
        if request.subgangs:
            return self._place_unlike(request, among)
        if request.job.gang > 1:
            return self._place_gang(request, among, wishes)
        slot = self._place_member(request, among, wishes)
        return (slot,) if slot else ()

    def take_back(self, request: Request, slots: Iterable[Slot]) -> None:
        job = request.job
        self._too_large.clear()
        for member, (row, role, held) in enumerate(slots):
            self._tables[role].give_back(row, held)
            self.moment.remove(job, row, held, member)
            if job.exclusive and self._shared is not None:
                self._shared[row] = True

    def _allowed(self, request: Request, among: Mask | None) -> Mask | None:
        moment = self.moment
        if is_static(request, moment) and not request.scorers and not request.job.exclusive:
            return both(static_mask(request, moment), among)
        roomy = np.zeros(len(moment.hosts.present), np.bool_)
        for table in self._tables.values():
            roomy |= table.covering(request.need)
        if among is not None:
            roomy &= among
        if request.job.exclusive:
            roomy &= moment.hosts.idle()
            roomy[[*moment.added]] = False
        if EXTENDERS in request.rules:
            judged = EXTENDERS.judged(request, moment, roomy)
            if (judged != roomy).any():
                self._unjudged[request] = None
            roomy = judged
        return capable(request, moment, roomy) if roomy.any() else roomy

    def _slots(self, request: Request, allowed: Mask | None) -> Counts:
        slots = np.zeros(len(self.moment.hosts.present), np.int64)
        for table in self._tables.values():
            slots += table.slots(request.need)
        return slots if allowed is None else slots * allowed

    def _room_for_group(self, request: Request, group: Group, allowed: Mask | None) -> Scores:
        """The first member chooses for all, so it goes where all fit, or else the most."""
        layout, hosts = Layout(request.job.exclusive, group.attribute), self.moment.hosts
        room = together(layout, hosts, self._slots(request, allowed))
        wanted = min(self.moment.group_size(request.job), room.max(initial=0))
        return np.where(room >= wanted, _ROOM_FOR_GROUP, 0)

    def _place_gang(
        self, request: Request, allowed: Mask | None, wishes: Scores | None
    ) -> tuple[Slot, ...]:
        members, slots = request.job.gang, self._slots(request, allowed)
        for layout in layouts(request.job):
            among = self._hosts_for_gang(request, layout, slots, has_wishes=wishes is not None)
            placed: list[Slot] = []
            while among is not None and (slot := self._place_member(request, among, wishes)):
                placed.append(slot)
                if len(placed) == members:
                    return tuple(placed)
                among[slot.row] = not layout.one_per_host
            self.take_back(request, placed)
        return ()

    def _hosts_for_gang(
        self, request: Request, layout: Layout, slots: Counts, *, has_wishes: bool
    ) -> Mask | None:
        """One rack is picked for all members, so it too must leave what is scarce for last."""
        in_order = layout.same and not has_wishes
        for choice in self._choices(request.need, None) if in_order else (None,):
            there = slots if choice is None else slots * choice
            if (among := tightest(layout, self.moment.hosts, there, request.job.gang)) is not None:
                return among
        return None

    def _place_unlike(self, request: Request, allowed: Mask | None) -> tuple[Slot, ...]:
        among = self.moment.hosts.present if allowed is None else allowed
        for role, table in self._tables.items():
            slots = []
            for member, row in enumerate(arrange(request, self.moment, table.free(), among) or ()):
                table.place(request.need_of(member), np.arange(len(among)) == row, None)
                self.moment.add(request.job, row, table.held, member)
                slots.append(Slot(row, role, table.held))
            if slots:
                return tuple(slots)
        return ()

    def _place_member(
        self, request: Request, allowed: Mask | None, wishes: Scores | None
    ) -> Slot | None:
        choices = self._choices(request.need, allowed)
        if wishes is None:
            need = request.need
            # A whole gpu may find room where a part finds none, since plain gpus are not shared.
            kind = need.gpus > 0, need.gpus % MILLI > 0
            for choice, among in enumerate(choices):
                known = self._too_large[choice, kind]
                if not any(map(need.covers, known)):
                    if slot := self._take(request, among, None):
                        return slot
                    if allowed is None:
                        known[:] = [need, *(each for each in known if not each.covers(need))]
            return None
        # Its own wishes count for more than the order of the choices, and fitness for less.
        by_choice = np.zeros(len(wishes))
        for place, among in reversed([*enumerate(choices)][:-1]):
            by_choice[among] = _FIRST_CHOICE / (1 + place)
        return self._take(request, allowed, wishes + by_choice)

    def _choices(self, need: Resources, allowed: Mask | None) -> Iterator[Mask | None]:
        """The hosts to try, in turn. The last choice is all that are allowed."""
        hosts = self.moment.hosts
        if not need.gpus and (without_gpus := hosts.without_gpus) is not None:
            if without_gpus.any():
                yield from self._by_tier(both(without_gpus, allowed))
            yield from self._by_tier(both(self._leaving_gpus_usable(need), allowed))
        yield from self._by_tier(allowed)

    def _by_tier(self, among: Mask | None) -> Iterator[Mask | None]:
        for tier in self._tiers[:-1]:
            yield both(tier, among)
        yield among

    def _leaving_gpus_usable(self, need: Resources) -> Mask:
        """The hosts where each idle gpu would keep half its part of the cpus and memory."""
        sizes = self.moment.hosts.sizes
        usable = np.zeros(sizes.rows, np.bool_)
        for table in self._tables.values():
            free = table.free()
            kept = free.column("gpus") / np.maximum(sizes.column("gpus"), 1) / 2
            usable |= (free.column("cpus") - need.cpus >= kept * sizes.column("cpus")) & (
                free.column("mem") - need.mem >= kept * sizes.column("mem")
            )
        return usable

    def _take(self, request: Request, allowed: Mask | None, wishes: Scores | None) -> Slot | None:
        job = request.job
        tables = self._tables.items()
        for role, table in (
            tables if wishes is None else self._by_promise(request.need, allowed, wishes)
        ):
            row = table.place(request.need, allowed, wishes)
            if row >= 0:
                self.moment.add(job, row, table.held)
                if job.exclusive:
                    if self._shared is None:
                        self._shared = np.ones(len(self.moment.hosts.present), np.bool_)
                    self._shared[row] = False
                return Slot(row, role, table.held)
        return None

    def _by_promise(
        self, need: Resources, allowed: Mask | None, wishes: Scores
    ) -> Iterable[tuple[str, HostTable]]:
        """Each role's offers, starting with those that can best meet the job's wishes."""
        tables = self._tables.items()
        if len(tables) < 2:
            return tables
        scores = wishes if allowed is None else np.where(allowed, wishes, -np.inf)
        return sorted(tables, key=lambda item: -scores[item[1].covering(need)].max(initial=-np.inf))


def both(one: Mask | None, other: Mask | None) -> Mask | None:
    """None stands for every row."""
    return other if one is None else one if other is None else one & other
