"""A host that keeps failing is left alone for a growing time, as best fit would keep feeding it."""

from placement.actions import Log
from placement.model.units import format_duration
from placement.state.agent import Agent
from placement.state.alarms import Alarm, doubled
from placement.state.state import State


def note_failed_launch(state: State, agent: Agent) -> None:
    settings = agent.pool.settings
    agent.failed_launches += 1
    if agent.failed_launches == 1:
        agent.launches_before_failing = state.tally.launches
        return
    # If no launch works anywhere, the fault is not this host's, and recovery should be quick.
    others_work = state.tally.launches > agent.launches_before_failing
    longest = settings.bad_hosts.max_rest if others_work else settings.queue.max_backoff
    _rest(state, agent, doubled(settings.queue.backoff, agent.failed_launches - 1, longest))


def note_failed_task(state: State, agent: Agent, job_id: str) -> None:
    pool, rules = agent.pool, agent.pool.settings.bad_hosts
    if len(agent.failed_jobs) < rules.failures:
        agent.failed_jobs.add(job_id)
    # Broken jobs fail everywhere, and must not be able to idle the cluster.
    may_rest = 2 * (len(pool.resting) + 1) <= len(pool.fleet.present) and agent not in pool.resting
    if len(agent.failed_jobs) >= rules.failures and agent.present and may_rest:
        agent.failed_jobs.clear()
        agent.rests += 1
        seconds = doubled(rules.rest, agent.rests, rules.max_rest)
        cause = f"{rules.failures} different jobs failed there in a row"
        state.emit(
            Log("warning", f"{agent.hostname} rests for {format_duration(seconds)}: {cause}")
        )
        _rest(state, agent, seconds)


def note_success(agent: Agent) -> None:
    agent.rests = 0
    agent.failed_jobs.clear()


def on_rest_over(state: State, agent: Agent) -> None:
    agent.resting_until = None
    del agent.pool.resting[agent]
    agent.changed()
    agent.pool.touch()


def _rest(state: State, agent: Agent, seconds: float) -> None:
    agent.resting_until = max(agent.resting_until or state.now, state.now + seconds)
    agent.pool.resting[agent] = None
    agent.changed()
    state.alarms.set(Alarm.REST_OVER, agent, agent.resting_until)
