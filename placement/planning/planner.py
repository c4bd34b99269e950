"""One cycle's plan: claimed hosts first, then the queue in turn, then backfill."""

from itertools import islice

from placement.planning.backfill import Backfill
from placement.planning.fitting import fitting
from placement.planning.plan import Plan
from placement.planning.reclaim import plan_reclaim
from placement.queue.entry import Entry


def plan_cycle(plan: Plan) -> None:
    pool = plan.pool
    for claimant in plan.claimants:
        plan.considered += bool(plan.place_on_claim(claimant))
    if pool.fleet.fitness == "aligned":
        for table in pool.fleet.tables().values():
            table.expect(
                job.need for job in islice(pool.queue.order(plan.allowance), pool.window.max)
            )

    on_claims = len(plan.placements)
    head = _place_in_turn(plan)
    if head is None or not pool.policy.lets_pass:
        return
    in_turn = [*plan.placements][on_claims:]
    if in_turn and pool.policy.express:
        head = _let_short_jobs_pass(plan, in_turn) or head
    backlog, changes = pool.queue.backlog, pool.changes
    plan.partial = changes.only_arrivals and not plan.placements
    if head is pool.queue.head and not plan.partial:
        plan_reclaim(plan, head)  # First, or a job could start there only to be killed.
    shapes = untried = fitting(plan, backlog.shapes())
    if plan.partial:
        untried = [shape for shape in shapes if shape.queued_in > changes.last_cycle_in]
    if untried:
        first = pool.queue.head
        ahead = len(in_turn) + (first in plan.placements and first not in in_turn)
        Backfill(plan, head, shapes, max(0, pool.window.size - ahead - 1)).run(untried)
    if backlog.unfiled:
        plan.more_to_try = True


def _place_in_turn(plan: Plan) -> Entry | None:
    """Returns the first job that does not fit."""
    window = plan.pool.window
    most = window.size if plan.pool.policy.guards_all else window.max
    for count, entry in enumerate(plan.unplaced()):
        if count >= most:
            plan.more_to_try = True
            break
        plan.considered += 1
        if not plan.place(entry):
            return entry
    return None


def _let_short_jobs_pass(plan: Plan, in_turn: list[Entry]) -> Entry | None:
    """Take back long jobs that would shut short ones out, unless they were passed long enough."""
    longest = plan.pool.settings.backfill.express
    long = [entry for entry in in_turn if plan.runtime(entry) > longest]
    if not long or not plan.pool.learns or any(job.passed_at + longest < plan.now for job in long):
        return None
    shapes = plan.pool.queue.backlog.shapes()
    freed = plan.free_cpus + sum(entry.total.cpus for entry in long)
    short = [
        (plan.runtime(entry) * shape.total_cpus, entry.number, entry)
        for shape in shapes
        if shape.total_cpus <= freed
        for alike in shape.alike.values()
        if alike[0].may_backfill and plan.runtime(alike[0]) <= longest
        for entry in alike[: plan.pool.window.max]
        if entry not in plan.placements
    ]
    if not short:
        return None
    agents = plan.fleet.agents
    theirs = plan.fleet.mask(agents[slot.row] for job in long for slot in plan.placements[job])
    for entry in long:
        plan.take_back(entry)
    for *_, entry in sorted(short, key=lambda job: job[:2])[: plan.pool.window.max]:
        if plan.vetting.takes(entry) and plan.place(entry, theirs):
            plan.express.append(entry)
    for entry in long:
        if not plan.place(entry):
            plan.passed.append(entry)
    head = plan.first_unplaced()
    if head and head not in plan.passed:
        plan.more_to_try = True  # It may be one that has yet to be tried in turn.
    return head
