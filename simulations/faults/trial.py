"""One seed's trial: a storm of faults with safety checked throughout, then calm and liveness."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import count
from random import Random
from typing import TypeVar

from placement import events
from placement.actions import Action
from placement.events import Event
from placement.model.devices import as_offered
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.offers import Part
from placement.model.resources import Resources
from simulations.cluster.agent import Agent
from simulations.cluster.clock import Clock
from simulations.faults.audit import Audit
from simulations.faults.network import Network
from simulations.faults.plan import CALM_SECONDS, STORM_SECONDS, STREAM_GAP, draw_plan
from simulations.faults.rival import Rival
from simulations.faults.scheduler import Scheduler, Store
from simulations.faults.violations import require

T = TypeVar("T")

_MAX_STEPS = 200_000


class TrialFailedError(AssertionError):
    pass


class Trial:
    def __init__(self, seed: int, narrate: Callable[[str], None] | None = None) -> None:
        self._seed = seed
        self._narrate = narrate
        self._random = random = Random(seed)
        self._clock = clock = Clock()
        self.plan = plan = draw_plan(random)
        self.store = Store()
        self._network = network = Network(clock, random, plan)
        self.master = network.master
        self._rival = Rival(clock, random, self.master)
        self._audit = Audit(plan, self.master, self.store)
        self.master.on_launch = self._audit.task_launched
        self._scheduler = Scheduler(
            clock, random, network, plan.settings, self.store, self._witness
        )
        self._backlog: deque[Job | Event] = deque()
        self._agent_numbers = count()
        self._done = False

    def run(self) -> None:
        try:
            self._run()
        except Exception as error:
            raise TrialFailedError(
                f"seed {self._seed}, at {self._clock.now:.3f} s: {type(error).__name__}: {error}; "
                f"see it with `python -m simulations.faults --first {self._seed} --seeds 1 -v`"
            ) from error

    def _run(self) -> None:
        clock, master = self._clock, self.master
        for host in self.plan.hosts:
            self._add_agent(host)
        for entry in self.plan.jobs.values():
            clock.at(entry.submit, self._request, entry.job)
        for time, event in self.plan.requests:
            clock.at(time, self._request, event)
        self._plan_faults()
        clock.at(STORM_SECONDS / 2, self._flow, (entry.job for entry in self.plan.stream.values()))
        clock.at(STORM_SECONDS + 30, self._check_progress, None)
        self._scheduler.start()
        for _ in range(_MAX_STEPS):
            if self._done:
                return
            if master.allocator.next_at < clock.next_at:
                master.allocate()
            else:
                clock.step()
        require(False, f"still busy after {_MAX_STEPS:,} steps")

    def _witness(self, event: Event, batch: list[Action]) -> None:
        if self._narrate:
            self._narrate("\n    ".join([f"{self._clock.now:.3f} {event}", *map(str, batch)]))
        self._audit.batch_stored(event, batch)

    def _check_progress(self, _: None) -> None:
        engine, now = self._scheduler.engine, self._clock.now
        left = list(self._audit.outstanding())
        self._audit.check_gangs(now)
        if engine and not left and not self._backlog:
            self._audit.check_ends()
            rescues = self._scheduler.flush_rescues + engine.view.counters().flush_rescues
            require(not rescues, f"only the flush woke {rescues} jobs")
            self._done = True
        elif engine and now > self._deadline():
            explanations = (engine.view.why(job_id, now) for job_id in self.store.records)
            reasons = [f"{why.job_id}: {why.summary}" for why in explanations if why]
            require(False, f"after the calm, {', '.join(left)} ({' '.join(reasons)})")
        self._clock.at(now + 10, self._check_progress, None)

    def _deadline(self) -> float:
        """Beside a stream, an owner's big jobs come first one after another."""
        records = (self.store.records.get(job_id) for job_id in self.plan.jobs)
        last_end = max((record.ended_at or 0 for record in records if record), default=0)
        patience = CALM_SECONDS / 2 if self.plan.stream else 0
        return max(STORM_SECONDS + CALM_SECONDS, last_end + patience)

    # Users and operators, who ask again until they are answered

    def _request(self, request: Job | Event) -> None:
        self._backlog.append(request)
        if len(self._backlog) == 1:
            self._work_off_backlog(None)

    def _flow(self, stream: Iterator[Job]) -> None:
        """The stream ends only once the other jobs have, so any that it starves fails the trial."""
        storming = self._clock.now < STORM_SECONDS
        if (storming or any(self._audit.unfinished(self.plan.jobs))) and (
            job := next(stream, None)
        ):
            engine = self._scheduler.engine
            if engine and engine.view.unfinished(job.user) < 8:
                self._request(job)
            self._clock.at(self._clock.now + STREAM_GAP, self._flow, stream)

    def _work_off_backlog(self, _: None) -> None:
        while self._backlog:
            if not self._scheduler.engine or not self._ask(self._backlog[0]):
                self._clock.at(self._clock.now + 2, self._work_off_backlog, None)
                return
            self._backlog.popleft()

    def _ask(self, request: Job | Event) -> bool:
        if isinstance(request, Job):
            self._scheduler.submit(request)
            return True
        if isinstance(request, events.KillRequested):
            record = self.store.records.get(request.job_id)
            if record and record.ended_at is None:
                self._audit.killed.add(request.job_id)
            if not self._scheduler.handle(request):
                self._audit.killed.discard(request.job_id)
                return False
            return True
        return self._scheduler.handle(request)

    # The storm

    def _plan_faults(self) -> None:
        mix = self.plan.mix
        faults: list[tuple[int, Callable[[], None]]] = [
            (3 * mix.rescinds, self._rescind),
            (mix.lost_agents, self._lose_agent),
            (mix.partitions, self._partition),
            (mix.failovers, self._fail_over),
            (mix.disconnections, self._network.disconnect),
            (mix.maintenances, self._plan_maintenance),
            (3 * mix.rivals, self._let_rival_in),
            (mix.refusals, self._network.admission.begin_spell),
            (mix.crashes, self._scheduler.doom),
        ]
        for times, fault in faults:
            for _ in range(times):
                self._clock.at(self._random.uniform(0, STORM_SECONDS), self._strike, fault)

    def _strike(self, fault: Callable[[], None]) -> None:
        if self._narrate:
            self._narrate(f"{self._clock.now:.3f} FAULT {fault.__name__.strip('_')}")
        if self.master.agents:
            fault()

    def _rescind(self) -> None:
        self.master.rescind(self._some_agent())

    def _let_rival_in(self) -> None:
        self._rival.take_room(self._some_agent())

    def _lose_agent(self) -> None:
        agent = self._some_agent()
        host = next(host for host in self.plan.hosts if host.name == agent.hostname)
        self.master.remove(agent)
        self._after(30, self._add_agent, host)

    def _partition(self) -> None:
        agent = self._some_agent()
        self.master.partition(agent)
        self._after(60, self.master.heal, agent)

    def _plan_maintenance(self) -> None:
        agent = self._some_agent()
        agent.unavailable_at = self._clock.now + self._random.uniform(0, 60)
        agent.unavailable_until = agent.unavailable_at + self._random.uniform(1, 60)
        self.master.rescind(agent)

    def _fail_over(self) -> None:
        self._network.disconnect(master_down_for=self._random.uniform(0, 10))
        self.master.fail_over()
        for agent in self.master.agents.values():
            self._after(25, self.master.register, agent)

    def _add_agent(self, host: Host) -> None:
        """With a new id, as after a reboot, and perhaps with some cpus reserved."""
        agent = Agent.of(host._replace(resources=as_offered(host.resources)))
        agent.id = f"a{next(self._agent_numbers)}"
        if self.plan.two_roles:
            # Cpus with no memory beside them: they swell the agent's sum, but no task can use them.
            [whole], apart = agent.supply, Part(Resources.of(cpus=4), (), "apart")
            agent.supply = (whole._replace(reservation="ours"), apart)
            agent.other_roles = {"apart": "other"}
        elif self._random.random() < 0.3:
            [whole], reserved = agent.supply, Resources.of(cpus=1.5)
            rest = whole._replace(resources=whole.resources.minus(reserved))
            agent.supply = (rest, Part(reserved, (), "reserved"))
        self.master.supply(agent)
        self.master.report_agents()

    def _some_agent(self) -> Agent:
        return self._random.choice(list(self.master.agents.values()))

    def _after(self, most: float, call: Callable[[T], None], argument: T) -> None:
        self._clock.at(self._clock.now + self._random.uniform(0, most), call, argument)
