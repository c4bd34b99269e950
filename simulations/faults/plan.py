"""What one seed stands for: a cluster, settings, a workload and a mix of faults."""

from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple, get_args

from placement import events
from placement.events import Event
from placement.model.constraints import Constraint, Group, GroupRule
from placement.model.devices import as_devices, with_devices
from placement.model.hosts import Host
from placement.model.jobs import DEFAULT_POOL, Job
from placement.model.resources import Resources
from placement.settings import FitnessName, Policy, Quota, Settings, Share
from simulations.settings import Latency
from simulations.traces.trace import TraceJob

STORM_SECONDS = 120
"""Faults and users are at work until then. Calm follows."""

CALM_SECONDS = 3000
"""Ample for every job one after another, and too short for the stall limit to mend a fault."""

ENDLESS = 1e7
"""The run time of a job that only a kill or its limit will end."""

_USERS = ("ann", "bob", "cat")
_CONSTRAINTS = ("rack=r0", "rack!=r0", "rack in r1,r2", "hostname~h[01]", "age>=2", "rack=nowhere")
_EXTENDER = {"url_prefix": "http://extender", "filter_verb": "filter", "preempt_verb": "preempt"}
STREAM_GAP = 5


class Mix(NamedTuple):
    """Each fault is off for about half of the seeds, so that none always masks another."""

    drop: float
    repeat: float
    delay: float
    refused_accept: float
    unanswered_accept: float
    """The chances for each message."""
    rescinds: int
    lost_agents: int
    partitions: int
    failovers: int
    disconnections: int
    crashes: int
    maintenances: int
    rivals: int
    refusals: int


@dataclass(frozen=True)
class Plan:
    mix: Mix
    latency: Latency
    settings: Settings
    hosts: list[Host]
    jobs: dict[str, TraceJob]
    two_roles: bool
    stream: dict[str, TraceJob]
    """Small jobs that arrive one by one in the calm, for as long as any other has not ended."""
    requests: list[tuple[float, Event]]
    """From users and operators. Every cordon, pause and quota is lifted by the end of the storm."""


def draw_plan(random: Random) -> Plan:
    chances = (random.choice((0, 0, 0.05, 0.3)) for _ in range(5))
    counts = (random.choice((0, 0, 1, 4)) for _ in Mix._fields[5:])
    latency = Latency(
        offer=random.choice((0, 1, 1, 3)),
        launch=random.choice((0, 0.5, 4)),
        kill=random.choice((0, 0.5, 20)),
    )
    pools = (DEFAULT_POOL, "spot") if random.random() < 0.2 else (DEFAULT_POOL,)
    hosts = [_host(random, n, pools[n % len(pools)]) for n in range(random.randint(len(pools), 4))]
    jobs = _jobs(random, pools)
    settings = Settings.model_validate(_settings(random))
    if settings.teams:
        jobs = [each._replace(job=each.job._replace(borrow=random.random() < 0.9)) for each in jobs]
    streams = random.random() < 0.15 and settings.policy in ("window", "lookahead")
    if streams:  # With no word of their length, the stream could rightly pass them for hours.
        jobs = [each._replace(job=each.job._replace(expected_runtime=60)) for each in jobs]
    return Plan(
        Mix._make((*chances, *counts)),
        latency,
        settings,
        hosts,
        {entry.job.id: entry for entry in jobs},
        random.random() < 0.2,
        _stream(random) if streams else {},
        _requests(random, hosts, jobs),
    )


def _settings(random: Random) -> dict[str, Any]:
    pick = random.choice
    return {
        "policy": pick(("window", "lookahead", *get_args(Policy))),
        "ranking": pick(("dru", "dru", "fifo")),
        "fitness": pick(get_args(FitnessName)),
        "window": {"max": pick((1, 4, 1000)), "guard": pick(("soonest", "soonest", "all"))},
        "extenders": pick(([], [], [], [_EXTENDER])),
        "cycle": {"interval": pick((0, 0.5, 3))},
        "backfill": {"reclaim_after": pick((0, 5, 60))},
        "preemption": {"grace": pick((0, 10)), "hold": pick((5, 60))},
        "rebalancer": {"interval": pick((3, 15)), "patience": pick((5, 60))},
        "offers": {"hold": pick((5, 15, 60))},
        "tasks": {
            "max_free_retries": 1000,  # So that no fault is an excuse for a job to fail.
            "gang_timeout": pick((20, 300)),
            "launch_timeout": pick((10, 60)),
            "unreachable_grace": pick((0, 15, 300)),
            "reconcile_interval": pick((60, 900)),
        },
        "bad_hosts": {"failures": pick((2, 5))},
        "teams": _teams(random) if random.random() < 0.5 else {},
        "shares": pick(({}, {}, {"default": {"cpus": 2}, "ann": {"cpus": 6}})),
        "quotas": pick(({}, {}, {"bob": {"count": 2}}, {"default": {"cpus": 5}})),
    }


