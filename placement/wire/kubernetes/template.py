"""The operator's pod template: which jobs it can run, and the pod of each task."""

import math
from dataclasses import dataclass

from placement.actions import Task
from placement.errors import RefusedError
from placement.model.jobs import Job
from placement.model.offers import port_numbers
from placement.model.pods import PodRules
from placement.model.records import task_id
from placement.model.resources import MILLI, NOTHING, Resources, to_milli
from placement.model.units import format_amount
from placement.wire.kubernetes import files, names
from placement.wire.kubernetes.admission import read_additions, with_overhead
from placement.wire.kubernetes.command import (
    ADDRESSES_FILE,
    ADDRESSES_FOLDER,
    write_command,
)
from placement.wire.kubernetes.quantities import GPUS, PODS, pod_request, with_a_pod, write_amounts
from placement.wire.kubernetes.selection import Selection
from placement.wire.kubernetes.variables import write_env
from placement.wire.mesos.command import task_environment
from placement.wire.mesos.fields import Json, listed

TRIAL = "trial"
"""The name of the job and node in a dry run."""

_SANDBOX = "/sandbox"
_NOBODY = 65534
_VISIBLE_GPUS = "NVIDIA_VISIBLE_DEVICES"
_MAX_SECRET_BYTES = 2**20
_LONGEST_DEADLINE = 2**31 - 1
_LARGEST_GANG = 8000
"""Linux runs no program with a variable over 128 KiB, and an IPv4 address takes up to 16 bytes."""

_SET_BY_US = "offerpack sets it for each task"
_NEEDS_SCHEDULER = "only kube-scheduler can honour it"
_REFUSED_IN_SPEC = {
    "activeDeadlineSeconds": _SET_BY_US,
    "nodeName": _SET_BY_US,
    "resources": _SET_BY_US,
    "terminationGracePeriodSeconds": "set preemption.grace instead",
    "resourceClaims": _NEEDS_SCHEDULER,
    "schedulingGates": _NEEDS_SCHEDULER,
    "topologySpreadConstraints": _NEEDS_SCHEDULER,
}
_REFUSED_AFFINITIES = dict.fromkeys(("podAffinity", "podAntiAffinity"), _NEEDS_SCHEDULER)
_REFUSED_IN_CONTAINER = dict.fromkeys(("args", "command", "ports", "resources"), _SET_BY_US)

_UNPRIVILEGED: Json = {
    "runAsNonRoot": True,
    "runAsUser": _NOBODY,
    "runAsGroup": _NOBODY,
    "capabilities": {"drop": ["ALL"]},
}
# Or an autoscaler ends a running task to save a node.
_NOT_TO_BE_MOVED = {
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}
_SANDBOX_MOUNT = {"name": "offerpack-sandbox", "mountPath": _SANDBOX}
_ADDRESSES_MOUNT = {"name": "offerpack-addresses", "mountPath": ADDRESSES_FOLDER}
_ADDRESSES_VOLUME = {
    "name": "offerpack-addresses",
    "downwardAPI": {
        "items": [
            {
                "path": ADDRESSES_FILE,
                "fieldRef": {"fieldPath": f"metadata.annotations['{names.ADDRESSES}']"},
            }
        ]
    },
}


@dataclass(frozen=True, slots=True)
class PodOptions:
    """The settings that shape every pod. Those that are set override the template."""

    node_selector: str = ""
    image: str | None = None
    image_pull_policy: str | None = None
    host_network: bool = False
    limit_cpus: bool = True
    start_timeout: float = 900
    sandbox_size: float = 10240
    """In MB, for a job that asks for no disk."""
    output_seconds: float = 600
    """How long a pod that was stopped stays for its outputs."""
    root_user: str | None = None
    """Whose jobs run as their image says, which may be as root."""
    allow_root: bool = False
    """If true, everyone's do."""


