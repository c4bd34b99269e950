"""What must hold between any two events."""

from collections import Counter

from placement.cluster.agent import Agent, OfferSet
from placement.lifecycle.state import State
from placement.model.lifecycle import JOB_ENDS, JobState
from placement.model.resources import NOTHING, total
from placement.planning.pool import Pool
from placement.queue.allowance import Allowance
from placement.queue.entry import RANKED, Entry, Status
from placement.queue.ranking import DruRanking


def check_invariants(state: State) -> None:
    for entry in state.jobs.values():
        _check_job(state, entry)
    for agent in state.agents.values():
        _check_agent(state, agent)
    for pool in state.pools.values():
        _check_pool(
            pool, [entry for entry in state.jobs.values() if state.queue_of(entry) is pool.queue]
        )
    for offer_id, holder in state.offers.items():
        assert offer_id in holder.offers, offer_id
        if isinstance(holder, OfferSet):
            assert holder.agent.offers[holder.role] is holder, offer_id
        else:
            assert state.launches[holder.id] is holder, offer_id
    assert state.connected or not state.offers
    assert all(task.id in state.tasks and task not in state.launching for task in state.unconfirmed)
    assert all(
        e.status is Status.BLOCKED for jobs in state.dependencies.dependants.values() for e in jobs
    )


def _check_job(state: State, entry: Entry) -> None:
    record, attempt = entry.record, entry.record.live_attempt
    assert not record.settled and entry.status is not Status.NONE, record
    assert not any(earlier.live for earlier in record.attempts[: -entry.job.gang]), record
    assert (attempt is not None) == (entry.status in (Status.BACKFILLED, Status.RUNNING)), record
    assert (attempt is not None) == bool(entry.tasks), record
    assert (entry.status is Status.BLOCKED) == bool(record.awaiting), record
    assert (entry.status is Status.PARKED) == (entry in state.queue_of(entry).parking.since), record
    assert entry.status is not Status.ASKING or entry.inquiry, record
    assert entry.priority >= record.job.priority or state.dependencies.stale, record
    if record.state not in JOB_ENDS:
        assert (record.state is JobState.RUNNING) == (entry.status is Status.RUNNING), record
    assert len(entry.tasks) == sum(each.live for each in record.latest), record
    for task in entry.tasks:
        attempt = record.attempt_of(task.member)
        assert state.tasks[attempt.task_id] is task and task in task.agent.tasks, record
        assert state.agents[attempt.agent_id] is task.agent, record
        assert (
            (attempt.stop is not None) == task.dying == (task in state.queue_of(entry).fleet.dying)
        ), record
    if claim := state.queue_of(entry).fleet.claims.get(entry.id):
        assert all(claim in agent.claims for agent in claim.agents), record
        assert entry.status is Status.QUEUED or attempt, record
        assert claim.launched == bool(attempt), record


def _check_agent(state: State, agent: Agent) -> None:
    assert state.fleets[agent.pool].agents[agent.row] is agent, agent.id
    assert agent.used == total(task.held for task in agent.tasks), agent.id
    assert agent.offered == total(offers.resources for offers in agent.offers.values()), agent.id
    assert agent.spare.covers(agent.offered) and agent.offered.covers(NOTHING), agent.id
    assert bool(agent.offers) == (agent in state.fleets[agent.pool].offering), agent.id
    assert agent.usable or not (agent.offers or agent.claims), agent.id
    assert not agent.exclusive_tasks or len(agent.tasks) == 1, agent.id
    assert all(
        state.offers[key] is offers for offers in agent.offers.values() for key in offers.offers
    )


def _check_pool(pool: Pool, entries: list[Entry]) -> None:
    counts = Counter(entry.status for entry in entries)
    assert all(pool.queue.counts[place] == counts[place] for place in Status if place), pool.name
    queue, queued = pool.queue, {e for e in entries if e.status is Status.QUEUED}
    assert {*queue.shapes.unfiled, *queue.shapes.of} == queued
    if queue.all_had_host_in == pool.fleet.version:
        assert all(e.had_host_in == pool.fleet.version and not e.account.capped for e in queued)
    assert 1 <= pool.window.size <= pool.window.max, pool.name
    assert pool.fleet.offered_cpus == sum(agent.offered.cpus for agent in pool.fleet.offering)
    ranking = pool.queue.ranking
    if isinstance(ranking, DruRanking):
        ranked = [entry for line in ranking.lines.values() for entry in line.entries]
        for line in ranking.lines.values():
            assert line.shortest <= min(job.expected_runtime() for job in line.entries), pool.name
    else:
        ranked = list(ranking.order(0, Allowance(), {}))
    ranked += queue.front
    assert Counter(ranked) == Counter(e for e in entries if e.status in RANKED), pool.name
    assert {entry.account for entry in entries} == set(queue.accounts.with_jobs), pool.name
    for account in (*queue.accounts.with_jobs, *queue.accounts.teams.values()):
        under = [entry for entry in entries if account in entry.account.path]
        assert account.used == total(job.total for job in under if job.tasks), account.name
        assert account.active == any(job.tasks or job in queued for job in under), account.name