def _teams(random: Random) -> dict[str, Any]:
    """Together they are guaranteed no more than the smallest host has."""
    red, blue = random.choice(((2, 2), (3, 1), (0, 4), (0, 0)))
    teams: dict[str, Any] = {
        "red": {"members": _USERS[:2], "guarantee": {"cpus": red}, "weight": random.choice((1, 3))},
        "blue": {"members": _USERS[2:], "guarantee": {"cpus": blue}},
    }
    if random.random() < 0.5:
        teams["lab"] = {"quota": random.choice(({}, {"count": 4}, {"cpus": 8}))}
        teams["red"]["parent"] = "lab"
        teams["blue"]["parent"] = random.choice(("lab", None))
    return teams


def _host(random: Random, number: int, pool: str) -> Host:
    size = Resources.of(
        cpus=random.choice((4, 4, 8)),
        mem=random.choice((4096, 16384)),
        gpus=random.choice((0, 0, 2)),
        ports=random.choice((0, 4)),
    )
    if random.random() < 0.5:
        size = with_devices(as_devices(size))
    attributes = (("rack", f"r{random.randrange(3)}"), ("age", str(number)), ("pool", pool))
    return Host(f"h{number}", size, attributes)


def _jobs(random: Random, pools: tuple[str, ...]) -> list[TraceJob]:
    groups = {
        user: Group(f"{user}-group", random.choice(list(GroupRule)), attribute)
        for user, attribute in zip(_USERS, ("hostname", "rack", "rack"), strict=True)
    }
    chance = random.choice((0, 0.1, 0.25))
    times = [random.uniform(0, STORM_SECONDS * 0.7) for _ in range(random.randint(1, 6))]
    submits = sorted(random.choice(times) for _ in range(random.randint(4, 18)))

    def by_chance() -> bool:
        return random.random() < chance

    jobs = []
    for number, submit in enumerate(submits):
        user = random.choice(_USERS)
        runtime = ENDLESS if by_chance() and by_chance() else random.choice((0, 3, 12, 40, 90))
        size = Resources.of(
            cpus=random.choice((0.5, 1, 1, 2, 8 / 3, 4, 8)),
            mem=random.choice((128, 1024, 4096)),
            gpus=random.choice((1, 1, 0.4, 0.7)) if by_chance() else 0,
            ports=2 * by_chance(),
        )
        constraint = Constraint.parse(random.choice(_CONSTRAINTS), soft=random.random() < 0.3)
        job = Job(
            f"j{number}",
            size,
            user,
            priority=random.choice((10, 50, 50, 90)),
            pool=random.choice(pools),
            max_runtime=random.choice((None, 30 if runtime == ENDLESS else runtime + 30)),
            max_attempts=random.choice((1, 2)),
            backfill=not by_chance(),
            exclusive=by_chance() and by_chance(),
            constraints=(constraint,) if by_chance() else (),
            group=groups[user] if by_chance() or by_chance() else None,
            after=(f"j{random.randrange(number)}",) if number and by_chance() else (),
        )
        if not job.group and (by_chance() or by_chance()):
            job = job._replace(
                resources=size._replace(cpus=min(size.cpus, 2000)),
                gang=random.choice((2, 2, 3, 5)),
                gang_unique=by_chance(),
                gang_same="rack" * by_chance(),
                gang_soft=random.random() < 0.3,
            )
        jobs.append(TraceJob(job, submit, runtime, fails=by_chance() and random.random() < 0.5))
    return jobs


def _stream(random: Random) -> dict[str, TraceJob]:
    """Each is short, but together they would keep a host busy for ever."""
    jobs = (
        Job(f"s{n}", Resources.of(1, 128), f"small-{n % 2}", max_runtime=random.choice((None, 60)))
        for n in range(CALM_SECONDS // STREAM_GAP)
    )
    return {job.id: TraceJob(job, 0, random.choice((12, 25, 40))) for job in jobs}


def extender_allows(job: Job, hostname: str) -> bool:
    return not (job.user == "cat" and hostname == "h1")


def _requests(random: Random, hosts: list[Host], jobs: list[TraceJob]) -> list[tuple[float, Event]]:
    requests: list[tuple[float, Event]] = []
    for job, submit, runtime, _ in jobs:
        later = random.uniform(submit, STORM_SECONDS)
        if random.random() < 0.06 or (runtime == ENDLESS and job.max_runtime is None):
            requests.append((later, events.KillRequested(job.id)))
        elif random.random() < 0.1:
            requests.append((later, events.PriorityChanged(job.id, random.randrange(100))))
    hostname, user = random.choice(hosts).name, random.choice(_USERS)
    spells: list[tuple[Event, Event]] = [
        (
            events.HostCordoned(hostname, drain=random.random() < 0.5),
            events.HostCordoned(hostname, cordoned=False),
        ),
        (events.PoolPaused(DEFAULT_POOL), events.PoolPaused(DEFAULT_POOL, paused=False)),
        (events.QuotaSet(user, Quota(count=1)), events.QuotaSet(user, None)),
        (events.ShareSet(user, Share(cpus=1)), events.ShareSet(user, None)),
    ]
    for spell in spells:
        if random.random() < 0.2:
            times = sorted(random.uniform(0, STORM_SECONDS) for _ in spell)
            requests += zip(times, spell, strict=True)
    return requests
