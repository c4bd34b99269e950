"""Run it with `python -m framework.clusters.mesos.benchmark`, on Linux."""

import asyncio
import os
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import aiohttp
import click
from aiohttp import web

from framework.clusters.mesos.benchmark.master import AGENT_CPUS, UPDATES_PER_TASK, StandInMaster

_THIS_SOURCE = Path(__file__).parents[4]
_BATCH = 1000
_TASK_SECONDS = 1
_NEWCOMERS = 20
_PATIENCE_SECONDS = 1800
_IDLE_CPU_SHARE = 0.03
_LEAST_GAIN = 3
_LONGEST_WAIT_SECONDS = 2


class _Result(NamedTuple):
    tasks_per_cpu_second: float
    waits: list[float]
    """Of each newcomer, from the start of its request until the master has its task."""


class _Server(NamedTuple):
    process: asyncio.subprocess.Process
    http: aiohttp.ClientSession

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    async def cpu_seconds_once_idle(self) -> float:
        while True:
            before = self.cpu_seconds()
            await asyncio.sleep(1)
            if self.cpu_seconds() - before < _IDLE_CPU_SHARE:
                return self.cpu_seconds()

    async def submit(self, user: str, ids: list[str]) -> None:
        jobs = [{"id": job_id, "user": user, "command": "true", "cpus": 1} for job_id in ids]
        async with self.http.post("/v1/jobs", json={"jobs": jobs}) as response:
            response.raise_for_status()


@click.command()
@click.option("--tasks", type=click.IntRange(1), default=20_000, show_default=True)
@click.option("--agents", type=click.IntRange(1), default=2000, show_default=True)
@click.option(
    "--baseline",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help=f"Another checkout to measure. Fail unless this one is {_LEAST_GAIN} times as cheap.",
)
def main(tasks: int, agents: int, baseline: Path | None) -> None:
    """Run short tasks on a stand-in master, while new users submit one job each."""
    click.echo(f"{tasks:,} tasks of {_TASK_SECONDS} s on {agents:,} agents of {AGENT_CPUS} cpus")
    ours = _report("this server", asyncio.run(_measure(_THIS_SOURCE, tasks, agents)))
    passed = max(ours.waits) <= _LONGEST_WAIT_SECONDS
    if baseline:
        theirs = _report("baseline", asyncio.run(_measure(baseline, tasks, agents)))
        gain = ours.tasks_per_cpu_second / theirs.tasks_per_cpu_second
        click.echo(f"{gain:.1f} times the baseline's tasks per cpu second")
        passed = passed and gain >= _LEAST_GAIN
    sys.exit(0 if passed else 1)


def _report(label: str, result: _Result) -> _Result:
    waits = sorted(result.waits)
    click.echo(
        f"{label:12} {result.tasks_per_cpu_second:6,.0f} tasks per cpu second; {len(waits)} new "
        f"users waited {waits[len(waits) // 2]:.1f} s at the median, {waits[-1]:.1f} s at most"
    )
    return result


async def _measure(source: Path, tasks: int, agents: int) -> _Result:
    master = StandInMaster(agents, _TASK_SECONDS)
    async with _listening(master) as address, _serving(source, address) as server:
        await server.submit("early", ["first"])
        await _until(lambda: master.finished == 1, server.process)
        cpu_before = await server.cpu_seconds_once_idle()  # So that no compiling is counted.
        newcomers = (_arrive(server, master, number, tasks) for number in range(_NEWCOMERS))
        asked_at, _ = await asyncio.gather(asyncio.gather(*newcomers), _flood(server, tasks))
        await _until(lambda: master.finished == 1 + tasks + _NEWCOMERS, server.process)
        rate = (master.finished - 1) / (server.cpu_seconds() - cpu_before)
    return _Result(rate, [master.launched_at[task] - at for task, at in asked_at])


async def _flood(server: _Server, tasks: int) -> None:
    for start in range(0, tasks, _BATCH):
        await server.submit("busy", [f"job{n}" for n in range(tasks)[start : start + _BATCH]])


async def _arrive(
    server: _Server, master: StandInMaster, number: int, tasks: int
) -> tuple[str, float]:
    """Submit a new user's job. Returns its task's id, and when that was asked for.

    Arrivals are spread over the work and not over time, so that every server has the same to do:
    half over the launches, and half over the acknowledgements, which come later.
    """
    due = tasks * (number + 0.5) / _NEWCOMERS
    if number % 2:
        await _until(lambda: master.acknowledged >= UPDATES_PER_TASK * due, server.process)
    else:
        await _until(lambda: len(master.launched_at) >= due, server.process)
    asked_at = time.monotonic()
    await server.submit(f"user{number}", [f"new{number}"])
    return f"new{number}.1", asked_at


async def _until(condition: Callable[[], bool], server: asyncio.subprocess.Process) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if server.returncode is not None or time.monotonic() > deadline:
            raise click.ClickException("the server has exited, or makes no progress")
        await asyncio.sleep(0.05)


@asynccontextmanager
async def _listening(master: StandInMaster) -> AsyncIterator[str]:
    runner = web.ServerRunner(web.Server(master.handle, handler_cancellation=True))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    allocating = asyncio.create_task(master.run())
    try:
        yield f"127.0.0.1:{runner.addresses[0][1]}"
    finally:
        allocating.cancel()
        await runner.cleanup()


@asynccontextmanager
async def _serving(source: Path, master: str) -> AsyncIterator[_Server]:
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder, "state")
        serve = ["serve", f"--state={state}", f"--master={master}", "--port=0"]
        env = {name: value for name, value in os.environ.items() if "OFFERPACK_" not in name}
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "framework.cli", *serve),
            cwd=source,
            env=env,
            stderr=asyncio.subprocess.DEVNULL,
        )
        try:
            await _until((state / "url").exists, process)
            url, token = ((state / name).read_text().strip() for name in ("url", "token"))
            headers = {"Authorization": f"Bearer {token}"}
            async with aiohttp.ClientSession(url, headers=headers) as http:
                while not (await http.get("/health")).ok:
                    await asyncio.sleep(0.1)
                yield _Server(process, http)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


if __name__ == "__main__":
    main()
