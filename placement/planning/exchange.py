"""Borrowed room may lie too scattered for a wide job. Then the borrower loses other tasks instead.

Without them it still has all of its guarantee, so only which of its tasks that covers changes.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from placement.cluster.agent import Agent
from placement.model.resources import Resources
from placement.planning.displaceable import Victim
from placement.planning.plan import Plan
from placement.planning.victims import Eviction
from placement.queue.accounts import Account
from placement.queue.entry import Entry


def by_host(victims: list[Victim], claimant: Entry) -> list[Victim]:
    """First those of the hosts that take the least to clear, and then that lose the least."""
    held, lost = Counter[Agent](), dict[Agent, float]()
    for victim in victims:
        for task in victim.job.tasks:
            held[task.agent] += task.held.gpus if claimant.need.gpus else task.held.cpus
            lost[task.agent] = lost.get(task.agent, 0) + victim.loss
    places = {agent: (held[agent], lost[agent], agent.row) for agent in held}
    return sorted(victims, key=lambda victim: places[victim.job.tasks[0].agent])


class Exchange:
    """On behalf of `team`, and from the other teams as they will be once the leaving have gone."""

    def __init__(self, plan: Plan, team: Account) -> None:
        self._team = team
        self._staying = {each: each.used for each in plan.pool.queue.accounts.teams.values()}
        for tasks in plan.timeline.leaving.values():
            for task in (task for task in tasks if task.job.pool == plan.pool.name):
                for each in plan.pool.jobs[task.job.id].account.path[1:]:
                    self._staying[each] = self._staying[each].minus(task.held)

    def eviction(
        self,
        candidates: Callable[[], Iterable[Victim]],
        evict: Callable[[Iterable[Victim]], Eviction | None],
    ) -> Eviction | None:
        """If it would take too much from a team, it tries again with what that team can spare."""
        can_spare: dict[Account, set[Entry]] = {}

        def may_go(victim: Victim) -> bool:
            job = victim.job
            limits = (can_spare[team] for team in job.account.path if team in can_spare)
            return all(job in jobs for jobs in limits) and not any(self._short_without([victim]))

        while found := evict(filter(may_go, candidates())):
            short = next(self._short_without(found.victims), None)
            if short is None:
                return found
            team, count = short
            can_spare[team] = {victim.job for victim in found.victims[:count]}
        return None

    def _short_without(self, victims: list[Victim]) -> Iterator[tuple[Account, int]]:
        """The teams that they would take below their guarantee, and after how many."""
        left: dict[Account, Resources] = {}
        for count, victim in enumerate(victims):
            need = victim.job.total
            for team in victim.job.account.path[1:]:
                if team not in self._team.path:
                    left[team] = left.get(team, self._staying[team]).minus(need)
                    amounts = zip(need[:4], left[team][:4], team.guarantee[:4], strict=True)
                    if any(taken and rest < owed for taken, rest, owed in amounts):
                        yield team, count
