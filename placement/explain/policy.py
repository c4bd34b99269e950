"""A job's place by the terms of the rank, and its claim by the terms of the test."""

from placement.explain.accounts import has_guarantees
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
    expected, guess = entry.expected_runtime(), " (a guess)" * entry.is_runtime_a_guess()
    details = [
        "The queue goes by time of submission, but long jobs and heavy users are moved back",
        f"It is moved back {format_duration(delay_for_length(expected))} "
        f"for its expected run time of {format_duration(expected)}{guess}",
    ]
    if (for_usage := delay_for_usage(dru, remembered)) >= 1:
        details.append(
            f"It is moved back {format_duration(for_usage)} for its owner's usage: "
            f"their jobs that run or are ahead of it come to {dru:.0%} of their share, "
            f"and lately they have used {remembered:.0%} on average"
        )
    if dru >= WHOLE_SHARE:
        details.append("With that share used up, it stays behind the jobs of owners within theirs")
    if (forgotten := clock(entry, now) - entry.record.submitted_at) >= 1:
        details.append(
            f"It is moved back {format_duration(forgotten)} "
            "because only so much waiting behind its owner's other jobs counts"
        )
    if ranking.lines[entry.account].entries[0].priority > entry.priority:
        details.append("It stays behind its owner's jobs of a higher priority")
    if entry.job.team:
        details.append(
            f"That gives its place in team {entry.job.team}. "
            "Against jobs from outside, the team's usage counts in place of its owner's"
        )
    if has_guarantees(pool.queue.accounts):
        details.append("Jobs that fit in their team's guarantee go first")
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
