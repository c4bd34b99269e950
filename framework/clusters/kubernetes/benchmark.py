"""How soon pods have their nodes, under kube-scheduler and under us, on one API server.

Run `python -m framework.clusters.kubernetes.benchmark KUBECONFIG` as the administrator of a
control plane that has kube-scheduler and no nodes. It makes some up, and removes them again.
"""

import asyncio
import json
import secrets
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import click

from framework.clusters.kubernetes.api import Api, ApiError
from framework.clusters.kubernetes.credentials import Kubeconfig
from framework.clusters.kubernetes.launcher import AT_ONCE
from placement.errors import InputError
from placement.wire.mesos.fields import Json

_OURS = "offerpack"
_NODES = "/api/v1/nodes"
_PATIENCE_SECONDS = 300
_QUIET_SECONDS = 2
_POLL_SECONDS = 0.1
_MOST_PODS_PER_SECOND = 2000


@click.command(context_settings={"show_default": True})
@click.argument("kubeconfig")
@click.option("--nodes", type=click.IntRange(1), default=1000, help="Of 4 cpus each.")
@click.option("--pods", type=click.IntRange(1), default=3000, help="Of 1 cpu each.")
@click.option("--repeats", type=click.IntRange(1), default=3, help="Turns for each side.")
def main(kubeconfig: str, nodes: int, pods: int, repeats: int) -> None:
    if pods > 4 * nodes:
        raise click.ClickException(f"--pods: at most {4 * nodes} fit on {nodes} nodes")
    try:
        ratios = asyncio.run(_compare(kubeconfig, nodes, pods, repeats))
    except (ApiError, InputError) as error:
        raise click.ClickException(str(error)) from None
    except TimeoutError:
        raise click.ClickException("the pods got no nodes; is kube-scheduler running?") from None
    for work, turns in zip(
        ("others' pods", "submitted jobs"), zip(*ratios, strict=True), strict=True
    ):
        click.echo(f"With {work}, offerpack is {statistics.median(turns):.1f} times as fast")


async def _compare(source: str, nodes: int, pods: int, repeats: int) -> list[tuple[float, float]]:
    name = f"offerpack-benchmark-{secrets.token_hex(3)}"
    ratios = []
    async with Api(Kubeconfig(source, None), name, _PATIENCE_SECONDS) as api:
        existing: list[Json] = []
        await api.list(_NODES, existing.append)
        if existing:
            raise InputError(f"{source}: this cluster has nodes; use an empty control plane")
        await api.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        try:
            await _create(api, _NODES, (_node(name, number) for number in range(nodes)))
            for _ in range(repeats):
                theirs = await _time_pods(api, pods, "default-scheduler")
                named = await _time_named_pods(api, source, pods)
                jobs = await _time_submitted_jobs(api, source, pods)
                ours = f"{named:.2f} s with others' pods and {jobs:.2f} s with submitted jobs"
                click.echo(f"kube-scheduler {theirs:.2f} s, offerpack {ours}")
                ratios.append((theirs / named, theirs / jobs))
        finally:
            await api.call("DELETE", _NODES, labelSelector=f"benchmark={name}")
            await api.call("DELETE", f"/api/v1/namespaces/{name}")
    return ratios


async def _time_pods(api: Api, count: int, scheduler: str) -> float:
    """They are the smallest that will do, which spares it work that submitted jobs' pods cause."""
    size = {"cpu": "1", "memory": "128Mi"}
    container = {"name": "task", "image": "none", "resources": {"limits": size}}
    spec = {"schedulerName": scheduler, "containers": [container]}
    pods: list[Json] = [
        {"metadata": {"name": f"pod-{number}"}, "spec": spec} for number in range(count)
    ]
    try:
        return await _time_until_bound(api, count, lambda: _each(api.create_pod, pods))
    finally:
        await _until_quiet(api)
        await _each(lambda pod: api.delete_pod(pod["metadata"]["name"], 0), pods)


async def _time_named_pods(api: Api, source: str, count: int) -> float:
    async with _server(source, api.namespace, f'--set=kubernetes.scheduler_names=["{_OURS}"]'):
        return await _time_pods(api, count, _OURS)


