"""Pods that others create: as jobs that arrive and change, and as neighbours."""

import math

from placement.actions import Save
from placement.events import CensusTaken, PodsQueued
from placement.lifecycle.jobs import take_in
from placement.lifecycle.state import State
from placement.lifecycle.updates import set_limit
from placement.model.jobs import DEFAULT_POOL, Job
from placement.model.pods import Workload
from placement.model.records import JobRecord
from placement.queue.entry import Entry, Status
from placement.queue.hints import wake_refused_by
from placement.rules.pods import NEIGHBOURS, NODES, UNLIKE_GANG


def on_census(state: State, event: CensusTaken) -> None:
    census = state.census
    if event.submitted:
        is_first = census.submitted is None
        census.clear(event.submitted)
        for entry in state.jobs.values() if is_first else ():
            state.queue_of(entry).heed_census(entry)
    if event.nodes:
        census.set_nodes(event.nodes)
    if event.namespaces:
        census.set_namespaces(event.namespaces)
    census.set_residents(event.residents)
    concerned = [NEIGHBOURS, UNLIKE_GANG, *[NODES] * bool(event.nodes)]
    for pool in state.pools.values():
        wake_refused_by(pool.queue, concerned)
        if pool.queue.queued:
            pool.changes.note()


def on_pods_queued(state: State, event: PodsQueued) -> None:
    records = []
    for job in event.jobs:
        if entry := state.jobs.get(job.id):
            records += _revise(state, entry, job)
        else:
            records.append(_arrive(state, job))
            state.emit(Save(records[-1]))
    take_in(state, records, {})


def _arrive(state: State, job: Job) -> JobRecord:
    """A quota does not refuse it, since its pod would stay. It waits for the quota to change."""
    assert job.workload
    workload, number = job.workload, state.next_number
    since = min(workload.created_at, state.now)
    if place := state.vacancies.take(job, state.now):
        number, since, preemptions = place
        workload = workload._replace(preemptions=preemptions)
    else:
        state.next_number += 1
    pool = next(iter(pools_for(state, workload)), DEFAULT_POOL)
    job = state.roster.with_team(job._replace(pool=pool, workload=workload))
    return JobRecord(_limited(state, job), number, since)


def _revise(state: State, entry: Entry, job: Job) -> list[JobRecord]:
    """Returns its record if it must be taken in anew. What was decided here stands."""
    old = entry.job
    assert job.workload
    assert old.workload
    if entry.tasks:
        workload = old.workload._replace(preemptible=job.workload.preemptible)
        entry.update(entry.record._replace(job=old._replace(workload=workload)))
        _put_off_limit(state, entry, _limited(state, job._replace(pool=old.pool)).max_runtime)
        state.queue_of(entry).fleet.changes.request_cycle()
        return []
    workload = job.workload._replace(preemptions=old.workload.preemptions)
    job = job._replace(priority=old.priority, pool=old.pool, team=old.team, workload=workload)
    job = _limited(state, job)
    if job == old:
        return []
    entry.forget_extenders()
    state.queue_of(entry).withdraw(entry, Status.NONE)
    state.queue_of(entry).forget(entry)
    del state.jobs[job.id]
    return [entry.record._replace(job=job)]


def _put_off_limit(state: State, entry: Entry, limit: float | None) -> None:
    """A Job's deadline can be changed while it runs. The cluster itself enforces an earlier one."""
    if (limit or math.inf) <= (entry.job.max_runtime or math.inf):
        return
    state.save(entry, entry.record._replace(job=entry.job._replace(max_runtime=limit)))
    for task in entry.tasks:
        began_at = entry.record.attempt_of(task.member).started_at or task.launched_at
        set_limit(state, task, began_at + (limit or math.inf))


def _limited(state: State, job: Job) -> Job:
    rules = state.pool(job.pool).settings.runtime
    limits = filter(None, (job.max_runtime or rules.default, rules.max))
    return job._replace(max_runtime=min(limits, default=None))


def pools_for(state: State, workload: Workload) -> list[str]:
    """The one that it selects, or else those with a node for its largest pod, the default first."""
    key, census, (_, _, size, rules) = state.settings.pool_attribute, state.census, workload.pods[0]
    for terms in rules.selection:
        for each in terms.alternatives[0] if len(terms.alternatives) == 1 else ():
            if each[:2] == (key, "In") and len(each.values) == 1 and each.values[0]:
                return [each.values[0]]

    def work_out() -> list[str]:
        found = set()
        for node in census.nodes.values():
            pool = node.labels.get(key) or DEFAULT_POOL
            if pool not in found and node.size.covers(size) and not rules.refusal(node):
                found.add(pool)
        return sorted(found, key=lambda pool: (pool != DEFAULT_POOL, pool))

    question = key, size, rules.selection, rules.volume_nodes, rules.tolerations
    return census.remembered(question, work_out)
