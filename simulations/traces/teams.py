"""A trace's users are members of the teams that it names for them."""

from dataclasses import replace

from placement.settings import Settings, overlay
from simulations.traces.trace import Trace


def enrolled(trace: Trace, settings: Settings) -> tuple[Trace, Settings]:
    """A job that names no team counts for the first that its owner's others name."""
    pairs = dict.fromkeys((row.job.user, row.job.team) for row in trace.jobs if row.job.team)
    if not pairs:
        return trace, settings
    members = {name: [*(team.members or ())] for name, team in settings.teams.items()}
    first: dict[str, str] = {}
    for user, team in pairs:
        members.setdefault(team, []).append(user)
        first.setdefault(user, team)
    jobs = [
        row._replace(job=row.job._replace(team=first[row.job.user]))
        if not row.job.team and row.job.user in first
        else row
        for row in trace.jobs
    ]
    teams = {team: {"members": users} for team, users in members.items()}
    tables = overlay(settings.model_dump(exclude_unset=True), {"teams": teams})
    return replace(trace, jobs=jobs), Settings.model_validate(tables)
