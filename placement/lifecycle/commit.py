"""The one step that makes a plan real: claims, kills, upgrades and launches."""

from placement.cluster.agent import Claim
from placement.lifecycle.launching import launch
from placement.lifecycle.state import State
from placement.lifecycle.stopping import preempt
from placement.model.lifecycle import JobState
from placement.model.phrases import counted
from placement.planning.plan import Clearing, Plan
from placement.planning.turns import Turns
from placement.queue.entry import Entry, Status


def commit(state: State, plan: Plan, turns: Turns, *, tried: bool) -> int:
    """Returns how many jobs were backfilled. One that starts on its claim never is."""
    pool, fleet = plan.pool, plan.fleet
    if plan.guards or (plan.placements and pool.guards):
        pool.remember_guards(plan.guards, plan.placements)
    for request in plan.questions:
        state.inquiries.ask_again(request, fleet)
    if plan.lost:
        pool.lost_work.add(plan.lost, state.now)
    for clearing in plan.clearings.values():
        _clear(state, clearing)
    for entry in turns.upgrades:
        if not plan.has_passed(entry, turns.head):
            _upgrade(state, entry)
    if tried:
        pool.changes.untried = False
    if not plan.placements:
        return 0
    backfilled = plan.placements.keys() - turns.in_turn
    if fleet.claims:
        backfilled = {entry for entry in backfilled if entry.id not in fleet.claims}
    launch(state, plan.placements, backfilled)
    for entry in backfilled:
        pool.queue.keep_rank(entry, plan.ranks.get(entry))
    return len(backfilled)


def _clear(state: State, clearing: Clearing) -> None:
    claimant, agents, victims, stop = clearing
    fleet = state.queue_of(claimant).fleet
    held = f"{agents[0].hostname} was held for it" if len(agents) == 1 else "hosts were held for it"
    if victims:
        held += f", and {counted(len(victims), 'job')} made way: {stop.reason}"
    claimant.note(state.now, held)
    grace = fleet.settings.preemption.grace
    grace = max([grace, *(victim.job.grace_or(grace) for victim in victims)])
    fleet.claim(Claim(claimant.job, claimant.need, agents), grace)
    if victims and any(extender.preempt_verb for extender in claimant.extenders):
        tasks = [task for victim in victims for task in victim.tasks]
        state.inquiries.ask_about_victims(claimant, fleet, [*dict.fromkeys(agents)], tasks, stop)
    else:
        preempt(state, victims, stop)


def _upgrade(state: State, entry: Entry) -> None:
    if not any(task.dying for task in entry.tasks):
        attempts = [attempt._replace(upgraded_at=state.now) for attempt in entry.record.latest]
        state.save(entry, entry.record.with_latest(*attempts, state=JobState.RUNNING))
        state.queue_of(entry).move(entry, Status.RUNNING)