class PodTemplate:
    def __init__(self, document: Json, options: PodOptions) -> None:
        """From a Pod or a PodTemplate. Raises one of `MALFORMED`."""
        pod = document.get("template", document)
        if unknown := pod.keys() - {"apiVersion", "kind", "metadata", "spec"}:
            raise ValueError(f"{min(unknown)}: a pod has only metadata and spec")
        if document.get("kind", "Pod") not in ("Pod", "PodTemplate"):
            raise ValueError(f"kind: it is a {document['kind']}, not a Pod")
        spec = pod.get("spec", {})
        _check(spec)
        (container,) = spec.get("containers") or [{}]
        self.selection = Selection(options.node_selector, spec)
        self.document = document
        self.keeper = NOTHING
        """What the container that keeps outputs requests, where a LimitRange wants it to."""
        self._overhead = NOTHING
        self._confined = False
        self._options = options
        self._labels = dict(pod.get("metadata", {}).get("labels", {}))
        self._annotations = _NOT_TO_BE_MOVED | pod.get("metadata", {}).get("annotations", {})
        self._spec = _spec_with_defaults(spec, options)
        self._has_sandbox = "workingDir" not in container
        self._container = _container_with_defaults(container, options)
        self._variables = {each["name"] for each in listed(container, "env")}
        chosen = self._spec["securityContext"] | self._container["securityContext"]
        self._names_a_user = bool(chosen.keys() & {"runAsUser", "runAsNonRoot"})
        grants_root = chosen.get("runAsUser") == 0 or chosen.get("runAsNonRoot") is False
        defaults = {} if grants_root else _UNPRIVILEGED
        self._unprivileged = {k: v for k, v in defaults.items() if k not in chosen}
        sidecars = [each for each in listed(spec, "initContainers") if "restartPolicy" in each]
        beside = {"containers": sidecars, "overhead": spec.get("overhead", {})}
        self._beside_task = _without_the_pod(pod_request({"spec": beside}))
        self.least = _without_the_pod(pod_request({"spec": {**spec, "containers": []}}))
        """What its init containers, sidecars and overhead take of each job's resources."""
        self.image: str | None = self._container.get("image")

    def may_be_root(self, user: str) -> bool:
        """Unless the template chooses the account, in which case that holds for everyone."""
        options = self._options
        return not self._names_a_user and (options.allow_root or user == options.root_user)

    def confine(self, user: str) -> bool:
        """Let no job be root from now on. Returns whether that changes this user's."""
        changes = self.may_be_root(user) and not self._confined
        self._confined |= changes
        return changes

    def trial(self) -> Task:
        need = self.least.plus(Resources.of(1, 128))
        job = Job(TRIAL, need, user="", command="true", image=self.image or TRIAL)
        return Task(task_id(TRIAL, 1), job, ())

    def learn(self, trial: Json, admitted: Json) -> None:
        """What admission added to the trial's pod, it is expected to add to all."""
        self._overhead = read_additions(trial, admitted).overhead
        # A webhook's choice of nodes may depend on the job, and a RuntimeClass's cannot.
        alike = ("tolerations", "nodeSelector") if "runtimeClassName" in self._spec else ()
        added = {field: admitted["spec"][field] for field in alike if field in admitted["spec"]}
        self.selection = Selection(self._options.node_selector, self._spec | added)

    def rules_in(self, namespace: str) -> PodRules:
        labels = tuple(self._labels.items())
        return self.selection.rules._replace(namespace=namespace, labels=labels)

    def admit(self, job: Job) -> Job:
        """With its pod and what admission adds among its resources. Raises `RefusedError`."""
        asked = job.resources.minus(job.overhead)
        if refusal := self._refusal_of_resources(asked) or self._refusal_of_content(job):
            raise RefusedError(job.id, *refusal)
        return with_overhead(job._replace(resources=with_a_pod(job.resources)), self._overhead)

    def write_pod(self, task: Task, owner: str, node: str, grace_seconds: float) -> Json:
        job = with_overhead(task.job, NOTHING)
        task = task._replace(job=job)
        annotations = {**self._annotations, names.TASK: task.id, names.USER: job.user}
        if job.name:
            annotations[names.JOB_NAME] = job.name
        pod_name, grace_seconds = names.pod_name(owner, task.id), job.grace_or(grace_seconds)
        own_grace = math.ceil(grace_seconds) if job.outputs else None
        container = self._write_container(task, pod_name, own_grace)
        if own_grace is not None:
            annotations[names.GRACE] = str(own_grace)
            grace_seconds += self._options.output_seconds
        spec = {
            **self._spec,
            "nodeName": node,
            "containers": [container, files.write_keeper(container, self.keeper)]
            if job.outputs
            else [container],
            "terminationGracePeriodSeconds": math.ceil(grace_seconds),
        }
        if job.max_runtime is not None:
            # For when no server is there to kill it. It counts from before the image is pulled.
            allowed = math.ceil(job.max_runtime + grace_seconds)
            deadline = allowed + math.ceil(self._options.start_timeout)
            annotations[names.TIME_ALLOWED] = str(allowed)
            spec["activeDeadlineSeconds"] = min(deadline, _LONGEST_DEADLINE)
        if job.has_files:
            spec["volumes"] = [*listed(spec, "volumes"), files.VOLUME]
        if self._has_sandbox or job.has_files:
            size = Resources(disk=job.resources.disk or to_milli(self._options.sandbox_size))
            room = {"sizeLimit": write_amounts(size)["ephemeral-storage"]}
            sandbox = {"name": _SANDBOX_MOUNT["name"], "emptyDir": room}
            spec["volumes"] = [*listed(spec, "volumes"), sandbox]
        if job.gang > 1:
            annotations[names.MEMBER] = f"{names.try_of(task)} {task.member}/{job.gang}"
            spec["volumes"] = [*listed(spec, "volumes"), _ADDRESSES_VOLUME]
            container["volumeMounts"] = [*listed(container, "volumeMounts"), _ADDRESSES_MOUNT]
        whose = {names.USER: job.user, names.JOB: job.id, names.TEAM: job.team}
        labels = {key: names.label_value(text) for key, text in whose.items() if text}
        metadata = {
            "name": pod_name,
            "labels": {**self._labels, **labels, names.OWNER_LABEL: owner},
            "annotations": annotations,
            "finalizers": [names.FINALIZER],
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def _write_container(self, task: Task, pod_name: str, grace: int | None) -> Json:
        job = task.job
        variables = task_environment(task)
        if job.gang > 1:
            variables.pop("OFFERPACK_HOSTS", None)  # The command is given its pods' addresses.
        if not (job.resources.gpus or any(_is_nvidias(name) for name, _ in job.resources.scalars)):
            variables[_VISIBLE_GPUS] = "void"  # CUDA's images say `all`.
        limits = dict(write_amounts(job.resources))
        if not self._options.limit_cpus:
            limits.pop("cpu", None)
        # The pod as a whole asks for what was booked.
        own = job.resources.minus(self._beside_task)
        requests = write_amounts(Resources(own.cpus, own.mem, own.disk))
        names_home = "HOME" in variables or "HOME" in self._variables
        container = {
            **self._container,
            "image": job.image or self.image,
            "command": write_command(
                job.command,
                in_gang=job.gang > 1,
                names_home=names_home,
                has_files=job.has_files,
                grace=grace,
            ),
            # The template's come last, so that they can refer to ours.
            "env": [*write_env(task, variables, pod_name), *listed(self._container, "env")],
            "resources": {"requests": requests, "limits": limits},
        }
        if job.has_files:
            mounts = [files.MOUNT] if self._has_sandbox else [files.MOUNT, _SANDBOX_MOUNT]
            container["volumeMounts"] = [*listed(container, "volumeMounts"), *mounts]
            container["workingDir"] = _SANDBOX
        if ports := port_numbers(task.parts):
            container["ports"] = [{"containerPort": port} for port in ports]
        if self._confined or not self.may_be_root(job.user):
            container["securityContext"] = self._unprivileged | container["securityContext"]
        return container

    def _refusal_of_resources(self, need: Resources) -> tuple[str, str] | None:
        if need.gpus % MILLI:
            return "gpus", f"Kubernetes gives {GPUS} only whole, so ask for 1 or more"
        for name, amount in need.scalars:
            if name == GPUS:
                return "resources", f"{name}: ask for it as gpus"
            if name == PODS:
                if amount != MILLI:
                    return "resources", f"{name}: each task takes exactly one"
            elif "=" in name or not ("/" in name or name.startswith("hugepages-")):
                return "resources", f"{name}: a name on Kubernetes is like example.com/fpga"
            elif amount % MILLI:
                return "resources", f"{name}: Kubernetes gives only whole amounts of it"
        if self.least != NOTHING:
            asked, beside = need.amounts(), self._beside_task.amounts()
            for name, least in self.least.amounts().items():
                if least and (asked.get(name, 0) < least or asked[name] == beside.get(name)):
                    field = name if name in Resources._fields else "resources"
                    taken = format_amount(name, least)
                    return field, f"the pod template's own containers take {taken}; ask for more"
        return None

    def _refusal_of_content(self, job: Job) -> tuple[str, str] | None:
        if job.uris:
            return "uris", "Kubernetes fetches no files; have the command do it, or use an image"
        if job.gang > _LARGEST_GANG:
            return "gang", f"OFFERPACK_HOSTS can hold the addresses of {_LARGEST_GANG:,} pods"
        if not (job.image or self.image):
            return "image", "a pod needs one; name it, or have the operator set kubernetes.image"
        for name in (*dict(job.env), *job.secrets):
            if name in self._variables or name == _VISIBLE_GPUS:
                return "env", f"{name} is the cluster's to set"
            if not (name.isascii() and name.isprintable()):
                return "env", f"{name!r}: Kubernetes takes only names in printable ASCII"
        if sum(len(value.encode()) for _, value in job.env) > _MAX_SECRET_BYTES:
            return "env", f"with its secrets it is over a Secret's {_MAX_SECRET_BYTES:,} bytes"
        return None


def _check(spec: Json) -> None:
    containers = listed(spec, "containers")
    if len(containers) > 1:
        raise ValueError(
            "spec.containers: give one; a sidecar is an init container with restartPolicy Always"
        )
    for place, holder, refused in (
        ("spec", spec, _REFUSED_IN_SPEC),
        ("spec.affinity", spec.get("affinity", {}), _REFUSED_AFFINITIES),
        *(("spec.containers[0]", each, _REFUSED_IN_CONTAINER) for each in containers),
        *(
            ("spec.volumes", each, {"ephemeral": _NEEDS_SCHEDULER})
            for each in listed(spec, "volumes")
        ),
    ):
        for field, reason in refused.items():
            if holder.get(field):
                raise ValueError(f"{place}.{field}: {reason}")
    if spec.get("restartPolicy", "Never") != "Never":
        raise ValueError("spec.restartPolicy: it must be Never, since offerpack does the retrying")


def _spec_with_defaults(spec: Json, options: PodOptions) -> Json:
    spec = {"automountServiceAccountToken": False, "enableServiceLinks": False, **spec}
    spec["restartPolicy"] = "Never"
    confined = {"seccompProfile": {"type": "RuntimeDefault"}}
    spec["securityContext"] = confined | spec.get("securityContext", {})
    if options.host_network:
        spec = {"dnsPolicy": "ClusterFirstWithHostNet", **spec, "hostNetwork": True}
    return spec


def _container_with_defaults(container: Json, options: PodOptions) -> Json:
    chosen = {"image": options.image, "imagePullPolicy": options.image_pull_policy}
    container = container | {k: v for k, v in chosen.items() if v} | {"name": names.CONTAINER}
    security = container.get("securityContext", {})
    # The API server refuses the default beside either of these.
    if not (security.get("privileged") or security.get("capabilities", {}).get("add")):
        security = {"allowPrivilegeEscalation": False} | security
    container["securityContext"] = security
    if "workingDir" not in container:
        container["volumeMounts"] = [*listed(container, "volumeMounts"), _SANDBOX_MOUNT]
        container["workingDir"] = _SANDBOX
    return container


def _is_nvidias(resource: str) -> bool:
    """Such as a MIG instance or a time slice, whose devices the plugin names."""
    return resource.startswith("nvidia.com/")


def _without_the_pod(request: Resources) -> Resources:
    return request.minus(with_a_pod(NOTHING))
