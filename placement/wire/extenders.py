"""Calls and replies in the format of Kubernetes's scheduler extenders.

A job is a Pod and a host is a Node. Keys are sent as Kubernetes spells them, and read in any case.
"""

import json
from collections.abc import Container, Iterable
from functools import lru_cache
from typing import Any, TypeVar

from placement.actions import CallExtender
from placement.events import ExtenderAnswered
from placement.model.hosts import Attributes, Host
from placement.model.jobs import Job
from placement.model.phrases import one_line
from placement.model.resources import MILLI, Resources
from placement.model.units import quote

Json = dict[str, Any]
Kind = TypeVar("Kind", str, list[Any], Json)

_MAX_REASON = 300
_KINDS = {str: "text", list: "an array", dict: "an object"}


class _BadReplyError(Exception):
    pass


def url(call: CallExtender) -> str:
    verb: str = getattr(call.extender, f"{call.verb}_verb")
    return f"{call.extender.url_prefix.rstrip('/')}/{verb.lstrip('/')}"


def encode_request(call: CallExtender) -> bytes:
    body = _preempt_request(call) if call.verb == "preempt" else _hosts_request(call)
    return json.dumps({"Pod": _pod(call.job), **body}, separators=(",", ":")).encode()


def decode_reply(call: CallExtender, body: bytes) -> ExtenderAnswered:
    """Whatever is wrong with the reply becomes the answer's `error`."""
    try:
        reply = json.loads(body)
    except (ValueError, RecursionError):
        return ExtenderAnswered(call.id, "the reply is not JSON")
    read = {"filter": _filtered, "prioritize": _prioritized, "preempt": _preempted}[call.verb]
    try:
        return read(call, reply)
    except _BadReplyError as error:
        return ExtenderAnswered(call.id, str(error))


def node_list(hosts: Iterable[Host]) -> Json:
    """A NodeList. Agents that share a hostname are one node."""
    nodes = {host.name: _node(host.name, host.resources, host.attributes) for host in hosts}
    return {"metadata": {}, "items": list(nodes.values())}


def _hosts_request(call: CallExtender) -> Json:
    if call.extender.node_cache_capable:
        return {"Nodes": None, "NodeNames": list(dict.fromkeys(host.name for host in call.hosts))}
    return {"Nodes": node_list(call.hosts), "NodeNames": None}


def _preempt_request(call: CallExtender) -> Json:
    names_only = call.extender.node_cache_capable
    victims = {
        host: {
            "Pods": [{"UID": job.id} if names_only else _pod(job, host) for job in jobs],
            "NumPDBViolations": 0,
        }
        for host, jobs in call.victims.items()
    }
    return {
        "NodeNameToVictims": None if names_only else victims,
        "NodeNameToMetaVictims": victims if names_only else None,
    }


def _pod(job: Job, host: str | None = None) -> Json:
    """The command and the environment stay at home, since they may hold secrets."""
    amounts = _quantities(job.resources)
    container = {"name": "main", "resources": {"requests": amounts, "limits": amounts}}
    return {
        "metadata": {
            "name": job.id,
            "namespace": job.user,
            "uid": job.id,
            "labels": dict(job.labels),
            "annotations": {"offerpack/name": job.name, "offerpack/pool": job.pool},
        },
        "spec": {
            "containers": [container | ({"image": job.image} if job.image else {})],
            "priority": job.priority,
            **({"nodeName": host} if host else {}),
        },
        "status": {"phase": "Running" if host else "Pending"},
    }


@lru_cache(maxsize=2**16)
def _node(name: str, resources: Resources, attributes: Attributes) -> Json:
    labels: dict[str, str] = {}
    for key, value in attributes:
        labels[key] = f"{labels[key]},{value}" if key in labels else value
    amounts = _quantities(resources)
    return {
        "metadata": {
            "name": name,
            "uid": name,
            "labels": labels | {"kubernetes.io/hostname": name},
        },
        "spec": {},
        "status": {
            "capacity": amounts,
            "allocatable": amounts,
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "Hostname", "address": name}],
        },
    }


