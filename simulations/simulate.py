"""Run a trace through the real engine, on a model cluster and a virtual clock."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, TypeVar

from placement.actions import Action
from placement.engine import Engine
from placement.errors import InputError
from placement.events import AgentsReported, Event, Subscribed
from placement.explain.answers import Explanation
from placement.model.devices import as_devices, as_offered
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.phrases import counted, listed
from placement.model.records import JobRecord
from placement.model.resources import MILLI, total
from placement.settings import PoolSettings, Settings, overlay
from placement.teams import lineage
from simulations.autoscaler import Autoscaler
from simulations.cluster.agent import Agent
from simulations.cluster.clock import Clock
from simulations.cluster.replay import Change, OfferTrace
from simulations.garbage import collector_paused
from simulations.results.run import Run, replayed_supply, stints_of
from simulations.settings import SimulationSettings
from simulations.shell import AskExtender, Shell
from simulations.traces.teams import enrolled
from simulations.traces.trace import Trace, TraceJob

T = TypeVar("T")

_INSTANT: dict[str, Any] = {
    "cycle": {"interval": 0},
    "offers": {"hold": math.inf, "hold_for_head": math.inf, "linger": math.inf},
}
_NO_LATENCY = {"offer": 0, "launch": 0, "kill": 0}
_MOST_FAILURES = 100


def simulate(
    trace: Trace,
    hosts: Sequence[Host] | OfferTrace,
    settings: Settings,
    *,
    simulation: SimulationSettings | None = None,
    seed: int = 0,
    instant: bool = False,
    validate: bool = False,
    skip_lulls: bool = True,
    ask_extender: AskExtender | None = None,
    progress: Callable[[int], None] | None = None,
    engine: type[Engine] = Engine,
) -> Run:
    """Run to the last job's end. The same arguments always give the same run.

    `instant` takes away every delay and offer expiry. `validate` checks the engine after each
    event. `skip_lulls` saves time and changes no placement. `progress` is told now and then how
    many jobs have ended. A subclass as `engine` can watch every event.
    """
    _check(trace, hosts)
    trace, settings = enrolled(trace, settings)
    if settings.extenders and not ask_extender:
        raise InputError("extenders: pass `ask_extender` to simulate with them")
    simulation = simulation or SimulationSettings.model_construct()
    if simulation.autoscale.max and isinstance(hosts, OfferTrace):
        raise InputError("--autoscale: an offer trace fixes the cluster; use --hosts instead")
    if instant:
        latency = simulation.latency.model_copy(update=_NO_LATENCY)
        simulation = simulation.model_copy(update={"latency": latency})
    with collector_paused():
        running = (_ValidatedEngine if validate else engine)(_adapted(settings, instant))
        clock = Clock(trace.jobs[0].submit)
        played, hopeless = _with_bounded_retries(trace)
        jobs = {entry.job.id: entry for entry in played.jobs}
        hold = min(pool.offers.hold for pool in _pools(settings))
        shell = Shell(running, clock, jobs, simulation, hold, seed, ask_extender, progress)
        changes: Sequence[Change] = ()
        autoscaler = None
        if isinstance(hosts, OfferTrace):
            changes, hosts = hosts.on_clock_of(clock.now, trace.jobs[-1].submit), hosts.hosts()
            _replay(shell, clock, changes)
        else:
            provide = partial(_provide, shell, by_device=any(map(_shares_a_gpu, trace.jobs)))
            shell.deliver(Subscribed())
            if simulation.autoscale.max is None:
                provide(hosts)
            else:
                wishes = (entry.job for entry in played.jobs)
                autoscaler = Autoscaler(
                    hosts, wishes, simulation, running.view, shell.master, clock, provide
                )
                hosts, shell.on_turnover = autoscaler.hosts, autoscaler.stir
        _feed(shell, clock, _batches(played.jobs), shell.submit)
        shell.run(_patience(settings, simulation), skip_lulls)
        records, unplaceable = _fates(running, shell, jobs, clock.now)
        stints = stints_of(played, records)
        supply = [(trace.jobs[0].submit, total(host.resources for host in hosts))]
        if changes or autoscaler:
            supply = autoscaler.supply if autoscaler else replayed_supply(changes, stints)
        end = max(chain([trace.jobs[-1].submit], map(attrgetter("end"), stints)))
        return Run(
            trace=played,
            hosts=hosts,
            supply=supply,
            settings=settings,
            records=records,
            stints=stints,
            unplaceable=unplaceable,
            cycles=shell.cycles,
            counters=running.view.counters(),
            refused_tasks=shell.master.refusals.total(),
            warnings=[*hopeless, *_idle_teams(settings, records), *shell.warnings],
            start=trace.jobs[0].submit,
            end=end,
            host_seconds=autoscaler.host_seconds(end) if autoscaler else None,
        )


class _ValidatedEngine(Engine):
    def handle(self, event: Event, now: float) -> list[Action]:
        actions = super().handle(event, now)
        self.validate()
        return actions


def _check(trace: Trace, hosts: Sequence[Host] | OfferTrace) -> None:
    if not trace.jobs:
        raise InputError(f"{trace.name}: holds no job to simulate")
    if len({entry.job.id for entry in trace.jobs}) < len(trace.jobs):
        job_id, _ = Counter(entry.job.id for entry in trace.jobs).most_common(1)[0]
        raise InputError(f"{trace.name}: job {job_id} appears more than once")
    if not isinstance(hosts, OfferTrace):
        if not hosts:
            raise InputError(f"{trace.name}: describes no cluster; give --hosts or --offers")
        name, times = Counter(host.name for host in hosts).most_common(1)[0]
        if times > 1:
            raise InputError(f"hosts: {name} appears more than once")


def _adapted(settings: Settings, instant: bool) -> Settings:
    """No message is ever lost here, so nothing is reconciled and no launch is given up."""
    changes: dict[str, Any] = {
        "tasks": {"reconcile_interval": math.inf, "launch_timeout": math.inf}
    }
    if instant:
        changes |= {**_INSTANT, "pools": dict.fromkeys(settings.pools, _INSTANT)}
    return Settings.model_validate(overlay(settings.model_dump(exclude_unset=True), changes))


def _pools(settings: Settings) -> list[PoolSettings]:
    return [settings, *map(settings.for_pool, settings.pools)]


def _patience(settings: Settings, simulation: SimulationSettings) -> float:
    """How long an idle cluster may go without a launch before no timer can bring one."""
    delays = [simulation.latency.offer, simulation.latency.host * bool(simulation.autoscale.max)]
    for pool in _pools(settings):
        delays += [pool.window.stall_limit, pool.cycle.interval, pool.bad_hosts.max_rest]
        delays += [pool.queue.flush_after, pool.queue.max_backoff]
        delays += [pool.offers.refuse, pool.preemption.grace, pool.preemption.hold]
    return 2 * sum(delay for delay in delays if delay < math.inf)


def _with_bounded_retries(trace: Trace) -> tuple[Trace, list[str]]:
    """A job that fails does so on every attempt, and could keep the run going for ever."""
    if not any(entry.fails and entry.job.max_attempts > _MOST_FAILURES for entry in trace.jobs):
        return trace, []
    jobs = [
        entry._replace(job=entry.job._replace(max_attempts=_MOST_FAILURES))
        if entry.fails and entry.job.max_attempts > _MOST_FAILURES
        else entry
        for entry in trace.jobs
    ]
    return replace(trace, jobs=jobs), [f"jobs that always fail were tried {_MOST_FAILURES} times"]


def _idle_teams(settings: Settings, records: dict[str, JobRecord]) -> list[str]:
    """A misspelt name would found a team, and change nothing."""
    named = {record.job.team for record in records.values()} if settings.teams else ()
    busy = {team for name in named for team in lineage(settings.teams, name)}
    idle = [name for name in settings.teams if name not in busy]
    return [f"these teams have no job in the trace: {listed(idle)}"] if idle else []


def _shares_a_gpu(entry: TraceJob) -> bool:
    return bool(entry.job.resources.gpus % MILLI)


def _provide(shell: Shell, hosts: Sequence[Host], *, by_device: bool) -> None:
    declared = [host._replace(resources=as_offered(host.resources)) for host in hosts]
    if by_device:
        declared = [host._replace(resources=as_devices(host.resources)) for host in declared]
    for host in declared:
        shell.master.supply(Agent.of(host))
    shell.deliver(AgentsReported({host.name: host for host in declared}))


def _replay(shell: Shell, clock: Clock, changes: Sequence[Change]) -> None:
    clock.now = min(clock.now, changes[0].time)
    shell.deliver(Subscribed())
    timed = ((change.time, change) for change in changes)
    _feed(shell, clock, timed, lambda change: change.apply(shell.master))


def _batches(jobs: Iterable[TraceJob]) -> Iterator[tuple[float, list[Job]]]:
    for time, together in groupby(jobs, attrgetter("submit")):
        yield time, [entry.job for entry in together]


def _feed(
    shell: Shell, clock: Clock, timed: Iterator[tuple[float, T]], take: Callable[[T], None]
) -> None:
    """Hand over each item at its time. Only the next is on the clock, which keeps that quick."""

    def plan_next() -> None:
        if upcoming := next(timed, None):
            clock.at(upcoming[0], hand_over, upcoming[1])
        else:
            shell.more_to_come -= 1

    def hand_over(item: T) -> None:
        take(item)
        plan_next()

    shell.more_to_come += 1
    plan_next()


def _fates(
    engine: Engine, shell: Shell, job_ids: Iterable[str], now: float
) -> tuple[dict[str, JobRecord], dict[str, str]]:
    """Each job's last record, and the reasons of those that were not run to an end."""
    records, unplaceable = shell.ended, {}
    for job_id in job_ids:
        if job_id in shell.refused:
            unplaceable[job_id] = f"Refused at submission: {shell.refused[job_id]}."
        elif job_id not in records:
            record, explanation = engine.view.record(job_id), engine.view.why(job_id, now)
            assert record and explanation, "the engine holds every job that has not ended"
            records[job_id], unplaceable[job_id] = record, _in_one_line(explanation)
        elif not records[job_id].attempts:
            unplaceable[job_id] = f"It never ran, because {records[job_id].reason}."
    return records, unplaceable


def _in_one_line(explanation: Explanation) -> str:
    summary = explanation.summary
    unsaid = [
        f"{counted(out.hosts, 'host')}: {out.reason}"
        for out in explanation.ruled_out
        if out.reason not in summary
    ]
    return f"{summary} ({'; '.join(unsaid)})" if unsaid else summary
