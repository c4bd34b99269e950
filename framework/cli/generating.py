"""`offerpack generate`: a synthetic cluster and workload, as files for `simulate` and `place`."""

import csv
import json
import math
from collections.abc import Iterable
from pathlib import Path

import click

from placement.errors import InputError
from placement.model.hosts import Host
from simulations.traces.trace import TraceJob
from simulations.workloads import generate_hosts, generate_jobs

_RESOURCES = ("cpus", "mem", "gpus")


def _a_number(_context: click.Context, _option: click.Parameter, value: float) -> float:
    if math.isnan(value):  # Passes every range check.
        raise click.BadParameter("nan is not a number")
    return value


@click.command(context_settings={"show_default": True})
@click.option("--jobs", type=click.IntRange(1, 10**8), default=1000, help="How many jobs.")
@click.option("--hosts", type=click.IntRange(1, 10**6), default=12, help="How many hosts.")
@click.option("--users", type=click.IntRange(1, 10**6), default=6, help="How many users.")
@click.option(
    "--load",
    type=click.FloatRange(0.001, 1000),
    default=0.85,
    callback=_a_number,
    help="Demand over supply, for the resource most in demand. Above 1 the queue keeps growing.",
)
@click.option(
    "--gpu-share",
    type=click.FloatRange(0, 1),
    default=0.0,
    callback=_a_number,
    help="The fraction of hosts that have gpus. Some jobs then need them.",
)
@click.option("--seed", type=int, default=0, help="The same seed gives the same files.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="workload",
    help="The folder for jobs.csv and hosts.csv.",
)
@click.option("--force", is_flag=True, help="Replace those files if they exist.")
@click.option("--json", "as_json", is_flag=True, help="Print the files' paths as JSON.")
def generate(
    jobs: int,
    hosts: int,
    users: int,
    load: float,
    gpu_share: float,
    seed: int,
    out: Path,
    force: bool,
    as_json: bool,
) -> None:
    """Write a seeded synthetic workload and its hosts."""
    jobs_file, hosts_file = out / "jobs.csv", out / "hosts.csv"
    cluster = generate_hosts(hosts, seed, gpu_share)
    try:
        for file in (jobs_file, hosts_file):
            if file.exists() and not force:
                raise InputError(f"{file}: it exists; give --force to replace it, or another --out")
        out.mkdir(parents=True, exist_ok=True)
        _write(hosts_file, map(_host_row, cluster))
        _write(jobs_file, map(_job_row, generate_jobs(jobs, cluster, users, load, seed)))
    except OSError as error:
        raise InputError(f"{out}: {(error.strerror or str(error)).lower()}") from None
    if as_json:
        click.echo(json.dumps({"jobs": str(jobs_file), "hosts": str(hosts_file)}))
    else:
        click.echo(f"Wrote {jobs:,} jobs and {hosts:,} hosts. To run them:")
        click.echo(f"  offerpack simulate {jobs_file} --hosts {hosts_file}")


def _host_row(host: Host) -> dict[str, object]:
    amounts = host.resources.amounts()
    return {
        "host": host.name,
        **{name: amounts[name] for name in _RESOURCES},
        **dict(host.attributes),
    }


def _job_row(row: TraceJob) -> dict[str, object]:
    job, amounts = row.job, row.job.resources.amounts()
    return {
        "job": job.id,
        "user": job.user,
        "submit": row.submit,
        "runtime": row.runtime,
        **{name: amounts[name] for name in _RESOURCES},
        "max_runtime": job.max_runtime,
    }


def _write(path: Path, rows: Iterable[dict[str, object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        for number, row in enumerate(rows):
            if not number:
                writer.writerow(row)
            writer.writerow(f"{v:.15g}" if isinstance(v, float) else v for v in row.values())
