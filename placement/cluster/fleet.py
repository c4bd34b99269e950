"""A pool's agents: what each is, what is offered of it, and what runs or is claimed there."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import attrgetter

from placement.alarms import Alarm
from placement.cluster.agent import Agent, Claim, LiveTask, OfferSet
from placement.cluster.census import Census
from placement.cluster.changes import Changes
from placement.cluster.peers import Peers
from placement.cluster.rows import AgentRows
from placement.cluster.scarcity import Scarcity
from placement.effects import Effects
from placement.model.devices import as_offered, with_devices
from placement.model.hosts import Attributes
from placement.model.offers import Offer, Part, merge
from placement.model.resources import NOTHING, Resources, total
from placement.settings import PoolSettings

SPARE_LIFETIME = 30.0
"""Seconds, beyond our own decline filter, after which resources that were not offered again are
taken to be another framework's."""
_RESERVATION, _RESOURCES = attrgetter("reservation"), attrgetter("resources")


class Fleet(AgentRows):
    def __init__(
        self,
        pool: str,
        settings: PoolSettings,
        effects: Effects,
        changes: Changes,
        fleets: Mapping[str, "Fleet"],
        census: Census,
    ) -> None:
        super().__init__(pool, settings)
        self.census = census
        self._fleets = fleets
        """Of every pool, since an agent may change pool while it has tasks."""
        self.resting: dict[Agent, None] = {}
        self.offered_cpus = 0
        self.awaited: dict[Agent, float] = {}
        """Agents with spare resources that are not in hand, and since when, oldest first."""
        self.claims: dict[str, Claim] = {}
        """By job."""
        self.dying: dict[LiveTask, None] = {}
        """Tasks of this pool's jobs that are being killed."""
        self.scarcity = Scarcity(self)

        self.follow(settings)
        self._effects = effects
        self.changes = changes
        self._vacant_rows: list[int] = []

    def follow(self, settings: PoolSettings) -> None:
        self.settings, headroom = settings, settings.offers.headroom
        wanted = headroom.cpus or headroom.mem
        self._headroom = Resources.of(headroom.cpus, headroom.mem) if wanted else None

    # What the agents are

    def add(self, agent: Agent) -> None:
        agent.pool = self.pool
        if self._vacant_rows:
            agent.row = self._vacant_rows.pop()
            self.agents[agent.row] = agent
        else:
            agent.row = len(self.agents)
            self.agents.append(agent)
            self._supplies.append(NOTHING)
            self._grow()
        self._write_row(agent)

    def remove(self, agent: Agent) -> None:
        """Free the row of an agent that is absent and has no offers in hand."""
        vacancy = self.agents[agent.row] = Agent("", "", self.pool)
        vacancy.row = agent.row
        for members in (
            self._stale_tables,
            self._stale_totals,
            self._stale_ends,
            self._stale_spare,
        ):
            members.pop(agent, None)
        self.awaited.pop(agent, None)
        self._witnesses.clear()
        self._vacant_rows.append(agent.row)
        self._write_row(vacancy)

    def describe(
        self, agent: Agent, attributes: Attributes, size: Resources, *, reported: bool
    ) -> bool:
        """Returns whether that is news."""
        agent.reported |= reported
        reach = size
        if len(agent.reserved) > 1:
            self._any_divided, own = True, agent.reserved.values()
            reach = most(size.minus(total(own)).plus(reduce(most, own)), agent.widest).least(size)
        if agent.present and (agent.attributes, agent.size, agent.reach) == (
            attributes,
            size,
            reach,
        ):
            return False
        agent.present, agent.attributes, agent.size, agent.reach = True, attributes, size, reach
        self._publish(agent)
        return True

    def withdraw(self, agent: Agent) -> None:
        self.release_all(agent)
        agent.present, agent.resting_until = False, None
        self.resting.pop(agent, None)
        self._effects.alarms.cancel(Alarm.REST_OVER, agent)
        self._publish(agent)

    def cordon(self, agent: Agent, cordoned: bool) -> None:
        agent.cordoned = cordoned
        self._publish(agent)

    def plan_maintenance(self, agent: Agent, start: float, end: float) -> None:
        agent.unavailable_at, agent.unavailable_until = start, end
        self._effects.alarms.set(Alarm.MAINTENANCE_OVER, agent, end)
        self._publish(agent)

    def rest(self, agent: Agent, until: float) -> None:
        agent.resting_until = max(agent.resting_until or until, until)
        self.resting[agent] = self._stale_tables[agent] = None
        self._effects.alarms.set(Alarm.REST_OVER, agent, agent.resting_until)

    def end_rest(self, agent: Agent) -> None:
        agent.resting_until = None
        del self.resting[agent]
        self._stale_tables[agent] = None
        self._effects.alarms.cancel(Alarm.REST_OVER, agent)
        self.changes.note()

    # What is offered

    def take_offer(self, agent: Agent, offer: Offer, received_at: float) -> OfferSet:
        offers = agent.offers.get(offer.role)
        if offers is None or received_at < offers.received_at:
            offers = agent.offers[offer.role] = offers or OfferSet(agent, offer.role, received_at)
            offers.received_at = received_at
            expiry = received_at + self.settings.offers.hold
            self._effects.alarms.set(Alarm.OFFER_EXPIRY, offers, expiry)
        if offer.role not in self._tables:
            self._add_table(offer.role)
        agent.url = offer.url
        offers.offers[offer.id] = offer
        self._recount(offers, (*offers.parts, *offer.parts))
        if len(agent.offers) > 1 or agent.reserved or any(map(_RESERVATION, offer.parts)):
            _note_reserved(agent)
        return offers

    def stash(self, agent: Agent, offer: Offer, received_at: float) -> OfferSet:
        offers = self.take_offer(agent, offer, received_at)
        offers.stashed = True
        return offers

    def has_untried_room(self, agent: Agent) -> bool:
        """Whether the queue has yet to be tried on what is now offered there."""
        changes = self.changes
        if agent.tried_epoch == changes.epoch and agent.tried.covers(agent.offered):
            return False
        changes.untried = True
        return True

    def rescind(self, offers: OfferSet, offer_id: str) -> None:
        del offers.offers[offer_id]
        offers.agent.tried_epoch = -1
        self._recount(offers, [part for offer in offers.offers.values() for part in offer.parts])

    def let_go(self, offers: OfferSet, tried: Resources | None) -> dict[str, Offer]:
        """Take the offers out of hand. If `tried` comes back, that is no news."""
        agent, taken = offers.agent, offers.offers
        agent.tried, agent.tried_epoch = tried or NOTHING, self.changes.epoch if tried else -1
        offers.offers = {}
        self._recount(offers, ())
        return taken

    def for_tasks(self, offered: Resources) -> Resources:
        """What the master offers or reports, with devices counted as gpus and less the headroom."""
        resources = with_devices(offered) if offered.scalars else offered
        return resources.minus(self._headroom).most(NOTHING) if self._headroom else resources

    def set_others(self, agent: Agent, held: Resources) -> None:
        """With that known, no room need be awaited to find out whether it is free."""
        agent.others = held
        agent.spare = most(agent.size.minus(agent.used).minus(held).most(NOTHING), agent.offered)
        self._stale_totals[agent] = None

    def write_off_unoffered(self, revived_at: float) -> None:
        lifetime = SPARE_LIFETIME + self.settings.offers.refuse
        while self.awaited:
            agent, since = next(iter(self.awaited.items()))
            if self._effects.now < max(since, revived_at) + lifetime:
                return
            del self.awaited[agent]
            if agent.spare.cpus:  # The rest is declined for long.
                agent.spare = agent.offered
                self._stale_totals[agent] = None

    # What runs. The task's job is of this pool, though its agent may have moved to another.

    def occupy(self, task: LiveTask, *, offered: bool = True) -> None:
        """`offered` is false for a task that was running before we heard of its agent."""
        job, agent = task.job, task.agent
        agent.tasks[task] = None
        agent.known_ends.clear()
        agent.used = agent.used.plus(task.held)
        if offered:
            agent.spare = agent.spare.minus(task.held)
        agent.exclusive_tasks += job.exclusive
        if job.group:
            key = job.user, job.group.id
            self._peers[key] = self._peers.get(key) or Peers(self, self.pool)
            self._peers[key].add(task)
        if self.claims and job.id in self.claims:
            self.claims[job.id].launched = True
        fleet = self._fleets[agent.pool]
        fleet._stale_tables[agent] = fleet._stale_totals[agent] = fleet._stale_ends[agent] = None

    def vacate(self, task: LiveTask) -> None:
        job, agent, now = task.job, task.agent, self._effects.now
        del agent.tasks[task]
        agent.known_ends.clear()
        if task.dying:
            del self.dying[task]
        agent.used = agent.used.minus(task.held)
        agent.exclusive_tasks -= job.exclusive
        agent.last_task_ended = now
        if job.group:
            peers = self._peers[job.user, job.group.id]
            peers.remove(task)
            if not peers.tasks:
                del self._peers[job.user, job.group.id]
        if self.claims and job.id in self.claims:
            self.claims[job.id].launched = False
        # The offer of what it held may have overtaken the news of its end.
        spare, unused = agent.spare.plus(task.held), agent.size.minus(agent.used)
        agent.spare = spare if unused.covers(spare) else most(least(spare, unused), agent.offered)
        fleet = self._fleets[agent.pool]
        fleet.awaited.pop(agent, None)  # Or this room is written off with what is long overdue.
        fleet.awaited[agent] = now
        fleet._stale_tables[agent] = fleet._stale_totals[agent] = fleet._stale_ends[agent] = None
        if agent.offers and not agent.tasks:
            fleet.changes.note()  # No offer will show that an exclusive job could have it now.

    def limit(self, task: LiveTask, ends_by: float) -> None:
        task.ends_by = ends_by
        task.agent.known_ends.clear()
        if ends_by < task.expected_end:
            task.expected_end = ends_by
            self._fleets[task.agent.pool]._stale_ends[task.agent] = None

    def mark_dying(self, task: LiveTask) -> None:
        task.dying = True
        self.dying[task] = None
        grace = task.job.grace_or(self.settings.preemption.grace)
        self.limit(task, min(task.ends_by, self._effects.now + grace))

    # What is claimed

    def claim(self, claim: Claim, grace: float) -> None:
        """`grace` is the longest that a victim may take to go."""
        self.claims[claim.job.id] = claim
        for agent, members in Counter(claim.agents).items():
            agent.claims[claim] = members
        lasts = grace + self.settings.preemption.hold
        self._effects.alarms.set(Alarm.CLAIM_EXPIRY, claim.job.id, self._effects.now + lasts)
        self.changes.note()

    def release(self, job_id: str) -> None:
        if claim := self.claims.pop(job_id, None):
            for agent in claim.agents:
                agent.claims.pop(claim, None)
            self._effects.alarms.cancel(Alarm.CLAIM_EXPIRY, job_id)
            self.changes.note()

    def release_all(self, agent: Agent) -> None:
        for claim in list(agent.claims):
            self.release(claim.job.id)

    def _publish(self, agent: Agent) -> None:
        self._write_row(agent)
        self.changes.note()

    def _recount(self, offers: OfferSet, parts: Sequence[Part]) -> None:
        """Bring the sums up to date after offers joined or left the set."""
        agent, offered = offers.agent, NOTHING
        offers.parts = parts = merge(parts) if len(parts) > 1 else parts
        if offers.offers:
            summed = parts[0].resources if len(parts) == 1 else total(map(_RESOURCES, parts))
            offered = offers.resources = self.for_tasks(summed)
            self.offering[agent] = None
        else:
            del agent.offers[offers.role]
            self._effects.alarms.cancel(Alarm.OFFER_EXPIRY, offers)
        if not agent.offers:
            del self.offering[agent]
        elif len(agent.offers) > 1 or not offers.offers:
            offered = total(map(_RESOURCES, agent.offers.values()))
        self.offered_cpus += offered.cpus - agent.offered.cpus
        agent.offered = offered
        self._stale_tables[agent] = None
        if offered != agent.spare and agent.offers and not agent.spare.covers(offered):
            agent.spare = offered if offered.covers(agent.spare) else most(agent.spare, offered)
            self._stale_totals[agent] = None
        if offered == agent.spare:
            self.awaited.pop(agent, None)
        else:
            self.awaited.setdefault(agent, self._effects.now)


def most(one: Resources, other: Resources) -> Resources:
    """As `Resources.most`, with `gpus` kept in step with the devices."""
    return with_devices(as_offered(one).most(as_offered(other)))


def least(one: Resources, other: Resources) -> Resources:
    return with_devices(as_offered(one).least(as_offered(other)))


def _note_reserved(agent: Agent) -> None:
    # An idle agent that comes in several roles' offers at once is divided too, by quota.
    divided = len(agent.offers) > 1 and not agent.tasks
    for role, offers in agent.offers.items():
        if own := [part.resources for part in offers.parts if divided or part.reservation]:
            agent.reserved[role] = most(agent.reserved.get(role, NOTHING), with_devices(total(own)))
        agent.widest = most(agent.widest, offers.resources)
