"""A model of a cluster autoscaler, which is shown the same jobs as a real one would be."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from placement.explain.view import EngineView
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.resources import Resources, total
from placement.rules.gangs import most_per_host
from simulations.capacity.shapes import hosts_like, kinds, model_host, pool_of
from simulations.cluster.clock import Clock
from simulations.cluster.master import Master
from simulations.settings import SimulationSettings

_SCAN_SECONDS = 10
"""The Cluster Autoscaler's default."""
_RESCAN_SECONDS = 60


class Autoscaler:
    """A host is paid for from when it is asked for. Like a real one, it counts all free room."""

    def __init__(
        self,
        given: Sequence[Host],
        jobs: Iterable[Job],
        simulation: SimulationSettings,
        view: EngineView,
        master: Master,
        clock: Clock,
        provide: Callable[[Sequence[Host]], None],
    ) -> None:
        """Those of the commonest kind become one group of like hosts. The others stay."""
        self._rules, self._host_takes = simulation.autoscale, simulation.latency.host
        commonest, *_ = kinds(hosts_like(model_host(given, None), given, view.pool_attribute), jobs)
        self._model = model = commonest[0]
        alike = {*commonest}
        self._fixed = [host for host in given if host not in alike]
        names = (f"{model.name}+{number + 1}" for number in range(self._rules.max or 0))
        group = [model._replace(name=name) for name in names]
        self.hosts = self._fixed + group
        """All that it may have."""
        self._view, self._master, self._clock, self._provide = view, master, clock, provide
        least = group[: self._rules.min]
        self._absent = [*reversed(group[self._rules.min :])]
        self._coming: dict[Host, None] = {}
        self._idle_since = dict.fromkeys(least, math.inf)
        self._scan_at = math.inf
        self._paid: list[tuple[float, int]] = []
        self.supply: list[tuple[float, Resources]] = []
        """The size of the whole cluster from each time on."""
        provide(self._fixed + least)
        self._count()

    def stir(self) -> None:
        """A job has come or gone."""
        self._scan_by((self._clock.now // _SCAN_SECONDS + 1) * _SCAN_SECONDS)

    def host_seconds(self, until: float) -> float:
        steps = [*((min(at, until), hosts) for at, hosts in self._paid), (until, 0)]
        return sum((end - at) * hosts for (at, hosts), (end, _) in pairwise(steps))

    def _scan_by(self, time: float) -> None:
        if time < self._scan_at:
            self._scan_at = time
            self._clock.at(max(time, self._clock.now), self._scan, time)

    def _scan(self, planned_for: float) -> None:
        if planned_for != self._scan_at:
            return
        now, self._scan_at = self._clock.now, math.inf
        wanted = self._view.lacking_hosts(now, self._host_takes) if self._absent else []
        more = [self._absent.pop() for _ in range(self._hosts_for(wanted))] if wanted else []
        if more:
            self._coming |= dict.fromkeys(more)
            self._clock.at(now + self._host_takes, self._arrive, more)
            self._count()
        self._remove_idle(now)
        if self._view.any_waiting():
            self._scan_by(now + _RESCAN_SECONDS)

    def _hosts_for(self, jobs: Sequence[Job]) -> int:
        """By first fit. A gang that cannot have all its hosts gets none."""
        model, views = self._model, self._view.hosts(self._clock.now)
        hosts = [each.host for each in views] + [model] * (len(self._coming) + len(self._absent))
        free = [host.resources.minus(host.used) for host in hosts]
        last = known = len(views) + len(self._coming) - 1
        hopeless = set[object]()
        for job in jobs:
            shape = job.resources, job.gang, job.pool, job.constraints, job.exclusive
            if shape not in hopeless:
                if (left := self._fit(job, hosts, free)) is None:
                    hopeless.add(shape)
                else:
                    last = max(last, *left)
                    for index, room in left.items():
                        free[index] = room
        return last - known

    def _fit(
        self, job: Job, hosts: Sequence[Host], free: Sequence[Resources]
    ) -> dict[int, Resources] | None:
        """What it would leave of the hosts that it takes."""
        left, members = {}, job.gang
        for index, host in enumerate(hosts):
            room, here = free[index], 0
            if not room.covers(job.resources) or not self._suits(job, host, room):
                continue
            while here < min(members, most_per_host(job)) and room.covers(job.resources):
                here += 1
                room = left[index] = Resources() if job.exclusive else room.minus(job.resources)
            if not (members := members - here):
                return left
        return None

    def _suits(self, job: Job, host: Host, room: Resources) -> bool:
        return (
            pool_of(host, self._view.pool_attribute) == job.pool
            and (room == host.resources or not job.exclusive)
            and all(test.soft or test.allows(host) for test in job.constraints)
        )

    def _arrive(self, hosts: Sequence[Host]) -> None:
        for host in hosts:
            del self._coming[host]
            self._idle_since[host] = math.inf
        self._provide(hosts)
        self._count()
        self.stir()

    def _remove_idle(self, now: float) -> None:
        for host, since in [*self._idle_since.items()]:
            agent = self._master.agents[host.name]
            since = self._idle_since[host] = math.inf if agent.tasks else min(since, now)
            if len(self._idle_since) <= self._rules.min:
                continue
            if now < since + self._rules.idle:
                self._scan_by(since + self._rules.idle)
            else:
                self._master.remove(agent)
                del self._idle_since[host]
                self._absent.append(host)
                self._count()

    def _count(self) -> None:
        now, present = self._clock.now, [*self._fixed, *self._idle_since]
        self._paid.append((now, len(present) + len(self._coming)))
        self.supply.append((now, total(host.resources for host in present)))
