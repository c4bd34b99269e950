"""The claims of one plan. Each owner's jobs may claim in turn, until one is refused."""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from itertools import chain, islice, takewhile

from placement.model.records import Stop, StopCause
from placement.planning.claimant import Claimant, Proposal
from placement.planning.displaceable import Displaceable, Ground
from placement.planning.guarantees import guarantor
from placement.planning.guards import Guards
from placement.planning.plan import Clearing, Plan
from placement.planning.preemption import work_done
from placement.planning.victims import spare_if_needless
from placement.queue.accounts import Account
from placement.queue.entry import Entry

_MAX_STEPS = 300_000
"""Tasks that one plan may weigh in all, so that hopeless claims cannot stall the engine."""
_MAX_CLEARINGS = 1000
"""Each costs more than the last, so further jobs that are owed room wait for the next pass."""


class Claims:
    def __init__(self, plan: Plan, guards: Guards, *, rebalancing: bool) -> None:
        """Unless `rebalancing`, only the head may claim, and only from backfilled tasks."""
        self.plan = plan
        self.rebalancing = rebalancing
        self._guards = guards
        self._refused: set[Account] = set()
        self._hopeless: set[Hashable] = set()
        """The teams and shapes for which a guarantee brought no room."""
        self._victims = 0

    def weigh(self, entry: Entry, *, is_head: bool = False) -> bool:
        """Returns whether room is being cleared for it."""
        pool = self.plan.pool
        if self.plan.is_claiming(entry):
            return True
        if not entry.job.preempts:
            return False
        if self.rebalancing and pool.queue.accounts.any_guarantee and self._by_guarantee(entry):
            return True
        reclaims = is_head and pool.reclaims and bool(pool.queue.backfilled)
        rebalances = self.rebalancing and pool.rebalances
        return (reclaims or rebalances) and self._by_the_test(entry, reclaims, rebalances)

    def conclude(self) -> None:
        """Give the owners further back their turn, and spare whom later victims made needless."""
        plan, queue = self.plan, self.plan.pool.queue
        if self.rebalancing and queue.accounts.any_guarantee:
            for entry in filter(plan.runnable.has_a_host, self._owed()):
                if len(plan.clearings) >= _MAX_CLEARINGS:
                    plan.rebalance_at = plan.now
                    break
                self._by_guarantee(entry)
        for account in self._owners() if self.rebalancing and plan.pool.rebalances else ():
            if account not in self._refused:
                waiting = (job for job in queue.ranking.line_of(account, plan.now) if not job.tasks)
                for entry in islice(waiting, plan.pool.window.max):
                    if entry in plan.placements or not plan.runnable.has_a_host(entry):
                        continue
                    if not self.weigh(entry):
                        break
        for claimant, _, victims, _ in reversed(plan.clearings.values()):
            if len(plan.clearings) > 1 and not claimant.account.capped:
                victims[:] = [job for job in victims[::-1] if not spare_if_needless(plan, job)]

    @cached_property
    def _displaceable(self) -> Displaceable:
        return Displaceable(self.plan)

    def _by_guarantee(self, entry: Entry) -> bool:
        if team := self._guarantor(entry):
            claimant = Claimant(entry, self.plan, self._guards, self._displaceable)
            if proposal := claimant.by_guarantee(team):
                self._make(entry, proposal)
                return True
            self._hopeless.add((team, entry.shape(), entry.claim_after))
            self.plan.rebalance_at = min(self.plan.rebalance_at, claimant.again_at)
        return False

    def _guarantor(self, entry: Entry) -> Account | None:
        team = guarantor(entry, self.plan.allowance)
        return team if (team, entry.shape(), entry.claim_after) not in self._hopeless else None

    def _owed(self) -> Iterator[Entry]:
        """By rank, the jobs that a guarantee has room for. No number of others can hide them."""
        plan, queue = self.plan, self.plan.pool.queue
        owed = {account for account in queue.ranking.owners() if _is_owed(account, plan)}
        if not owed:
            return
        queue.shapes.file()
        if queue.shapes.unfiled:
            plan.rebalance_at = plan.now
        lists: dict[Account, list[Iterable[Entry]]] = {}
        for alike in (alike for shape in queue.shapes for alike in shape.alike.values()):
            if alike[0].account in owed and self._guarantor(alike[0]):
                lists.setdefault(alike[0].account, []).append(takewhile(self._guarantor, alike))
        for entry in queue.order_among(lists, plan.now, plan.allowance, {}):
            if entry.job.preempts and not (entry in plan.placements or plan.is_claiming(entry)):
                yield entry

    def _by_the_test(self, entry: Entry, reclaims: bool, rebalances: bool) -> bool:
        plan = self.plan
        if entry.account in self._refused:
            return False
        self._refused.add(entry.account)
        most = plan.pool.settings.rebalancer.max_victims
        if self._victims >= most or self._displaceable.steps > _MAX_STEPS:
            plan.rebalance_at = plan.now
            return False
        claimant = Claimant(entry, plan, self._guards, self._displaceable)
        proposal = claimant.by_the_test(reclaims=reclaims, rebalances=rebalances)
        if proposal and proposal.weighing.pays:
            self._refused.remove(entry.account)
            self._victims += len(proposal.eviction.victims)
            self._make(entry, proposal)
            return True
        if reclaims:
            plan.reclaim_at = claimant.again_at
        if rebalances:
            plan.rebalance_at = min(plan.rebalance_at, claimant.again_at)
        return False

    def _make(self, entry: Entry, proposal: Proposal) -> None:
        plan, (agents, victims) = self.plan, proposal.eviction
        jobs, grounds = [each.job for each in victims], {each.ground for each in victims}
        cause = StopCause.RECLAIM if grounds == {Ground.BACKFILLED} else StopCause.REBALANCE
        plan.lost += sum(work_done(job, plan.fleet.supply(), plan.now) for job in jobs)
        plan.clear(
            Clearing(entry, agents, jobs, Stop(cause, proposal.reason, entry.id, entry.job.user))
        )

    def _owners(self) -> Iterator[Account]:
        """Of many, each pass takes the next few."""
        pool = self.plan.pool
        owners, most = pool.queue.ranking.owners(), pool.settings.rebalancer.max_claimants
        if len(owners) > most:
            first = pool.rebalancings * most % len(owners)
            owners = [*islice(chain(islice(owners, first, None), owners), most)]
        return (account for account in owners if account.queued)


def _is_owed(account: Account, plan: Plan) -> bool:
    return any(not plan.allowance.used(team).covers(team.guarantee) for team in account.path[1:])
