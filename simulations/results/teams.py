"""How each team fared."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from placement.model.lifecycle import AttemptState
from placement.model.resources import Resources
from placement.teams import downwards, lineage
from simulations.results.run import Run, Stint


@dataclass(frozen=True, slots=True)
class TeamSummary:
    """With the teams in it."""

    parent: str
    jobs: int
    """Those that were run to an end."""
    mean_wait: float
    max_wait: float
    preemptions: int
    utilization: dict[str, float]


def by_team(
    run: Run, utilization: Callable[[dict[Resources, float]], dict[str, float]]
) -> dict[str, TeamSummary]:
    """Each after its parent. `utilization` is given for how long each size was held."""
    teams = run.settings.teams
    stints: dict[str, list[Stint]] = {name: [] for name, _ in downwards(teams)}
    lineages = {name: [*lineage(teams, name)] for name in ("", *teams)}
    for stint in run.stints if teams else ():
        for name in lineages[stint.attempt.team]:
            stints[name].append(stint)
    summaries = {}
    for name, own in stints.items():
        tries = [stint for stint in own if not stint.attempt.member]
        waits = [stint.start - stint.submit for stint in tries if stint.last]
        held = defaultdict[Resources, float](float)
        for stint in own:
            held[stint.job.resources] += stint.end - stint.start
        summaries[name] = TeamSummary(
            parent=teams[name].parent or "",
            jobs=len(waits),
            mean_wait=round(fmean(waits or [0]), 6),
            max_wait=round(max(waits, default=0), 6),
            preemptions=Counter(stint.outcome for stint in tries)[AttemptState.PREEMPTED],
            utilization=utilization(held),
        )
    return summaries
