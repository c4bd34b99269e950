"""What is checked at the start, so that a fault in the set-up is named then and not later."""

import asyncio
import json
import logging
import re

from framework.clusters.driver import SessionEndedError
from framework.clusters.kubernetes.api import Api, ApiError
from framework.clusters.kubernetes.ownership import CLUSTER_NAMESPACE
from framework.clusters.kubernetes.settings import KubernetesSettings
from placement.wire.kubernetes.others.catalog import Kind
from placement.wire.kubernetes.template import TRIAL, PodTemplate

log = logging.getLogger(__name__)

_IN_ALL_NAMESPACES = (
    *("list nodes", "watch nodes", "list pods", "watch pods"),
    f"get namespaces {CLUSTER_NAMESPACE}",
)
_IN_OUR_NAMESPACE = (
    *("create pods", "patch pods", "delete pods", "get pods/log", "get resourcequotas"),
    *("get pods/exec", "create pods/exec", "create secrets"),
    *(f"{verb} leases.coordination.k8s.io" for verb in ("get", "create", "update", "delete")),
)
_TO_SCHEDULE = (
    *("delete pods", "create pods/binding", "patch pods/status", "create events.events.k8s.io"),
    *(f"{verb} {kind.resource}" for kind in Kind for verb in ("list", "watch")),
    *(f"patch {kind.resource}" for kind in (Kind.CLAIM, Kind.VOLUME, Kind.VOLCANO_GROUP)),
    f"patch {Kind.VOLCANO_GROUP.resource}/status",
)
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_REFUSALS = (400, 403, 404, 413, 422)
# These may end, or object only to the trial pod's made-up image or size.
_MAY_PASS = re.compile(
    "webhook|AdmissionPolicy|quota| per (Container|Pod)|cannot create resource|being terminated"
    "|service ?account|not yet ready"
)


async def check_permissions(api: Api, settings: KubernetesSettings) -> None:
    wanted = [(each, "") for each in _IN_ALL_NAMESPACES]
    wanted += [(each, api.namespace) for each in _IN_OUR_NAMESPACE]
    if settings.scheduler_names:
        wanted += [(each, "") for each in _TO_SCHEDULE]
    elif settings.autoscale:
        wanted.append(("patch pods/status", api.namespace))
    granted = await asyncio.gather(*(_is_allowed(api, *each) for each in wanted))
    missing = [
        f"{permission} in {f'namespace {namespace}' if namespace else 'the whole cluster'}"
        for (permission, namespace), allowed in zip(wanted, granted, strict=True)
        if not allowed
    ]
    if missing:
        raise SessionEndedError(
            f"--kubernetes: permission is missing to {', '.join(missing)}; "
            "rbac.yaml and scheduler.yaml in examples/kubernetes grant all that is needed"
        )


async def check_template(api: Api, template: PodTemplate, owner: str) -> None:
    """Have the API server judge a user's pod, and learn what it adds, without creating it."""
    pod = template.write_pod(template.trial(), owner, TRIAL, 1)
    try:
        template.learn(pod, await api.try_pod(pod, "Strict"))
    except ApiError as error:
        if not error.status:
            raise
        lasting = error.status in _REFUSALS
        if lasting and not _MAY_PASS.search(str(error)):
            raise SessionEndedError(
                f"--kubernetes: our pods would be refused in namespace {api.namespace}: {error}"
            ) from None
        log.warning("a trial pod was refused in namespace %s: %s", api.namespace, error)


async def _is_allowed(api: Api, permission: str, namespace: str) -> bool:
    """`permission` is as `kubectl auth can-i` takes it: `VERB RESOURCE[.GROUP][/PART] [NAME]`."""
    verb, path, name = f"{permission} ".split(" ")[:3]
    kind, _, part = path.partition("/")
    resource, _, group = kind.partition(".")
    asked = {"verb": verb, "group": group, "resource": resource, "subresource": part}
    asked |= {"name": name, "namespace": namespace}
    answer = await api.call("POST", _REVIEWS, {"spec": {"resourceAttributes": asked}})
    try:
        return bool(json.loads(answer)["status"]["allowed"])
    except (ValueError, KeyError, TypeError):
        raise ApiError(f"{api.server} is not a Kubernetes API server") from None
