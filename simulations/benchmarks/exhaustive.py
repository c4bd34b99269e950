"""Best fit by scoring every host in numpy: the packer's yardstick, and a check on its choices."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from simulations.traces.hosts import read_hosts
from simulations.traces.jobs import read_jobs

_RESOURCES = "cpus", "mem", "gpus"


def best_fit(instance: Path, out: Path | None = None) -> dict[str, Any]:
    """Returns what `place --json` prints. Its `seconds` leave out making the arrays."""
    hosts = read_hosts(instance / "hosts.csv")
    jobs = [entry.job for entry in read_jobs(instance / "jobs.csv", timed=False).jobs]
    size = np.array([[getattr(host.resources, r) for host in hosts] for r in _RESOURCES], float)
    needs = [[getattr(job.resources, resource) for resource in _RESOURCES] for job in jobs]
    free, rows = size.copy(), []
    (cpus, mem, gpus), (per_cpu, per_mem) = free, 1 / size[:2]
    cpus_left, mem_left = np.empty((2, len(hosts)))

    began = time.perf_counter()
    for need in needs:
        np.subtract(cpus, need[0], out=cpus_left)
        np.subtract(mem, need[1], out=mem_left)
        roomy = (cpus_left >= 0) & (mem_left >= 0)
        if need[2]:
            roomy &= gpus >= need[2]
        cpus_left *= per_cpu
        mem_left *= per_mem
        cpus_left += mem_left
        cpus_left -= 3  # Every host with room is now below the 0 of those without.
        cpus_left *= roomy
        row = int(cpus_left.argmin())
        if roomy[row]:
            cpus[row], mem[row], gpus[row] = (
                cpus[row] - need[0],
                mem[row] - need[1],
                gpus[row] - need[2],
            )
        rows.append(row if roomy[row] else None)
    seconds = time.perf_counter() - began

    if out:
        names = ("" if row is None else hosts[row].name for row in rows)
        lines = (f"{job.id},{name}\n" for job, name in zip(jobs, names, strict=True))
        out.write_text(f"job,host\n{''.join(lines)}")
    shares = (size - free).sum(axis=1) / size.sum(axis=1).clip(min=1)
    return {
        "placed": len(rows) - rows.count(None),
        "hosts_used": len({*rows} - {None}),
        "utilization": dict(zip(_RESOURCES, shares.tolist(), strict=True)),
        "seconds": seconds,
    }
