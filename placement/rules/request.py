"""A job as the rules see it, and the hosts at the moment when they are asked."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from placement.actions import Log
from placement.cluster.attributes import Scores
from placement.cluster.census import Residents
from placement.cluster.hosts import Hosts, Rows
from placement.effects import Effects
from placement.model.constraints import GroupRule
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.phrases import RuledOut
from placement.model.pods import PodRules, Resident
from placement.model.resources import Resources, total
from placement.packing.amounts import Mask
from placement.plugins import ChangeKind, ConstraintPlugin, FitnessPlugin, Hint
from placement.settings import Extender

PLUGIN_ERRORS = (Exception, SystemExit)


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a job's extenders said of the hosts, as they were at one version."""

    passed: Mask
    bonus: Scores | None
    refusals: Mapping[str, int]
    version: int
    stale_at: float


class Subgang(NamedTuple):
    """The members of a gang of pods that are alike."""

    ranks: tuple[int, ...]
    need: Resources
    rules: PodRules


class OpenQuestion(Protocol):
    @property
    def awaited(self) -> str:
        """Who has yet to answer, in words."""


class Rule(Hint, ABC):
    wakes_on = frozenset({ChangeKind.HOST_ADDED, ChangeKind.HOST_CHANGED})

    @abstractmethod
    def mask(self, request: Request, moment: Moment, among: Mask) -> Mask:
        """The rows that pass. `among` holds those that passed every earlier rule."""

    @abstractmethod
    def reasons(self, request: Request, moment: Moment, refused: Mask) -> list[RuledOut]: ...

    def reads(self, job: Job) -> Hashable:
        """All that its hint looks at in a job, so that it is asked once for all jobs alike."""
        return None


class Request:
    """Most jobs never use the fields with a default here, so those cost them no memory."""

    rules: tuple[Rule, ...] = ()
    filters: tuple[ConstraintPlugin, ...] = ()
    scorers: tuple[FitnessPlugin, ...] = ()
    extenders: tuple[Extender, ...] = ()
    plain = True
    """Only its size decides where it goes."""
    subgangs: tuple[Subgang, ...] = ()
    """Of a gang of pods, whose `need` is then what each member needs at least."""
    failed_on: tuple[str, ...] = ()
    verdict: Verdict | None = None
    inquiry: OpenQuestion | None = None
    last_error: str | None = None
    """What a plugin last raised, so that a repeat is not logged."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.id = job.id
        self.need = job.resources
        """Of one member, without what an extender counts."""

    def need_of(self, member: int) -> Resources:
        return self.job.size_of(member) if self.subgangs else self.need

    def shape(self) -> Hashable:
        """Equal for jobs that fit the same hosts, maintenance aside."""
        job = self.job
        if self.filters or self.extenders or self.subgangs:
            return self.id
        if job.workload:
            return self.need, job.workload.pods[0].rules.as_a_kind()
        if self.plain and job.gang == 1:
            return self.need
        group = (job.user, job.group) if job.group and job.group.rule is not GroupRule.ANY else None
        gang = job.gang, job.gang_unique, job.gang_same, job.gang_soft
        return self.need, job.constraints, job.exclusive, group, gang

    def avoid(self, agent_ids: Sequence[str]) -> None:
        self.failed_on = tuple(agent_ids)
        self.plain = self.plain and not agent_ids

    def forget_extenders(self, *, verdict: bool = False) -> None:
        """Ignore the answer to any question that is open, and perhaps the last one too."""
        if self.inquiry:
            self.inquiry = None
        if verdict and self.verdict:
            self.verdict = None


class Moment:
    """The hosts at one time, with the tasks that a plan has put on them since."""

    def __init__(
        self,
        hosts: Hosts,
        now: float,
        effects: Effects | None = None,
        group_size: Callable[[Job], int] = lambda job: 1,
    ) -> None:
        self.group_size = group_size
        """How many members of a job's group have not ended."""
        self.hosts = hosts
        self.now = now
        self.added: dict[int, list[tuple[Job, Resources]]] = {}
        """By row, with what each task holds."""
        self._peers: dict[tuple[str, str], list[int]] = {}
        self.pods: Residents | None = None
        """Those of the added tasks that are others' pods."""
        self._effects = effects

    def add(self, job: Job, row: int, held: Resources, member: int = 0) -> None:
        if job.workload:
            pod = job.workload.pods[member]
            self.pods = self.pods or Residents(self.hosts.census.namespaces)
            self.pods.set(pod.uid, Resident(self.hosts.host(row).name, pod.rules))
        self.added.setdefault(row, []).append((job, held))
        if job.group:
            self._peers.setdefault((job.user, job.group.id), []).append(row)

    def remove(self, job: Job, row: int, held: Resources, member: int = 0) -> None:
        if job.workload and self.pods:
            self.pods.set(job.workload.pods[member].uid, None)
        self.added[row].remove((job, held))
        if not self.added[row]:
            del self.added[row]
        if job.group:
            self._peers[job.user, job.group.id].remove(row)

    def host(self, row: int) -> Host:
        host = self.hosts.host(row)
        if row not in self.added:
            return host
        return host._replace(used=total([host.used, *(held for _, held in self.added[row])]))

    def peers(self, job: Job) -> Rows:
        assert job.group is not None
        live, planned = self.hosts.peers(job), self._peers.get((job.user, job.group.id))
        return np.append(live, planned) if planned else live

    def has_added_peers(self, job: Job) -> bool:
        return job.group is not None and bool(self._peers.get((job.user, job.group.id)))

    def report(self, request: Request, error: str) -> None:
        """A plugin raised. Nobody is told if the moment was made only to answer a question."""
        if self._effects:
            self._effects.tally.plugin_errors += 1
            if error != request.last_error:
                request.last_error = error
                self._effects.emit(Log("error", error, request.id))


def describe_error(plugin: object, error: BaseException) -> str:
    return f"{type(plugin).__name__} raised {type(error).__name__}: {error}"
