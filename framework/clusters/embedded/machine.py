"""The size of this machine, as a host."""

import os
import shutil
from pathlib import Path

from framework.clusters.embedded.gpus import find_gpus
from framework.clusters.settings import EmbeddedSettings
from placement.model import devices
from placement.model.hosts import Host
from placement.model.resources import Resources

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
