"""Offers whatever of one host is neither in use nor on offer already, as a master does."""

import os
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path

from framework.clusters.embedded.gpus import find_gpus
from framework.clusters.settings import EmbeddedSettings
from placement.model import devices
from placement.model.hosts import Host
from placement.model.offers import Offer, Part, port_numbers
from placement.model.resources import NOTHING, Resources, total

_MEGABYTE = 2**20


def this_machine(settings: EmbeddedSettings, folder: Path) -> Host:
    """It blocks. Each gpu is a scalar of its own, as on an agent that lets its gpus be shared."""
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _MEGABYTE
    disk = shutil.disk_usage(folder).free // _MEGABYTE
    gpus = find_gpus() if settings.gpus is None else range(settings.gpus)
    resources = Resources.of(
        settings.cpus or len(usable) or os.cpu_count() or 1,
        settings.mem or memory,
        disk if settings.disk is None else settings.disk,
        ports=settings.ports[1] - settings.ports[0] + 1,
        scalars=settings.scalars | {devices.name_of(number): 1 for number in gpus},
    )
    return Host(settings.hostname, resources, tuple(settings.attributes.items()))


class Allocator:
    """It lives for one session, so a new session starts with no offers, filters or suppression."""

    def __init__(self, agent_id: str, host: Host, ports: tuple[int, int]) -> None:
        self.suppressed = False
        self._agent_id = agent_id
        self._host = host
        self._ports = ports
        self._offered: dict[str, Part] = {}
        self._filters: list[tuple[float, Resources]] = []

    def offer(self, used: Iterable[Part], now: float) -> Offer | None:
        if self.suppressed:
            return None
        taken = [*used, *self._offered.values()]
        # A restart with smaller settings can leave more in use than there is.
        free = self._host.resources.minus(total(part.resources for part in taken)).most(NOTHING)
        self._filters = [(until, refused) for until, refused in self._filters if until > now]
        if free == NOTHING or any(refused.covers(free) for _, refused in self._filters):
            return None
        part = self._with_ports(free, set(port_numbers(taken)))
        offer = Offer(
            str(uuid.uuid4()), self._agent_id, self._host.name, (part,), "*", self._host.attributes
        )
        self._offered[offer.id] = part
        return offer

    def accept(self, offer_ids: Iterable[str]) -> Resources | None:
        """What these offers held; or None, and they all stand, unless each is still valid."""
        if not self._offered.keys() >= set(offer_ids):
            return None
        return self._take_back(offer_ids)

    def decline(self, offer_ids: Iterable[str], refuse_until: float) -> None:
        self._filters.append((refuse_until, self._take_back(offer_ids)))

    def revive(self) -> None:
        self.suppressed = False
        self._filters.clear()

    def _take_back(self, offer_ids: Iterable[str]) -> Resources:
        known = self._offered.keys() & offer_ids
        return total(self._offered.pop(offer_id).resources for offer_id in known)

    def _with_ports(self, free: Resources, busy: set[int]) -> Part:
        first, last = self._ports
        ranges = []
        for stop in [*sorted(port for port in busy if first <= port <= last), last + 1]:
            if first < stop:
                ranges.append((first, stop - 1))
            first = stop + 1
        count = sum(end - begin + 1 for begin, end in ranges)
        return Part(free._replace(ports=count), tuple(ranges))
