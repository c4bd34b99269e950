"""Pods that never run, and stand for a waiting job in the eyes of the cluster's autoscaler."""

import math
from collections.abc import Iterator
from itertools import chain, product

from placement.actions import Task
from placement.model.constraints import Constraint, Operator
from placement.model.hosts import HOSTNAME
from placement.model.jobs import DEFAULT_POOL, Job
from placement.model.selectors import NODE_NAME, Requirement, Selector
from placement.wire.kubernetes import names
from placement.wire.kubernetes.selection import REQUIRED
from placement.wire.kubernetes.template import PodTemplate
from placement.wire.mesos.fields import Json

_NODE_LABEL = "kubernetes.io/hostname"
_BY_VALUE = {Operator.EQUALS: "In", Operator.IN: "In", Operator.DIFFERS: "NotIn"}


def is_placeholder(pod: Json) -> bool:
    """Of any server. Anyone can write the label, but a real one never has a node."""
    labelled = names.PLACEHOLDER_LABEL in pod["metadata"].get("labels", {})
    return labelled and "nodeName" not in pod["spec"]


def placeholder_names(job: Job, owner: str) -> list[str]:
    """One for each member. None if no new node could be known to suit the job."""
    if any(_requirement(each) is None for each in _hard(job)):
        return []
    return [names.pod_name(owner, f"awaits {job.id} {rank}") for rank in range(job.gang)]


def write_placeholder(
    template: PodTemplate, job: Job, owner: str, scheduler: str, pool_attribute: str
) -> Json:
    """Without a name. It has the job's size and wishes, and nothing that its user wrote."""
    bare = Job(job.id, job.resources, job.user, "true", image=job.image, overhead=job.overhead)
    pod = template.write_pod(Task(job.id, bare, ()), owner, "", 0)
    mark = {names.PLACEHOLDER_LABEL: names.digest(job.id)}
    spec = {key: value for key, value in pod["spec"].items() if key != "nodeName"}
    pools = [(Requirement(pool_attribute, "In", (job.pool,)),)]
    pools += [(Requirement(pool_attribute, "DoesNotExist"),)] * (job.pool == DEFAULT_POOL)
    choices = [terms.alternatives for terms in template.selection.rules.selection]
    own = tuple(filter(None, map(_requirement, _hard(job))))
    terms = [_write_term((*chain(*each), *own)) for each in product(pools, *choices)]
    affinity: Json = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    if job.exclusive or (job.gang_unique and not job.gang_soft):
        others = {names.OWNER_LABEL: owner} if job.exclusive else mark
        affinity["podAntiAffinity"] = _by_pods(others, _NODE_LABEL)
    if job.gang > 1 and job.gang_same and not job.gang_soft:
        affinity["podAffinity"] = _by_pods(mark, _label(job.gang_same))
    metadata = {"labels": pod["metadata"]["labels"] | mark, "annotations": {names.JOB: job.id}}
    spec |= {"schedulerName": scheduler, "affinity": affinity}
    return pod | {"metadata": metadata, "spec": spec}


def _hard(job: Job) -> Iterator[Constraint]:
    return (each for each in job.constraints if not each.soft)


def _requirement(constraint: Constraint) -> Requirement | None:
    """None for a pattern, and for a wish for certain hosts."""
    key, operator = _label(constraint.attribute), constraint.operator
    if operator is Operator.MATCHES or (key == _NODE_LABEL and operator is not Operator.DIFFERS):
        return None
    if operator in _BY_VALUE:
        return Requirement(key, _BY_VALUE[operator], constraint.values)
    if not math.isfinite(number := float(constraint.values[0])):
        return None
    # Labels are compared only strictly, and as whole numbers.
    test, bound = {
        Operator.ABOVE: ("Gt", math.floor(number)),
        Operator.AT_LEAST: ("Gt", math.ceil(number) - 1),
        Operator.BELOW: ("Lt", math.ceil(number)),
        Operator.AT_MOST: ("Lt", math.floor(number) + 1),
    }[operator]
    return Requirement(key, test, (str(bound),))


def _label(attribute: str) -> str:
    return _NODE_LABEL if attribute.lower() == HOSTNAME else attribute


def _write_term(selector: Selector) -> Json:
    term: Json = {}
    for each in selector:
        field = "matchFields" if each.key == NODE_NAME else "matchExpressions"
        term.setdefault(field, []).append(each._asdict())
    return term


def _by_pods(labels: Json, topology: str) -> Json:
    return {REQUIRED: [{"labelSelector": {"matchLabels": labels}, "topologyKey": topology}]}
