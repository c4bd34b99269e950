"""Seeded synthetic clusters and queues, for one pass of the packer."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator, default_rng
from numpy.typing import NDArray

Sizes = NDArray[np.float64]
"""A row of cpus and MB for each host or job."""

_GB = 1024
_MACHINES = np.array([(16, 64 * _GB), (32, 64 * _GB), (32, 256 * _GB), (64, 256 * _GB)], float)
_MB_PER_CPU = 4 * _GB
_EMPTY_HOSTS, _DEMAND = 500, 1.1


def write_instance(folder: Path, name: str, seed: int) -> None:
    """Write `hosts.csv` and `jobs.csv`."""
    folder.mkdir(parents=True)
    for kind, sizes in zip(("host", "job"), _INSTANCES[name](default_rng(seed)), strict=True):
        rows = (f"{kind}{n},{cpus:.3f},{mem:.0f},0\n" for n, (cpus, mem) in enumerate(sizes))
        (folder / f"{kind}s.csv").write_text(f"{kind},cpus,mem,gpus\n{''.join(rows)}")


def _partly_used(random: Generator, hosts: int, jobs: int) -> tuple[Sizes, Sizes]:
    cpus_free = random.uniform(0.05, 0.95, hosts)
    free = np.column_stack([cpus_free, random.normal(cpus_free, 0.15).clip(0.02, 1)])
    return random.choice(_MACHINES, hosts) * free, _proportionate(random, jobs, 1.5, 32, 0.6)


def _overloaded(random: Generator, draw: Callable[[Generator, int], Sizes]) -> tuple[Sizes, Sizes]:
    """Empty hosts, and jobs for a little more than all their cpus and all their memory."""
    hosts, jobs = random.choice(_MACHINES, _EMPTY_HOSTS), draw(random, 40 * _EMPTY_HOSTS)
    cpus, mem = hosts.sum(axis=0) * _DEMAND
    jobs = jobs[jobs[:, 0].cumsum() <= cpus]
    jobs[:, 1] *= mem / jobs[:, 1].sum()
    return hosts, jobs


def _proportionate(
    random: Generator, count: int, median: float, most: float, memory_spread: float
) -> Sizes:
    cpus = _log_normal(random, count, median, 1.0, 0.1, most)
    return np.column_stack([cpus, cpus * _log_normal(random, count, _MB_PER_CPU, memory_spread)])


def _lopsided(random: Generator, count: int) -> Sizes:
    much, little = _log_normal(random, count, 4, 0.5, 1, 16), _log_normal(random, count, 0.6, 0.5)
    sizes = random.permuted(np.column_stack([much, little]), axis=1)
    return np.column_stack([sizes[:, 0], sizes[:, 1] * _MB_PER_CPU])


def _log_normal(
    random: Generator, count: int, median: float, sigma: float, least: float = 0, most: float = 1e9
) -> NDArray[np.float64]:
    drawn = median * random.lognormal(0, sigma, 2 * count)
    return drawn[(least <= drawn) & (drawn <= most)][:count]


_INSTANCES: dict[str, Callable[[Generator], tuple[Sizes, Sizes]]] = {
    "M": partial(_partly_used, hosts=5_000, jobs=10_000),
    "L": partial(_partly_used, hosts=50_000, jobs=10_000),
    "P1": partial(_overloaded, draw=partial(_proportionate, median=2, most=16, memory_spread=0.25)),
    "P2": partial(_overloaded, draw=_lopsided),
}
