"""How near the simulator comes to a real cluster: `python -m simulations.fidelity --help`.

The server is reached as any user would reach it, by its command and its HTTP API.
"""

import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from random import Random
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

import click
import httpx

from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.resources import MILLI, Resources
from placement.settings import Settings
from placement.wire.mesos.agents import read_agents
from simulations.results.summary import summarise
from simulations.settings import Latency, SimulationSettings
from simulations.simulate import simulate
from simulations.traces.trace import Trace, TraceJob

Json = dict[str, Any]

_LOAD = 2.0
"""Work arrives this much faster than the cluster can do it, so that jobs queue."""
_DEADLINE_SECONDS = 900
_MESOS_UNITS = {"ms": 0.001, "secs": 1, "mins": 60}


@click.command()
@click.option("--master", required=True, metavar="HOST:PORT", help="An otherwise idle cluster.")
@click.option("--jobs", default=120, show_default=True, type=click.IntRange(4, 1000))
@click.option("--seed", default=1, show_default=True)
def main(master: str, jobs: int, seed: int) -> None:
    """Run one seeded workload of `sleep` jobs on Mesos and in the simulator, and print both.

    The launch latency is measured beforehand, on a smaller workload of its own.
    """
    try:
        with httpx.Client(base_url=f"http://{master}", trust_env=False) as mesos:
            hosts = list(read_agents(_get(mesos, "/master/slaves")).hosts.values())
            interval = _get(mesos, "/master/flags")["flags"]["allocation_interval"]
        random = Random(seed)
        with _server(master) as api:
            probes = _workload("probe", jobs // 4, hosts, random)
            launch = _overhead(probes, _run_for_real(api, probes))
            workload = _workload("job", jobs, hosts, random)
            real = _run_for_real(api, workload)
    except httpx.HTTPError as error:
        raise click.ClickException(f"{error.request.url}: {error}") from error
    latency = Latency(offer=_seconds(interval), launch=round(launch, 3))
    click.echo(json.dumps(_compare(workload, real, hosts, latency), indent=2))


def _workload(name: str, count: int, hosts: Sequence[Host], random: Random) -> list[TraceJob]:
    """Mostly small jobs, and some that need a whole host."""
    smallest = min(host.resources.cpus for host in hosts) / MILLI
    cluster = sum(host.resources.cpus for host in hosts) / MILLI
    jobs, submit = [], 0.0
    for number in range(count):
        cpus = smallest * random.choice((0.25, 0.25, 0.25, 0.5, 0.5, 1))
        runtime = round(random.uniform(2, 10), 1)
        job = Job(f"{name}-{number}", Resources.of(cpus, mem=64), command=f"sleep {runtime}")
        jobs.append(TraceJob(job, submit, runtime))
        submit += random.expovariate(_LOAD * cluster / (cpus * runtime))
    return jobs


@contextmanager
def _server(master: str) -> Iterator[httpx.Client]:
    with TemporaryDirectory() as folder:
        state = Path(folder)
        offerpack = [sys.executable, "-m", "framework.cli"]
        where = ["--master", master, "--state", folder]
        with (state / "log").open("w") as log:
            server = subprocess.Popen([*offerpack, "serve", *where, "--port", "0"], stderr=log)
        try:
            _wait_until(lambda: (state / "url").exists() or server.poll() is not None)
            if server.poll() is not None:
                raise click.ClickException(f"the server stopped: {(state / 'log').read_text()}")
            url, token = ((state / name).read_text().strip() for name in ("url", "token"))
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as api:
                _wait_until(lambda: api.get("/health").is_success)
                yield api
        finally:
            server.terminate()
            server.wait()
            subprocess.run([*offerpack, "teardown", *where], capture_output=True, check=False)


def _run_for_real(api: httpx.Client, jobs: Sequence[TraceJob]) -> list[Json]:
    """Each job as the server shows it, once all have succeeded."""
    began = time.monotonic()
    for job, submit, _, _ in jobs:
        time.sleep(max(0, began + submit - time.monotonic()))
        size = job.resources.amounts()
        spec = {"id": job.id, "command": job.command, "cpus": size["cpus"], "mem": size["mem"]}
        api.post("/v1/jobs", json={"jobs": [spec]}).raise_for_status()
    unfinished = "/v1/jobs?state=waiting&state=running&limit=1"
    _wait_until(lambda: not _get(api, unfinished)["jobs"])
    shown = [_get(api, f"/v1/jobs/{entry.job.id}") for entry in jobs]
    for one in shown:
        if one["state"] != "succeeded":
            raise click.ClickException(f"job {one['id']} {one['state']}: {one['reason']}")
    return shown


def _overhead(jobs: Sequence[TraceJob], shown: Sequence[Json]) -> float:
    """For how long a task holds its resources beyond its command's own time."""
    attempts = (one["attempts"][-1] for one in shown)
    return mean(
        float(attempt["ended_at"] - attempt["launched_at"]) - entry.runtime
        for entry, attempt in zip(jobs, attempts, strict=True)
    )


def _compare(
    jobs: Sequence[TraceJob], shown: Sequence[Json], hosts: Sequence[Host], latency: Latency
) -> Json:
    origin = shown[0]["submitted_at"]
    as_submitted = [
        entry._replace(submit=one["submitted_at"] - origin)
        for entry, one in zip(jobs, shown, strict=True)
    ]
    simulation = SimulationSettings(latency=latency)
    run = simulate(Trace("fidelity", "", as_submitted), hosts, Settings(), simulation=simulation)
    summary = summarise(run)
    waits = (one["attempts"][-1]["started_at"] - one["submitted_at"] for one in shown)
    figures = {
        "makespan": (max(one["ended_at"] for one in shown) - origin, summary.makespan),
        "mean_wait": (mean(waits), summary.mean_wait),
    }
    return {"jobs": len(jobs), "hosts": len(hosts), "latency": latency.model_dump()} | {
        name: {
            "real": round(real, 2),
            "simulated": round(simulated, 2),
            "difference": round(simulated / real - 1, 4),
        }
        for name, (real, simulated) in figures.items()
    }


def _get(client: httpx.Client, path: str) -> Any:
    return client.get(path).raise_for_status().json()


def _seconds(duration: str) -> float:
    match = re.fullmatch(rf"([\d.]+)({'|'.join(_MESOS_UNITS)})", duration)
    if not match:
        raise click.ClickException(f"cannot read the master's allocation interval, {duration}")
    return float(match[1]) * _MESOS_UNITS[match[2]]


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _DEADLINE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise click.ClickException(f"gave up after waiting {_DEADLINE_SECONDS} s")
        time.sleep(0.5)


if __name__ == "__main__":
    main()
