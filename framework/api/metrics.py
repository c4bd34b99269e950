"""The service's figures, read afresh for each scrape. No label holds text that a user chose."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from framework.service.errors import UnavailableError
from framework.service.figures import Figures, Instruments
from framework.service.service import Service
from placement.explain.answers import Counters, PoolView, TeamView, UserView
from placement.model.lifecycle import JOB_ENDS

_Samples = Iterable[tuple[list[str], float]]

_FATES = ("accepted", "declined", "rescinded", "disconnected")
_TEAM_PARTS = ("promised", "guarantee", "used", "borrowed", "remembered")
_CAUSES = ("reclaim", "rebalance", "drain")
_PLACES = ("queued", "backfilled", "running", "backing_off", "parked", "over_quota", "capped")
_POOL_GAUGES = {
    "window": ("window", "How many queued jobs the next cycle may try"),
    "window_max": ("window_max", "The window's full size"),
    "head_wait_seconds": ("head_wait", "How long the head has been the head"),
    "paused": ("paused", "1 if the pool is paused"),
    "hosts": ("hosts", "Known hosts"),
    "offers_held": ("offers_held", "Offers in hand"),
    "stash_offers": ("offers_stashed", "Offers in the stash"),
}
_ACCOUNT_GAUGES = {
    "tasks": "Live tasks",
    "waiting": "Jobs with no live task",
    "dru": "The most that is used of any resource, over the share of it",
}
_ENGINE_COUNTERS = {
    "offers_stashed": "Offers that went to the stash",
    "launch_failures": "Launches that failed between packing and the master",
    "hint_errors": "Queueing hints that raised",
    "plugin_errors": "Plugins that raised",
    "extender_errors": "Extender calls that failed",
    "flush_rescues": "Parked jobs that only the periodic flush woke",
}
_SERVICE_GAUGES = {
    "leading": "1 on the leader, 0 on a standby",
    "connected": "1 while subscribed to the master",
    "store_healthy": "1 while the store takes writes",
}
_SERVICE_COUNTERS = {
    "store_commits": "Transactions committed",
    "store_failures": "Transactions that failed",
    "engine_faults": "Events on which the engine raised",
}


class ServiceCollector(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        service = self._service
        figures = service.figures()
        with suppress(UnavailableError):  # A standby has no engine.
            pools = service.view.pools(service.now())
            yield from _of_pools(pools)
            yield from _of_users(service.view.users())
            yield from _of_teams(service.view.teams(service.now()))
            yield from _of_engine(service.view.counters())
            _start_at_zero(figures.instruments, pools)
        yield from _of_service(figures)


def _start_at_zero(instruments: Instruments, pools: list[PoolView]) -> None:
    for pool in pools:
        instruments.wait_seconds.labels(pool.name)
        for state in JOB_ENDS:
            instruments.jobs_ended.labels(pool.name, state.value)


def _of_service(figures: Figures) -> Iterator[Metric]:
    for name, meaning in _SERVICE_GAUGES.items():
        yield _gauge(name, meaning, [], [([], getattr(figures, name))])
    for name, meaning in _SERVICE_COUNTERS.items():
        yield _counter(name, meaning, [], [([], getattr(figures, name))])
    yield from figures.instruments.registry.collect()
    backlog = figures.backlog
    yield _gauge("backlog", "Calls that wait to be sent", [], [([], backlog.waiting)])
    waits = [(["any"], backlog.oldest_seconds), (["launch_or_kill"], backlog.urgent_seconds)]
    yield _gauge("backlog_seconds", "How long the oldest call has waited", ["kind"], waits)
    yield _counter("backlog_dropped", "Acknowledgements dropped", [], [([], backlog.dropped)])
    queues = figures.broker.items()
    depths = (
        ([kind, state], getattr(queue, state))
        for kind, queue in queues
        for state in ("ready", "blocked", "leased")
    )
    yield _gauge("broker_depth", "Background work in the broker", ["kind", "state"], depths)
    for name, meaning in (("retried", "Work delivered again"), ("exhausted", "Work given up")):
        counts = (([kind], getattr(queue, name)) for kind, queue in queues)
        yield _counter(f"broker_{name}", meaning, ["kind"], counts)


def _of_pools(pools: list[PoolView]) -> Iterator[Metric]:
    for name, (field, meaning) in _POOL_GAUGES.items():
        yield _gauge(name, meaning, ["pool"], (([p.name], getattr(p, field)) for p in pools))
    jobs = (([pool.name, state], getattr(pool, state)) for pool in pools for state in _PLACES)
    yield _gauge("jobs", "Jobs that have not ended", ["pool", "state"], jobs)
    resources = (
        ([pool.name, resource, part], amount)
        for pool in pools
        for part in ("size", "used", "offered")
        for resource, amount in getattr(pool, part).amounts().items()
    )
    yield _gauge(
        "resources", "In cpus, MB, gpus and ports", ["pool", "resource", "part"], resources
    )


def _of_users(users: list[UserView]) -> Iterator[Metric]:
    def whose(view: UserView) -> list[str]:
        """A user in no team has no such label."""
        return [view.pool, view.user, *filter(None, [view.team])]

    labels = ["pool", "user", "team"]
    used = (
        ([resource, *whose(each)], each.used.amounts()[resource])
        for each in users
        for resource in ("cpus", "mem", "gpus")
    )
    yield _gauge("user_resources", "In use, in cpus, MB and gpus", ["resource", *labels], used)
    for name, meaning in _ACCOUNT_GAUGES.items():
        values = ((whose(each), getattr(each, name)) for each in users)
        yield _gauge(f"user_{name}", meaning, labels, values)


def _of_teams(teams: list[TeamView]) -> Iterator[Metric]:
    labels = ["pool", "team", "parent"]
    amounts = (
        ([each.pool, each.team, each.parent, name, part], getattr(each, part).amounts()[name])
        for each in teams
        for part in _TEAM_PARTS
        for name in ("cpus", "mem", "gpus")
    )
    yield _gauge("team_resources", "In cpus, MB and gpus", [*labels, "resource", "part"], amounts)
    for name, meaning in _ACCOUNT_GAUGES.items():
        values = (([each.pool, each.team, each.parent], getattr(each, name)) for each in teams)
        yield _gauge(f"team_{name}", meaning, labels, values)


def _of_engine(counters: Counters) -> Iterator[Metric]:
    offers, preemptions = _each(_FATES, counters.offers), _each(_CAUSES, counters.preemptions)
    yield _counter("offers", "Offers, by how they ended", ["fate"], offers)
    yield _counter("preemptions", "Tasks preempted", ["cause"], preemptions)
    for name, meaning in _ENGINE_COUNTERS.items():
        yield _counter(name, meaning, [], [([], getattr(counters, name))])


def _each(labels: Iterable[str], counts: Mapping[str, int]) -> _Samples:
    """From 0, or Prometheus would miss the first increase of each."""
    return (([label], count) for label, count in {**dict.fromkeys(labels, 0), **counts}.items())


def _gauge(name: str, meaning: str, labels: list[str], samples: _Samples) -> Metric:
    return _filled(GaugeMetricFamily(f"offerpack_{name}", meaning, labels=labels), samples)


def _counter(name: str, meaning: str, labels: list[str], samples: _Samples) -> Metric:
    return _filled(CounterMetricFamily(f"offerpack_{name}", meaning, labels=labels), samples)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, samples: _Samples) -> Metric:
    for labels, value in samples:
        family.add_metric(labels, value)
    return family
