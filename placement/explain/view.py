"""Questions about the engine. No answer changes what it will do."""

import math
from itertools import islice

from placement.explain.answers import Counters, Explanation, HostView, PoolView, UserView
from placement.explain.why import explain, head_waits_for
from placement.model.jobs import Job
from placement.model.records import JobRecord
from placement.model.resources import MILLI, Resources, total
from placement.settings import Quota, Share
from placement.state.agent import Agent
from placement.state.entry import Place
from placement.state.pool import Pool
from placement.state.state import State


class EngineView:
    """Call it on the engine's own thread. What it returns is frozen, and may go anywhere."""

    def __init__(self, state: State) -> None:
        self._state = state

    def record(self, job_id: str) -> JobRecord | None:
        """None once the job has settled."""
        entry = self._state.jobs.get(job_id)
        return entry.record if entry else None

    def why(self, job_id: str, now: float) -> Explanation | None:
        entry = self._state.jobs.get(job_id)
        return explain(self._state, entry, now) if entry else None

    def queue(self, pool: str, limit: int) -> list[JobRecord]:
        """In rank order, backfilled jobs included."""
        entries = (entry for each in self._pools(pool) for entry in each.ranking)
        eligible = (entry for entry in entries if entry.agent or entry.account.admits(entry.need))
        return [entry.record for entry in islice(eligible, limit)]

    def waiting(self, pool: str | None = None) -> list[Job]:
        """Every job with no live attempt, queued or not."""
        return [
            entry.record.job
            for entry in self._state.jobs.values()
            if entry.agent is None and pool in (None, entry.pool.name)
        ]

    def demand(self, pool: str | None = None) -> list[Job]:
        """The waiting jobs that lack only a host: together they keep within every quota."""
        jobs: list[Job] = []
        planned: dict[object, tuple[Resources, int]] = {}
        for job in self.waiting(pool):
            entry = self._state.jobs[job.id]
            account = entry.account
            used, tasks = planned.get(account) or (account.used, len(account.tasks))
            grown = (used.plus(entry.need), tasks + 1) if account.capped else (used, tasks)
            if entry.place is not Place.BLOCKED and not account.excess(*grown):
                planned[account] = grown
                jobs.append(job)
        return jobs

    def unfinished(self, user: str) -> int:
        accounts = (pool.accounts.by_user.get(user) for pool in self._pools(None))
        return sum(account.jobs for account in accounts if account)

    def pools(self, now: float) -> list[PoolView]:
        return [_pool_view(pool, now) for pool in self._pools(None)]

    def hosts(self, now: float, pool: str | None = None) -> list[HostView]:
        return [
            HostView(
                agent.id,
                agent.pool.name,
                agent.host,
                agent.offered,
                self._status(agent),
                tuple(entry.id for entry in agent.held_for),
                tuple(entry.record for entry in agent.tasks),
            )
            for agent in self._state.agents.values()
            if pool in (None, agent.pool.name)
        ]

    def users(self, pool: str | None = None) -> list[UserView]:
        views = []
        for each in self._pools(pool):
            split = each.accounts.equal_split(each.fleet.supply())
            for user, account in sorted(each.accounts.by_user.items()):
                divisors = each.accounts.divisors(account, split)
                in_force = {k: v / MILLI for k, v in divisors._asdict().items() if v < math.inf}
                tasks = len(account.tasks)
                views.append(
                    UserView(
                        user=user,
                        pool=each.name,
                        used=account.used,
                        tasks=tasks,
                        waiting=account.jobs - tasks,
                        share=account.share.model_copy(update=in_force),
                        quota=account.quota,
                        dru=divisors.dru(account.used),
                    )
                )
        return views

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

    def _status(self, agent: Agent) -> str:
        if not agent.present:
            return "lost"
        if agent.cordoned:
            return "draining" if agent.tasks and self._state.cordons[agent.hostname] else "cordoned"
        if agent.resting_until is not None:
            return "resting"
        return "held" if agent.held_for else "ready"


def _pool_view(pool: Pool, now: float) -> PoolView:
    fleet, counts = pool.fleet, pool.counts
    lots = [lot for agent in fleet.offering for lot in agent.lots.values()]
    head = pool.head if pool.head and pool.head.place is Place.QUEUED else None
    return PoolView(
        name=pool.name,
        policy=pool.settings.policy,
        paused=pool.paused,
        window=pool.window.size,
        window_max=pool.window.max,
        head=head.id if head else None,
        head_wait=pool.head_wait(now) if head else 0.0,
        head_waits_for=head_waits_for(pool),
        queued=pool.queued,
        backfilled=counts[Place.BACKFILLED],
        running=counts[Place.RUNNING],
        backing_off=counts[Place.BACKOFF],
        parked=counts[Place.PARKED] + counts[Place.ASKING] + counts[Place.BLOCKED],
        hosts=len(fleet.present),
        size=total(agent.size for agent in fleet.present),
        used=total(account.used for account in pool.accounts.by_user.values()),
        offered=total(lot.resources for lot in lots),
        offers_held=sum(len(lot.offers) for lot in lots),
        offers_stashed=sum(len(lot.offers) for lot in lots if lot.stashed),
    )
