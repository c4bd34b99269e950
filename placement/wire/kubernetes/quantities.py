"""Kubernetes's amounts, such as `500m` and `2Gi`, and how much of a node a pod takes."""

import math
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache

from placement.model.resources import MILLI, NOTHING, Resources
from placement.wire.mesos.fields import Json

PODS = "pods"
"""A node's limit on pods counts as a named resource, of which each pod takes one."""
GPUS = "nvidia.com/gpu"

_FIELDS = {"cpu": "cpus", "memory": "mem", "ephemeral-storage": "disk", GPUS: "gpus"}
_MEGABYTE = 2**20
_QUANTITY = re.compile(r"(\+?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:[eE][-+]?\d\d?)?)([a-zA-Z]*)")
_SUFFIXES = {
    **{name: Fraction(1000) ** power for power, name in enumerate("num kMGTPE", -3) if power},
    **{f"{name}i": Fraction(1024) ** power for power, name in enumerate("KMGTPE", 1)},
    "": Fraction(1),
}
_ONE_POD = Resources(scalars=((PODS, MILLI),))

Rounding = Callable[[Fraction], int]


def read_amounts(amounts: Mapping[str, object], rounding: Rounding = math.ceil) -> Resources:
    """Round what is asked for up and what is there down, so that what fits here fits the node."""
    return _read_amounts(tuple(amounts.items()), rounding)


@lru_cache(maxsize=4096)
def write_amounts(resources: Resources) -> Mapping[str, str]:
    named = {name: getattr(resources, field) for name, field in _FIELDS.items()}
    return {
        name: _write_quantity(name, amount)
        for name, amount in (named | dict(resources.scalars)).items()
        if amount and name != PODS
    }


def with_a_pod(need: Resources) -> Resources:
    return need if need.scalar(PODS) else need.plus(_ONE_POD)


def pod_request(pod: Json) -> Resources:
    """As the kubelet counts it when it admits another pod."""
    spec, status = pod["spec"], pod.get("status", {})
    granted = {
        each["name"]: each
        for each in (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
        if each.get("resources")
    }
    infeasible = any(
        (each["type"], each.get("reason")) == ("PodResizePending", "Infeasible")
        for each in status.get("conditions", ())
    )
    running = peak = NOTHING
    for container in spec.get("initContainers", ()):
        starting = running.plus(_container_request(container, granted, infeasible))
        peak = peak.most(starting)
        if container.get("restartPolicy") == "Always":
            running = starting
    for container in spec["containers"]:
        running = running.plus(_container_request(container, granted, infeasible))
    need = running if peak is NOTHING else running.most(peak)
    if "resources" in spec:
        whole = read_amounts(spec["resources"].get("requests", {}))
        named = tuple(sorted(dict(need.scalars + whole.scalars).items()))  # Huge pages.
        need = need._replace(cpus=whole.cpus or need.cpus, mem=whole.mem or need.mem, scalars=named)
    if "overhead" in spec:
        need = need.plus(read_amounts(spec["overhead"]))
    return need.plus(_ONE_POD)


def _container_request(container: Json, granted: Mapping[str, Json], infeasible: bool) -> Resources:
    """While it is resized it holds the larger of its old and new size, if it can have the new."""
    resources = container.get("resources", {})
    asked = read_amounts(resources.get("limits", {}) | resources.get("requests", {}))
    if not (status := granted.get(container.get("name", ""))):
        return asked
    held = read_amounts(status["resources"].get("requests", {}))
    held = held.most(read_amounts(status.get("allocatedResources", {})))
    return held if infeasible else asked.most(held)


@lru_cache(maxsize=4096)  # A cluster has many pods, of few sizes.
def _read_amounts(amounts: tuple[tuple[str, object], ...], rounding: Rounding) -> Resources:
    read = {
        name: rounding(read_quantity(name, text) * MILLI / (_MEGABYTE if _is_bytes(name) else 1))
        for name, text in amounts
    }
    cpus, mem, disk, gpus = (read.pop(name, 0) for name in _FIELDS)
    scalars = tuple(sorted(item for item in read.items() if item[1]))
    return Resources(cpus, mem, disk, gpus, 0, scalars)


def read_quantity(name: str, text: object) -> Fraction:
    match = _QUANTITY.fullmatch(str(text))
    if not match or match[2] not in _SUFFIXES:
        raise ValueError(f"{name}: {str(text)[:40]!r} is not a quantity")
    return Fraction(match[1]) * _SUFFIXES[match[2]]


def _write_quantity(name: str, amount: int) -> str:
    whole, thousandths = divmod(amount, MILLI)
    if _is_bytes(name):
        return str(amount * _MEGABYTE // MILLI) if thousandths else f"{whole}Mi"
    return f"{amount}m" if thousandths else str(whole)


def _is_bytes(name: str) -> bool:
    return name in ("memory", "ephemeral-storage") or name.startswith("hugepages-")
