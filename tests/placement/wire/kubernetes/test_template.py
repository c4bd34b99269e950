import copy
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from placement.actions import Task
from placement.errors import RefusedError
from placement.model.jobs import Job, Uri
from placement.model.resources import Resources
from placement.wire.kubernetes.names import pod_name
from placement.wire.kubernetes.pods import is_ours
from placement.wire.kubernetes.quantities import pod_request
from placement.wire.kubernetes.template import PodOptions, PodTemplate
from placement.wire.kubernetes.variables import write_secret

JOB = Job("job", Resources.of(1, 128), user="ann", command="true")
SIDECAR = {"restartPolicy": "Always", "resources": {"requests": {"cpu": "250m", "memory": "28Mi"}}}


def template(spec=None, **options):
    options = {"image": "default", "root_user": "boss"} | options
    return PodTemplate({"spec": spec or {}}, PodOptions(**options))


def pod_of(job=JOB, spec=None, **options):
    return template(spec, **options).write_pod(Task("job.1", job, ()), "owner", "node", 29.5)


def container_of(*args, **options):
    return pod_of(*args, **options)["spec"]["containers"][0]


def needing(**amounts):
    return JOB._replace(resources=Resources.of(**{"cpus": 1, "mem": 128} | amounts))


def variables(container):
    return {each["name"]: each.get("value") for each in container["env"]}


def test_a_jobs_size_is_its_containers_request_and_limit():
    job = needing(cpus=1.5, disk=10, gpus=2, scalars={"a.b/fpga": 1, "pods": 1})
    requests = {"cpu": "1500m", "memory": "128Mi", "ephemeral-storage": "10Mi"}
    limits = requests | {"nvidia.com/gpu": "2", "a.b/fpga": "1"}
    assert container_of(job)["resources"] == {"requests": requests, "limits": limits}
    assert "cpu" not in container_of(job, limit_cpus=False)["resources"]["limits"]


def test_a_pod_with_sidecars_takes_just_what_was_booked():
    spec = {"initContainers": [SIDECAR], "overhead": {"cpu": "100m"}}
    assert pod_request(pod_of(JOB, spec)) == template(spec).admit(JOB).resources


def test_a_jobs_own_variables_are_in_a_secret_that_its_pod_owns():
    env = ("a.b", "$(private)"), ("OFFERPACK_ARRAY_INDEX", "7"), ("OFFERPACK_JOB_ID", "mine")
    pod = pod_of(job := JOB._replace(env=env))
    secret = write_secret(Task("job.1", job, ()), pod["metadata"]["name"], "uid")
    [container] = pod["spec"]["containers"]
    reference = container["env"][0]["valueFrom"]["secretKeyRef"]
    assert "private" not in str(pod) and reference["name"] == secret["metadata"]["name"]
    assert secret["stringData"] == {reference["key"]: "$(private)"}
    assert secret["metadata"]["ownerReferences"][0]["uid"] == "uid"
    assert variables(container)["OFFERPACK_JOB_ID"] == job.id


def test_a_pod_with_outputs_asks_for_no_more_and_stays_beyond_its_grace():
    spec = {"containers": [{"workingDir": "/data"}]}
    pod = pod_of(JOB._replace(outputs=("out",), grace=60), spec, output_seconds=100)
    assert pod_request(pod) == pod_request(pod_of())
    assert pod["spec"]["terminationGracePeriodSeconds"] == 160
    task, keeper = pod["spec"]["containers"]
    assert task["workingDir"] == keeper["workingDir"] == "/sandbox"
    assert keeper["securityContext"] == task["securityContext"]


def test_only_a_job_that_has_gpus_sees_any():
    assert variables(container_of())["NVIDIA_VISIBLE_DEVICES"] == "void"
    assert "NVIDIA_VISIBLE_DEVICES" not in variables(container_of(needing(gpus=1)))


