"""Makes jobs of the pods that name us, and keeps those jobs true to their pods."""

import secrets
from collections.abc import Callable, Iterable

from framework.clusters.kubernetes.times import created_at
from placement.events import Event, KillRequested, PodsQueued
from placement.explain.view import EngineView
from placement.model.jobs import Job
from placement.model.lifecycle import JOB_ENDS, JobState
from placement.model.records import JobRecord
from placement.wire.kubernetes.others.catalog import Catalog, HeldError, Kind
from placement.wire.kubernetes.others.disruptions import shielded
from placement.wire.kubernetes.others.gangs import Gang, choose_minimum, counts_as_placed, gang_of
from placement.wire.kubernetes.others.jobs import (
    read_job,
    read_limit,
    read_preemptible,
    waits_for_a_node,
)
from placement.wire.mesos.fields import MALFORMED, Json, describe

_Unit = Gang | str
"""Pods that are judged together: a gang, or one pod by its uid."""


class Intake:
    """The cluster is the truth. A unit's jobs are worked out afresh whenever any of it changes."""

    def __init__(
        self,
        catalog: Catalog,
        view: Callable[[], EngineView],
        jobs: dict[str, Job],
        delete: Callable[[Json], None],
    ) -> None:
        """`jobs` outlives the session, so that a kill between two sessions is not missed."""
        self.pods: dict[str, Json] = {}
        """By uid."""
        self.held: dict[str, str] = {}
        """Why each pod waits that has no job."""
        self.jobs = jobs
        self._catalog = catalog
        self._view = view
        self._delete = delete
        self._units: dict[_Unit, dict[str, Json]] = {}
        self._unit_of: dict[str, _Unit] = {}
        self._job_of: dict[str, str] = {}
        self._in_namespace: dict[str, dict[str, Json]] = {}
        self._shielded: dict[str, set[str]] = {}
        self._stale: dict[_Unit, None] = {}
        self._stale_budgets: set[str] = set()
        self._unsure: set[str] = set()
        """Jobs that may have lost a pod, or ended."""

    def resume(self, records: Iterable[JobRecord]) -> None:
        self.jobs.update((record.job.id, record.job) for record in records)
        for job in self.jobs.values():
            self._job_of |= dict.fromkeys(uids_of(job), job.id)
        self._unsure.update(self.jobs)

    def set_pod(self, pod: Json, *, deleted: bool) -> None:
        uid, namespace = pod["metadata"]["uid"], pod["metadata"]["namespace"]
        self._stale_budgets.add(namespace)
        if (unit := self._unit_of.pop(uid, None)) is not None:
            self._stale[unit] = None
            del self.pods[uid], self._units[unit][uid]
        if deleted:
            self._in_namespace.get(namespace, {}).pop(uid, None)
            self.held.pop(uid, None)
        else:
            unit = self._unit_of[uid] = gang_of(pod) or uid
            self._stale[unit] = None
            self.pods[uid] = self._units.setdefault(unit, {})[uid] = pod
            self._in_namespace.setdefault(namespace, {})[uid] = pod
        if uid in self._job_of and (deleted or not waits_for_a_node(pod)):
            self._unsure.add(self._job_of[uid])

    def reconsider(self, namespace: str, concerns: Callable[[Json], object]) -> None:
        """With no namespace, in all."""
        self._stale_budgets.add(namespace)
        pods = self._in_namespace.get(namespace, {}) if namespace else self.pods
        self._stale.update((self._unit_of[uid], None) for uid in pods if concerns(pods[uid]))

    def reconsider_job(self, job_id: str) -> None:
        self._unsure.add(job_id)

    def look_at_jobs(self) -> None:
        """No change to its pod shows that a waiting job was killed, or is in the wrong pool."""
        view = self._view()
        self._unsure.update(
            job_id for job_id in self.jobs if not view.record(job_id) or view.better_pool(job_id)
        )

    def events(self) -> list[Event]:
        events: list[Event] = []
        unsure, self._unsure = self._unsure, set()
        for job_id in sorted(unsure & self.jobs.keys()):
            events += self._check(self.jobs[job_id])
        self._apply_budgets()
        stale, self._stale = self._stale, {}
        news: list[Job] = []
        for unit in stale:
            if self._units.get(unit):
                events += self._review(unit, news)
            else:
                self._units.pop(unit, None)
        if news:
            news.sort(key=lambda job: job.workload.created_at if job.workload else 0)
            events.append(PodsQueued(tuple(news)))
        return events

    def _check(self, job: Job) -> list[Event]:
        record, pods = self._view().record(job.id), [*map(self.pods.get, uids_of(job))]
        if record is None:
            waiting = [*filter(waits_for_a_node, filter(None, pods))]
            if waiting and self._view().ending(job.id) is JobState.KILLED:
                for pod in waiting:  # The job is kept until they go, or they would be queued anew.
                    self._delete(pod)
            else:
                self._forget(job)
        elif record.live_attempt is None:
            for each in pods:
                if each is None or not waits_for_a_node(each):
                    taken = each and "nodeName" in each["spec"]
                    fate = "was bound by someone else" if taken else "was deleted, or has ended"
                    return [self._withdraw(job, f"{'a' if job.gang > 1 else 'its'} pod {fate}")]
            if pool := self._view().better_pool(job.id):
                return [self._withdraw(job, f"it is queued again in pool {pool}, which has a node")]
        return []

    def _review(self, unit: _Unit, news: list[Job]) -> list[Event]:
        """Adds the unit's new and changed jobs to `news`."""
        pods, queued, launched = self._units[unit], dict[frozenset[str], Job](), set[str]()
        for job_id in dict.fromkeys(filter(None, map(self._job_of.get, pods))):
            job, record = self.jobs[job_id], self._view().record(job_id)
            if record and record.live_attempt is None and record.state not in JOB_ENDS:
                queued[frozenset(uids_of(job))] = job
            else:
                launched.update(uids_of(job))
                self._report(self._as_running(job), news)
        waiting = {uid: pod for uid, pod in pods.items() if waits_for_a_node(pod)}
        for uid in pods:
            self.held.pop(uid, None)
        free = sorted((pod for uid, pod in waiting.items() if uid not in launched), key=_age)
        # A gang that is being bound may yet come back, so those beyond its minimum wait.
        binding = any(self.jobs[self._job_of[uid]].gang > 1 for uid in launched & waiting.keys())
        wanted = []
        for members, since in () if binding else self._parts(unit, free):
            known = queued.get(uids := frozenset(map(_uid, members)))
            if read := self._read(known.id if known else _new_id(members), members, since):
                wanted.append(read)
                queued.pop(uids, None)
        events: list[Event] = []
        for uids, job in queued.items():
            reason = next(filter(None, map(self.held.get, uids)), "its gang has other members now")
            events.append(self._withdraw(job, reason))
        for job in wanted:
            self._report(job, news)
        return events

    def _parts(self, unit: _Unit, free: list[Json]) -> list[tuple[list[Json], float]]:
        """The pods of each job that there should be, and since when it has waited."""
        singles = [([pod], created_at(pod)) for pod in free]
        if not (isinstance(unit, Gang) and free):
            return singles
        members = self._units[unit].values()
        placed = [pod for pod in members if counts_as_placed(pod, unit, self._catalog)]
        try:
            minimum = choose_minimum(unit, free, placed, self._catalog)
        except (HeldError, *MALFORMED) as error:
            self._hold(free, error)
            return []
        if not minimum:
            return singles
        # Those that fill a gap have waited as long as the members that hold room for them.
        first = minimum, min(map(created_at, minimum + placed))
        if len(minimum) == 1:
            return [first, *(each for each in singles if each[0][0] is not minimum[0])]
        self._hold(free, HeldError(f"it follows the minimum of its gang {unit.name}"))
        return [first]

    def _read(self, job_id: str, members: list[Json], since: float) -> Job | None:
        try:
            job = read_job(job_id, members, since, self._catalog, self._shielded_with(members[0]))
        except (HeldError, *MALFORMED) as error:
            self._hold(members, error)
            return None
        for pod in members:
            self.held.pop(_uid(pod), None)
        return job

    def _as_running(self, job: Job) -> Job:
        pods = [*filter(None, map(self.pods.get, uids_of(job)))]
        assert job.workload
        preemptible = read_preemptible(pods, self._catalog, self._shielded_with(pods[0]))
        workload = job.workload._replace(preemptible=preemptible)
        return job._replace(workload=workload, max_runtime=read_limit(pods, self._catalog))

    def _report(self, job: Job, news: list[Job]) -> None:
        known = self.jobs.get(job.id)
        if job != known and (known is None or self._view().record(job.id)):
            self.jobs[job.id] = job
            self._job_of |= dict.fromkeys(uids_of(job), job.id)
            news.append(job)

    def _hold(self, pods: list[Json], error: Exception) -> None:
        held = isinstance(error, HeldError)
        reason = str(error) if held else f"it cannot be read: {describe(error)}"
        self.held |= dict.fromkeys(map(_uid, pods), reason)

    def _withdraw(self, job: Job, reason: str) -> Event:
        self._forget(job)
        return KillRequested(job.id, reason)

    def _forget(self, job: Job) -> None:
        del self.jobs[job.id]
        for uid in uids_of(job):
            if self._job_of.get(uid) == job.id:
                del self._job_of[uid]
            if uid in self._unit_of:
                self._stale[self._unit_of[uid]] = None

    def _shielded_with(self, pod: Json) -> set[str]:
        return self._shielded.get(pod["metadata"]["namespace"], set())

    def _apply_budgets(self) -> None:
        namespaces, self._stale_budgets = self._stale_budgets, set()
        for namespace in namespaces:
            before, pods = self._shielded.pop(namespace, set()), self._in_namespace.get(namespace)
            budgets, now = self._catalog.all(Kind.BUDGET, namespace), set[str]()
            if not pods:
                self._in_namespace.pop(namespace, None)
            elif budgets:
                now = self._shielded[namespace] = shielded(sorted(pods.values(), key=_age), budgets)
            changed = (before ^ now) & self.pods.keys()
            self._stale.update((self._unit_of[uid], None) for uid in changed)


def uids_of(job: Job) -> list[str]:
    return [pod.uid for pod in job.workload.pods] if job.workload else []


def _uid(pod: Json) -> str:
    return str(pod["metadata"]["uid"])


def _age(pod: Json) -> tuple[str, str]:
    return pod["metadata"]["creationTimestamp"], pod["metadata"]["name"]


def _new_id(members: list[Json]) -> str:
    return f"{'gang' if len(members) > 1 else 'pod'}-{secrets.token_hex(6)}"
