"""The one step that makes a plan real: claims, kills, upgrades and launches."""

from placement.cluster.agent import Claim
from placement.lifecycle.launching import launch
from placement.lifecycle.state import State
from placement.lifecycle.stopping import preempt
from placement.model.lifecycle import JobState
from placement.planning.plan import Clearing, Plan
from placement.planning.turns import Turns
from placement.planning.victims import Scales
from placement.queue.entry import Entry, Status

_NO_TURNS = Turns()


def commit(state: State, plan: Plan, turns: Turns = _NO_TURNS, *, tried: bool = False) -> int:
    """Returns how many jobs were backfilled. One that starts on its claim never is."""
    pool, fleet = plan.pool, plan.fleet
    if plan.guards or plan.placements:
        # A plan that tried no offers has looked at the head's guard alone.
        kept = () if tried else (g for g in pool.guards.values() if g.entry.status is Status.QUEUED)
        pool.guards = {guard.entry: guard for guard in (*kept, *plan.guards)}
        pool.kept_hosts = plan.kept_hosts or pool.kept_hosts
    for request in plan.questions:
        state.inquiries.ask_again(request, fleet)
    for clearing in plan.clearings:
        loss = Scales(plan).losses(clearing.victims)
        pool.waste.charge(clearing.claimant.account, loss, fleet.supply(), state.now)
        _clear(state, clearing)
    for entry in turns.upgrades:
        _upgrade(state, entry)
    if tried:
        pool.changes.untried = False
    return _start(state, plan, turns) if plan.placements else 0


def _start(state: State, plan: Plan, turns: Turns) -> int:
    fleet, backfilled = plan.fleet, plan.placements.keys() - turns.in_turn
    if fleet.claims:
        backfilled = {entry for entry in backfilled if entry.id not in fleet.claims}
    launch(state, plan.placements, backfilled)
    for entry in plan.express:
        for task in entry.tasks:
            fleet.protect(task, state.now + plan.pool.settings.backfill.express / 2)
    for entry in plan.passed:
        entry.was_passed(state.now)
    return len(backfilled)


def _clear(state: State, clearing: Clearing) -> None:
    claimant, agents, victims, stop = clearing
    fleet = claimant.queue.fleet
    claimant.note(
        state.now,
        f"{agents[0].hostname} was held for it" if len(agents) == 1 else "hosts were held for it",
    )
    fleet.claim(Claim(claimant.job, claimant.need, agents))
    if victims and any(extender.preempt_verb for extender in claimant.extenders):
        tasks = [task for victim in victims for task in victim.tasks]
        state.inquiries.ask_about_victims(claimant, fleet, [*dict.fromkeys(agents)], tasks, stop)
    else:
        preempt(state, victims, stop)


def _upgrade(state: State, entry: Entry) -> None:
    if not any(task.dying for task in entry.tasks):
        attempts = [attempt._replace(upgraded_at=state.now) for attempt in entry.record.latest]
        state.save(entry, entry.record.with_latest(*attempts, state=JobState.RUNNING))
        entry.queue.move(entry, Status.RUNNING)