def _quantities(resources: Resources) -> dict[str, str]:
    quantities = {name: _count(amount) for name, amount in resources.scalars}
    quantities |= {"cpu": _count(resources.cpus), "memory": _bytes(resources.mem)}
    if resources.disk:
        quantities["ephemeral-storage"] = _bytes(resources.disk)
    if resources.gpus:
        quantities["nvidia.com/gpu"] = _count(resources.gpus)
    if resources.ports:
        quantities["offerpack/ports"] = str(resources.ports)
    return quantities


def _count(thousandths: int) -> str:
    return f"{thousandths}m" if thousandths % MILLI else str(thousandths // MILLI)


def _bytes(thousandths: int) -> str:
    return str(thousandths * 2**20 // MILLI) if thousandths % MILLI else f"{thousandths // MILLI}Mi"


def _filtered(call: CallExtender, reply: object) -> ExtenderAnswered:
    if error := _field(reply, "Error", str):
        raise _BadReplyError(f"it reported: {_reason(error)}")
    asked = {host.name for host in call.hosts}
    if call.extender.node_cache_capable and _lookup(reply, "NodeNames") is not None:
        names = _field(reply, "NodeNames", list)
    else:
        nodes = _field(_field(reply, "Nodes", dict), "items", list)
        names = [_field(_field(node, "metadata", dict), "name", str) for node in nodes]
    passed = frozenset(_known(name, asked) for name in names)
    failed = _field(reply, "FailedNodes", dict) | _field(reply, "FailedAndUnresolvableNodes", dict)
    refusals = {
        name: _reason(_typed(reason, f"the reason for {quote(name)}", str))
        for name, reason in failed.items()
        if _known(name, asked) not in passed
    }
    return ExtenderAnswered(call.id, passed=passed, refusals=refusals)


def _prioritized(call: CallExtender, reply: object) -> ExtenderAnswered:
    asked = {host.name for host in call.hosts}
    scores: dict[str, float] = {}
    for entry in _typed(reply, "the whole", list):
        name, score = _known(_field(entry, "Host", str), asked), _lookup(entry, "Score")
        score = 0 if score is None else score
        if isinstance(score, bool) or not isinstance(score, int | float) or not abs(score) < 2**63:
            raise _BadReplyError(f"in the reply, the score of {quote(name)} is not a number")
        scores[name] = scores.get(name, 0.0) + score
    return ExtenderAnswered(call.id, scores=scores)


def _preempted(call: CallExtender, reply: object) -> ExtenderAnswered:
    victims = {}
    for name, entry in _field(reply, "NodeNameToMetaVictims", dict).items():
        proposed = call.victims[_known(name, call.victims)]
        running = {*call.running.get(name, ()), *(job.id for job in proposed)}
        ids = dict.fromkeys(_field(pod, "UID", str) for pod in _field(entry, "Pods", list))
        for job_id in ids:
            if job_id not in running:
                raise _BadReplyError(f"the reply names job {quote(job_id)}, which is not on {name}")
        if ids:
            victims[name] = tuple(ids)
        elif not call.extender.ignorable:
            raise _BadReplyError(f"the reply leaves {name} with no victims")
    return ExtenderAnswered(call.id, victims=victims)


def _lookup(message: object, key: str) -> object:
    if not isinstance(message, dict):
        raise _BadReplyError(f"in the reply, what should hold {key} is not an object")
    if key in message:
        return message[key]
    return next((value for name, value in message.items() if name.lower() == key.lower()), None)


def _field(message: object, key: str, kind: type[Kind]) -> Kind:
    return _typed(_lookup(message, key), key, kind)


def _typed(value: object, what: str, kind: type[Kind]) -> Kind:
    """Null reads as empty, as it does in Go."""
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise _BadReplyError(f"in the reply, {what} is not {_KINDS[kind]}")
    return value


def _known(name: object, asked: Container[str]) -> str:
    if not isinstance(name, str):
        raise _BadReplyError("in the reply, a node's name is not text")
    if name not in asked:
        raise _BadReplyError(f"the reply names node {quote(name)}, which it was not asked about")
    return name


def _reason(text: str) -> str:
    return one_line(text[:_MAX_REASON])
