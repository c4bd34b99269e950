"""A pod, or the minimum of a gang, as a job."""

import math
from collections.abc import Sequence, Set

from placement.model.jobs import Job
from placement.model.pods import Pod, Preemptible, Workload
from placement.model.units import HOUR
from placement.wire.kubernetes.others.catalog import Catalog
from placement.wire.kubernetes.others.disruptions import controller_of, job_of, would_be_replaced
from placement.wire.kubernetes.others.gangs import gang_of
from placement.wire.kubernetes.others.rules import read_pod
from placement.wire.kubernetes.outcomes import has_ended
from placement.wire.mesos.fields import Json

_LONGEST_GRACE = HOUR
"""Or a pod could keep its room from those that it must make way for."""


def names_us(pod: Json, scheduler_names: Sequence[str]) -> bool:
    return pod["spec"].get("schedulerName") in scheduler_names


def waits_for_a_node(pod: Json) -> bool:
    spec, leaving = pod["spec"], "deletionTimestamp" in pod["metadata"]
    return not ("nodeName" in spec or spec.get("schedulingGates") or leaving or has_ended(pod))


def read_job(
    job_id: str, pods: Sequence[Json], created_at: float, catalog: Catalog, shielded: Set[str]
) -> Job:
    """Raises `HeldError`, or one of `MALFORMED`."""
    members = sorted((read_pod(pod, catalog) for pod in pods), key=_largest_first)
    first, gang = pods[0], gang_of(pods[0])
    owner = controller_of(first)
    grace = max(pod["spec"].get("terminationGracePeriodSeconds", 0) for pod in pods)
    workload = Workload(
        tuple(members),
        created_at,
        f"{owner['kind']}/{owner['name']}" if owner else "",
        read_preemptible(pods, catalog, shielded),
        preempts=all(pod["spec"].get("preemptionPolicy") != "Never" for pod in pods),
    )
    return Job(
        job_id,
        members[0].resources,
        user=first["metadata"]["namespace"],
        name=gang.name if gang and len(pods) > 1 else first["metadata"]["name"],
        priority=min(pod["spec"].get("priority", 0) for pod in pods),
        max_runtime=read_limit(pods, catalog),
        gang=len(members),
        grace=min(grace, _LONGEST_GRACE),
        workload=workload,
    )


def read_preemptible(pods: Sequence[Json], catalog: Catalog, shielded: Set[str]) -> Preemptible:
    if any(pod["metadata"]["uid"] in shielded for pod in pods):
        return Preemptible.NO
    replaced = all(would_be_replaced(pod, catalog) for pod in pods)
    return Preemptible.YES if replaced else Preemptible.IF_STATED


def read_limit(pods: Sequence[Json], catalog: Catalog) -> float | None:
    limit = max(_limit(pod, catalog) for pod in pods)
    return None if limit == math.inf else limit


def has_deadline_within(pod: Json, seconds: float, catalog: Catalog) -> bool:
    """Whether the cluster itself will stop it by then."""
    return _limit(pod, catalog) <= seconds


def _limit(pod: Json, catalog: Catalog) -> float:
    holders = filter(None, (pod, job_of(pod, catalog)))
    return float(min(each["spec"].get("activeDeadlineSeconds", math.inf) for each in holders))


def _largest_first(pod: Pod) -> tuple[int, int, int, str]:
    return -pod.resources.gpus, -pod.resources.cpus, -pod.resources.mem, pod.name
