"""A second scheduler on the same hosts, whose tasks the engine never hears of."""

from random import Random

from placement.model.offers import Part, carve
from placement.model.resources import Resources, total
from simulations.cluster.agent import Agent
from simulations.cluster.clock import Clock
from simulations.faults.master import FallibleMaster
from simulations.faults.plan import STORM_SECONDS

_LONGEST_HOLD = 60
_LONGEST_WAIT = 30
_RETRY_SECONDS = 0.5


class Rival:
    def __init__(self, clock: Clock, random: Random, master: FallibleMaster) -> None:
        self._clock = clock
        self._random = random
        self._master = master

    def take_room(self, agent: Agent) -> None:
        """What is free; or also what is on offer to us; or also what one of our tasks holds."""
        rudeness = self._random.randrange(3)
        if rudeness > 1 and agent.tasks:
            self._master.evict(self._random.choice(list(agent.tasks.values())))
        if rudeness:
            self._master.rescind(agent)
        need = Resources.of(self._random.choice((1, 4, 8)), self._random.choice((128, 4096)))
        self._take((agent, need, min(self._clock.now + _LONGEST_WAIT, STORM_SECONDS)))

    def _take(self, wish: tuple[Agent, Resources, float]) -> None:
        """It lies in wait, and so may get the very room that we have just preempted for."""
        agent, need, give_up_at = wish
        now, cut = self._clock.now, total(part.resources for part in agent.free).least(need)
        if cut.cpus:
            taken, agent.free = carve(agent.free, cut)
            ends_at = now + self._random.uniform(0, _LONGEST_HOLD)
            self._clock.at(ends_at, self._give_back, (agent, taken))
            need = need.minus(cut)
        if need.cpus and now < give_up_at:
            self._clock.at(now + _RETRY_SECONDS, self._take, (agent, need, give_up_at))

    def _give_back(self, held: tuple[Agent, tuple[Part, ...]]) -> None:
        agent, parts = held
        if agent.id in self._master.agents:
            agent.free += parts
            self._master.allocator.offer_at(agent, self._clock.now)
