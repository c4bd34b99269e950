"""What the API server's admission does with a pod: it refuses it, or adds to it."""

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

from placement.errors import RefusedError
from placement.model.constraints import Constraint, Operator
from placement.model.hosts import HOSTNAME
from placement.model.jobs import Job
from placement.model.resources import NOTHING, Resources
from placement.model.selectors import NODE_NAME, NodeTerms, Requirement
from placement.wire.kubernetes.quantities import pod_request, read_amounts, read_quantity
from placement.wire.kubernetes.selection import read_selection
from placement.wire.mesos.fields import Json

_NAME_OF_THE_POD = re.compile(r'^(pods|secrets) "[^"]*" is forbidden: ')
_OUT_OF_RANGE = re.compile(r"^(maximum|minimum|\S+ max limit to request) .* per \w+ is \S+, but ")
_MAY_BE_THE_KEEPER = re.compile(r"per Container is \S+, but [\w ]*(request is 0|limit is 1)\b")
_LEAST = re.compile(r"minimum (cpu|memory) usage per Container is (\S+), but request is 0\b")
_SMALL_KEEPER = Resources.of(cpus=0.1, mem=64)
_OVER_QUOTA = re.compile(r"^exceeded quota: ([^,]+), requested: (\S+), used: ")
_OPERATORS = {"In": Operator.IN, "Gt": Operator.ABOVE, "Lt": Operator.BELOW}


class Additions(NamedTuple):
    """By a webhook, a RuntimeClass or a LimitRange."""

    overhead: Resources
    selection: tuple[NodeTerms, ...]


class Excess(NamedTuple):
    quota: str
    each: Mapping[str, Fraction]
    """What one pod takes of the amounts that ran out."""

    def fits(self, quota: Json, pods: int) -> bool:
        hard, used = (quota.get("status", {}).get(part, {}) for part in ("hard", "used"))
        return all(
            read_quantity(name, used.get(name, 0)) + pods * each <= read_quantity(name, hard[name])
            for name, each in self.each.items()
            if name in hard
        )


def read_refusal(message: str) -> str:
    """The same for all pods that are refused for one cause."""
    return _NAME_OF_THE_POD.sub("", message)


def is_out_of_range(refusal: str) -> bool:
    return bool(_OUT_OF_RANGE.match(refusal.lstrip("[")))


def is_malformed(status: int, refusal: str) -> bool:
    """By Kubernetes's own rules. A policy may answer with any status, but not in these words."""
    return status == 413 or (status == 422 and refusal.startswith('Pod "'))


def wants_confinement(refusal: str) -> bool:
    return refusal.startswith('violates PodSecurity "restricted')


def keeper_for(refusal: str) -> Resources:
    """What a pod's second container must request, if a LimitRange objects to its usual size."""
    if not _MAY_BE_THE_KEEPER.search(refusal):
        return NOTHING
    return _SMALL_KEEPER.most(read_amounts(dict(_LEAST.findall(refusal))))


def read_excess(refusal: str) -> Excess | None:
    if not (match := _OVER_QUOTA.match(refusal)):
        return None
    amounts = (each.split("=") for each in match[2].split(","))
    return Excess(match[1], {name: read_quantity(name, text) for name, text in amounts})


def read_additions(sent: Json, admitted: Json) -> Additions:
    without_keeper = sent["spec"] | {"containers": sent["spec"]["containers"][:1]}
    asked, known = pod_request({"spec": without_keeper}), read_selection(sent["spec"])
    selection = tuple(each for each in read_selection(admitted["spec"]) if each not in known)
    return Additions(pod_request(admitted).most(asked).minus(asked), selection)


def with_overhead(job: Job, overhead: Resources) -> Job:
    if overhead == job.overhead:
        return job
    resources = job.resources.minus(job.overhead).plus(overhead)
    return job._replace(resources=resources, overhead=overhead)


def as_admitted(job: Job, additions: Additions) -> Job:
    """Raises `RefusedError`. Of several alternatives, the job keeps to the first."""
    required = (each for terms in additions.selection for each in terms.alternatives[0])
    added = (constraint for each in required for constraint in _constraints(job, each))
    new = tuple(each for each in added if each not in job.constraints)
    return with_overhead(job, additions.overhead)._replace(constraints=job.constraints + new)


def _constraints(job: Job, requirement: Requirement) -> Iterator[Constraint]:
    key, operator, values = requirement
    attribute = HOSTNAME if key == NODE_NAME else key
    if operator == "NotIn":
        yield from (Constraint(attribute, Operator.DIFFERS, (value,)) for value in values)
    elif operator == "Exists":
        yield Constraint(attribute, Operator.MATCHES, ("*",))
    elif operator in _OPERATORS and values:
        yield Constraint(attribute, _OPERATORS[operator], values)
    else:
        rule = f"{key} {operator}"
        reason = f"the cluster adds the node affinity {rule}, which the pod template must repeat"
        raise RefusedError(job.id, "constraints", reason)
