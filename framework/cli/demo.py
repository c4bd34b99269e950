"""`demo`: a real server and real commands, arranged so that every rule of the window shows."""

import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from framework.api.schemas.cluster import CycleInfo
from framework.api.schemas.jobs import JobInfo
from framework.client import Client, JobSpec

_CPUS, _WINDOW = 4, 8
_PATIENCE_SECONDS = 120
_POLL_SECONDS = 0.1


@click.command()
def demo() -> None:
    """Watch the window shrink and reset, and a job get backfilled and upgraded.

    It runs a few harmless commands on this machine, and leaves nothing behind.
    """
    # The server would take a closed terminal for an order to reload, and outlive us.
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    click.echo(f"Starting a server that offers {_CPUS} cpus of this machine. Window: {_WINDOW}.")
    with (
        TemporaryDirectory(prefix="offerpack-demo-") as folder,
        _server(Path(folder)) as client,
    ):
        _play(_Stage(client, Path(folder)))
    click.echo("\nNow try your own: `offerpack serve`, then `offerpack submit -- COMMAND`.")


def _play(stage: "_Stage") -> None:
    stage.scene("An early job takes half of the host.")
    stage.submit("early", cpus=2, minutes=1)
    stage.until_started("early")

    stage.scene("A big job does not fit. It is the head of the queue, so the window halves.")
    stage.submit("big", cpus=3, minutes=1)
    stage.until(lambda: stage.window < _WINDOW)

    stage.scene("Small jobs within the window may pass it. They are flagged as backfilled.")
    stage.submit("small", "brief", cpus=1, minutes=60)  # Together, or the window may close.
    stage.until_started("small")
    stage.until_started("brief")

    stage.scene("At a window of 1, what comes free gathers for the head.")
    stage.finish("brief")
    stage.until(lambda: stage.window == 1)
    stage.submit("late", cpus=1, minutes=60)
    stage.explain("late")

    stage.scene("The early job ends. The head starts, the window resets, and small is upgraded.")
    stage.finish("early")
    stage.until_started("big")

    stage.scene("The rest run to their end.")
    stage.finish("big")
    stage.until_started("late")
    stage.finish("small")
    stage.finish("late")


class _Stage:
    """Submits and ends jobs, and prints what the server reports as it happens."""

    def __init__(self, client: Client, folder: Path) -> None:
        self.window = _WINDOW
        self._client = client
        self._folder = folder
        self._jobs: dict[str, JobInfo] = {}
        self._told: set[tuple[float, str]] = set()

    def scene(self, title: str) -> None:
        click.secho(f"\n{title}", bold=True)

    def submit(self, *names: str, cpus: int, minutes: int) -> None:
        """A command runs until `finish`, so the story is the same on any machine."""
        specs = []
        for name in names:
            cue = shlex.quote(str(self._folder / f"end-{name}"))
            command = f'echo "I ran as process $$"; until [ -e {cue} ]; do sleep 0.1; done'
            spec = JobSpec(id=name, name=name, command=command, cpus=cpus, mem=32)
            specs.append(spec.model_copy(update={"expected_runtime": 60.0 * minutes}))
        self._client.submit(specs)
        for name in names:
            self._jobs[name] = self._client.job(name)
            click.echo(
                f"  {name:<6} submitted, needs {cpus} of {_CPUS} cpus for about {minutes} min"
            )

    def finish(self, name: str) -> None:
        (self._folder / f"end-{name}").touch()
        self.until(lambda: self._jobs[name].ended_at is not None)

    def explain(self, name: str) -> None:
        click.echo(f"  $ offerpack why {name}\n    {self._client.why(name).summary}")

    def until_started(self, name: str) -> None:
        self.until(lambda: any(attempt.started_at for attempt in self._jobs[name].attempts))

    def until(self, happened: Callable[[], bool]) -> None:
        def look() -> bool:
            self._narrate()
            return happened()

        _wait_for(look)

    def _narrate(self) -> None:
        # In one request, or an upgrade could be seen before the launch that caused it.
        self._jobs |= {job.id: job for job in self._client.jobs()}
        cycles = self._client.cycles()
        self.window = cycles[-1].next_window if cycles else _WINDOW
        story = [item for job in self._jobs.values() for item in self._story_of(job)]
        story += [(c.time, _window_line(c)) for c in cycles if c.next_window != c.window]
        for item in sorted(story, key=lambda item: item[0]):
            if item not in self._told:
                self._told.add(item)
                click.echo(f"  {item[1]}")

    def _story_of(self, job: JobInfo) -> Iterator[tuple[float, str]]:
        for attempt in job.attempts:
            how = "out of turn: backfilled" if attempt.backfilled else "in turn"
            yield attempt.launched_at, f"{job.id:<6} launched {how}"
            if attempt.upgraded_at is not None:
                yield attempt.upgraded_at, f"{job.id:<6} upgraded: no job waits ahead of it now"
            if attempt.ended_at is not None:
                if attempt.outcome != "finished":
                    raise click.ClickException(f"{job.id} {attempt.outcome}: {attempt.reason}")
                output = self._client.read(job.id).decode().strip()
                yield attempt.ended_at, f"{job.id:<6} finished, and printed {output!r}"


def _window_line(cycle: CycleInfo) -> str:
    change = f"{cycle.window} -> {cycle.next_window}"
    if cycle.head_placed:
        return f"window resets, {change}: the head, {cycle.head}, was placed"
    return f"window halves, {change}: the head, {cycle.head}, did not fit"


@contextmanager
def _server(folder: Path) -> Iterator[Client]:
    offerpack = [sys.executable, "-m", "framework.cli"]
    state, log = folder / "state", folder / "server.log"
    settings = (f"embedded.cpus={_CPUS}", "embedded.mem=1024", f"window.max={_WINDOW}")
    serve = ["serve", f"--state={state}", "--port=0", *(f"--set={item}" for item in settings)]
    # The demo must never find the user's own database.
    env = {name: value for name, value in os.environ.items() if not name.startswith("OFFERPACK_")}
    with log.open("wb") as output:
        server = subprocess.Popen([*offerpack, *serve], stdout=output, stderr=output, env=env)

    def listening() -> bool:
        if server.poll() is not None:
            raise click.ClickException(f"the server stopped: {log.read_text().strip()[-500:]}")
        return (state / "url").exists()

    try:
        _wait_for(listening)
        url, token = ((state / name).read_text().strip() for name in ("url", "token"))
        with Client(url, token, patience=_PATIENCE_SECONDS) as client:
            yield client
    except BaseException:
        _stop(server)
        # Tasks outlive their server by design, so those of a demo cut short must be ended.
        subprocess.run([*offerpack, "teardown", f"--state={state}"], capture_output=True, env=env)
        raise
    _stop(server)


def _stop(server: subprocess.Popen[bytes]) -> None:
    server.terminate()
    server.wait()


def _wait_for(happened: Callable[[], bool]) -> None:
    give_up_at = time.monotonic() + _PATIENCE_SECONDS
    while not happened():
        if time.monotonic() > give_up_at:
            raise click.ClickException(f"nothing happened for {_PATIENCE_SECONDS} seconds")
        time.sleep(_POLL_SECONDS)
