"""Clusters that refuse our pods or add to them, as users of the server see it."""

import pytest

from placement.events import TaskUpdated
from placement.model.lifecycle import TaskState

pytestmark = pytest.mark.kubernetes


def test_the_operators_job_is_confined_where_pod_security_is_restricted(namespace, start_probe):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    path = f"/api/v1/namespaces/{namespace.name}"
    namespace.api.call("PATCH", path, {"metadata": {"labels": labels}})
    namespace.add_node()
    probe = start_probe(namespace.target, kubernetes=namespace.settings, mesos={"user": "boss"})
    probe.start("true", user="boss")
    assert probe.take(TaskUpdated).state is TaskState.STAGING
    (container,) = namespace.pod_of("job.1")["spec"]["containers"]
    assert container["securityContext"]["runAsNonRoot"]