async def _time_submitted_jobs(api: Api, source: str, count: int) -> float:
    async with _server(source, api.namespace) as http:

        async def submit() -> None:
            jobs = [{"command": "true", "cpus": 1, "mem": 128}] * count
            await http.post("/v1/jobs", json={"jobs": jobs}, raise_for_status=True)

        return await _time_until_bound(api, count, submit)


async def _time_until_bound(api: Api, count: int, begin: Callable[[], Awaitable[None]]) -> float:
    """It polls, since a watch would add a tenth to the work that it is there to time."""
    await _until_quiet(api)
    async with asyncio.timeout(_PATIENCE_SECONDS):
        began_at = time.perf_counter()
        await begin()
        while absent := count - await _count_pods(api):
            # Asking is work for the server too, so it is rare while the end is far off.
            await asyncio.sleep(max(_POLL_SECONDS, absent / _MOST_PODS_PER_SECOND))
        while await _any_unbound(api):
            await asyncio.sleep(_POLL_SECONDS)
        seconds = time.perf_counter() - began_at
    pods: list[Json] = []
    await api.list(api.pods, pods.append, fieldSelector="spec.nodeName!=")
    if len(pods) != count:
        raise InputError(f"{len(pods):,} pods had a node when the clock stopped, not {count:,}")
    return seconds


async def _count_pods(api: Api) -> int:
    page = json.loads(await api.call("GET", api.pods, limit=1))
    return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))


async def _any_unbound(api: Api) -> bool:
    page = await api.call("GET", api.pods, fieldSelector="spec.nodeName=", limit=1)
    return bool(json.loads(page)["items"])


async def _until_quiet(api: Api) -> None:
    """A scheduler goes on writing events after its turn, which must not count against the next."""
    last = None
    while (version := await api.list(api.pods, lambda _: None)) != last:
        last = version
        await asyncio.sleep(_QUIET_SECONDS)


@asynccontextmanager
async def _server(source: str, namespace: str, *more: str) -> AsyncIterator[aiohttp.ClientSession]:
    """With default settings, but for those that make the teardown quick without kubelets."""
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder)
        flags = [f"--state={state}", f"--db=sqlite:///{state}/offerpack.db"]
        flags += [f"--kubernetes={source}", f"--set=kubernetes.namespace={namespace}"]
        flags += ["--set=kubernetes.image=none", "--set=preemption.grace=0"]
        server = await _offerpack("serve", "--port=0", *flags, *more)
        try:
            while not (http := await _connect(state)):
                if server.returncode is not None:
                    raise InputError("the server did not start; try `offerpack serve --kubernetes`")
                await asyncio.sleep(0.2)
            async with http:
                yield http
        finally:
            with suppress(ProcessLookupError):
                server.terminate()
            await server.wait()
            await (await _offerpack("teardown", *flags, "--set=kubernetes.stuck_after=0.1")).wait()


async def _offerpack(*arguments: str) -> asyncio.subprocess.Process:
    quiet = asyncio.subprocess.DEVNULL
    command = sys.executable, "-m", "framework.cli", *arguments
    return await asyncio.create_subprocess_exec(*command, stdout=quiet, stderr=quiet)


async def _connect(state: Path) -> aiohttp.ClientSession | None:
    with suppress(OSError):
        url, token = ((state / name).read_text().strip() for name in ("url", "token"))
        async with aiohttp.request("GET", f"{url}/health") as health:
            if health.ok:
                return aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {token}"})
    return None


async def _create(api: Api, path: str, items: Iterable[Json]) -> None:
    await _each(lambda item: api.call("POST", path, item), items)


async def _each(call: Callable[[Json], Awaitable[object]], items: Iterable[Json]) -> None:
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await call(item)

    await asyncio.gather(*(work() for _ in range(AT_ONCE)))


def _node(run: str, number: int) -> Json:
    size = {"cpu": "4", "memory": "16Gi", "pods": "110"}
    status = {"capacity": size, "conditions": [{"type": "Ready", "status": "True"}]}
    return {"metadata": {"name": f"node-{number}", "labels": {"benchmark": run}}, "status": status}


if __name__ == "__main__":
    main()
