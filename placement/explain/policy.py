"""A job's place by the terms of the rank, and its claim by the terms of the test."""

from placement.model.phrases import counted
from placement.model.units import format_duration
from placement.planning.claimant import Claimant
from placement.planning.displaceable import Displaceable
from placement.planning.guards import Guards
from placement.planning.plan import Plan
from placement.planning.pool import Guard, Pool
from placement.queue.entry import Entry
from placement.queue.rank import clock, delay_for_length, delay_for_usage
from placement.queue.ranking import DruRanking
from placement.queue.usage import WHOLE_SHARE
from placement.rules.request import Moment


def of_rank(pool: Pool, entry: Entry, now: float, most: int) -> list[str]:
    ranking = pool.queue.ranking
    if entry.fronted_at is not None:
        return ["An operator moved it to the front"]
    if not isinstance(ranking, DruRanking) or not (found := ranking.explain(entry, now, most)):
        return []
    dru, remembered = found
    expected = entry.expected_runtime()
    first = (
        "the jobs of owners below 100% go first"
        if dru >= WHOLE_SHARE
        else "it goes before the jobs of owners at 100% or more"
    )
    guess = " (a guess)" * entry.is_runtime_a_guess()
    details = [
        f"With their tasks and their jobs ahead of it, its owner is at {dru:.0%} of their share, "
        f"so {first}",
        "After that, the longest wait goes first: "
        f"its own counts as {format_duration(max(0.0, now - clock(entry, now)))}, "
        f"less {format_duration(delay_for_length(expected))} "
        f"for its expected run time of {format_duration(expected)}{guess}, "
        f"less {format_duration(delay_for_usage(dru, remembered))} "
        f"for that {dru:.0%} and the {remembered:.0%} that its owner has used lately",
    ]
    if ranking.lines[entry.account].entries[0].priority > entry.priority:
        details.append("It stays behind its owner's jobs of a higher priority")
    if entry.job.team:
        details.append(
            f"That is its place in team {entry.job.team}, "
            "whose own usage and guarantee rank its jobs among the others"
        )
    return details


def of_claim(
    pool: Pool, entry: Entry, now: float, guards: list[Guard], *, is_head: bool
) -> list[str]:
    """Why nothing is being preempted for it, where something could be."""
    if not entry.job.preempts:
        return []
    plan = Plan(pool, Moment(pool.fleet, now))
    plan.guards += guards
    claimant = Claimant(entry, plan, Guards(plan), Displaceable(plan))
    reclaims = is_head and pool.reclaims
    proposal = claimant.by_the_test(reclaims=reclaims, rebalances=pool.rebalances, at_any_cost=True)
    if proposal is None or proposal.weighing.pays:
        return []
    if not pool.settings.rebalancer.waste:
        return ["Nothing is preempted for it, because rebalancer.waste is 0"]
    victims = counted(len(proposal.eviction.victims), "job")
    return [f"Preempting {victims} for it does not pay: {proposal.weighing}"]