@pytest.mark.parametrize("name", ["nvidia.com/mig-1g.5gb", "nvidia.com/gpu.shared"])
def test_a_job_with_a_slice_of_a_gpu_sees_it(name):
    assert "NVIDIA_VISIBLE_DEVICES" not in variables(container_of(needing(scalars={name: 1})))


@pytest.mark.parametrize(("job", "limit"), [(JOB, "10240Mi"), (needing(disk=50000), "50000Mi")])
def test_the_sandbox_has_a_size_limit(job, limit):
    assert [each["emptyDir"] for each in pod_of(job)["spec"]["volumes"]] == [{"sizeLimit": limit}]


def test_autoscalers_are_told_not_to_move_a_task():
    annotations = pod_of()["metadata"]["annotations"]
    assert annotations["karpenter.sh/do-not-disrupt"] == "true"
    assert annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"


def test_a_members_pod_does_not_grow_with_its_gang():
    task = Task("job.1", JOB._replace(gang=3000), (), env=(("OFFERPACK_HOSTS", "node," * 3000),))
    assert len(str(template().write_pod(task, "owner", "node", 1))) < 5000


def test_a_pods_labels_say_whose_it_is_even_if_a_name_must_be_changed_to_fit():
    labels = pod_of(JOB._replace(user="ann@example.com", team="vision"))["metadata"]["labels"]
    assert (labels["offerpack/job"], labels["offerpack/team"]) == (JOB.id, "vision")
    assert labels["offerpack/user"].startswith("ann-example-com-")


def test_a_jobs_labels_do_not_become_its_pods():
    """They would let it join a Service, or slip a network policy."""
    assert pod_of(JOB._replace(labels=(("app", "db"),)))["metadata"]["labels"].keys() == {
        f"offerpack/{name}" for name in ("server", "user", "job")
    }


@pytest.mark.parametrize(
    ("user", "spec", "options", "uid"),
    [
        ("ann", {}, {}, 65534),
        ("boss", {}, {}, None),
        ("ann", {}, {"allow_root": True}, None),
        ("ann", {"securityContext": {"runAsUser": 7}}, {}, 7),
        ("boss", {"containers": [{"securityContext": {"runAsUser": 7}}]}, {}, 7),
    ],
)
def test_who_a_task_runs_as(user, spec, options, uid):
    written = pod_of(JOB._replace(user=user), spec, **options)["spec"]
    security = written["securityContext"] | written["containers"][0]["securityContext"]
    assert (security.get("runAsUser"), security["allowPrivilegeEscalation"]) == (uid, False)
    assert not {"hostNetwork", "hostPID", "hostIPC"} & written.keys()


@pytest.mark.parametrize(
    ("chosen", "added"),
    [
        ({"runAsGroup": 100}, {"runAsUser", "runAsNonRoot", "capabilities"}),
        ({"runAsUser": 7}, {"runAsGroup", "runAsNonRoot", "capabilities"}),
        ({"runAsNonRoot": True}, {"runAsUser", "runAsGroup", "capabilities"}),
        ({"runAsUser": 0}, set()),
        ({"runAsNonRoot": False}, set()),
    ],
)
def test_a_template_overrides_only_the_defaults_that_it_names_unless_it_grants_root(chosen, added):
    security = container_of(JOB, {"securityContext": chosen})["securityContext"]
    assert security.keys() == added | {"allowPrivilegeEscalation"}


def test_the_template_is_kept_and_not_changed_by_one_pod_for_the_next():
    mount, own = {"name": "data", "mountPath": "/data"}, {"name": "SITE", "value": "$(PORT0)"}
    container = {"image": "theirs", "workingDir": "/data", "volumeMounts": [mount], "env": [own]}
    spec = {"containers": [container], "volumes": [{"name": "data"}], "priorityClassName": "low"}
    made, task = template(spec, image=None), Task("job.1", JOB, ())
    first = copy.deepcopy(made.write_pod(task, "owner", "node", 1))
    made.write_pod(task._replace(job=JOB._replace(gang=2, max_runtime=1)), "owner", "other", 2)
    assert made.write_pod(task, "owner", "node", 1) == first
    (written,) = first["spec"]["containers"]
    assert (written["image"], written["volumeMounts"], written["env"][-1]) == (
        "theirs",
        [mount],
        own,
    )
    assert first["spec"]["priorityClassName"] == "low"


