"""Turns placements into stored attempts, and one launch for each set of offers."""

import math
from collections.abc import Container, Mapping, Sequence

from placement.actions import Launch, Task
from placement.alarms import Alarm
from placement.cluster.agent import LiveTask, OfferSet
from placement.lifecycle.state import PendingLaunch, State
from placement.lifecycle.supply import let_go
from placement.model import devices
from placement.model.jobs import Pairs
from placement.model.offers import Part, carve, merge, port_numbers
from placement.model.pods import Resident
from placement.model.records import Attempt, task_id
from placement.model.resources import MILLI, Resources
from placement.planning.placer import Slot
from placement.plugins import ChangeKind
from placement.queue.entry import Entry
from placement.queue.hints import announce

_DEFAULT_PORT = 29500
"""Where a gang meets if none of its hosts has a port left to offer. It is PyTorch's default."""
_ONE_PORT = Resources(ports=1)


class _Accept:
    """The tasks for one set of offers, and what is left of those."""

    __slots__ = ("left", "ports", "tasks", "unused")

    def __init__(self, offers: OfferSet) -> None:
        self.left = offers.parts
        self.unused = offers.agent.offered
        self.ports = offers.resources.ports
        """Those that no placement needs."""
        self.tasks: dict[LiveTask, Task] = {}

    def cut(self, held: Resources) -> tuple[Part, ...]:
        parts, self.left = carve(self.left, devices.as_offered(held) if held.scalars else held)
        self.unused = self.unused.minus(held)
        return parts


def launch(
    state: State, placements: Mapping[Entry, Sequence[Slot]], backfilled: Container[Entry]
) -> None:
    accepts: dict[OfferSet, _Accept] = {}
    shares: dict[Entry, list[tuple[OfferSet, Resources]]] = {}
    for entry, slots in placements.items():
        agents, shares[entry] = state.queue_of(entry).fleet.agents, []
        for row, role, held in slots:
            offers = agents[row].offers[role]
            if offers not in accepts:
                accepts[offers] = _Accept(offers)
            accepts[offers].ports -= held.ports
            shares[entry].append((offers, held))
    for entry, members in shares.items():
        _begin(state, entry, members, accepts, entry in backfilled)
    for offers, accept in accepts.items():
        _send(state, offers, accept)


def begin_task(state: State, entry: Entry, attempt: Attempt, held: Resources) -> LiveTask:
    at, limit, agent = attempt.launched_at, entry.job.max_runtime, state.agents[attempt.agent_id]
    ends_by, expected_end = math.inf if limit is None else at + limit, at + entry.expected_runtime()
    guess = entry.is_runtime_a_guess()
    task = LiveTask(
        attempt.task_id, entry.job, agent, held, at, ends_by, expected_end, guess, attempt.member
    )
    state.tasks[task.id] = task
    if entry.job.workload:
        pod = entry.job.workload.pods[task.member]
        state.census.expect(pod.uid, Resident(agent.hostname, pod.rules))
    return task


def watch_gang(state: State, entry: Entry) -> None:
    deadline = entry.record.attempts[-1].launched_at + state.settings.tasks.gang_timeout
    state.alarms.set(Alarm.GANG_DEADLINE, entry, deadline)


def _begin(
    state: State,
    entry: Entry,
    members: list[tuple[OfferSet, Resources]],
    accepts: Mapping[OfferSet, _Accept],
    backfilled: bool,
) -> None:
    record, job, queue = entry.record, entry.job, state.queue_of(entry)
    meeting: tuple[Part, ...] = ()
    shared: Pairs = ()
    if job.gang > 1 and not job.workload:
        meeting = _cut_meeting_port(members, accepts)
        shared = _gang_variables(members, next(iter(port_numbers(meeting)), _DEFAULT_PORT))
    # After a restart the clock may be behind the record.
    since = (record.attempts[-1].ended_at or 0) if record.attempts else record.submitted_at
    launched_at, protected = max(state.now, since), entry.fronted_at is not None
    attempts, tasks = [], []
    for member, (offers, held) in enumerate(members):
        agent, accept = offers.agent, accepts[offers]
        parts = accept.cut(held)
        ports = port_numbers(parts) if held.ports else ()
        name = task_id(job.id, record.launches + member + 1)
        attempt = Attempt(
            name, agent.id, agent.hostname, launched_at, backfilled, protected, ports, agent.url
        )
        env = shared and (*shared, ("OFFERPACK_RANK", str(member)), ("PET_NODE_RANK", str(member)))
        if member or held.scalars:
            attempt = attempt._replace(member=member, devices=devices.numbers(held))
        if attempt.devices:
            env += (("CUDA_VISIBLE_DEVICES", ",".join(map(str, attempt.devices))),)
        if meeting and not member:
            parts, held = tuple(merge(parts + meeting)), held.plus(_ONE_PORT)
        task = begin_task(state, entry, attempt, held)
        accept.tasks[task] = Task(name, job, parts, ports, member, env)
        queue.fleet.occupy(task)
        attempts.append(attempt)
        tasks.append(task)
    state.save(entry, record.launched(*attempts))
    queue.start(entry, tuple(tasks), backfilled=backfilled)
    if job.gang > 1:
        watch_gang(state, entry)
    for task in tasks:
        announce(queue, ChangeKind.TASK_STARTED, task.agent, job)


def _cut_meeting_port(
    members: list[tuple[OfferSet, Resources]], accepts: Mapping[OfferSet, _Accept]
) -> tuple[Part, ...]:
    """Rank 0 goes to the first member whose host has a port to spare."""
    for index, (offers, _) in enumerate(members):
        if accepts[offers].ports > 0:
            accepts[offers].ports -= 1
            members.insert(0, members.pop(index))
            return accepts[offers].cut(_ONE_PORT)
    return ()


def _gang_variables(members: Sequence[tuple[OfferSet, Resources]], port: int) -> Pairs:
    hosts = [offers.agent.hostname for offers, _ in members]
    processes = max(1, members[0][1].gpus // MILLI)
    return (
        ("OFFERPACK_WORLD_SIZE", str(len(hosts))),
        ("OFFERPACK_HOSTS", ",".join(hosts)),
        ("MASTER_ADDR", hosts[0]),
        ("MASTER_PORT", str(port)),
        ("PET_NNODES", str(len(hosts))),
        ("PET_NPROC_PER_NODE", str(processes)),
        ("PET_MASTER_ADDR", hosts[0]),
        ("PET_MASTER_PORT", str(port)),
    )


def _send(state: State, offers: OfferSet, accept: _Accept) -> None:
    agent = offers.agent
    state.next_launch += 1
    pending = PendingLaunch(
        state.next_launch, offers, tuple(offers.offers), offers.offers, [*accept.tasks]
    )
    state.launches[pending.id] = pending
    for task in pending.tasks:
        state.launching[task] = pending
    for offer_id in let_go(state, offers, accept.unused):
        state.offers[offer_id] = pending
    tasks, grace = tuple(accept.tasks.values()), state.fleets[agent.pool].settings.preemption.grace
    state.emit(Launch(pending.id, agent.id, offers.role, pending.offer_ids, tasks, grace))
    state.alarms.set(Alarm.LAUNCH_TIMEOUT, pending, state.now + state.settings.tasks.launch_timeout)
