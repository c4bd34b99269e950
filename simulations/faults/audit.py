"""What must hold, judged by the master's truth and the store, and not by the engine's beliefs."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from placement import actions, events
from placement.actions import Action, Task
from placement.events import Event
from placement.model.constraints import GroupRule
from placement.model.devices import fit, with_devices
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.lifecycle import JobState, TaskState
from placement.model.records import JobRecord, job_id_of
from placement.model.resources import MILLI, total
from placement.model.units import DAY, HOUR
from placement.settings import Quota
from simulations.cluster.agent import Agent
from simulations.faults.master import FallibleMaster
from simulations.faults.plan import ENDLESS, STORM_SECONDS, Plan, extender_allows
from simulations.faults.scheduler import Store
from simulations.faults.team_audit import TeamAudit
from simulations.faults.violations import require

_SETTLING = 120


class Audit:
    def __init__(self, plan: Plan, master: FallibleMaster, store: Store) -> None:
        self.killed: set[str] = set()
        """Jobs whose kill was acknowledged before they had ended."""
        self._plan = plan
        self._jobs = plan.jobs | plan.stream
        self._master = master
        self._store = store
        self._teams = TeamAudit(plan.settings.teams, store.records)
        self._task_ids: set[str] = set()
        self._ends: dict[str, JobState] = {}

    # Safety, at every step

    def batch_stored(self, event: Event, batch: list[Action]) -> None:
        for action in batch:
            if isinstance(action, actions.Save):
                self._saved(self._store.records[action.record.job.id])
                self._teams.saved(self._store.records[action.record.job.id])
            elif isinstance(action, actions.Launch):
                for task in action.tasks:
                    self._decided(task)
                    self._teams.launched(task)
                    self._passes_nobody_for_too_long(self._store.records[task.job.id])
        if isinstance(event, events.TaskUpdated):
            uuids = [action.uuid for action in batch if isinstance(action, actions.Acknowledge)]
            require(uuids == [event.uuid] * bool(event.uuid), f"{event} is acknowledged as {uuids}")
        require(not self._master.refusals[TaskState.ERROR], "the master answered TASK_ERROR")

    def task_launched(self, task: Task, agent: Agent) -> None:
        job, master = task.job, self._master
        require(
            _suits(
                self._plan,
                job,
                agent.host()._replace(resources=with_devices(agent.host().resources)),
            ),
            f"{task.id} may not run on {agent.hostname}",
        )
        tries = self._store.records[job.id].tries
        fellows = next(
            ({a.task_id for a in each} for each in tries if task.id in {a.task_id for a in each}),
            set(),
        )
        for other in master.history.values():
            if other.id in master.given_up:
                continue
            peer, live = self._jobs[job_id_of(other.id)].job, other.id in master.tasks
            if other.id in fellows:
                hard, alike = not job.gang_soft, other.agent.attributes[0] == agent.attributes[0]
                apart = other.agent is not agent or not (
                    job.exclusive or (hard and job.gang_unique)
                )
                require(
                    apart and (alike or not (hard and job.gang_same)),
                    f"{task.id} breaks its gang's rule",
                )
            elif peer.id == job.id:
                require(not live, f"{task.id} starts while {other.id} is live")
                repeats = other.state is TaskState.FINISHED and job.gang == 1
                require(not repeats, f"{task.id} repeats {other.id}")
            elif live:
                apart = not (other.agent is agent and (job.exclusive or peer.exclusive))
                require(apart, f"{task.id} and {other.id} share an exclusive host")
                in_order = _keeps_group_rule(job, agent.host(), peer, other.agent.host())
                require(in_order, f"{task.id} and {other.id} break their group's rule")

    def _saved(self, record: JobRecord) -> None:
        job_id = record.job.id
        require(
            not any(a.live for a in record.attempts[: -record.job.gang]),
            f"{job_id} has two live attempts",
        )
        if record.ended_at is not None:
            self._ends.setdefault(job_id, record.state)
        require(self._ends.get(job_id, record.state) is record.state, f"{job_id} ends twice")
        if record.state is JobState.SUCCEEDED:
            tasks = (self._master.history.get(attempt.task_id) for attempt in record.latest)
            finished = all(task and task.state is TaskState.FINISHED for task in tasks)
            require(finished, f"{job_id} succeeded, but no task of it finished")

    def _decided(self, task: Task) -> None:
        job, records = task.job, self._store.records
        require(records[job.id].attempts, f"{task.id} is launched but not stored")
        attempt = records[job.id].attempt_of(task.member)
        require(
            attempt.live and attempt.task_id == task.id, f"{task.id} is launched but not stored"
        )
        require(task.id not in self._task_ids, f"the task id {task.id} is used again")
        self._task_ids.add(task.id)
        require(job.id not in self._ends, f"{task.id} is launched after its job ended")
        ready = all(records[name].state is JobState.SUCCEEDED for name in job.after)
        require(ready, f"{task.id} is launched before its prerequisites succeeded")
        quotas = [self._plan.settings.quotas.get(name, Quota()) for name in (job.user, "default")]
        for order in self._store.orders.values():
            match order:
                case events.HostCordoned(hostname, True):
                    require(attempt.host != hostname, f"{task.id} ignores a cordon")
                case events.PoolPaused(pool, True):
                    require(job.pool != pool, f"{task.id} ignores a pause")
                case events.QuotaSet(job.user, Quota() as quota):
                    quotas[0] = quota
        live = [record.job for record in records.values() if record.live_attempt]
        own = [
            peer.resources.cpus
            for peer in live
            for _ in range(peer.gang)
            if (peer.user, peer.pool) == (job.user, job.pool)
        ]
        for name, used in (("count", len(own)), ("cpus", sum(own) / MILLI)):
            cap = next(filter(None, (getattr(quota, name) for quota in quotas)), used)
            require(used <= cap, f"{task.id} takes {job.user} over the {name} quota")

    # Liveness, in the calm

    def _passes_nobody_for_too_long(self, launched: JobRecord) -> None:
        """Holds the manual's bound for the first job of each owner who runs nothing."""
        now, records = launched.attempts[-1].launched_at, self._store.records.values()
        if launched.attempts[-1].backfilled or now < STORM_SECONDS + 2 * _SETTLING:
            return
        stopped = (each for record in records for each in record.attempts if each.stop)
        if any((each.ended_at or now) > now - _SETTLING for each in stopped):
            return  # It may have started on a claim.
        if self._plan.settings.teams:
            return  # A team's usage and guarantee have a say too.
        pool = [record for record in records if record.job.pool == launched.job.pool]
        for user in {record.job.user for record in pool if record.job.id in self._plan.jobs}:
            own = [record for record in pool if record.job.user == user]
            left = [record for record in own if not record.settled]
            if left and not any(record.live_attempt or record.awaiting for record in left):
                first = min(left, key=lambda record: (-record.job.priority, record.number))
                if not (first.attempts or first.job.group) and is_feasible(self._plan, first.job):
                    late = launched.submitted_at - first.submitted_at
                    in_bound = late <= _longest_passing(self._plan, first.job, own)
                    require(
                        in_bound, f"{launched.job.id} passes {first.job.id}, {late:.0f} s older"
                    )

    def check_gangs(self, now: float) -> None:
        """Once the storm's last effects have passed, no gang is partly there past its deadline."""
        deadline = self._plan.settings.tasks.gang_timeout + _SETTLING
        for job_id, record in self._store.records.items():
            running = [a for a in record.latest if a.task_id in self._master.tasks]
            absent = [a for a in record.latest if a.task_id not in self._master.history]
            if running and absent and now > max(STORM_SECONDS, running[0].launched_at) + deadline:
                require(False, f"only a part of gang {job_id} runs")

    def unfinished(self, job_ids: Iterable[str]) -> Iterator[str]:
        for job_id in job_ids:
            record = self._store.records.get(job_id)
            if (
                record
                and not record.settled
                and (job_id in self.killed or self._must_end(record.job))
            ):
                yield job_id

    def outstanding(self) -> Iterator[str]:
        """All that has yet to happen."""
        master, records = self._master, self._store.records
        yield from (f"{job_id} has not ended" for job_id in self.unfinished(records))
        yield from (f"{task_id} still runs" for task_id in master.tasks)
        yield from (
            f"an update of {task_id} is not acknowledged" for task_id in master.unacknowledged
        )
        if all(record.settled for record in records.values()):
            yield from (f"offer {offer_id} has not ended" for offer_id in master.allocator.offered)

    def check_ends(self) -> None:
        records = self._store.records
        for job_id, record in records.items():
            job, _, runtime, fails = self._jobs[job_id]
            doomed = any(
                self._ends.get(name) not in (None, JobState.SUCCEEDED) for name in job.after
            )
            if job_id in self.killed:
                allowed = {JobState.KILLED}
            elif doomed:
                allowed = {JobState.FAILED}
            elif not self._must_end(job):
                allowed = {JobState.WAITING}
            elif fails or runtime == ENDLESS:
                allowed = {JobState.FAILED}
            else:
                # A limit can pass while the news that the task finished is held up.
                allowed = {JobState.SUCCEEDED, *[JobState.FAILED] * _hit_limit(record)}
            require(record.state in allowed, f"{job_id} is {record.state}: {record.reason}")

    def _must_end(self, job: Job) -> bool:
        prerequisites = [self._store.records[name] for name in job.after]
        if any(record.state in (JobState.FAILED, JobState.KILLED) for record in prerequisites):
            return True
        ready = all(record.state is JobState.SUCCEEDED for record in prerequisites)
        return ready and is_feasible(self._plan, job)