@pytest.mark.parametrize(
    ("job", "field", "reason"),
    [
        (needing(gpus=1.5), "gpus", "only whole"),
        (needing(scalars={"nvidia.com/gpu": 1}), "resources", "ask for it as gpus"),
        (needing(scalars={"licence": 1}), "resources", "licence: a name on Kubernetes"),
        (needing(scalars={"a.b/disk=sda": 1}), "resources", "a name on Kubernetes"),
        (needing(scalars={"a.b/fpga": 0.5}), "resources", "only whole amounts"),
        (needing(scalars={"pods": 2}), "resources", "exactly one"),
        (needing(cpus=0.25), "cpus", "own containers take 0.25 cpus"),
        (needing(mem=20), "mem", "own containers take 28 MB"),
        (JOB._replace(uris=(Uri("file:///x"),)), "uris", "fetches no files"),
        (JOB._replace(gang=8001), "gang", "addresses of 8,000 pods"),
        (JOB._replace(env=(("SITE", "x"),)), "env", "SITE is the cluster's"),
        (JOB._replace(env=(("NVIDIA_VISIBLE_DEVICES", "all"),)), "env", "the cluster's"),
        (JOB._replace(env=(("É", "x"),)), "env", "printable ASCII"),
        (JOB._replace(env=(("A", "é" * 700_000),)), "env", "over a Secret's 1,048,576 bytes"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(job, field, reason):
    spec = {"initContainers": [SIDECAR], "containers": [{"env": [{"name": "SITE"}]}]}
    with pytest.raises(RefusedError, match=f"^job job: {field}: .*{reason}"):
        template(spec).admit(job)


def test_a_job_needs_an_image_and_is_admitted_again_unchanged():
    with pytest.raises(RefusedError, match=r"image: .*kubernetes\.image"):
        template(image=None).admit(JOB)
    admitted = template(image=None).admit(JOB._replace(image="mine"))
    assert template().admit(admitted) == admitted


@pytest.mark.parametrize(
    ("document", "place"),
    [
        ({"containers": []}, "containers"),
        ({"kind": "Deployment"}, "kind"),
        ({"template": {"spec": {"nodeName": "n"}}}, "spec.nodeName"),
        ({"spec": {"restartPolicy": "Always"}}, "spec.restartPolicy"),
        ({"spec": {"containers": [{}, {}]}}, "spec.containers"),
        ({"spec": {"containers": [{"command": ["x"]}]}}, "spec.containers[0].command"),
        ({"spec": {"affinity": {"podAntiAffinity": {"x": 1}}}}, "spec.affinity.podAntiAffinity"),
        ({"spec": {"volumes": [{"ephemeral": {"x": 1}}]}}, "spec.volumes.ephemeral"),
    ],
)
def test_a_template_that_we_could_not_honour_is_refused(document, place):
    with pytest.raises(ValueError, match=f"^{re.escape(place)}: "):
        PodTemplate(document, PodOptions())


@given(st.text(st.characters(codec="utf-8")))
def test_any_task_has_a_valid_name_of_its_own(task_id):
    assert re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", pod_name("a", task_id))
    others = pod_name("b", task_id), pod_name("a", f"{task_id}_"), pod_name("a", f"{task_id}.1")
    assert pod_name("a", task_id) not in others


def test_a_copy_of_our_pod_is_not_ours():
    metadata = pod_of()["metadata"] | {"namespace": "here"}
    assert is_ours({"metadata": metadata}, "here", "owner")
    for change in ({"name": "debug"}, {"namespace": "there"}, {"labels": {}}):
        assert not is_ours({"metadata": metadata | change}, "here", "owner")
