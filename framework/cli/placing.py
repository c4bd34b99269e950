"""`offerpack place`: one pass of the packer over a file of jobs."""

from __future__ import annotations

import gc
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click

from framework.cli.configuration import configurable, load
from framework.cli.printing import json_option, note, print_json, say
from placement.errors import InputError
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.phrases import no_host_because
from placement.model.resources import MILLI
from placement.settings import FitnessName

if TYPE_CHECKING:
    from placement.planning.pack import Packing

_REASONS_SHOWN = 5


@click.command()
@click.option("--hosts", "hosts_file", metavar="FILE", required=True, help="What each host offers.")
@click.option("--jobs", "jobs_file", metavar="FILE", required=True, help="Jobs, in queue order.")
@click.option(
    "--fitness",
    type=click.Choice(get_args(FitnessName)),
    help="How to choose among hosts with room.  [default: the setting `fitness`]",
)
@click.option(
    "--out",
    metavar="FILE",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Write job,host here, and devices if gpus are shared. An unplaced job has no host.",
)
@click.option("--why", is_flag=True, help="Give the reason for every unplaced job.")
@json_option
@configurable
def place(
    hosts_file: str,
    jobs_file: str,
    fitness: FitnessName | None,
    out: Path | None,
    why: bool,
    as_json: bool,
    config: Path | None,
    overrides: tuple[str, ...],
) -> None:
    """Pack jobs onto hosts in one pass, and say how well they fit."""
    gc.disable()  # Nearly all that this process makes is kept to its end.
    from placement.packing.table import load_kernel
    from placement.planning.pack import pack_pools

    (settings,) = load(config, overrides)
    if settings.plugins or settings.extenders:
        note("place calls no plugins or extenders; simulate does")
    if out and any(out.resolve() == Path(file).resolve() for file in (hosts_file, jobs_file)):
        raise InputError(f"--out {out}: it is one of the input files")
    hosts, jobs = _read(hosts_file, jobs_file)

    def fitness_for(pool: str, gpus: bool) -> FitnessName:
        return fitness or settings.for_pool(pool).fitness_for(gpus=gpus)

    load_kernel()
    began = time.perf_counter()
    packing = pack_pools(hosts, jobs, fitness_for, settings.pool_attribute)
    seconds = time.perf_counter() - began
    if out:
        _write(out, jobs, packing)
    unplaced = [job.id for job in jobs if job.id not in packing.assignments]
    if as_json:
        figures = {
            "placed": len(packing.assignments),
            "unplaced": len(unplaced),
            "hosts_used": packing.hosts_used,
            "utilization": packing.utilization,
            "seconds": seconds,
        }
        print_json(figures | ({"reasons": _reasons(packing, unplaced)} if why else {}))
        return
    say(
        f"Placed {len(packing.assignments):,} of {len(jobs):,} jobs on {packing.hosts_used:,} "
        f"of {len(hosts):,} hosts in {seconds * 1000:,.1f} ms."
    )
    if used := [f"{name} {share:.1%}" for name, share in packing.utilization.items() if share]:
        say(f"They take: {', '.join(used)}.")
    for job_id, reason in _reasons(packing, unplaced if why else unplaced[:_REASONS_SHOWN]).items():
        say(f"Job {job_id}: {reason}")
    if len(unplaced) > _REASONS_SHOWN and not why:
        say(f"--why gives the reasons for the other {len(unplaced) - _REASONS_SHOWN:,}.")


def _read(hosts_file: str, jobs_file: str) -> tuple[list[Host], list[Job]]:
    from simulations.traces.hosts import are_partitioned, read_hosts
    from simulations.traces.jobs import read_jobs

    if hosts_file == jobs_file == "-":
        raise InputError("-: only one file can come from standard input")
    hosts = read_hosts(hosts_file)
    trace = read_jobs(jobs_file, timed=False, with_hosts=True, partitioned=are_partitioned(hosts))
    for remark in (*trace.notes, *(f"skipped {n:,}: {why}" for why, n in trace.skipped.items())):
        note(f"{trace.name}: {remark}")
    return hosts, [entry.job for entry in trace.jobs]


def _write(out: Path, jobs: Sequence[Job], packing: Packing) -> None:
    from simulations.results.files import cell

    sharing = any(job.resources.gpus % MILLI for job in jobs)
    rows = [("job", "host", "devices")]
    for job in jobs:
        if job.id not in packing.assignments:
            rows.append((cell(job.id), "", ""))
        for host, devices in packing.members(job.id):
            rows.append((cell(job.id), cell(host), ";".join(map(str, devices))))
    text = "".join(f"{','.join(row if sharing else row[:2])}\n" for row in rows)
    try:
        out.write_text(text, encoding="utf-8", errors="replace", newline="")
    except OSError as error:
        raise InputError(f"--out {out}: {error.strerror}") from None


def _reasons(packing: Packing, job_ids: Sequence[str]) -> dict[str, str]:
    return {job_id: no_host_because(packing.why(job_id)) for job_id in job_ids}