def _longest_passing(plan: Plan, job: Job, own: list[JobRecord]) -> float:
    """From the most that its expected run time, and its owner's remembered DRU, could be."""
    runs = [(r.job, (a.ended_at or 0) - a.launched_at) for r in own for a in r.attempts]
    expected = max([job.expected_runtime or HOUR, *(seconds for _, seconds in runs)])
    hosts = total(host.resources for host in plan.hosts if job.pool in host.values("pool"))
    owners = len({each.job.user for each in (*plan.jobs.values(), *plan.stream.values())})
    remembered = 0.0
    for name in ("cpus", "mem", "gpus"):
        share = getattr(hosts, name) / owners
        if name == "cpus" and plan.settings.shares:
            share = min(
                share, *(MILLI * (each.cpus or 0) for each in plan.settings.shares.values())
            )
        held = sum(getattr(each.resources, name) * seconds for each, seconds in runs)
        remembered = max(remembered, held and held * math.log(2) / DAY / share)
    return min(3 * expected, DAY) + DAY * math.log2(1 + remembered / 2)


def is_feasible(plan: Plan, job: Job) -> bool:
    hard, members = not job.gang_soft, Counter[tuple[str, ...]]()
    for host in filter(lambda host: _suits(plan, job, host), plan.hosts):
        free, value = host.resources, host.values(job.gang_same) if hard else ()
        for _ in range(1 if job.exclusive or (hard and job.gang_unique) else job.gang):
            if held := fit(free, job.resources):
                free = free.minus(held)
                members[value] += 1
    return max(members.values(), default=0) >= job.gang


def _suits(plan: Plan, job: Job, host: Host) -> bool:
    return (
        fit(host.resources, job.resources) is not None
        and job.pool in host.values("pool")
        and all(constraint.soft or constraint.allows(host) for constraint in job.constraints)
        and (not plan.settings.extenders or extender_allows(job, host.name))
    )


def _keeps_group_rule(job: Job, host: Host, peer: Job, peer_host: Host) -> bool:
    if not job.group or (job.group, job.pool) != (peer.group, peer.pool):
        return True
    alike = host.values(job.group.attribute) == peer_host.values(job.group.attribute)
    return job.group.rule is not (GroupRule.UNIQUE if alike else GroupRule.SAME)


def _hit_limit(record: JobRecord) -> bool:
    return any(attempt.stop and attempt.stop.cause == "limit" for attempt in record.attempts)
