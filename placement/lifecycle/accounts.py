"""Bringing the pools and the jobs in line with a change to shares, quotas or teams."""

from placement.lifecycle.state import State
from placement.queue.entry import Entry
from placement.teams import Roster, teams_in


def reload_accounts(state: State) -> None:
    had_teams = bool(state.roster.teams)
    state.roster = Roster(teams_in(None, state.settings, state.team_orders))
    for pool in state.pools.values():
        state.reload_accounts(pool)
    for entry in state.jobs.values() if had_teams or state.roster.teams else ():
        follow_owner(state, entry)


def follow_owner(state: State, entry: Entry) -> None:
    """Nobody is charged to a team that they have left."""
    if entry.job.team or state.roster.teams:
        team = state.roster.current_team(entry.job, running=bool(entry.tasks))
        if team != entry.job.team:
            state.save(entry, entry.record._replace(job=entry.job._replace(team=team)))
            state.queue_of(entry).change_account(entry)
