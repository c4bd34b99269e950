"""Builds the Kubernetes cluster from a kubeconfig, the settings and the pod template."""

import asyncio
import json
from functools import partial
from pathlib import Path

import yaml

from framework.clusters.driver import CallFailedError, Cluster, ClusterKind, SessionEndedError
from framework.clusters.kubernetes.api import Api, ApiError
from framework.clusters.kubernetes.credentials import Kubeconfig
from framework.clusters.kubernetes.driver import KubernetesDriver
from framework.clusters.kubernetes.ownership import Ownership
from framework.clusters.kubernetes.preflight import check_template
from framework.clusters.kubernetes.settings import KubernetesSettings
from framework.clusters.kubernetes.teardown import remove_pods
from framework.clusters.kubernetes.transfers import PodTransfers
from placement.errors import InputError
from placement.model.jobs import Job
from placement.wire.kubernetes.template import PodOptions, PodTemplate
from placement.wire.mesos.fields import MALFORMED, describe


def open_kubernetes(
    source: str,
    settings: KubernetesSettings,
    state_dir: Path,
    *,
    store: str,
    operator: str,
    allow_root: bool,
    output_seconds: float,
) -> Cluster:
    kubeconfig = Kubeconfig(source, settings.context)
    api = Api(kubeconfig, settings.namespace or kubeconfig.namespace, settings.call_timeout)
    read_template = partial(_read_template, settings, operator, allow_root, output_seconds)
    driver = KubernetesDriver(api, read_template(), settings, state_dir / "kubernetes-logs", store)

    def admit(job: Job) -> Job:
        return driver.template.admit(job)

    async def reload() -> list[str]:
        template = await asyncio.to_thread(read_template)
        if template.document == driver.template.document:
            return []
        try:
            async with Api(kubeconfig, api.namespace, api.timeout) as own:  # A standby has none.
                await check_template(own, template, "check")
        except (ApiError, SessionEndedError) as error:
            raise InputError(f"kubernetes.pod_template: {error}") from None
        driver.change_template(template)
        return ["the pod template"]

    def forbids(user: str) -> str | None:
        if driver.template.may_be_root(user) and not allow_root:
            return f"jobs of {user} are the operator's, and may run as root; use another name"
        return None

    async def tear_down(framework_id: str | None) -> str:
        if framework_id is None:
            return "This store has no pods on Kubernetes, so there is nothing to tear down."
        ownership = Ownership(api, framework_id, store)
        try:
            async with api, ownership.holding():
                count = await remove_pods(api, ownership.owner, settings.stuck_after)
        except ApiError as error:
            raise CallFailedError(
                f"cannot remove the pods: {error}", outcome_unknown=True
            ) from None
        return f"Removed {count} pod{'' if count == 1 else 's'} from namespace {api.namespace}."

    transfers = PodTransfers(api, driver.pod_of)
    return Cluster(
        ClusterKind.KUBERNETES,
        driver,
        admit,
        forbids,
        tear_down,
        transfers,
        transfers.execute,
        calls_per_worker=4,
        reload=reload,
        consult=driver.engine.attach,
        pod_name=driver.pod_name,
    )


def _read_template(
    settings: KubernetesSettings, operator: str, allow_root: bool, output_seconds: float
) -> PodTemplate:
    options = PodOptions(
        node_selector=settings.node_selector,
        image=settings.image,
        image_pull_policy=settings.image_pull_policy,
        host_network=settings.host_network,
        limit_cpus=settings.limit_cpus,
        start_timeout=settings.start_timeout,
        sandbox_size=settings.sandbox_size,
        output_seconds=output_seconds,
        root_user=operator,
        allow_root=allow_root,
    )
    path = settings.pod_template
    try:
        document = yaml.safe_load(path.read_bytes()) if path else {}
        if not isinstance(document, dict):
            raise ValueError("it holds no pod")
        # YAML has dates, which JSON lacks.
        return PodTemplate(json.loads(json.dumps(document, default=str)), options)
    except OSError as error:
        cause = str(error.strerror)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
    except MALFORMED as error:
        cause = describe(error)
    raise InputError(f"kubernetes.pod_template: {path}: {cause}")
