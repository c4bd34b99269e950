"""Questions about the engine. No answer changes what it will do."""

from collections.abc import Iterable
from itertools import islice

from placement.cluster.agent import Agent
from placement.events import SettingsChanged, TeamSet
from placement.explain.accounts import borrowing, team_views, user_views
from placement.explain.answers import (
    Counters,
    Estimate,
    Explanation,
    GuardView,
    HostView,
    PoolView,
    TeamView,
    UserView,
)
from placement.explain.demand import lacking_hosts
from placement.explain.outlook import TOO_FAR_BACK, Outlook
from placement.explain.why import explain, head_waits_for, no_estimate, no_host_for
from placement.lifecycle.agents import pool_named_by
from placement.lifecycle.pods import pools_for
from placement.lifecycle.state import State
from placement.model.devices import charged
from placement.model.jobs import Job
from placement.model.lifecycle import JobState
from placement.model.records import JobRecord
from placement.model.resources import NOTHING, total
from placement.planning.pool import Pool
from placement.queue.allowance import Allowance
from placement.queue.entry import Status
from placement.queue.queue import Queue
from placement.settings import Quota, Share, Team
from placement.teams import check_teams, teams_in, with_order


class EngineView:
    """Call it on the engine's own thread. What it returns is frozen, and may go anywhere."""

    def __init__(self, state: State) -> None:
        self._state = state

    def record(self, job_id: str) -> JobRecord | None:
        """None once the job has settled."""
        entry = self._state.jobs.get(job_id)
        return entry.record if entry else None

    def ending(self, job_id: str) -> JobState | None:
        """Of a job that has settled lately."""
        return self._state.recently_ended.get(job_id)

    def workloads(self) -> list[JobRecord]:
        """The jobs that stand for others' pods."""
        return [entry.record for entry in self._state.jobs.values() if entry.job.workload]

    def better_pool(self, job_id: str) -> str | None:
        """For waiting pods whose own pool has no node for them, as when nodes have come since."""
        entry = self._state.jobs[job_id]
        if entry.tasks or not entry.job.workload or len(self._state.pools) < 2:
            return None
        pools = pools_for(self._state, entry.job.workload)
        return pools[0] if pools and entry.job.pool not in pools else None

    def lacking_hosts(self, now: float, host_takes: float) -> list[Job]:
        """The jobs to show an autoscaler, whose hosts take so many seconds to come."""
        return [job for pool in self._pools(None) for job in lacking_hosts(pool, now, host_takes)]

    def any_waiting(self) -> bool:
        return any(pool.queue.wants_offers for pool in self._pools(None))

    @property
    def pool_attribute(self) -> str:
        return self._state.settings.pool_attribute

    def why(self, job_id: str, now: float) -> Explanation | None:
        entry = self._state.jobs.get(job_id)
        return explain(self._state, entry, now) if entry else None

    def no_host_for(self, job: Job) -> str | None:
        """Why no known host could ever run the job, or None if one could or none is known."""
        return no_host_for(self._state, job)

    def queue(self, pool: str, limit: int) -> list[JobRecord]:
        """In rank order, backfilled jobs included."""
        allowance, now = Allowance(), self._state.now
        entries = (
            job for each in self._pools(pool) for job in each.queue.order(now, allowance, {})
        )
        eligible = (entry for entry in entries if entry.tasks or allowance.admits(entry))
        return [entry.record for entry in islice(eligible, limit)]

    def estimates(self, pool: str, now: float, limit: int) -> dict[str, Estimate]:
        """When each of the first queued jobs should start, by id."""
        found: dict[str, Estimate] = {}
        for each in self._pools(pool):
            outlook, none = Outlook(each, now), no_estimate(self._state, each)
            found = {job.id: none or TOO_FAR_BACK for job in islice(outlook.plan.unplaced(), limit)}
            if not none:
                found |= {job.id: estimate for job, estimate in islice(outlook.estimates(), limit)}
        return found

    def waiting(self, pool: str | None = None) -> list[Job]:
        """Every job with no live attempt, queued or not."""
        return [
            entry.record.job
            for entry in self._state.jobs.values()
            if not entry.tasks and pool in (None, entry.job.pool)
        ]

    def demand(self, pool: str | None = None) -> list[Job]:
        """The waiting jobs that lack only a host: together they keep within every quota."""
        jobs: list[Job] = []
        allowance = Allowance()
        for job in self.waiting(pool):
            entry = self._state.jobs[job.id]
            if entry.status not in (Status.BLOCKED, Status.CAPPED) and allowance.admits(entry):
                allowance.start(entry)
                jobs.append(job)
        return jobs

    def unfinished(self, user: str) -> int:
        pools = self._pools(None)
        return sum(account.jobs for pool in pools for account in pool.queue.accounts.of_user(user))

    def pools(self, now: float) -> list[PoolView]:
        return [_pool_view(pool, now) for pool in self._pools(None)]

    def hosts(self, now: float, pool: str | None = None) -> list[HostView]:
        guards: dict[Agent, GuardView] = {}
        for outlook in (Outlook(each, now) for each in self._pools(pool)):
            for guard in outlook.plan.guards:
                agents = (outlook.plan.fleet.agents[row] for row in guard.slack)
                guards |= dict.fromkeys(agents, outlook.view(guard))
        return [
            HostView(
                agent.id,
                agent.pool,
                agent.host,
                agent.offered,
                self._status(agent, now),
                tuple(claim.job.id for claim in agent.claims),
                tuple(
                    self._state.jobs[job_id].record
                    for job_id in dict.fromkeys(task.job.id for task in agent.tasks)
                ),
                guards.get(agent),
                self._why_closed(agent),
                agent.others,
            )
            for agent in self._state.agents.values()
            if pool in (None, agent.pool)
        ]

    def closed_hosts(self, pool: str | None = None) -> list[HostView]:
        """Those that the cluster does not let us use, and that have no task of ours."""
        state = self._state
        return [
            HostView(agent_id, named, host, NOTHING, "closed", (), (), cordon_reason=reason)
            for agent_id, (host, reason) in state.closed.items()
            if pool in (None, named := pool_named_by(state, host.attributes))
            and agent_id not in state.agents
        ]

    def users(self, pool: str | None = None) -> list[UserView]:
        return [view for each in self._pools(pool) for view in user_views(each, self._state.now)]

    def teams(self, now: float, pool: str | None = None) -> list[TeamView]:
        """Each after its parent."""
        state = self._state
        return [
            view
            for name in (state.pools if pool is None else [pool])
            for view in team_views(state.accounts(name), state.pools.get(name), now)
        ]

    def team_settings(self, pool: str | None = None) -> dict[str, Team]:
        """As set for this pool, or for all: in the settings, and by orders."""
        return teams_in(pool, self._state.settings, self._state.team_orders)

    def check_teams(self, change: TeamSet | SettingsChanged) -> None:
        """Raises `InputError` if the teams would not form a valid tree after it."""
        settings, orders = self._state.settings, self._state.team_orders
        if isinstance(change, TeamSet):
            check_teams(settings, with_order(orders, change))
        else:
            check_teams(change.settings, orders)

    def borrowing(self, job_ids: Iterable[str]) -> set[str]:
        """Those that run on borrowed room. None does in a pool with no guarantee."""
        jobs = [entry for entry in map(self._state.jobs.get, job_ids) if entry and entry.tasks]
        return {job.id for pool in self._pools(None) for job in borrowing(pool, jobs)}

    def share(self, user: str, pool: str) -> Share:
        """As set. An amount that is left to the equal split is None."""
        return self._state.accounts(pool).of(user).share

    def quota(self, user: str, pool: str) -> Quota:
        return self._state.accounts(pool).of(user).quota

    def counters(self) -> Counters:
        tally = self._state.tally
        return Counters(
            offers=dict(tally.offers),
            preemptions=dict(tally.preemptions),
            offers_stashed=tally.offers_stashed,
            launch_failures=tally.launch_failures,
            hint_errors=tally.hint_errors,
            plugin_errors=tally.plugin_errors,
            extender_errors=tally.extender_errors,
            flush_rescues=tally.flush_rescues,
        )

    def _pools(self, name: str | None) -> list[Pool]:
        return [pool for pool in self._state.pools.values() if name in (None, pool.name)]

    def _why_closed(self, agent: Agent) -> str:
        closing = self._state.cordons.get(agent.hostname) or self._state.closed.get(agent.id)
        return closing.reason if closing else ""

    def _status(self, agent: Agent, now: float) -> str:
        if not agent.present:
            return "lost"
        if agent.cordoned:
            return (
                "draining"
                if agent.tasks and self._state.cordons[agent.hostname].drain
                else "cordoned"
            )
        if agent.unavailable_at <= now:
            return "maintenance"
        if agent.resting_until is not None:
            return "resting"
        return "held" if agent.claims else "ready"


