"""A host that keeps failing is left alone for a growing time, as best fit would keep feeding it."""

from placement.actions import Log
from placement.alarms import doubled
from placement.cluster.agent import Agent
from placement.lifecycle.state import Failures, State
from placement.model.units import format_duration


def note_failed_launch(state: State, agent: Agent) -> None:
    settings, failures = (
        state.fleets[agent.pool].settings,
        state.failures.setdefault(agent, Failures()),
    )
    failures.launches += 1
    if failures.launches == 1:
        failures.launches_before = state.tally.launches
        return
    # If no launch works anywhere, the fault is not this host's, and recovery should be quick.
    others_work = state.tally.launches > failures.launches_before
    longest = settings.bad_hosts.max_rest if others_work else settings.queue.max_backoff
    seconds = doubled(settings.queue.backoff, failures.launches - 1, longest)
    state.fleets[agent.pool].rest(agent, state.now + seconds)


def note_launch(state: State, agent: Agent) -> None:
    state.tally.launches += 1
    if agent in state.failures:
        state.failures[agent].launches = 0


def note_failed_task(state: State, agent: Agent, job_id: str) -> None:
    fleet, rules = state.fleets[agent.pool], state.fleets[agent.pool].settings.bad_hosts
    failures = state.failures.setdefault(agent, Failures())
    if len(failures.jobs) < rules.failures:
        failures.jobs.add(job_id)
    # Broken jobs fail everywhere, and must not be able to idle the cluster.
    may_rest = 2 * (len(fleet.resting) + 1) <= len(fleet.by_id) and agent not in fleet.resting
    if len(failures.jobs) >= rules.failures and agent.present and may_rest:
        failures.jobs.clear()
        failures.rests += 1
        seconds = doubled(rules.rest, failures.rests, rules.max_rest)
        cause = f"{rules.failures} different jobs failed there in a row"
        state.emit(
            Log("warning", f"{agent.hostname} rests for {format_duration(seconds)}: {cause}")
        )
        fleet.rest(agent, state.now + seconds)


def note_success(state: State, agent: Agent) -> None:
    if agent in state.failures:
        state.failures[agent].rests = 0
        state.failures[agent].jobs.clear()
