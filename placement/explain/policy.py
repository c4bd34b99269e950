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
    group = "behind" if dru >= WHOLE_SHARE else "among"
    guess = ", which is a guess," * entry.is_runtime_a_guess()
    return [
        f"With their tasks and their jobs ahead of it, its owner is at {dru:.0%} of their share, "
        f"so it ranks {group} the jobs of those below theirs",
        f"There its wait earns it {format_duration(max(0.0, now - clock(entry, now)))}, "
        f"its expected run time of {format_duration(expected)}{guess} "
        f"costs it {format_duration(delay_for_length(expected))}, "
        f"and that usage, with {remembered:.0%} lately, "
        f"costs it {format_duration(delay_for_usage(dru, remembered))}",
    ]


def of_claim(
    pool: Pool, entry: Entry, now: float, guards: list[Guard], *, is_head: bool
) -> list[str]:
    """Why nothing is being preempted for it, where something could be."""
    plan = Plan(pool, Moment(pool.fleet, now))
    plan.guards += guards
    claimant = Claimant(entry, plan, Guards(plan), Displaceable(plan))
    reclaims = is_head and pool.reclaims
    claim = claimant.by_the_test(reclaims=reclaims, rebalances=pool.rebalances, at_any_cost=True)
    if claim is None or claim.weighing.pays:
        return []
    victims = counted(len(claim.eviction.victims), "job")
    return [f"Preempting {victims} for it does not pay: {claim.weighing}"]