def _pool_view(pool: Pool, now: float) -> PoolView:
    fleet, counts = pool.fleet, pool.queue.counts
    in_hand = [offers for agent in fleet.offering for offers in agent.offers.values()]
    over_quota = _over_quota(pool.queue)
    head = pool.queue.head if pool.queue.head and pool.queue.head.status is Status.QUEUED else None
    return PoolView(
        name=pool.name,
        policy=pool.settings.policy,
        paused=pool.queue.paused,
        window=pool.window.size,
        window_max=pool.window.max,
        head=head.id if head else None,
        head_wait=pool.queue.head_wait(now) if head else 0.0,
        head_waits_for=head_waits_for(pool),
        queued=pool.queue.queued - over_quota,
        backfilled=counts[Status.BACKFILLED],
        running=counts[Status.RUNNING],
        backing_off=counts[Status.BACKOFF],
        parked=counts[Status.PARKED]
        + counts[Status.ASKING]
        + counts[Status.BLOCKED]
        + counts[Status.CROWDED_OUT],
        hosts=len(fleet.by_id),
        size=charged(total(agent.size for agent in fleet.by_id.values())),
        used=pool.queue.accounts.used(),
        offered=charged(total(offers.resources for offers in in_hand)),
        offers_held=sum(len(offers.offers) for offers in in_hand),
        offers_stashed=sum(len(offers.offers) for offers in in_hand if offers.stashed),
        over_quota=over_quota,
        capped=counts[Status.CAPPED],
        guards=tuple(Outlook(pool, now).guards()),
    )


def _over_quota(queue: Queue) -> int:
    if not any(account.capped and account.queued for account in queue.accounts.with_jobs):
        return 0
    allowance = Allowance()
    alike = [jobs for shape in queue.shapes for jobs in shape.alike.values()]
    alike += [[entry] for entry in queue.shapes.unfiled]
    return sum(len(jobs) for jobs in alike if not allowance.admits(jobs[0]))
