"""What must hold between any two events."""

from collections import Counter

from placement.model.lifecycle import JOB_ENDS, JobState
from placement.model.resources import NOTHING, total
from placement.queueing.dru import DruRanking
from placement.queueing.fifo import IN_QUEUE
from placement.state.agent import Agent, Lot
from placement.state.entry import Entry, Place
from placement.state.pool import Pool
from placement.state.state import State


def check_invariants(state: State) -> None:
    for entry in state.jobs.values():
        _check_job(state, entry)
    for agent in state.agents.values():
        _check_agent(state, agent)
    for pool in state.pools.values():
        _check_pool(pool, [entry for entry in state.jobs.values() if entry.pool is pool])
    for offer_id, holder in state.offers.items():
        assert offer_id in holder.offers, offer_id
        if isinstance(holder, Lot):
            assert holder.agent.lots[holder.role] is holder, offer_id
        else:
            assert state.launches[holder.id] is holder, offer_id
    assert state.connected or not state.offers
    assert all(entry.agent and not entry.launch for entry in state.unconfirmed)
    assert all(e.place is Place.BLOCKED for jobs in state.dependants.values() for e in jobs)


def _check_job(state: State, entry: Entry) -> None:
    record, attempt = entry.record, entry.record.live_attempt
    assert not record.settled and entry.place is not Place.NOWHERE, record
    assert not any(earlier.live for earlier in record.attempts[:-1]), record
    assert (attempt is not None) == (entry.place in (Place.BACKFILLED, Place.RUNNING)), record
    assert (attempt is not None) == (entry.agent is not None), record
    assert (entry.place is Place.BLOCKED) == bool(record.awaiting), record
    assert (entry.place is Place.PARKED) == (entry in entry.pool.parking.since), record
    assert entry.place is not Place.ASKING or entry.inquiry, record
    assert entry.priority >= record.job.priority, record
    if record.state not in JOB_ENDS:
        assert (record.state is JobState.RUNNING) == (entry.place is Place.RUNNING), record
    if attempt and entry.agent:
        assert state.agents[attempt.agent_id] is entry.agent and entry in entry.agent.tasks, record
        assert (attempt.stop is not None) == (entry in entry.agent.dying), record
    if entry.held_host:
        assert entry in entry.held_host.held_for and entry in entry.pool.claimants, record
        assert entry.place is Place.QUEUED or attempt, record


def _check_agent(state: State, agent: Agent) -> None:
    assert agent.pool.fleet.agents[agent.row] is agent, agent.id
    assert agent.used == total(task.need for task in agent.tasks), agent.id
    assert agent.offered == total(lot.resources for lot in agent.lots.values()), agent.id
    assert agent.spare.covers(agent.offered) and agent.offered.covers(NOTHING), agent.id
    assert bool(agent.lots) == (agent in agent.pool.fleet.offering), agent.id
    assert agent.usable or not (agent.lots or agent.held_for), agent.id
    assert not agent.exclusive_tasks or len(agent.tasks) == 1, agent.id
    assert all(state.offers[key] is lot for lot in agent.lots.values() for key in lot.offers)


def _check_pool(pool: Pool, entries: list[Entry]) -> None:
    counts = Counter(entry.place for entry in entries)
    assert all(pool.counts[place] == counts[place] for place in Place if place), pool.name
    assert 1 <= pool.window.size <= pool.window.max, pool.name
    assert pool.fleet.offered_cpus == sum(agent.offered.cpus for agent in pool.fleet.offering)
    ranking = pool.ranking
    if isinstance(ranking, DruRanking):
        ranked = [entry for lane in ranking.lanes.values() for entry in lane.entries]
    else:
        ranked = list(ranking)
    assert Counter(ranked) == Counter(e for e in entries if e.place in IN_QUEUE), pool.name
    assert {entry.account for entry in entries} == set(pool.accounts.by_user.values()), pool.name
    for account in pool.accounts.by_user.values():
        assert account.used == total(task.need for task in account.tasks), account.user
        if isinstance(ranking, DruRanking):
            running = total(task.need for task in account.tasks if task.place is Place.RUNNING)
            assert ranking.running(account) == running, account.user
